/* What the cache's files share. Only its own thread uses these, except where a comment says so. */
#pragma once

#include "base/queue.h"
#include "base/shared_memory.h"
#include "base/thread_pool.h"
#include "core/cache_table.h"
#include "core/sequencer.h"
#include "net/acceptor.h"
#include "net/cache_link.h"
#include "server/cache.h"

/* What epoll reports, and what a worker is given. */
struct watched {
    void (*ready)(struct cache *cache, struct watched *watched);
};

struct task {
    struct dio_list in_queue;
    void (*perform)(struct cache *cache, struct task *task); /* on a worker */
    void (*finish)(struct cache *cache, struct task *task);
    int error;
};

/* It is held from its first change until it is synced, so its inode's number is not reused. */
struct held_file {
    struct dio_table_entry by_key;
    int path_fd;
    uint64_t users;
    bool is_dirty, is_syncing, is_damaged;
    uint64_t landed_bytes;
    uint64_t sync_at_ns;
    struct task sync; /* in `unsynced` until then */

    /* Shared by the workers that change its contents. */
    _Atomic uint64_t unlanded;
    pthread_mutex_t lock;
    int fd; /* or -1 */
    uint32_t writers;
    uint64_t modified_ns;
};

struct pending_change {
    struct dio_list in_caller, in_cache;
    enum dio_request_kind kind;
    struct held_file *file; /* or NULL */
    uint64_t offset, size_bytes, time_ns, taken_ns;
    uint64_t position; /* in the ring */
    uint8_t *payload;
    int directory; /* or -1 */
    const char *new_name;
    char name[];
};

/* Changes of one caller that land together. There is only one unless they are adjacent writes. */
struct landing {
    struct task task;
    struct dio_list changes;
    bool is_dropped;
    uint64_t written_bytes;
    bool has_paused;  /* once, for space; its file stays open meanwhile */
    bool is_followed; /* the node's next change is to the same contents, and will set the time */
};

/* A new file that a process has announced, and has yet to hand over. */
struct hidden_file {
    struct task removal;
    int directory;
    char name[NAME_MAX + 1];
};

struct cache {
    const struct server_options *options;
    pthread_t thread;
    int epoll;
    char page_path[PATH_MAX + sizeof DIO_CACHE_PAGE_SUFFIX];
    struct dio_cache_page *page;
    bool is_over; /* the mode is final */
    _Atomic bool must_drain;
    bool is_on_nfs;
    int clock_fd;

    struct dio_sequencer *sequencer; /* or NULL, if another node has it */
    struct dio_sequencer_node *self;
    struct peers *peers; /* or NULL */

    int listener;
    struct watched on_caller;
    uint64_t last_caller, heartbeat_ns;
    struct dio_table callers_by_number;
    struct dio_list callers, stalled, finished_callers;
    struct dio_list changes; /* as they were taken */

    struct dio_table files_by_key;
    struct dio_list unsynced; /* files without changes, by their time */
    uint64_t descriptors, descriptors_max;
    uint64_t syncs;
    struct dio_list paused;   /* tasks, until those syncs are over */
    uint64_t unchecked_bytes; /* begun since the last look for removed files */

    struct dio_thread_pool *workers;
    struct dio_queue done;
    struct watched on_done;
    uint64_t tasks;
    _Atomic uint64_t uplink_free_ns; /* the workers' */

    _Atomic uint64_t bytes_taken, bytes_landed, files_failed; /* any thread reads them */
};

/* cache.c */
void cache_watch(struct cache *cache, int fd, uint32_t events, struct watched *watched);
void cache_submit(struct cache *cache, struct task *task);
void cache_tell_sequencer(struct cache *cache, struct dio_cache_message message);
void cache_hear_sequencer(struct cache *cache, const struct dio_cache_message *message);
void cache_lose_sequencer(struct cache *cache);

/* cache_callers.c */
void callers_accept(struct cache *cache, struct watched *unused);
void callers_hear_answer(struct cache *cache, const struct dio_cache_message *message);
void callers_hear_order(struct cache *cache, const struct dio_cache_message *message);
void callers_resume_stalled(struct cache *cache);
void callers_send_heartbeats(struct cache *cache);
void callers_dismiss(struct cache *cache);
void callers_free_finished(struct cache *cache);

/* cache_files.c. Holding takes over `*path_fd` if it needs it, and gives NULL if that is -1. */
struct held_file *file_find(struct cache *cache, struct dio_key key);
struct held_file *file_hold(struct cache *cache, struct dio_key key, int *path_fd);
void file_let_go(struct cache *cache, struct held_file *file);
void file_count_failure(struct cache *cache, struct held_file *file);
void file_stamp(struct cache *cache, const struct dio_cache_message *order);
int file_sync(const struct held_file *file);                    /* on a worker */
void files_make_room(struct cache *cache, uint64_t size_bytes); /* before those land */
void files_resume_with_room(struct cache *cache, struct task *task);
uint64_t files_sync_due(struct cache *cache); /* returns when the next is */

/* The first takes over the packet's directory. The others take NULL too, and leave that. */
struct hidden_file *hidden_file_note(struct dio_cache_packet *packet);
void hidden_file_forget(struct hidden_file **hidden);
void hidden_file_remove(struct cache *cache, struct hidden_file **hidden);

/* cache_landing.c: the `perform` of a landing. With LANDING_PAUSED, it is to be performed again. */
#define LANDING_PAUSED 1
void landing_perform(struct cache *cache, struct task *task);
void log_loss(int fd, const char *name, int error);

/* cache_peers.c. Joining creates the sequencer, unless another node already has. */
int peers_join(struct cache *cache);
void peers_send(struct cache *cache, void *node, const struct dio_cache_message *message);
bool peers_flush(struct cache *cache); /* true if one was lost by that */
uint64_t peers_keep_time(struct cache *cache);
void peers_free(struct cache *cache);
