/* Output without dartio: each rank writes and syncs its own files, as most applications do. */
#pragma once

#include "workload/contents.h"

#include <stdatomic.h>

/* The storage as one process sees it. Its ranks share one uplink, in equal parts. */
struct direct {
    const char *directory;
    uint64_t uplink_bytes_per_s;  /* or 0 for no limit */
    atomic_uint_fast64_t free_ns; /* when the uplink will have carried what is booked */
};

/* Returns once the file's bytes are durable. These fail with a message. */
int direct_write(struct direct *direct, const struct contents *contents, const struct file *file);
int direct_read(struct direct *direct, const struct file *file, uint8_t *bytes);
