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

static void read_letter(struct server *server, const struct letter *letter, uint64_t now_ns)
{
    struct dio_server *core = server->core;
    switch (letter->kind) {
    case LETTER_PULLED:
    case LETTER_PULL_FAILED:
        dio_server_pull_done(core, letter->slot, letter->kind == LETTER_PULLED, now_ns);
        break;
    case LETTER_FABRIC_REOPENED:
        dio_server_fabric_reopened(core, now_ns);
        break;
    case LETTER_SENT:
        dio_server_send_done(core, letter->slot, now_ns);
        break;
    case LETTER_REPLY:
        if (letter->message.type == DIO_RESULT && dio_is_failure(letter->message.failure.error))
            dio_log("a stream failed: %s", letter->message.text);
        if (letter->message.type == DIO_VERDICT)
            streamer_order(server->routes[letter->route].streamer,
                           (struct letter){.kind = LETTER_VERDICT, .message = letter->message});
        dio_server_route_receive(core, letter->route, &letter->message, now_ns);
        break;
    case LETTER_ENCODERS:
        dio_server_set_encoders(core, letter->route, letter->workers);
        break;
    case LETTER_LINK_UP:
        server->routes[letter->route].session = letter->session;
        server->report.destination = server_destination(server);
        dio_server_route_up(core, letter->route, now_ns);
        break;
    case LETTER_LINK_DOWN:
        dio_server_route_down(core, letter->route, now_ns);
        break;
    case LETTER_SHED:
        dio_server_shed(core, letter->message.shed.clients, letter->message.text);
        break;
    default:
        break;
    }
}

static void read_letters(struct server *server)
{
    struct dio_list pile;
    dio_list_init(&pile);
    mailbox_collect(&server->mailbox, &pile);
    uint64_t now_ns = dio_now_ns();
    dio_list_each (letter, &pile, struct letter, in_pile) {
        read_letter(server, letter, now_ns);
        letter_discard(letter);
    }
}

static void order_puller(struct server *server, enum letter_kind kind,
                         const struct dio_server_action *action)
{
    puller_order(server->puller, (struct letter){.kind = kind,
                                                 .slot = action->slot,
                                                 .peer = connection_fabric_peer(action->user),
                                                 .message = action->message});
}

static void order_streamer(struct server *server, enum letter_kind kind,
                           const struct dio_server_action *action)
{
    struct route *route = &server->routes[action->route];
    streamer_order(route->streamer, (struct letter){.kind = kind,
                                                    .session = route->session,
                                                    .slot = action->slot,
                                                    .message = action->message});
}

static void carry_out(struct server *server, const struct dio_server_action *action)
{
    switch (action->type) {
    case DIO_SERVER_PULL:
        order_puller(server, LETTER_PULL, action);
        break;
    case DIO_SERVER_PUSH:
        order_puller(server, LETTER_PUSH, action);
        break;
    case DIO_SERVER_FORWARD:
        order_streamer(server, LETTER_FORWARD, action);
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
        order_streamer(server, LETTER_DROP_LINK, action);
        break;
    case DIO_SERVER_REOPEN_FABRIC:
        puller_order(server->puller, (struct letter){.kind = LETTER_REOPEN_FABRIC});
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
    for (uint32_t i = 0; i < server->route_count; i++) {
        struct sink *sink = server->routes[i].sink;
        if (sink->heartbeat) {
            struct dio_message heartbeat = sink->heartbeat(sink);
            dio_server_route_receive(server->core, i, &heartbeat, now_ns);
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
    status.refusals = server->gate ? dio_gate_refusals(server->gate) : 0;
    status.destination_up = dio_server_routes_are_up(server->core);
    board_post(&server->board, &status, now_ns);
    timeline_sample(&server->timeline, &status.stats, now_ns);
}

static void admit(struct server *server)
{
    struct dio_channel channel;
    for (int i = 0; i < EVENTS_PER_TURN && dio_gate_next(server->gate, &channel); i++)
        connection_adopt(server, &channel);
}

static void start_draining(struct server *server)
{
    epoll_ctl(server->epoll, EPOLL_CTL_DEL, server->stop_fd, NULL);
    if (!server->options->lifeline)
        dio_daemon_take_signal(server->stop_fd);
    dio_gate_close(server->gate);
    server->gate = NULL;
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
    uint64_t gate_ns = server->gate ? dio_gate_deadline_ns(server->gate) : DIO_NEVER;
    uint64_t deadline_ns =
        dio_min(dio_min(gate_ns, server->timeline.next_ns), dio_server_deadline_ns(server->core));
    struct epoll_event events[EVENTS_PER_TURN];
    int count = epoll_wait(server->epoll, events, EVENTS_PER_TURN, dio_ms_until(deadline_ns));

    bool knocked = dio_now_ns() >= gate_ns, stopped = false;
    for (int i = 0; i < count; i++) {
        void *tag = events[i].data.ptr;
        if (tag == &server->gate)
            knocked = true;
        else if (tag == &server->stop_fd)
            stopped = true;
        else if (tag == &server->mailbox)
            read_letters(server);
        else
            connection_ready(server, tag);
    }
    if (knocked && server->gate)
        admit(server);
    if (stopped && server->gate)
        start_draining(server);
}

void server_run(struct server *server)
{
    server->epoll = dio_must(epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
    watch(server, dio_gate_fd(server->gate), &server->gate);
    watch(server, server->stop_fd, &server->stop_fd);
    watch(server, server->mailbox.bell, &server->mailbox);
    while (!dio_server_is_drained(server->core)) {
        hear_events(server);
        keep_time(server);
        act(server);
        server_refresh_status(server);
    }
}
