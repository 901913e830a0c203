/*
 * What a daemon remembers of the file system, by name: open directories, open files, steps. Others
 * change all that, so an item is renewed whenever it is asked for. That usually takes one call,
 * which all who ask at that moment share. Any thread may call these.
 */
#pragma once

#include "core/list.h"
#include "core/table.h"

#include <pthread.h>
#include <stdatomic.h>

/* An item lasts for as long as the cache or anybody else uses it. */
struct dio_cached {
    atomic_uint users;
    uint64_t memory_bytes;
    void (*destroy)(struct dio_cached *item);
};

void dio_cached_release(struct dio_cached *item); /* which may be NULL */

struct dio_cache {
    uint32_t items_max;
    uint64_t memory_max_bytes;

    pthread_mutex_t lock;
    struct dio_table by_name;
    struct dio_list by_use; /* the last first */
    uint64_t memory_bytes;
};

void dio_cache_init(struct dio_cache *cache, uint32_t items_max, uint64_t memory_max_bytes);

/* Leaves `*item`, which may be NULL, if it still holds. Otherwise it puts a new one there, with one
 * user, or fails. It may run twice at once. */
typedef int dio_renewal(void *context, struct dio_cached **item);

/* Those who pass the same `purpose`, 0 or 1, must be content with each other's renewals. The caller
 * releases `*item`, which is NULL after a failure. */
int dio_cache_get(struct dio_cache *cache, const char *name, unsigned purpose, dio_renewal *renew,
                  void *context, struct dio_cached **item);

/* The item as it is, or NULL. It makes no call. */
struct dio_cached *dio_cache_peek(struct dio_cache *cache, const char *name);

/* These let go of items, which may take calls: those past the cache's bounds, those that have not
 * been used since then, and those whose names begin so. */
void dio_cache_trim(struct dio_cache *cache);
void dio_cache_expire(struct dio_cache *cache, uint64_t used_before_ns);
void dio_cache_forget(struct dio_cache *cache, const char *prefix);
