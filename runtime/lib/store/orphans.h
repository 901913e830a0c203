/* The partial files in dead daemons' journals. Each stays for as long as its client may come back
 * for it, counted from when this daemon found the owner dead. One thread uses this. */
#pragma once

#include "core/list.h"
#include "core/table.h"
#include "store/lease.h"
#include "store/trash.h"

#include <stdatomic.h>

struct dio_orphans {
    struct dio_lease *lease;
    const struct dio_trash *trash;
    struct dio_list pages; /* of dead daemons, with files that are not due yet */
    struct dio_table pages_by_name;
    atomic_uint_fast64_t give_up_ns; /* any thread may set it, to cut a sweep short */
};

void dio_orphans_init(struct dio_orphans *orphans, struct dio_lease *lease,
                      const struct dio_trash *trash);

/* Removes those that are due. Returns when the next will be, or DIO_NEVER. */
uint64_t dio_orphans_sweep(struct dio_orphans *orphans);

/* Frees the memory. A later sweep starts every clock again. */
void dio_orphans_forget(struct dio_orphans *orphans);
