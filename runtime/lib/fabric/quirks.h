/* What differs between libfabric's providers and cannot be read from an fi_info. Private to this
 * folder. docs/reference/fabrics.md tells users what follows. */
#pragma once

#include "core/base.h"

enum dio_addressing {
    DIO_AT_DOMAIN,  /* one of the domains that the provider lists */
    DIO_AT_ANY_IP,  /* any local IP address, listed or not */
    DIO_AT_DEV_SHM, /* a file in /dev/shm: see shm.h */
};

/* A variable that is set before libfabric loads, unless the user has set it. */
struct dio_tuning {
    const char *variable, *value;
    bool reader_only; /* it would also change the application's MPI */
};

enum {
    DIO_TUNINGS_MAX = 2
};

struct dio_quirks {
    const char *name;
    const char *layered_name;   /* what to ask libfabric for, if not `name` */
    const char *shunned_fabric; /* listed first, and not wanted */
    const char *domain_chooser; /* the provider ignores a domain's name, and heeds this variable */
    struct dio_tuning tunings[DIO_TUNINGS_MAX];
    uint64_t extra_caps;
    int refused_mr_modes;
    enum dio_addressing addressing;

    /* Who does not sleep on the completion queue polls it. A reader that sleeps is woken by another
     * thread, which takes fi_cq_signal and FI_THREAD_SAFE. */
    bool target_sleeps, reader_sleeps;
    bool wakes_on_connection; /* a sleeping target's descriptor covers its listening socket */
    bool thread_safe;

    /* The first read from a peer makes a connection. Reads may share a context. */
    bool connects_on_demand;
    bool target_must_know_reader;
    bool has_vni; /* see slingshot.h */

    /* What to look at when the provider is missing or reads fail. Only hardware has any. */
    const char *advice;
};

/* Ends with a nameless entry, which holds what is safe for any provider. */
extern const struct dio_quirks dio_quirks_table[];

/* "verbs" and "verbs;ofi_rxm" are the same entry. */
const struct dio_quirks *dio_quirks_of(const char *provider);
