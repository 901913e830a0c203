/* The Main thread: it tells the core all that has happened, then does all that the core asks. */
#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "server/membership.h"
#include "server/server.h"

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

static void order_puller(struct server *server, enum envelope_kind kind,
                         const struct dio_server_action *action)
{
    puller_order(server->puller, (struct envelope){.kind = kind,
                                                   .slot = action->slot,
                                                   .peer = connection_fabric_peer(action->user),
                                                   .message = action->message});
}

static void order_streamer(struct server *server, enum envelope_kind kind,
                           const struct dio_server_action *action)
{
    struct uplink *uplink = &server->uplinks[action->uplink];
    streamer_order(uplink->streamer, (struct envelope){.kind = kind,
                                                       .session = uplink->session,
                                                       .slot = action->slot,
                                                       .message = action->message});
}

static void carry_out(struct server *server, const struct dio_server_action *action)
{
    switch (action->type) {
    case DIO_SERVER_PULL:
        order_puller(server, ENVELOPE_PULL, action);
        break;
    case DIO_SERVER_PUSH:
        order_puller(server, ENVELOPE_PUSH, action);
        break;
    case DIO_SERVER_FORWARD:
        order_streamer(server, ENVELOPE_FORWARD, action);
        break;
    case DIO_SERVER_TELL:
        connection_tell(server, action->user, &action->message);
        break;
    case DIO_SERVER_DROP_PEER:
        connection_drop(server, action->user);
        break;
    case DIO_SERVER_FORGET:
        connection_forget(server, action->user);
        break;
    case DIO_SERVER_DROP_LINK:
        order_streamer(server, ENVELOPE_DROP_LINK, action);
        break;
    case DIO_SERVER_REOPEN_FABRIC:
        puller_order(server->puller, (struct envelope){.kind = ENVELOPE_REOPEN_FABRIC});
        break;
    }
}

static void act(struct server *server)
{
    do {
        struct dio_server_action action;
        while (dio_server_next_action(server->core, &action, dio_now_ns()))
            carry_out(server, &action);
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

void server_refresh_status(struct server *server)
{
    uint64_t now_ns = dio_now_ns();
    struct dio_status status = {.stats = dio_server_read_stats(server->core, now_ns)};
    server->report.busy_clients = (uint32_t)status.stats.busy_clients;
    server->report.backlog =
        (uint32_t)dio_min(status.stats.requests + status.stats.full, UINT32_MAX);
    dio_group_hear(&server->self, &server->report, now_ns);
    status.report = server->report;
    status.operators = operators_read_stats(server->operators);
    status.throttle = dio_server_throttle(server->core);
    status.refusals = server->acceptor ? dio_acceptor_refusals(server->acceptor) : 0;
    status.destination_up = dio_server_uplinks_are_up(server->core);
    status_snapshot_post(&server->snapshot, &status, now_ns);
    timeline_sample(&server->timeline, &status.stats, now_ns);
}

static void admit(struct server *server)
{
    struct dio_channel channel;
    for (int i = 0; i < EVENTS_PER_TURN && dio_acceptor_next(server->acceptor, &channel); i++)
        connection_adopt(server, &channel);
}

static void start_draining(struct server *server)
{
    epoll_ctl(server->epoll, EPOLL_CTL_DEL, server->stop_fd, NULL);
    if (!server->options->lifeline)
        dio_daemon_take_signal(server->stop_fd);
    dio_acceptor_close(server->acceptor);
    server->acceptor = NULL;
    connections_drop_all_but_clients(server);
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
    uint64_t acceptor_ns =
        server->acceptor ? dio_acceptor_deadline_ns(server->acceptor) : DIO_NEVER;
    uint64_t deadline_ns = dio_min(dio_min(acceptor_ns, server->timeline.next_ns),
                                   dio_server_deadline_ns(server->core));
    struct epoll_event events[EVENTS_PER_TURN];
    int count = epoll_wait(server->epoll, events, EVENTS_PER_TURN, dio_ms_until(deadline_ns));

    bool has_caller = dio_now_ns() >= acceptor_ns, stopped = false;
    for (int i = 0; i < count; i++) {
        void *tag = events[i].data.ptr;
        if (tag == &server->acceptor)
            has_caller = true;
        else if (tag == &server->stop_fd)
            stopped = true;
        else if (tag == &server->mailbox)
            read_envelopes(server);
        else
            connection_ready(server, tag);
    }
    if (has_caller && server->acceptor)
        admit(server);
    if (stopped && server->acceptor)
        start_draining(server);
}

void server_run(struct server *server)
{
    server->epoll = dio_must(epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
    watch(server, dio_acceptor_fd(server->acceptor), &server->acceptor);
    watch(server, server->stop_fd, &server->stop_fd);
    watch(server, server->mailbox.event, &server->mailbox);
    while (!dio_server_is_drained(server->core)) {
        hear_events(server);
        keep_time(server);
        act(server);
        server_refresh_status(server);
    }
}
