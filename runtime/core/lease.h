/* When a daemon that renews a lease on the shared file system counts as dead. */
#pragma once

#include "core/base.h"

#define DIO_LEASE_RENEWAL_NS (3 * DIO_SECOND_NS)
#define DIO_LEASE_LIFE_NS (16 * DIO_SECOND_NS)

enum dio_liveness {
    DIO_UNSURE,
    DIO_ALIVE,
    DIO_DEAD,
};
