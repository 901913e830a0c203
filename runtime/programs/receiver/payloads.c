#include "receiver/payloads.h"

#include "base/clock.h"
#include "base/daemon.h"

#include <assert.h>
#include <stdlib.h>

#define PROCESS_MAX_BYTES (256 * DIO_MIB)

enum {
    SIZE_CLASSES = 19 /* powers of two */
};

static_assert((uint64_t)DIO_PAYLOAD_ALIGNMENT_BYTES << (SIZE_CLASSES - 1) == DIO_BLOCK_MAX_BYTES,
              "the last size class holds the largest block");

struct payloads {
    pthread_mutex_t lock;
    struct dio_list idle[SIZE_CLASSES]; /* the last used first */
    struct dio_list waiting;            /* accounts */
    uint64_t idle_bytes, lent_bytes;
};

static uint64_t capacity_bytes(uint32_t size_class)
{
    return (uint64_t)DIO_PAYLOAD_ALIGNMENT_BYTES << size_class;
}

struct payloads *payloads_create(void)
{
    struct payloads *payloads = dio_must_allocate(sizeof *payloads);
    pthread_mutex_init(&payloads->lock, NULL);
    for (size_t i = 0; i < SIZE_CLASSES; i++)
        dio_list_init(&payloads->idle[i]);
    dio_list_init(&payloads->waiting);
    return payloads;
}

static void free_buffers(struct dio_list *buffers)
{
    dio_list_each (buffer, buffers, struct buffer, in_list) {
        free(buffer->payload.bytes);
        free(buffer);
    }
}

void payloads_destroy(struct payloads *payloads)
{
    for (size_t i = 0; i < SIZE_CLASSES; i++)
        free_buffers(&payloads->idle[i]);
    pthread_mutex_destroy(&payloads->lock);
    free(payloads);
}

void account_open(struct account *account, struct payloads *payloads)
{
    *account = (struct account){payloads};
    dio_list_init(&account->buffers);
    dio_list_init(&account->in_waiting);
    dio_cond_init(&account->admitted);
}

void account_close(struct account *account)
{
    assert(account->count == 0);
    pthread_cond_destroy(&account->admitted);
}

static struct buffer *take_idle(struct payloads *payloads, uint32_t size_class)
{
    struct buffer *buffer = dio_list_first(&payloads->idle[size_class], struct buffer, in_list);
    if (buffer) {
        dio_list_remove(&buffer->in_list);
        payloads->idle_bytes -= capacity_bytes(size_class);
    }
    return buffer;
}

/* Idle buffers of other sizes make way for a new one. */
static void evict(struct payloads *payloads, uint64_t new_bytes, struct dio_list *evicted)
{
    for (uint32_t size_class = SIZE_CLASSES; size_class-- > 0;) {
        struct buffer *buffer;
        while (payloads->idle_bytes + payloads->lent_bytes + new_bytes > PROCESS_MAX_BYTES &&
               (buffer = take_idle(payloads, size_class)))
            dio_list_move_to_end(evicted, &buffer->in_list);
    }
}

static void release_payload(struct dio_payload *payload)
{
    buffer_release(DIO_CONTAINER(payload, struct buffer, payload));
}

static struct buffer *allocate(uint32_t size_class)
{
    uint8_t *bytes = aligned_alloc(DIO_PAYLOAD_ALIGNMENT_BYTES, capacity_bytes(size_class));
    if (!bytes)
        return NULL;
    struct buffer *buffer = dio_must_allocate(sizeof *buffer);
    *buffer = (struct buffer){{bytes, release_payload}, .size_class = size_class};
    dio_list_init(&buffer->in_list);
    return buffer;
}

struct buffer *buffer_take(struct account *account, size_t size_bytes)
{
    struct payloads *payloads = account->payloads;
    uint32_t size_class = 0;
    while (capacity_bytes(size_class) < size_bytes)
        size_class++;
    struct dio_list evicted;
    dio_list_init(&evicted);
    pthread_mutex_lock(&payloads->lock);
    struct buffer *buffer = take_idle(payloads, size_class);
    if (!buffer)
        evict(payloads, capacity_bytes(size_class), &evicted);
    pthread_mutex_unlock(&payloads->lock);
    free_buffers(&evicted);
    if (!buffer && !(buffer = allocate(size_class)))
        return NULL;
    buffer->account = account;
    buffer->holders = 1;
    return buffer;
}

/* A link gets its first buffers whatever the others have lent. */
static void admit_if_room(struct account *account)
{
    struct payloads *payloads = account->payloads;
    struct buffer *buffer = account->waiting;
    uint64_t bytes = capacity_bytes(buffer->size_class);
    bool fits = account->count < DIO_LINK_UNWRITTEN_BLOCKS_MAX &&
                account->bytes + bytes <= DIO_LINK_UNWRITTEN_MAX_BYTES &&
                payloads->lent_bytes + bytes <= PROCESS_MAX_BYTES;
    if (!fits && account->count >= DIO_LINK_UNWRITTEN_BLOCKS_MIN)
        return;
    buffer->is_lent = true;
    dio_list_move_to_end(&account->buffers, &buffer->in_list);
    account->count++;
    account->bytes += bytes;
    payloads->lent_bytes += bytes;
    account->waiting = NULL;
    dio_list_remove(&account->in_waiting);
    pthread_cond_signal(&account->admitted);
}

void buffer_lend(struct buffer *buffer)
{
    struct account *account = buffer->account;
    struct payloads *payloads = account->payloads;
    pthread_mutex_lock(&payloads->lock);
    account->waiting = buffer;
    dio_list_move_to_end(&payloads->waiting, &account->in_waiting);
    admit_if_room(account);
    while (account->waiting)
        pthread_cond_wait(&account->admitted, &payloads->lock);
    pthread_mutex_unlock(&payloads->lock);
}

struct buffer *buffer_hold(struct account *account, const uint8_t *bytes)
{
    pthread_mutex_lock(&account->payloads->lock);
    struct buffer *buffer = dio_list_first(&account->buffers, struct buffer, in_list);
    while (buffer->payload.bytes != bytes)
        buffer = dio_list_next(&account->buffers, buffer, struct buffer, in_list);
    buffer->holders++;
    pthread_mutex_unlock(&account->payloads->lock);
    return buffer;
}

static void make_idle(struct payloads *payloads, struct buffer *buffer)
{
    uint64_t bytes = capacity_bytes(buffer->size_class);
    dio_list_move_after(&payloads->idle[buffer->size_class], &buffer->in_list);
    payloads->idle_bytes += bytes;
    if (!buffer->is_lent)
        return;
    buffer->is_lent = false;
    buffer->account->count--;
    buffer->account->bytes -= bytes;
    payloads->lent_bytes -= bytes;
    dio_list_each (account, &payloads->waiting, struct account, in_waiting)
        admit_if_room(account);
}

void buffer_release(struct buffer *buffer)
{
    struct payloads *payloads = buffer->account->payloads;
    pthread_mutex_lock(&payloads->lock);
    if (--buffer->holders == 0)
        make_idle(payloads, buffer);
    pthread_mutex_unlock(&payloads->lock);
}
