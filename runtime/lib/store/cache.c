#include "store/cache.h"

#include "base/checksum.h"
#include "base/clock.h"
#include "base/daemon.h"
#include "store/group_commit.h"

#include <stdlib.h>
#include <string.h>

struct slot {
    struct dio_table_entry by_name;
    struct dio_list by_use;
    struct dio_group_commit renewals[2];
    struct dio_cached *item; /* or NULL */
    uint64_t renewed_ns;     /* when the renewal began that `item` is from */
    uint64_t used_ns;
    uint32_t askers;
    char name[];
};

void dio_cached_release(struct dio_cached *item)
{
    if (item && --item->users == 0)
        item->destroy(item);
}

void dio_cache_init(struct dio_cache *cache, uint32_t items_max, uint64_t memory_max_bytes)
{
    *cache = (struct dio_cache){items_max, memory_max_bytes};
    pthread_mutex_init(&cache->lock, NULL);
    dio_list_init(&cache->by_use);
}

static struct dio_stream_id key_of(const char *name)
{
    return (struct dio_stream_id){dio_checksum(name, strlen(name))};
}

static struct slot *find(struct dio_cache *cache, const char *name)
{
    for (struct dio_table_entry *entry = dio_table_find(&cache->by_name, key_of(name)); entry;
         entry = entry->next) {
        struct slot *slot = DIO_CONTAINER(entry, struct slot, by_name);
        if (strcmp(slot->name, name) == 0)
            return slot;
    }
    return NULL;
}

static struct slot *add(struct dio_cache *cache, const char *name)
{
    size_t name_bytes = strlen(name) + 1;
    struct slot *slot = dio_must_allocate(sizeof *slot + name_bytes);
    memcpy(slot->name, name, name_bytes);
    for (size_t i = 0; i < DIO_COUNT(slot->renewals); i++)
        dio_group_commit_init(&slot->renewals[i]);
    dio_list_init(&slot->by_use);
    dio_list_move_after(&cache->by_use, &slot->by_use);
    dio_table_insert(&cache->by_name, &slot->by_name, key_of(name));
    return slot;
}

static struct dio_cached *use(struct dio_cache *cache, struct slot *slot)
{
    slot->used_ns = dio_now_ns();
    dio_list_move_after(&cache->by_use, &slot->by_use);
    if (slot->item)
        slot->item->users++;
    return slot->item;
}

/* Gives the item that was there, to be released outside the lock. */
static struct dio_cached *exchange(struct dio_cache *cache, struct slot *slot,
                                   struct dio_cached *item)
{
    struct dio_cached *old = slot->item;
    cache->memory_bytes += (item ? item->memory_bytes : 0) - (old ? old->memory_bytes : 0);
    slot->item = item;
    if (item)
        item->users++;
    return old;
}

struct dio_cached *dio_cache_peek(struct dio_cache *cache, const char *name)
{
    pthread_mutex_lock(&cache->lock);
    struct slot *slot = find(cache, name);
    struct dio_cached *item = slot ? use(cache, slot) : NULL;
    pthread_mutex_unlock(&cache->lock);
    return item;
}

struct asking {
    struct dio_cache *cache;
    struct slot *slot;
    dio_renewal *renew;
    void *context;
    bool has_renewed;
    struct dio_cached *item;
};

/* A renewal that stalled must not undo a later one. */
static int renew_slot(void *context, struct dio_cargo cargo)
{
    (void)cargo;
    struct asking *asking = context;
    struct dio_cache *cache = asking->cache;
    struct slot *slot = asking->slot;
    uint64_t began_ns = dio_now_ns();
    struct dio_cached *known = dio_cache_peek(cache, slot->name), *item = known, *old = NULL;
    int error = asking->renew(asking->context, &item);
    asking->has_renewed = true;
    asking->item = error ? NULL : item;
    pthread_mutex_lock(&cache->lock);
    if (began_ns >= slot->renewed_ns) {
        old = exchange(cache, slot, asking->item);
        slot->renewed_ns = began_ns;
    }
    pthread_mutex_unlock(&cache->lock);
    dio_cached_release(old);
    if (known != asking->item)
        dio_cached_release(known);
    return error;
}

/* A failure's message stays with the thread that met it, so the others find out for themselves. */
int dio_cache_get(struct dio_cache *cache, const char *name, unsigned purpose, dio_renewal *renew,
                  void *context, struct dio_cached **item)
{
    pthread_mutex_lock(&cache->lock);
    struct slot *slot = find(cache, name);
    struct asking asking = {cache, slot ? slot : add(cache, name), renew, context};
    asking.slot->askers++;
    pthread_mutex_unlock(&cache->lock);

    const struct dio_cargo none = {0};
    int error = dio_group_commit(&asking.slot->renewals[purpose], renew_slot, &asking, none);
    if (!asking.has_renewed && (error || !(asking.item = dio_cache_peek(cache, name))))
        error = renew_slot(&asking, none);

    pthread_mutex_lock(&cache->lock);
    asking.slot->askers--;
    pthread_mutex_unlock(&cache->lock);
    *item = asking.item;
    return error;
}

/* One item may stay whatever its size, or it would be made anew for each who asks. */
static bool is_over_bounds(const struct dio_cache *cache)
{
    uint32_t count = cache->by_name.count;
    return count > cache->items_max || (count > 1 && cache->memory_bytes > cache->memory_max_bytes);
}

/* From the least used on. Without a prefix, it ends at the first slot that may stay. */
static void evict(struct dio_cache *cache, uint64_t used_before_ns, const char *prefix)
{
    struct dio_list evicted;
    dio_list_init(&evicted);
    pthread_mutex_lock(&cache->lock);
    for (struct dio_list *node = cache->by_use.prev; node != &cache->by_use;) {
        struct slot *slot = DIO_CONTAINER(node, struct slot, by_use);
        node = node->prev;
        if (!prefix && slot->used_ns >= used_before_ns && !is_over_bounds(cache))
            break;
        if (slot->askers > 0 || (prefix && strncmp(slot->name, prefix, strlen(prefix)) != 0))
            continue;
        cache->memory_bytes -= slot->item ? slot->item->memory_bytes : 0;
        dio_table_remove(&cache->by_name, &slot->by_name);
        dio_list_move_to_end(&evicted, &slot->by_use);
    }
    pthread_mutex_unlock(&cache->lock);
    dio_list_each (slot, &evicted, struct slot, by_use) {
        dio_cached_release(slot->item);
        free(slot);
    }
}

void dio_cache_trim(struct dio_cache *cache)
{
    evict(cache, 0, NULL);
}

void dio_cache_expire(struct dio_cache *cache, uint64_t used_before_ns)
{
    evict(cache, used_before_ns, NULL);
}

void dio_cache_forget(struct dio_cache *cache, const char *prefix)
{
    evict(cache, 0, prefix);
}
