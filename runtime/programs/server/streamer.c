#include "server/streamer.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "core/failover.h"
#include "server/encode_stage.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>

struct streamer {
    struct sink *sink;
    uint64_t uplink_bytes_per_s;
    struct dio_list unposted; /* Main's */
    struct dio_queue orders;
    pthread_t thread;
    struct encode_stage encode_stage;

    uint64_t session;
    struct dio_list queue;   /* to forward, in order */
    struct dio_list in_sink; /* extents whose buffers it still uses */
    uint64_t link_free_ns;
    int complaint; /* the last one logged */
    bool told_to_drop, stopping;
};

static void tell_main(struct streamer *streamer, enum envelope_kind kind)
{
    mailbox_post(streamer->sink->main, (struct envelope){.kind = kind,
                                                         .uplink = streamer->sink->uplink,
                                                         .session = streamer->session});
}

static void take_orders(struct streamer *streamer)
{
    struct dio_list orders;
    dio_list_init(&orders);
    mailbox_collect(&streamer->orders, &orders);
    dio_list_each (order, &orders, struct envelope, in_queue) {
        bool current = order->session == streamer->session;
        streamer->stopping |= order->kind == ENVELOPE_STOP;
        streamer->told_to_drop |= order->kind == ENVELOPE_DROP_LINK && current;
        if (order->kind == ENVELOPE_OPERATORS)
            encode_stage_change(&streamer->encode_stage);
        if (order->kind == ENVELOPE_VERDICT)
            encode_stage_hear(&streamer->encode_stage, &order->message);
        if (order->kind == ENVELOPE_FORWARD && current) {
            dio_list_move_to_end(&streamer->queue, &order->in_queue);
            encode_stage_admit(&streamer->encode_stage, order);
        } else {
            envelope_discard(order);
        }
    }
    encode_stage_tend(&streamer->encode_stage);
}

/* --uplink: a block leaves, or is sent for, when its last byte would have crossed a link of that
 * rate. */
static uint64_t due_ns(const struct streamer *streamer, const struct envelope *order)
{
    uint64_t length = dio_block_length(&order->message);
    if (length == 0 || streamer->uplink_bytes_per_s == 0)
        return 0;
    return dio_max(order->posted_ns, streamer->link_free_ns) +
           length * DIO_SECOND_NS / streamer->uplink_bytes_per_s;
}

static bool is_block_ready(const struct streamer *streamer)
{
    const struct envelope *next = dio_list_first(&streamer->queue, struct envelope, in_queue);
    return next && next->message.type == DIO_EXTENT && streamer->uplink_bytes_per_s == 0 &&
           !next->encoding;
}

static int hand_over(struct streamer *streamer, struct envelope *order)
{
    bool is_extent = order->message.type == DIO_EXTENT;
    if (is_extent && streamer->uplink_bytes_per_s > 0 && !streamer->sink->is_remote)
        mailbox_post(streamer->sink->main,
                     (struct envelope){.kind = ENVELOPE_CROSSED, .slot = order->slot});
    dio_list_move_to_end(&streamer->in_sink, &order->in_queue);
    order->has_successor = is_block_ready(streamer);
    int error = streamer->sink->begin(streamer->sink, order);
    if (!is_extent)
        envelope_discard(order);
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
        struct envelope *order = dio_list_first(&streamer->queue, struct envelope, in_queue);
        *next_ns = order ? encode_stage_busy_until_ns(&streamer->encode_stage, order) : DIO_NEVER;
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
            {streamer->orders.event, POLLIN}, {-1}, {-1}};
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
    encode_stage_link_up(&streamer->encode_stage);
    tell_main(streamer, ENVELOPE_LINK_UP);
    int error = serve_link(streamer);
    streamer->sink->disconnect(streamer->sink, !error && dio_list_empty(&streamer->in_sink));
    encode_stage_link_down(&streamer->encode_stage);
    envelopes_discard(&streamer->queue);
    envelopes_discard(&streamer->in_sink);
    tell_main(streamer, ENVELOPE_LINK_DOWN);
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
            dio_await(streamer->orders.event, POLLIN, dio_now_ns() + DIO_RECONNECT_NS);
        take_orders(streamer);
    }
    encode_stage_close(&streamer->encode_stage);
    return NULL;
}

struct streamer *streamer_start(struct sink *sink, const struct buffers *buffers,
                                uint64_t uplink_bytes_per_s, struct operators *operators)
{
    struct streamer *streamer = dio_must_allocate(sizeof *streamer);
    *streamer = (struct streamer){sink, uplink_bytes_per_s, .session = 1};
    mailbox_init(&streamer->orders);
    dio_list_init(&streamer->unposted);
    dio_list_init(&streamer->queue);
    dio_list_init(&streamer->in_sink);
    streamer->encode_stage =
        (struct encode_stage){operators,
                              sink,
                              buffers,
                              &streamer->queue,
                              streamer->orders.event,
                              .may_encode = sink->is_remote || uplink_bytes_per_s > 0};
    operators_subscribe(operators, sink->uplink, &streamer->orders);
    streamer->thread = dio_must_start_thread("streaming", run, streamer);
    return streamer;
}

void streamer_order(struct streamer *streamer, struct envelope envelope)
{
    envelope.posted_ns = dio_now_ns();
    dio_list_move_to_end(&streamer->unposted, &envelope_copy(envelope)->in_queue);
}

void streamer_post_orders(struct streamer *streamer)
{
    dio_queue_push_all(&streamer->orders, &streamer->unposted);
}

void streamer_stop(struct streamer *streamer)
{
    streamer_order(streamer, (struct envelope){.kind = ENVELOPE_STOP});
    streamer_post_orders(streamer);
    pthread_join(streamer->thread, NULL);
    mailbox_destroy(&streamer->orders);
    free(streamer);
}
