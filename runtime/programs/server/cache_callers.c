/* The connections from this node's processes. A caller outlives its process until its changes have
 * landed, and so does the memory that they lie in. */
#include "server/cache_private.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/system.h"

#include <errno.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

enum {
    CHANGES_PER_CALLER_MAX = 65536
};

struct caller {
    struct watched watched;
    struct dio_table_entry by_number;
    struct dio_list in_cache, in_stalled;
    int socket; /* -1 once the process has gone */
    struct dio_shared_memory buffer;

    struct dio_cache_packet packet;
    bool owes_answer, awaits_sequencer;
    struct pending_change *proposed; /* until the sequencer's answer */
    struct hidden_file *hidden;      /* or NULL */

    struct dio_list changes; /* but for those in the landing */
    uint64_t change_count;
    struct landing landing;
};

static uint64_t number_of(const struct caller *caller)
{
    return caller->by_number.key.serial;
}

static struct caller *find_caller(struct cache *cache, uint64_t number)
{
    struct dio_table_entry *entry =
        dio_table_find(&cache->callers_by_number, (struct dio_stream_id){.serial = number});
    return entry ? DIO_CONTAINER(entry, struct caller, by_number) : NULL;
}

static struct dio_ring_header *ring_of(const struct caller *caller)
{
    return (struct dio_ring_header *)caller->buffer.bytes;
}

static void free_change(struct cache *cache, struct pending_change *change)
{
    cache->descriptors -= change->directory >= 0;
    dio_close(&change->directory);
    if (change->file)
        file_let_go(cache, change->file);
    dio_list_remove(&change->in_cache);
    dio_list_remove(&change->in_caller);
    free(change);
}

/* It is freed later, for epoll may already have reported it. */
static void retire_if_finished(struct cache *cache, struct caller *caller)
{
    if (caller->socket >= 0 || caller->awaits_sequencer || caller->change_count > 0)
        return;
    hidden_file_remove(cache, &caller->hidden);
    dio_table_remove(&cache->callers_by_number, &caller->by_number);
    dio_list_move_to_end(&cache->finished_callers, &caller->in_cache);
}

void callers_free_finished(struct cache *cache)
{
    dio_list_each (caller, &cache->finished_callers, struct caller, in_cache) {
        dio_shared_memory_unmap(&caller->buffer);
        free(caller);
    }
    dio_list_init(&cache->finished_callers);
}

static void hang_up(struct cache *cache, struct caller *caller)
{
    dio_close(&caller->socket);
    dio_cache_close_descriptors(&caller->packet);
    dio_list_remove(&caller->in_stalled);
    if (!caller->awaits_sequencer)
        cache_tell_sequencer(
            cache, (struct dio_cache_message){DIO_CACHE_CALLER_GONE, .caller = number_of(caller)});
    retire_if_finished(cache, caller);
}

static void reply(struct cache *cache, struct caller *caller, struct dio_cache_answer answer)
{
    struct dio_cache_packet packet = dio_cache_packet(DIO_PACKET_ANSWER);
    const struct held_file *file = file_find(cache, answer.file);
    if (file)
        packet.descriptors[DIO_THE_FILE] = file->path_fd;
    else if (answer.name_state == DIO_NAME_PRESENT)
        answer.name_state = DIO_NAME_UNCHANGED; /* it landed while the answer was on its way */
    packet.answer = answer;
    caller->owes_answer = false;
    dio_cache_close_descriptors(&caller->packet);
    if (caller->socket < 0 || dio_cache_send(caller->socket, &packet) != 0)
        hang_up(cache, caller);
}

/* The time that the kernel would give a file now. No clock tells that: it is coarse, except after
 * a file has been looked at. */
static uint64_t file_time_ns(const struct cache *cache)
{
    struct stat status = {0};
    futimens(cache->clock_fd, NULL);
    fstat(cache->clock_fd, &status);
    return (uint64_t)status.st_mtim.tv_sec * DIO_SECOND_NS + (uint64_t)status.st_mtim.tv_nsec;
}

static uint8_t *payload_of(const struct caller *caller)
{
    if (caller->buffer.size_bytes <= DIO_RING_START_BYTES)
        return NULL;
    uint64_t capacity = caller->buffer.size_bytes - DIO_RING_START_BYTES;
    uint64_t start = caller->packet.position % capacity;
    bool fits = caller->packet.request.size_bytes <= capacity - start;
    return fits ? caller->buffer.bytes + DIO_RING_START_BYTES + start : NULL;
}

static struct pending_change *new_change(struct cache *cache, struct caller *caller,
                                         struct held_file *file)
{
    struct dio_cache_packet *packet = &caller->packet;
    const struct dio_cache_request *request = &packet->request;
    size_t name_bytes = strlen(packet->name) + 1, new_name_bytes = strlen(packet->new_name) + 1;
    struct pending_change *change = dio_must_allocate(sizeof *change + name_bytes + new_name_bytes);
    *change = (struct pending_change){
        .kind = request->kind,
        .file = file,
        .offset = request->offset,
        .size_bytes = dio_is_write(request->kind) ? request->size_bytes : 0,
        .time_ns = request->time_ns,
        .taken_ns = dio_now_ns(),
        .position = packet->position,
        .payload = dio_is_write(request->kind) ? payload_of(caller) : NULL,
        .directory = packet->descriptors[DIO_THE_DIRECTORY],
    };
    packet->descriptors[DIO_THE_DIRECTORY] = -1;
    cache->descriptors += change->directory >= 0;
    memcpy(change->name, packet->name, name_bytes);
    change->new_name = memcpy(change->name + name_bytes, packet->new_name, new_name_bytes);
    dio_list_init(&change->in_caller);
    dio_list_init(&change->in_cache);
    return change;
}

static void forward(struct cache *cache, struct caller *caller)
{
    caller->owes_answer = caller->awaits_sequencer = caller->packet.request.kind != DIO_RELEASE;
    dio_cache_close_descriptors(&caller->packet);
    cache_tell_sequencer(cache,
                         (struct dio_cache_message){DIO_CACHE_REQUEST, .caller = number_of(caller),
                                                    .request = caller->packet.request});
}

static void propose(struct cache *cache, struct caller *caller)
{
    struct dio_cache_request *request = &caller->packet.request;
    struct held_file *file = NULL;
    if (dio_is_write(request->kind) && !payload_of(caller)) {
        hang_up(cache, caller);
    } else if (request->kind != DIO_UNLINK &&
               !(file =
                     file_hold(cache, request->file, &caller->packet.descriptors[DIO_THE_FILE]))) {
        reply(cache, caller, (struct dio_cache_answer){DIO_NEEDS_DESCRIPTOR});
    } else {
        request->time_ns = file_time_ns(cache);
        caller->proposed = new_change(cache, caller, file);
        forward(cache, caller);
    }
}

static bool must_stall(const struct cache *cache, const struct caller *caller)
{
    const struct dio_cache_packet *packet = &caller->packet;
    if (packet->type == DIO_PACKET_AWAIT_ROOM)
        return caller->change_count > 0 && ring_of(caller) &&
               ring_of(caller)->landed_position < packet->position;
    bool brings_descriptors =
        packet->descriptors[DIO_THE_FILE] >= 0 || packet->descriptors[DIO_THE_DIRECTORY] >= 0;
    return packet->type == DIO_PACKET_REQUEST && dio_is_change(packet->request.kind) &&
           (caller->change_count >= CHANGES_PER_CALLER_MAX ||
            (brings_descriptors && cache->descriptors >= cache->descriptors_max));
}

static void note_hiding(struct caller *caller)
{
    hidden_file_forget(&caller->hidden);
    caller->hidden = hidden_file_note(&caller->packet);
    caller->owes_answer = false;
    dio_cache_close_descriptors(&caller->packet);
}

static void serve(struct cache *cache, struct caller *caller)
{
    const struct dio_cache_packet *packet = &caller->packet;
    caller->owes_answer = true;
    if (must_stall(cache, caller)) {
        dio_list_enqueue(&cache->stalled, &caller->in_stalled);
        return;
    }
    dio_list_remove(&caller->in_stalled);
    if (packet->type == DIO_PACKET_REQUEST && dio_is_change(packet->request.kind))
        propose(cache, caller);
    else if (packet->type == DIO_PACKET_REQUEST && packet->request.kind < DIO_REQUEST_KINDS)
        forward(cache, caller);
    else if (packet->type == DIO_PACKET_HIDING)
        note_hiding(caller);
    else if (packet->type == DIO_PACKET_AWAIT_ROOM)
        reply(cache, caller, (struct dio_cache_answer){DIO_DONE});
    else if (packet->type == DIO_PACKET_BUFFER && !caller->buffer.bytes)
        reply(cache, caller,
              (struct dio_cache_answer){.error = (uint16_t)-dio_shared_memory_accept(
                                            packet->descriptors[DIO_THE_FILE], &caller->buffer)});
    else
        hang_up(cache, caller);
}

void callers_resume_stalled(struct cache *cache)
{
    dio_list_each (caller, &cache->stalled, struct caller, in_stalled)
        serve(cache, caller);
}

static void hear_process(struct cache *cache, struct watched *watched)
{
    struct caller *caller = DIO_CONTAINER(watched, struct caller, watched);
    if (caller->socket < 0)
        return;
    /* While it waits for an answer, all that can come from a process is its end. */
    int error =
        caller->owes_answer ? -ECONNRESET : dio_cache_receive(caller->socket, &caller->packet);
    if (!error)
        serve(cache, caller);
    else if (error != -EAGAIN)
        hang_up(cache, caller);
}

void callers_hear_answer(struct cache *cache, const struct dio_cache_message *message)
{
    struct caller *caller = find_caller(cache, message->caller);
    if (!caller || !caller->awaits_sequencer)
        return;
    struct pending_change *change = caller->proposed;
    caller->proposed = NULL;
    caller->awaits_sequencer = false;
    if (change && message->answer.outcome == DIO_DONE) {
        dio_list_move_to_end(&caller->changes, &change->in_caller);
        dio_list_move_to_end(&cache->changes, &change->in_cache);
        caller->change_count++;
        cache->bytes_taken += change->size_bytes;
        if (dio_changes_contents(change->kind))
            change->file->unlanded++;
        if (caller->hidden && strcmp(change->name, caller->hidden->name) == 0)
            hidden_file_forget(&caller->hidden);
    } else if (change) {
        free_change(cache, change);
    }
    reply(cache, caller, message->answer);
}

static void start_landing(struct cache *cache, struct caller *caller, uint64_t count, int error)
{
    struct landing *landing = &caller->landing;
    for (; count > 0 && !dio_list_empty(&caller->changes); count--)
        dio_list_move_to_end(&landing->changes, caller->changes.next);
    struct pending_change *last =
        dio_list_last(&landing->changes, struct pending_change, in_caller);
    if (!last)
        return;
    const struct pending_change *next =
        dio_list_next(&cache->changes, last, struct pending_change, in_cache);
    landing->is_followed = next && next->file == last->file && dio_changes_contents(next->kind);
    dio_list_each (change, &landing->changes, struct pending_change, in_caller)
        files_make_room(cache, change->size_bytes);
    landing->is_dropped = error != 0;
    landing->has_paused = false;
    landing->written_bytes = 0;
    landing->task.error = error;
    cache_submit(cache, &landing->task);
}

void callers_hear_order(struct cache *cache, const struct dio_cache_message *message)
{
    struct caller *caller = find_caller(cache, message->caller);
    if (caller && dio_list_empty(&caller->landing.changes))
        start_landing(cache, caller, message->count, -(int)message->error);
}

static void settle(struct cache *cache, struct caller *caller, struct pending_change *change,
                   int error)
{
    if (error)
        file_count_failure(cache, change->file);
    else
        cache->bytes_landed += change->size_bytes;
    if (!error && dio_changes_contents(change->kind)) {
        change->file->is_dirty = true;
        change->file->landed_bytes += change->size_bytes;
    }
    if (change->payload) {
        struct dio_ring_header *ring = ring_of(caller);
        ring->lag_max_ns = dio_max(ring->lag_max_ns, dio_now_ns() - change->taken_ns);
        ring->landed_position = change->position + change->size_bytes;
    }
    caller->change_count--;
    free_change(cache, change);
}

static void finish_landing(struct cache *cache, struct task *task)
{
    struct caller *caller = DIO_CONTAINER(task, struct caller, landing.task);
    if (task->error == LANDING_PAUSED) {
        task->error = 0;
        files_resume_with_room(cache, task);
        return;
    }
    dio_list_each (change, &caller->landing.changes, struct pending_change, in_caller)
        settle(cache, caller, change, task->error);
    cache_tell_sequencer(cache,
                         (struct dio_cache_message){DIO_CACHE_LANDED, .caller = number_of(caller),
                                                    .error = (uint16_t)-task->error});
    if (cache->is_over)
        start_landing(cache, caller, 1, -EIO);
    retire_if_finished(cache, caller);
}

/* Nobody is left to say when changes may land, so any that remain are dropped. */
void callers_dismiss(struct cache *cache)
{
    dio_list_each (caller, &cache->callers, struct caller, in_cache) {
        if (caller->proposed)
            free_change(cache, caller->proposed);
        caller->proposed = NULL;
        caller->awaits_sequencer = false;
        if (dio_list_empty(&caller->landing.changes))
            start_landing(cache, caller, 1, -EIO);
        hang_up(cache, caller);
    }
}

/* Not to a process that has left the last one unread: the answer must find room. */
void callers_send_heartbeats(struct cache *cache)
{
    struct dio_cache_packet heartbeat = dio_cache_packet(DIO_PACKET_ANSWER);
    heartbeat.answer = (struct dio_cache_answer){DIO_STILL_WAITING};
    dio_list_each (caller, &cache->callers, struct caller, in_cache) {
        int unread_bytes;
        if (caller->owes_answer && ioctl(caller->socket, SIOCOUTQ, &unread_bytes) == 0 &&
            unread_bytes == 0)
            dio_cache_send(caller->socket, &heartbeat);
    }
    cache->heartbeat_ns = dio_now_ns() + DIO_CACHE_HEARTBEAT_NS;
}

/* The server writes files on a caller's word, so it takes no other user's. */
void callers_accept(struct cache *cache, struct watched *unused)
{
    (void)unused;
    int socket = dio_accept(cache->listener);
    if (socket < 0 || !dio_peer_is_same_user(socket)) {
        dio_close(&socket);
        return;
    }
    struct caller *caller = dio_must_allocate(sizeof *caller);
    *caller = (struct caller){.watched = {hear_process},
                              .socket = socket,
                              .packet = dio_cache_packet(DIO_PACKET_REQUEST),
                              .landing.task = {.perform = landing_perform, finish_landing}};
    struct dio_list *lists[] = {&caller->in_cache, &caller->in_stalled, &caller->changes,
                                &caller->landing.changes, &caller->landing.task.in_queue};
    for (size_t i = 0; i < DIO_COUNT(lists); i++)
        dio_list_init(lists[i]);
    dio_list_move_to_end(&cache->callers, &caller->in_cache);
    dio_table_insert(&cache->callers_by_number, &caller->by_number,
                     (struct dio_stream_id){.serial = ++cache->last_caller});
    cache_watch(cache, socket, EPOLLIN, &caller->watched);
}
