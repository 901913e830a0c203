/* Changes go over one connection, which keeps them in the process's order. Questions may wait long,
 * so each has a connection of its own, and holds up no other thread. */
#include "preload/cache.h"

#include "base/checksum.h"
#include "base/clock.h"
#include "base/copy.h"
#include "base/error.h"
#include "preload/guard.h"
#include "preload/ring.h"
#include "preload/settings.h"
#include "preload/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Shorter than this, it was a round trip and no wait. */
#define WAIT_MIN_NS DIO_MILLISECOND_NS

/* So that one piece lands while the next is copied. */
#define PIECES_PER_BUFFER 4

/* Longer copies go past the processor's cache. */
#define STREAMING_MIN_BYTES (16 * DIO_KIB)

static const _Atomic uint32_t closed = DIO_CACHE_CLOSED;
const _Atomic uint32_t *cache_mode = &closed;

static const struct dio_cache_page *page;
static char why_no_page[512];
static const char *_Atomic standing_refusal;
static atomic_bool has_deferred, has_pins, has_told_of_loss;

static pthread_mutex_t spare_lock = PTHREAD_MUTEX_INITIALIZER;
static struct connection spare;

static pthread_mutex_t writer_lock = PTHREAD_MUTEX_INITIALIZER;
static struct connection writer;
static struct ring ring;

void cache_attach(void)
{
    page = dio_cache_page_map(settings.page_path);
    if (page)
        cache_mode = &page->mode;
    else
        snprintf(why_no_page, sizeof why_no_page, "%.500s", dio_error_text());
}

bool cache_is_close_to_open(void)
{
    return page && page->is_close_to_open;
}

/* The buffer is not mapped in a child, but the room around it is. */
void cache_forget_after_fork(void)
{
    pthread_mutex_init(&spare_lock, NULL);
    pthread_mutex_init(&writer_lock, NULL);
    connection_close(&spare);
    if (!has_pins) /* else it keeps them for the mappings that the child has inherited */
        connection_close(&writer);
    writer = (struct connection){0};
    ring_destroy(&ring);
    has_deferred = has_pins = false;
}

bool may_be_cached(const struct target *target)
{
    return target->role >= ROLE_PLAIN ||
           (page && S_ISREG(target->identity.mode) && target->identity.device == page->device);
}

/* Devices have other numbers on other nodes. */
struct dio_key key_of_file(struct identity identity)
{
    if (!page || identity.mode == 0)
        return (struct dio_key){0};
    return (struct dio_key){page->volume + (identity.device ^ page->device), identity.inode};
}

/* By the directory's inode, which stays when the directory is renamed. */
struct dio_key key_of_name(struct identity directory, const char *leaf)
{
    struct dio_key key = key_of_file(directory);
    return (struct dio_key){dio_checksum(&key, sizeof key), dio_checksum(leaf, strlen(leaf)) | 1};
}

/* A server takes no change before the page says so, and leaves that standing if it dies. */
static struct dio_cache_answer answer_without_server(int error, bool may_yet_be_taken)
{
    struct dio_cache_answer answer = {DIO_CACHE_IS_CLOSING, .is_idle = true};
    if (!cache_is_busy() && !may_yet_be_taken)
        return answer;
    if (error != -EMFILE && !atomic_exchange(&has_told_of_loss, true))
        say("the server of %s %s, so files that were written may not be saved", settings.page_path,
            error == -ETIMEDOUT ? "does not answer" : "has gone with changes pending");
    answer.error = error == -EMFILE ? EMFILE : EIO;
    answer.view.is_damaged = true;
    return answer;
}

static int open_if_closed(struct connection *connection)
{
    if (!page || *cache_mode == DIO_CACHE_CLOSED)
        return -ECONNREFUSED;
    return connection_is_open(connection) ? 0 : connection_open(connection, page->address.text);
}

static void note_wait(const struct target *target, uint64_t wait_ns)
{
    char path[PATH_MAX] = "";
    if (target && !target->path)
        path_of_descriptor(target->fd, path);
    trace_wait(name_in_scope(target && target->path ? target->path : path),
               target ? target->role : ROLE_IGNORED, wait_ns);
}

static struct dio_cache_packet ask_over(struct connection *connection,
                                        struct dio_cache_request request,
                                        const struct target *target)
{
    struct dio_cache_packet packet = dio_cache_packet(DIO_PACKET_REQUEST);
    packet.request = request;
    uint64_t start_ns = dio_now_ns();
    int error = open_if_closed(connection);
    error = error ? error : connection_exchange(connection, &packet);
    if (error)
        packet.answer = answer_without_server(error, false);
    uint64_t wait_ns = dio_now_ns() - start_ns;
    if (target && packet.answer.has_waited && wait_ns >= WAIT_MIN_NS)
        note_wait(target, wait_ns);
    return packet;
}

/* Returns the one that was there. */
static struct connection swap_spare(struct connection connection)
{
    if (is_borrowing_process())
        return connection;
    pthread_mutex_lock(&spare_lock);
    struct connection previous = spare;
    spare = connection;
    pthread_mutex_unlock(&spare_lock);
    return previous;
}

static void give_back(struct connection *connection)
{
    *connection = swap_spare(*connection);
    connection_close(connection);
}

struct dio_cache_answer cache_ask_name(struct dio_cache_request request,
                                       const struct target *target, struct claim *claim, int *file)
{
    struct connection connection = swap_spare((struct connection){0});
    struct dio_cache_packet packet = ask_over(&connection, request, target);
    if (packet.answer.error == EMFILE && request.kind != DIO_CLAIM &&
        pthread_mutex_trylock(&writer_lock) == 0) {
        packet = ask_over(&writer, request, target);
        pthread_mutex_unlock(&writer_lock);
    }
    if (request.kind == DIO_CLAIM && packet.answer.outcome == DIO_DONE)
        claim->connection = connection;
    else
        give_back(&connection);
    *file = packet.descriptors[DIO_THE_FILE];
    return packet.answer;
}

static bool release(const struct connection *connection)
{
    struct dio_cache_packet packet = dio_cache_packet(DIO_PACKET_REQUEST);
    packet.request.kind = DIO_RELEASE;
    if (!connection_is_open(connection))
        return false;
    dio_cache_send(connection->socket, &packet);
    return true;
}

void cache_release(struct claim *claim)
{
    if (release(&claim->connection))
        give_back(&claim->connection);
}

struct dio_cache_answer cache_ask(struct dio_cache_request request, const struct target *target)
{
    int none;
    if (target)
        request.file = key_of_file(target->identity);
    return cache_ask_name(request, target, NULL, &none);
}

/* Without an answer no size can be vouched for, but a dead server's files are what they are. */
int cache_measure(const struct target *target, struct dio_file_view *view)
{
    const struct dio_cache_request measure = {DIO_MEASURE};
    struct dio_cache_answer answer = cache_ask(measure, target);
    if (answer.view.is_elsewhere && page->is_close_to_open) {
        cache_ask((struct dio_cache_request){DIO_AWAIT_RANGE, .size_bytes = INT64_MAX}, target);
        answer = cache_ask(measure, target);
        statx(target->fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS,
              &(struct statx){0});
    }
    *view = answer.view;
    return answer.error == EMFILE ? -EMFILE : 0;
}

int cache_await_all(const struct target *target)
{
    return cache_is_busy() ? -cache_ask((struct dio_cache_request){DIO_AWAIT_ALL}, target).error
                           : 0;
}

/* A new connection knows nothing of the old one's order, so that is waited out first. */
static int open_writer(void)
{
    if (connection_is_open(&writer))
        return 0;
    ring_destroy(&ring);
    if (has_deferred)
        cache_await_all(NULL);
    return open_if_closed(&writer);
}

int cache_pin(const struct target *target)
{
    struct dio_cache_request request = {DIO_PIN, .file = key_of_file(target->identity)};
    pthread_mutex_lock(&writer_lock);
    open_writer();
    has_pins = true;
    struct dio_cache_answer answer = ask_over(&writer, request, target).answer;
    pthread_mutex_unlock(&writer_lock);
    return answer.view.is_damaged ? -answer.error : 0;
}

void cache_unpin_unless(bool (*are_needed)(void))
{
    if (!has_pins || is_borrowing_process())
        return;
    pthread_mutex_lock(&writer_lock);
    if (!are_needed()) {
        release(&writer);
        has_pins = false;
    }
    pthread_mutex_unlock(&writer_lock);
}

const char *cache_refusal(void)
{
    if (!page)
        return why_no_page;
    return is_borrowing_process() ? "its process was made by vfork or clone" : standing_refusal;
}

void cache_refuse_from_now_on(const char *reason)
{
    standing_refusal = reason;
}

static int conclude(struct dio_cache_answer answer, const char **reason)
{
    if (answer.outcome == DIO_DONE) {
        has_deferred = true;
        return 0;
    }
    *reason = answer.outcome == DIO_FILE_IS_PINNED ? "a process has mapped the file"
                                                   : "the server has stopped";
    return answer.error ? -answer.error : PASS;
}

static int refuse(const char *why, const char **reason)
{
    *reason = why;
    int error = cache_await_all(NULL);
    return error ? error : PASS;
}

/* Returns false if the server wants something that cannot be had. */
static bool supply(enum dio_cache_outcome need, struct dio_cache_packet *packet, int file)
{
    struct stat status;
    if (need == DIO_NEEDS_DESCRIPTOR) {
        close_handle(&packet->descriptors[DIO_THE_FILE]);
        packet->descriptors[DIO_THE_FILE] =
            open_handle(AT_FDCWD, dio_descriptor_path(file).text, 0);
        return packet->descriptors[DIO_THE_FILE] >= 0;
    }
    packet->request.has_real_size = fstat(file, &status) == 0;
    packet->request.offset = packet->request.has_real_size ? (uint64_t)status.st_size : 0;
    return packet->request.has_real_size;
}

/* Leaves an append's offset in the request. */
static int submit(struct dio_cache_packet *packet, int file, const char **reason)
{
    struct dio_cache_packet reply;
    bool is_supplied = true;
    for (int error = open_writer();; error = 0) {
        reply = *packet;
        error = error ? error : connection_exchange(&writer, &reply);
        if (error)
            reply.answer = answer_without_server(error, error == -ETIMEDOUT);
        enum dio_cache_outcome outcome = reply.answer.outcome;
        if ((outcome != DIO_NEEDS_DESCRIPTOR && outcome != DIO_NEEDS_REAL_SIZE) ||
            !(is_supplied = supply(outcome, packet, file)))
            break;
    }
    close_handle(&packet->descriptors[DIO_THE_FILE]);
    if (packet->request.kind == DIO_APPEND)
        packet->request.offset = reply.answer.offset;
    return is_supplied ? conclude(reply.answer, reason)
                       : refuse("the process has no descriptor to spare", reason);
}

int cache_defer(struct dio_cache_packet *packet, int file, const char **reason)
{
    if (cache_refusal())
        return refuse(cache_refusal(), reason);
    pthread_mutex_lock(&writer_lock);
    int result = submit(packet, file, reason);
    pthread_mutex_unlock(&writer_lock);
    return result;
}

void cache_announce_hiding(struct dio_cache_packet creation)
{
    creation.type = DIO_PACKET_HIDING;
    pthread_mutex_lock(&writer_lock);
    if (open_writer() == 0)
        dio_cache_send(writer.socket, &creation);
    pthread_mutex_unlock(&writer_lock);
}

static int share_ring(const char **reason)
{
    int error = open_writer();
    if (!error && ring.memory.bytes)
        return 0;
    if (error)
        return conclude(answer_without_server(error, false), reason);
    struct dio_cache_packet packet = dio_cache_packet(DIO_PACKET_BUFFER);
    int memory = packet.descriptors[DIO_THE_FILE] = ring_create(&ring, settings.buffer_bytes);
    error = memory < 0 ? 0 : connection_exchange(&writer, &packet);
    bool is_shared = memory >= 0 && !error && !packet.answer.error;
    close_handle(&memory);
    if (is_shared)
        return 0;
    ring_destroy(&ring);
    return error ? conclude(answer_without_server(error, false), reason)
                 : refuse("there is no memory for DARTIO_BUFFER", reason);
}

/* Returns NULL if the server has gone. */
static uint8_t *await_room(uint64_t size_bytes, uint64_t *position, uint64_t *wait_ns, int *error)
{
    uint8_t *room = NULL;
    while (!*error && !(room = ring_reserve(&ring, size_bytes, position))) {
        struct dio_cache_packet packet = dio_cache_packet(DIO_PACKET_AWAIT_ROOM);
        packet.position = *position;
        uint64_t start_ns = dio_now_ns();
        *error = connection_exchange(&writer, &packet);
        *wait_ns += dio_now_ns() - start_ns;
    }
    return room;
}

static struct payload gather(uint8_t *room, struct payload payload, uint64_t size_bytes)
{
    payload.size_bytes -= size_bytes;
    while (size_bytes > 0) {
        size_t step = dio_min(size_bytes, payload.parts->iov_len - payload.skip_bytes);
        const uint8_t *from = (uint8_t *)payload.parts->iov_base + payload.skip_bytes;
        if (step >= STREAMING_MIN_BYTES)
            dio_copy_and_hash(room, from, step, NULL);
        else if (step > 0)
            memcpy(room, from, step);
        room += step;
        size_bytes -= step;
        payload.skip_bytes += step;
        if (payload.skip_bytes == payload.parts->iov_len)
            payload.parts++, payload.skip_bytes = 0;
    }
    return payload;
}

/* An append is not cut, since another's could come between its pieces. */
static int defer_piece(enum dio_request_kind kind, const struct target *target,
                       struct payload *payload, const char **reason)
{
    uint64_t size_bytes = dio_min(
        payload->size_bytes, ring.capacity_bytes / (kind == DIO_APPEND ? 1 : PIECES_PER_BUFFER));
    struct dio_cache_packet packet = dio_cache_packet(DIO_PACKET_REQUEST);
    packet.request =
        (struct dio_cache_request){(uint8_t)kind, .file = key_of_file(target->identity),
                                   .offset = payload->offset, .size_bytes = size_bytes};
    int result = 0;
    uint8_t *room = await_room(size_bytes, &packet.position, &payload->wait_ns, &result);
    if (!room)
        return conclude(answer_without_server(result, false), reason);
    struct payload rest = gather(room, *payload, size_bytes);
    result = submit(&packet, target->fd, reason);
    if (result != 0)
        return result;
    ring_commit(&ring, packet.position, size_bytes);
    *payload = rest;
    payload->offset = packet.request.offset + size_bytes;
    return 0;
}

int cache_defer_write(enum dio_request_kind kind, const struct target *target,
                      struct payload *payload, const char **reason)
{
    pthread_mutex_lock(&writer_lock);
    int result = share_ring(reason);
    while (result == 0 && payload->size_bytes > 0)
        result = defer_piece(kind, target, payload, reason);
    pthread_mutex_unlock(&writer_lock);
    return result;
}

bool cache_owns(int fd)
{
    struct sockaddr_un peer = {0};
    int error_number = errno;
    bool is_ours = page && fd >= OWN_DESCRIPTORS_FROM &&
                   getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer - 1}) == 0 &&
                   peer.sun_family == AF_UNIX &&
                   strcmp(peer.sun_path + 1, page->address.text + 1) == 0;
    errno = error_number;
    return is_ours;
}

bool cache_has_deferred(void)
{
    return has_deferred;
}

/* Another thread may be in the middle of a long write. */
uint64_t cache_lag_max_ns(void)
{
    if (pthread_mutex_trylock(&writer_lock) != 0)
        return 0;
    uint64_t lag_ns = ring.memory.bytes ? ring_header(&ring)->lag_max_ns : 0;
    pthread_mutex_unlock(&writer_lock);
    return lag_ns;
}
