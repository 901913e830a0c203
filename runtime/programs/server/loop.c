/* The Main thread: it tells the core all that has happened, then does all that the core asks. */
#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "server/connections.h"
#include "server/membership.h"

#include <errno.h>
#include <sys/epoll.h>

enum {
    EVENTS_PER_TURN = 256
};

static void read_envelope(struct server *server, const struct envelope *envelope, uint64_t now_ns)
{
    struct dio_server *core = server->core;
    switch (envelope->kind) {
    case ENVELOPE_PULLED:
    case ENVELOPE_PULL_FAILED:
        dio_server_pull_done(core, envelope->slot, envelope->kind == ENVELOPE_PULLED, now_ns);
        break;
    case ENVELOPE_FABRIC_REOPENED:
        dio_server_fabric_reopened(core, now_ns);
        break;
    case ENVELOPE_CROSSED:
        dio_server_send_crossed(core, envelope->slot);
        break;
    case ENVELOPE_SENT:
        dio_server_send_done(core, envelope->slot, now_ns);
        break;
    case ENVELOPE_REPLY:
        if (envelope->message.type == DIO_RESULT && dio_is_failure(envelope->message.failure.error))
            dio_log("a stream failed: %s", envelope->message.text);
        if (envelope->message.type == DIO_VERDICT)
            streamer_order(
                server->uplinks[envelope->uplink].streamer,
                (struct envelope){.kind = ENVELOPE_VERDICT, .message = envelope->message});
        dio_server_uplink_receive(core, envelope->uplink, &envelope->message, now_ns);
        break;
    case ENVELOPE_ENCODERS:
        dio_server_set_encoders(core, envelope->uplink, envelope->workers);
        break;
    case ENVELOPE_LINK_UP:
        server->uplinks[envelope->uplink].session = envelope->session;
        server->report.destination = server_destination(server);
        dio_server_uplink_up(core, envelope->uplink, now_ns);
        break;
    case ENVELOPE_LINK_DOWN:
        dio_server_uplink_down(core, envelope->uplink, now_ns);
        break;
    case ENVELOPE_SHED:
        dio_server_shed(core, envelope->message.shed.clients, envelope->message.text);
        break;
    default:
        break;
    }
}

static void read_envelopes(struct server *server)
{
    struct dio_list queue;
    dio_list_init(&queue);
    mailbox_collect(&server->mailbox, &queue);
    uint64_t now_ns = dio_now_ns();
    dio_list_each (envelope, &queue, struct envelope, in_queue) {
        read_envelope(server, envelope, now_ns);
        envelope_discard(envelope);
    }
}

static void transfer(struct server *server, enum envelope_kind kind,
                     const struct dio_server_action *action)
{
    const struct connection *client = action->user;
    if (server->in_place) {
        bool succeeded =
            in_place_transfer(server->in_place, &server->buffers, client->memory, action);
        dio_server_pull_done(server->core, action->slot, succeeded, dio_now_ns());
        return;
    }
    puller_order(server->puller, (struct envelope){.kind = kind,
                                                   .slot = action->slot,
                                                   .peer = client->fabric_peer,
                                                   .message = action->message});
}

static void forward(struct server *server, const struct dio_server_action *action)
{
    struct uplink *uplink = &server->uplinks[action->uplink];
    struct envelope order = {.kind = ENVELOPE_FORWARD,
                             .session = uplink->session,
                             .slot = action->slot,
                             .message = action->message};
    if (server->in_place && action->message.type == DIO_EXTENT)
        in_place_enclose(server->in_place, &order);
    else if (dio_block_length(&action->message) > 0)
        order.payload = buffer_of(&server->buffers, action->slot);
    streamer_order(uplink->streamer, order);
}

static void drop_link(struct uplink *uplink)
{
    streamer_order(uplink->streamer,
                   (struct envelope){.kind = ENVELOPE_DROP_LINK, .session = uplink->session});
}

static void report_loss(const struct dio_message *loss)
{
    int error = loss->failure.error;
    dio_log("a stream failed after its client had ended: %s: %s", loss->text,
            error == -ETIMEDOUT ? "the destination made no progress within the client's timeout"
            : error == -EBADMSG ? "a block failed its checksum again and again"
                                : "its bytes had gone with the client, being lent or given up");
}

static void carry_out(struct server *server, const struct dio_server_action *action)
{
    switch (action->type) {
    case DIO_SERVER_PULL:
        transfer(server, ENVELOPE_PULL, action);
        break;
    case DIO_SERVER_PUSH:
        transfer(server, ENVELOPE_PUSH, action);
        break;
    case DIO_SERVER_FORWARD:
        forward(server, action);
        break;
    case DIO_SERVER_TELL:
        connection_tell(server, action->user, &action->message);
        break;
    case DIO_SERVER_DROP_PEER:
        connection_end(server, action->user);
        break;
    case DIO_SERVER_FORGET:
        connection_forget(server, action->user);
        break;
    case DIO_SERVER_DROP_LINK:
        drop_link(&server->uplinks[action->uplink]);
        break;
    case DIO_SERVER_REOPEN_FABRIC:
        puller_order(server->puller, (struct envelope){.kind = ENVELOPE_REOPEN_FABRIC});
        break;
    case DIO_SERVER_REPORT_LOSS:
        report_loss(&action->message);
        break;
    }
}

static void act(struct server *server)
{
    do {
        struct dio_server_action action;
        while (dio_server_next_action(server->core, &action, dio_now_ns()))
            carry_out(server, &action);
        for (uint32_t i = 0; i < server->uplink_count; i++)
            streamer_post_orders(server->uplinks[i].streamer);
    } while (connections_flush(server));
    connections_free(server, false);
}

static void keep_time(struct server *server)
{
    uint64_t now_ns = dio_now_ns();
    if (now_ns < dio_server_deadline_ns(server->core))
        return;
    for (uint32_t i = 0; i < server->uplink_count; i++) {
        struct sink *sink = server->uplinks[i].sink;
        if (sink->heartbeat) {
            struct dio_message heartbeat = sink->heartbeat(sink);
            dio_server_uplink_receive(server->core, i, &heartbeat, now_ns);
        }
    }
    dio_server_tick(server->core, now_ns);
}

struct dio_server_stats server_read_stats(const struct server *server, uint64_t now_ns)
{
    struct dio_server_stats stats = dio_server_read_stats(server->core, now_ns);
    cache_add_stats(server->cache, &stats);
    return stats;
}

void server_refresh_status(struct server *server)
{
    uint64_t now_ns = dio_now_ns();
    struct dio_status status = {.stats = server_read_stats(server, now_ns)};
    server->report.busy_clients = (uint32_t)status.stats.busy_clients;
    server->report.backlog =
        (uint32_t)dio_min(status.stats.requests + status.stats.full, UINT32_MAX);
    dio_group_hear(&server->self, &server->report, now_ns);
    status.report = server->report;
    status.operators = operators_read_stats(server->operators);
    status.throttle = dio_server_throttle(server->core);
    for (size_t i = 0; i < server->acceptor_count; i++)
        status.refusals += dio_acceptor_refusals(server->acceptors[i]);
    status.destination_up = dio_server_uplinks_are_up(server->core);
    status_snapshot_post(&server->snapshot, &status, now_ns);
    timeline_sample(&server->timeline, &status.stats, now_ns);
}

static void admit(struct server *server)
{
    struct dio_channel channel;
    for (size_t i = 0; i < server->acceptor_count; i++) {
        for (int n = 0; n < EVENTS_PER_TURN && dio_acceptor_next(server->acceptors[i], &channel);
             n++)
            connection_adopt(server, &channel, i == ACCEPTOR_LOCAL);
    }
}

static uint64_t acceptors_deadline_ns(const struct server *server)
{
    uint64_t deadline_ns = DIO_NEVER;
    for (size_t i = 0; i < server->acceptor_count; i++)
        deadline_ns = dio_min(deadline_ns, dio_acceptor_deadline_ns(server->acceptors[i]));
    return deadline_ns;
}

static void start_draining(struct server *server)
{
    epoll_ctl(server->epoll, EPOLL_CTL_DEL, server->stop_fd, NULL);
    if (!server->options->lifeline)
        dio_daemon_take_signal(server->stop_fd);
    while (server->acceptor_count > 0)
        dio_acceptor_close(server->acceptors[--server->acceptor_count]);
    connections_drop_all_but_clients(server);
    cache_drain(server->cache);
    membership_resign(server->membership);
    dio_server_drain(server->core, dio_now_ns());
}

static void watch(struct server *server, int fd, void *tag)
{
    struct epoll_event event = {EPOLLIN, .data.ptr = tag};
    dio_must(epoll_ctl(server->epoll, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
}

static void hear_events(struct server *server)
{
    uint64_t acceptor_ns = acceptors_deadline_ns(server);
    uint64_t deadline_ns = dio_min(dio_min(acceptor_ns, server->timeline.next_ns),
                                   dio_server_deadline_ns(server->core));
    struct epoll_event events[EVENTS_PER_TURN];
    int count = epoll_wait(server->epoll, events, EVENTS_PER_TURN, dio_ms_until(deadline_ns));

    bool has_caller = dio_now_ns() >= acceptor_ns, stopped = false;
    for (int i = 0; i < count; i++) {
        void *tag = events[i].data.ptr;
        if (tag == server->acceptors)
            has_caller = true;
        else if (tag == &server->stop_fd)
            stopped = true;
        else if (tag == &server->mailbox)
            read_envelopes(server);
        else
            connection_ready(server, tag);
    }
    if (has_caller)
        admit(server);
    if (stopped)
        start_draining(server);
}

void server_run(struct server *server)
{
    server->epoll = dio_must(epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
    for (size_t i = 0; i < server->acceptor_count; i++)
        watch(server, dio_acceptor_fd(server->acceptors[i]), server->acceptors);
    watch(server, server->stop_fd, &server->stop_fd);
    watch(server, server->mailbox.event, &server->mailbox);
    while (!dio_server_is_drained(server->core)) {
        hear_events(server);
        keep_time(server);
        act(server);
        server_refresh_status(server);
    }
}
