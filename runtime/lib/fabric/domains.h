/*
 * Where on this node an endpoint goes. A *place* is text: a local IP address on a provider that has
 * such addresses, and otherwise the name of a libfabric domain, which is usually one NIC.
 *
 * Any thread may call these. They return 0 or a negative errno with a message.
 */
#pragma once

#include "base/address.h"
#include "core/base.h"
#include "fabric/fabric.h"

enum {
    DIO_DOMAINS_MAX = 64,
    DIO_DOMAIN_NAME_BYTES = 64,
};

struct dio_domain {
    char name[DIO_DOMAIN_NAME_BYTES];
    char interface[DIO_DOMAIN_NAME_BYTES], host[DIO_DOMAIN_NAME_BYTES]; /* "" without IP */
    uint16_t vni;                                                       /* or 0 */
};

struct dio_domains {
    size_t count;
    struct dio_domain each[DIO_DOMAINS_MAX];
};

int dio_fabric_list_domains(const char *provider, enum dio_fabric_side side,
                            struct dio_domains *domains);

/* Shell patterns, or NULL. The ranks of a node take turns among the domains that match. */
struct dio_fabric_wish {
    const char *interface, *domain;
};

/* Without a wish, the endpoint stays with `control_host`, this end of the control connection, if
 * the provider can. */
int dio_fabric_choose_place(const char *provider, struct dio_fabric_wish wish,
                            const char *control_host, enum dio_fabric_side side,
                            struct dio_address *place);

/* Fails if one read cannot carry a block of that size. */
int dio_fabric_check_block_size(const char *provider, const char *place, uint64_t block_bytes);

/* The libfabric that has been loaded. */
struct dio_fabric_library {
    unsigned major, minor;
    const char *path;
};

int dio_fabric_identify(struct dio_fabric_library *identity);

/* Counts through the providers that dartio was written for, and then gives NULL. */
const char *dio_fabric_known_provider(size_t index);

bool dio_fabric_is_shm(const char *provider);

/* Adds what to look at on this provider to the message of `error`, if that is not 0. */
int dio_fabric_advise(const char *provider, int error);
