#include "server/streamer.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"
#include "server/encode_stage.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#define RECONNECT_NS (100 * DIO_MILLISECOND_NS)

struct streamer {
    struct sink *sink;
    const struct buffers *buffers;
    uint64_t uplink_bytes_per_s;
    struct mailbox orders;
    pthread_t thread;
    struct transit transit;

    uint64_t session;
    struct dio_list pile;    /* to forward, in order */
    struct dio_list in_sink; /* extents whose buffers it still uses */
    uint64_t link_free_ns;
    int complaint; /* the last one logged */
    bool told_to_drop, stopping;
};

static void tell_main(struct streamer *streamer, enum letter_kind kind)
{
    mailbox_post(streamer->sink->main, (struct letter){.kind = kind,
                                                       .route = streamer->sink->route,
                                                       .session = streamer->session});
}

static void take_orders(struct streamer *streamer)
{
    struct dio_list orders;
    dio_list_init(&orders);
    mailbox_collect(&streamer->orders, &orders);
    dio_list_each (order, &orders, struct letter, in_pile) {
        bool current = order->session == streamer->session;
        streamer->stopping |= order->kind == LETTER_STOP;
        streamer->told_to_drop |= order->kind == LETTER_DROP_LINK && current;
        if (order->kind == LETTER_OPERATORS)
            transit_change(&streamer->transit);
        if (order->kind == LETTER_VERDICT)
            transit_hear(&streamer->transit, &order->message);
        if (order->kind == LETTER_FORWARD && current) {
            dio_list_move_to_end(&streamer->pile, &order->in_pile);
            transit_admit(&streamer->transit, order);
        } else {
            letter_discard(order);
        }
    }
    transit_tend(&streamer->transit);
}

/* --uplink: a block leaves, or is sent for, when its last byte would have crossed a link of that
 * rate. */
static uint64_t due_ns(const struct streamer *streamer, const struct letter *order)
{
    uint64_t length = dio_block_length(&order->message);
    if (length == 0 || streamer->uplink_bytes_per_s == 0)
        return 0;
    return dio_max(order->posted_ns, streamer->link_free_ns) +
           length * DIO_SECOND_NS / streamer->uplink_bytes_per_s;
}

static int hand_over(struct streamer *streamer, struct letter *order)
{
    bool is_extent = order->message.type == DIO_EXTENT;
    bool has_payload = dio_block_length(&order->message) > 0;
    dio_list_move_to_end(&streamer->in_sink, &order->in_pile);
    int error = streamer->sink->begin(
        streamer->sink, order, has_payload ? buffer_of(streamer->buffers, order->slot) : NULL);
    if (!is_extent)
        letter_discard(order);
    return error;
}

/* Sends all that it can. Returns -EAGAIN if the sink is full, and 0 with the next order's time. */
static int forward(struct streamer *streamer, uint64_t *next_ns)
{
    struct sink *sink = streamer->sink;
    for (;;) {
        int error = sink->pump(sink);
        if (error)
            return error;
        struct letter *order = dio_list_first(&streamer->pile, struct letter, in_pile);
        *next_ns = order ? transit_busy_until_ns(&streamer->transit, order) : DIO_NEVER;
        if (!order || *next_ns != 0)
            return 0;
        *next_ns = due_ns(streamer, order);
        if (*next_ns > dio_now_ns())
            return 0;
        streamer->link_free_ns = dio_max(streamer->link_free_ns, *next_ns);
        error = hand_over(streamer, order);
        if (error)
            return error;
    }
}

/* Returns 0 when told to end the link, or else why it broke. */
static int serve_link(struct streamer *streamer)
{
    for (;;) {
        take_orders(streamer);
        uint64_t next_ns = DIO_NEVER;
        int status = forward(streamer, &next_ns);
        if (status && status != -EAGAIN)
            return status;
        if (streamer->stopping || streamer->told_to_drop)
            return 0;
        struct pollfd watched[1 + DIO_SENDER_WATCHED] = {
            {streamer->orders.bell, POLLIN}, {-1}, {-1}};
        if (streamer->sink->watch)
            streamer->sink->watch(streamer->sink, watched + 1);
        dio_poll_until(watched, DIO_COUNT(watched), status ? DIO_NEVER : next_ns);
    }
}

static void run_session(struct streamer *streamer)
{
    if (streamer->complaint)
        dio_log("connected to %s", streamer->sink->name);
    streamer->complaint = 0;
    streamer->told_to_drop = false;
    transit_link_up(&streamer->transit);
    tell_main(streamer, LETTER_LINK_UP);
    int error = serve_link(streamer);
    streamer->sink->disconnect(streamer->sink, !error && dio_list_empty(&streamer->in_sink));
    transit_link_down(&streamer->transit);
    pile_discard(&streamer->pile);
    pile_discard(&streamer->in_sink);
    tell_main(streamer, LETTER_LINK_DOWN);
    streamer->session++;
    if (error)
        dio_log("lost %s: %s", streamer->sink->name, dio_strerror(error));
}

static void *run(void *argument)
{
    struct streamer *streamer = argument;
    while (!streamer->stopping) {
        int error = streamer->sink->connect(streamer->sink);
        if (error == 0)
            run_session(streamer);
        else if (error != streamer->complaint)
            dio_log("waiting for %s: %s", streamer->sink->name, dio_error_text());
        streamer->complaint = error;
        if (!streamer->stopping)
            dio_await(streamer->orders.bell, POLLIN, dio_now_ns() + RECONNECT_NS);
        take_orders(streamer);
    }
    transit_close(&streamer->transit);
    return NULL;
}

struct streamer *streamer_start(struct sink *sink, const struct buffers *buffers,
                                uint64_t uplink_bytes_per_s, struct operators *operators)
{
    struct streamer *streamer = dio_must_allocate(sizeof *streamer);
    *streamer = (struct streamer){sink, buffers, uplink_bytes_per_s, .session = 1};
    mailbox_init(&streamer->orders);
    dio_list_init(&streamer->pile);
    dio_list_init(&streamer->in_sink);
    streamer->transit = (struct transit){operators,
                                         sink,
                                         buffers,
                                         &streamer->pile,
                                         streamer->orders.bell,
                                         .may_encode = sink->is_remote || uplink_bytes_per_s > 0};
    operators_subscribe(operators, sink->route, &streamer->orders);
    if (dio_thread_start(&streamer->thread, "streaming", run, streamer) != 0)
        dio_die(1);
    return streamer;
}

void streamer_order(struct streamer *streamer, struct letter letter)
{
    letter.posted_ns = dio_now_ns();
    mailbox_post(&streamer->orders, letter);
}

void streamer_stop(struct streamer *streamer)
{
    streamer_order(streamer, (struct letter){.kind = LETTER_STOP});
    pthread_join(streamer->thread, NULL);
    mailbox_destroy(&streamer->orders);
    free(streamer);
}
