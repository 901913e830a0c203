/* Which transfers bypass the page cache. O_DIRECT saves a copy of every byte, and pays for large
 * ones that are aligned. */
#pragma once

#include "core/base.h"

#define DIO_DIRECT_IO_ALIGNMENT_BYTES 4096
#define DIO_DIRECT_IO_MIN_BYTES (256 * DIO_KIB)

static inline bool dio_suits_direct_io(uint64_t address, uint64_t size_bytes, uint64_t offset)
{
    return size_bytes >= DIO_DIRECT_IO_MIN_BYTES &&
           (address | size_bytes | offset) % DIO_DIRECT_IO_ALIGNMENT_BYTES == 0;
}
