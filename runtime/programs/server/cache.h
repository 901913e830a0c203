/*
 * The write-behind cache of a local server. It takes the changes that intercepted processes make,
 * and lands each when the job's sequencer says so. It has a thread of its own, and shares nothing
 * with the streams but the server's totals.
 *
 *   cache.c          the thread, and the way to the sequencer
 *   cache_callers.c  this node's processes, and their pending changes
 *   cache_files.c    the descriptors that it holds, and their last sync
 *   cache_landing.c  the calls on the file system, which workers make
 *   cache_peers.c    the job's other nodes
 */
#pragma once

#include "server/options.h"

struct cache;

/* Returns NULL with a message. `volume` identifies the directory. */
struct cache *cache_start(const struct server_options *options, uint64_t volume);

/* The rest take NULL too. */

/* From now on no node of the job takes another change. */
void cache_drain(struct cache *cache);

/* Waits until the job's changes have landed, and this node's are synced. Returns false if some of
 * this node's have not. */
bool cache_await_drain(struct cache *cache);

void cache_add_stats(const struct cache *cache, struct dio_server_stats *stats);
void cache_free(struct cache *cache);
