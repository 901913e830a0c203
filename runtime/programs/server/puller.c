#include "server/puller.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "fabric/fabric.h"
#include "net/socket.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>

/* A provider answers "try again" while it connects, and for ever if the peer is dead. */
#define START_PATIENCE_NS (2 * DIO_SECOND_NS)

/* With nothing in flight the provider is still called, to close the connections of leavers. */
#define IDLE_NS DIO_SECOND_NS

enum {
    WAIT_MS = 10,
    RETRY_MS = 1,
};

struct pull {
    struct dio_fabric_transfer transfer;
    struct dio_list in_queue;
    struct dio_slot_ref slot;
    uint64_t give_up_ns;
};

struct puller {
    const char *provider, *host;
    const struct buffers *buffers;
    struct dio_queue *main;
    struct dio_queue orders;
    pthread_t thread;

    pthread_mutex_t reopening; /* others use `fabric` only under this */
    struct dio_fabric *fabric;
    struct dio_region region;
    struct pull *pulls;      /* one for each slot */
    struct dio_list backlog; /* not yet taken by the provider */
    struct dio_list in_flight;
    struct dio_list connects; /* envelopes, likewise not yet taken */
};

static int open_fabric(struct puller *puller)
{
    int error = dio_fabric_open(puller->provider, puller->host, DIO_FABRIC_READER, &puller->fabric);
    return error ? error
                 : dio_fabric_register(puller->fabric, puller->buffers->memory,
                                       buffers_size_bytes(puller->buffers), &puller->region);
}

static void replace_fabric(struct puller *puller)
{
    pthread_mutex_lock(&puller->reopening);
    dio_fabric_close(puller->fabric);
    if (open_fabric(puller) != 0)
        dio_die(1);
    pthread_mutex_unlock(&puller->reopening);
}

static void reopen_fabric(struct puller *puller)
{
    replace_fabric(puller);
    dio_list_init(&puller->backlog);
    dio_list_init(&puller->in_flight);
    mailbox_post(puller->main, (struct envelope){.kind = ENVELOPE_FABRIC_REOPENED});
}

static void accept_pull(struct puller *puller, const struct envelope *order)
{
    const struct dio_extent *extent = &order->message.extent;
    struct pull *pull = &puller->pulls[order->slot.index];
    *pull = (struct pull){
        .transfer = {.peer = order->peer,
                     .region = &puller->region,
                     .local = buffer_of(puller->buffers, order->slot),
                     .address = extent->address,
                     .key = extent->key,
                     .length = extent->length,
                     .push = order->kind == ENVELOPE_PUSH},
        .slot = order->slot,
        .give_up_ns = dio_now_ns() + START_PATIENCE_NS,
    };
    dio_list_init(&pull->in_queue);
    dio_list_move_to_end(&puller->backlog, &pull->in_queue);
}

static void forget_peer(struct puller *puller, struct dio_fabric_peer *peer)
{
    dio_list_each (order, &puller->connects, struct envelope, in_queue) {
        if (order->peer == peer)
            envelope_discard(order);
    }
    dio_fabric_forget(puller->fabric, peer);
    free(peer);
}

/* Returns false when told to stop. */
static bool take_orders(struct puller *puller)
{
    struct dio_list queue;
    dio_list_init(&queue);
    mailbox_collect(&puller->orders, &queue);
    bool go_on = true;
    dio_list_each (order, &queue, struct envelope, in_queue) {
        if (order->kind == ENVELOPE_PULL || order->kind == ENVELOPE_PUSH)
            accept_pull(puller, order);
        else if (order->kind == ENVELOPE_FORGET_PEER)
            forget_peer(puller, order->peer);
        else if (order->kind == ENVELOPE_REOPEN_FABRIC)
            reopen_fabric(puller);
        go_on &= order->kind != ENVELOPE_STOP;
        if (order->kind == ENVELOPE_CONNECT)
            dio_list_move_to_end(&puller->connects, &order->in_queue);
        else
            envelope_discard(order);
    }
    return go_on;
}

/* A failure is left for the first pull to meet, and to report. */
static void start_connects(struct puller *puller)
{
    dio_list_each (order, &puller->connects, struct envelope, in_queue) {
        const struct dio_attach *attach = &order->message.attach;
        if (dio_fabric_connect(puller->fabric, order->peer, attach->address, attach->key) !=
                -EAGAIN ||
            dio_now_ns() >= order->posted_ns + START_PATIENCE_NS)
            envelope_discard(order);
    }
}

static void report(struct puller *puller, const struct pull *pull, int error)
{
    mailbox_post(puller->main,
                 (struct envelope){.kind = error ? ENVELOPE_PULL_FAILED : ENVELOPE_PULLED,
                                   .slot = pull->slot});
}

static void start_pulls(struct puller *puller)
{
    dio_list_each (pull, &puller->backlog, struct pull, in_queue) {
        int error = dio_fabric_start_transfer(puller->fabric, &pull->transfer);
        if (error == -EXFULL) { /* Main need not know: the same pulls start again */
            replace_fabric(puller);
            dio_list_move_all(&puller->backlog, &puller->in_flight);
            return;
        }
        if (error == -EAGAIN && dio_now_ns() < pull->give_up_ns)
            continue;
        dio_list_remove(&pull->in_queue);
        if (error)
            report(puller, pull, error);
        else
            dio_list_move_to_end(&puller->in_flight, &pull->in_queue);
    }
}

static void complete_a_pull(struct puller *puller)
{
    bool retries = !dio_list_empty(&puller->backlog) || !dio_list_empty(&puller->connects);
    int wait_ms = retries ? RETRY_MS : WAIT_MS;
    if (dio_list_empty(&puller->in_flight) && !retries) {
        if (dio_await(puller->orders.event, POLLIN, dio_now_ns() + IDLE_NS) == 0)
            return;
        wait_ms = RETRY_MS;
    }
    struct dio_fabric_transfer *transfer = dio_fabric_complete(puller->fabric, wait_ms);
    if (transfer) {
        struct pull *pull = DIO_CONTAINER(transfer, struct pull, transfer);
        dio_list_remove(&pull->in_queue);
        report(puller, pull, transfer->error);
    }
}

static void *run(void *argument)
{
    struct puller *puller = argument;
    while (take_orders(puller)) {
        start_pulls(puller);
        start_connects(puller);
        complete_a_pull(puller);
    }
    return NULL;
}

struct puller *puller_start(const char *provider, const char *host, const struct buffers *buffers,
                            struct dio_queue *main)
{
    struct puller *puller = dio_must_allocate(sizeof *puller);
    *puller = (struct puller){provider, host, buffers, main};
    puller->pulls = dio_must_allocate(buffers->count * sizeof *puller->pulls);
    dio_list_init(&puller->backlog);
    dio_list_init(&puller->in_flight);
    dio_list_init(&puller->connects);
    mailbox_init(&puller->orders);
    pthread_mutex_init(&puller->reopening, NULL);
    if (open_fabric(puller) != 0)
        dio_die(2);
    puller->thread = dio_must_start_thread("fabric", run, puller);
    return puller;
}

void puller_order(struct puller *puller, struct envelope envelope)
{
    envelope.posted_ns = dio_now_ns();
    if (mailbox_post(&puller->orders, envelope) && pthread_mutex_trylock(&puller->reopening) == 0) {
        dio_fabric_interrupt(puller->fabric);
        pthread_mutex_unlock(&puller->reopening);
    }
}

struct dio_fabric_address puller_address(struct puller *puller)
{
    pthread_mutex_lock(&puller->reopening);
    struct dio_fabric_address address = dio_fabric_own_address(puller->fabric);
    pthread_mutex_unlock(&puller->reopening);
    return address;
}

void puller_stop(struct puller *puller)
{
    puller_order(puller, (struct envelope){.kind = ENVELOPE_STOP});
    pthread_join(puller->thread, NULL);
    dio_fabric_close(puller->fabric);
    envelopes_discard(&puller->connects);
    mailbox_destroy(&puller->orders);
    free(puller->pulls);
    free(puller);
}
