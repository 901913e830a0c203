#include "server/cache_private.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"
#include "net/unix_socket.h"

#include <errno.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    WORKERS_MAX = 128,
    EVENTS_PER_TURN = 256,
};

/* Calling it again for a descriptor replaces the events. */
void cache_watch(struct cache *cache, int fd, uint32_t events, struct watched *watched)
{
    struct epoll_event event = {events, .data.ptr = watched};
    if (epoll_ctl(cache->epoll, EPOLL_CTL_MOD, fd, &event) != 0)
        dio_must(epoll_ctl(cache->epoll, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
}

void cache_submit(struct cache *cache, struct task *task)
{
    cache->tasks++;
    dio_thread_pool_submit(cache->workers, &task->in_queue);
}

static void perform(void *context, struct dio_list *item)
{
    struct cache *cache = context;
    struct task *task = DIO_CONTAINER(item, struct task, in_queue);
    task->perform(cache, task);
    dio_queue_push(&cache->done, item);
}

static void finish_tasks(struct cache *cache, struct watched *unused)
{
    (void)unused;
    struct dio_list done;
    dio_list_init(&done);
    dio_event_clear(cache->done.event);
    dio_queue_take_all(&cache->done, &done);
    dio_list_each (task, &done, struct task, in_queue) {
        dio_list_remove(&task->in_queue);
        cache->tasks--;
        task->finish(cache, task);
    }
    callers_resume_stalled(cache);
    if (atomic_exchange(&cache->must_drain, false))
        cache_tell_sequencer(cache, (struct dio_cache_message){DIO_CACHE_DRAIN});
}

void cache_tell_sequencer(struct cache *cache, struct dio_cache_message message)
{
    if (cache->is_over)
        return;
    if (!cache->sequencer) {
        peers_send(cache, NULL, &message);
        return;
    }
    int error = dio_sequencer_receive(cache->sequencer, cache->self, &message);
    if (error) {
        dio_fail(error, "the sequencer cannot go on: %s", dio_strerror(error));
        dio_die(1);
    }
}

/* Processes learn of the end from the page, when they find their sockets closed. */
static void show_mode(struct cache *cache, enum dio_cache_mode mode)
{
    cache->page->mode = mode;
    if (mode == DIO_CACHE_BUSY)
        cache_tell_sequencer(cache, (struct dio_cache_message){DIO_CACHE_BUSY_SHOWN});
    if (mode != DIO_CACHE_CLOSED && mode != DIO_CACHE_FAILED)
        return;
    if (mode == DIO_CACHE_CLOSED)
        dio_cache_page_withdraw(cache->page_path, cache->page);
    cache->is_over = true;
    dio_close(&cache->listener);
    callers_dismiss(cache);
}

void cache_hear_sequencer(struct cache *cache, const struct dio_cache_message *message)
{
    if (cache->is_over)
        return;
    if (message->topic == DIO_CACHE_MODE)
        show_mode(cache, message->mode);
    else if (message->topic == DIO_CACHE_ANSWER)
        callers_hear_answer(cache, message);
    else if (message->topic == DIO_CACHE_LAND)
        callers_hear_order(cache, message);
    else if (message->topic == DIO_CACHE_STAMP)
        file_stamp(cache, message);
}

void cache_lose_sequencer(struct cache *cache)
{
    if (cache->is_over)
        return;
    bool was_idle = cache->page->mode == DIO_CACHE_IDLE;
    dio_log("the server that orders the job's changes has gone%s",
            was_idle ? "; files are now written directly"
                     : ", and those that were pending are lost");
    show_mode(cache, was_idle ? DIO_CACHE_CLOSED : DIO_CACHE_FAILED);
}

static void act(struct cache *cache)
{
    do {
        struct dio_cache_message message;
        for (void *node; cache->sequencer &&
                         dio_sequencer_next(cache->sequencer, &node, &message, dio_now_ns());) {
            if (node == cache)
                cache_hear_sequencer(cache, &message);
            else
                peers_send(cache, node, &message);
        }
    } while (cache->peers && peers_flush(cache));
    callers_free_finished(cache);
}

/* Returns when to do so again. */
static uint64_t keep_time(struct cache *cache)
{
    uint64_t deadline_ns = cache->peers ? peers_keep_time(cache) : DIO_NEVER;
    if (dio_now_ns() >= cache->heartbeat_ns)
        callers_send_heartbeats(cache);
    act(cache);
    if (!dio_list_empty(&cache->callers))
        deadline_ns = dio_min(deadline_ns, cache->heartbeat_ns);
    if (cache->sequencer)
        deadline_ns = dio_min(deadline_ns, dio_sequencer_deadline_ns(cache->sequencer));
    return dio_min(deadline_ns, files_sync_due(cache));
}

static void *run(void *argument)
{
    struct cache *cache = argument;
    for (uint64_t deadline_ns; deadline_ns = keep_time(cache), !cache->is_over || cache->tasks;) {
        struct epoll_event events[EVENTS_PER_TURN];
        int count = epoll_wait(cache->epoll, events, EVENTS_PER_TURN, dio_ms_until(deadline_ns));
        for (int i = 0; i < count; i++) {
            struct watched *watched = events[i].data.ptr;
            watched->ready(cache, watched);
        }
    }
    if (cache->peers)
        peers_free(cache);
    return NULL;
}

static int open_page(struct cache *cache, uint64_t volume)
{
    const char *directory = cache->options->store.directory;
    struct stat status;
    struct statfs system;
    if (stat(directory, &status) != 0 || statfs(directory, &system) != 0)
        return dio_fail_errno("cannot look at %s", directory);
    cache->is_on_nfs = system.f_type == NFS_SUPER_MAGIC;
    struct dio_cache_page contents = {.mode = DIO_CACHE_BUSY,
                                      .volume = volume,
                                      .device = status.st_dev,
                                      .is_close_to_open =
                                          cache->is_on_nfs && cache->options->order_path};
    cache->listener = dio_unix_listen(&contents.address);
    if (cache->listener < 0)
        return cache->listener;
    snprintf(cache->page_path, sizeof cache->page_path, "%s" DIO_CACHE_PAGE_SUFFIX,
             cache->options->contact_path);
    cache->page = dio_cache_page_publish(cache->page_path, contents);
    return cache->page ? 0 : -EIO;
}

static struct cache *create(const struct server_options *options)
{
    struct cache *cache = dio_must_allocate(sizeof *cache);
    *cache = (struct cache){
        .options = options,
        .epoll = dio_must(epoll_create1(EPOLL_CLOEXEC), "epoll_create1"),
        .clock_fd = dio_must(memfd_create("dartio-clock", MFD_CLOEXEC), "memfd_create"),
        .listener = -1,
        .on_caller = {callers_accept},
        .on_done = {finish_tasks},
        .descriptors_max = dio_descriptor_limit() / 4,
        .workers = dio_must_create_thread_pool("landing", WORKERS_MAX, perform, cache),
    };
    struct dio_list *lists[] = {&cache->callers, &cache->stalled,  &cache->finished_callers,
                                &cache->changes, &cache->unsynced, &cache->paused};
    for (size_t i = 0; i < DIO_COUNT(lists); i++)
        dio_list_init(lists[i]);
    dio_queue_init(&cache->done, dio_must_open_event());
    cache_watch(cache, cache->done.event, EPOLLIN, &cache->on_done);
    return cache;
}

struct cache *cache_start(const struct server_options *options, uint64_t volume)
{
    struct cache *cache = create(options);
    if (!options->order_path)
        cache->sequencer = dio_sequencer_create(0);
    if ((options->order_path && peers_join(cache) != 0) || open_page(cache, volume) != 0) {
        cache_free(cache);
        return NULL;
    }
    if (cache->sequencer)
        cache->self = dio_sequencer_add_node(cache->sequencer, cache);
    dio_must(cache->self || cache->peers ? 0 : -1, "cannot create the sequencer");
    cache_watch(cache, cache->listener, EPOLLIN, &cache->on_caller);
    act(cache);
    cache->thread = dio_must_start_thread("cache", run, cache);
    return cache;
}

void cache_drain(struct cache *cache)
{
    if (!cache)
        return;
    cache->must_drain = true;
    dio_event_signal(cache->done.event);
}

bool cache_await_drain(struct cache *cache)
{
    if (cache)
        pthread_join(cache->thread, NULL);
    return !cache || cache->files_failed == 0;
}

void cache_add_stats(const struct cache *cache, struct dio_server_stats *stats)
{
    if (!cache)
        return;
    uint64_t landed_bytes = cache->bytes_landed, taken_bytes = cache->bytes_taken;
    stats->bytes_offloaded += taken_bytes;
    stats->bytes_pulled += taken_bytes;
    stats->bytes_sent += landed_bytes;
    stats->bytes_delivered += landed_bytes;
    stats->streams_failed += cache->files_failed;
}

void cache_free(struct cache *cache)
{
    if (!cache)
        return;
    if (cache->peers)
        peers_free(cache);
    if (cache->sequencer)
        dio_sequencer_destroy(cache->sequencer);
    if (cache->page)
        munmap(cache->page, sizeof *cache->page);
    dio_thread_pool_destroy(cache->workers);
    int *descriptors[] = {&cache->epoll, &cache->clock_fd, &cache->listener, &cache->done.event};
    for (size_t i = 0; i < DIO_COUNT(descriptors); i++)
        dio_close(descriptors[i]);
    free(cache);
}
