#include "server/connections.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"
#include "core/server_surrogate.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

/* An absent client has most often just finalized, so the first looks at it come soon. */
#define LOOK_MIN_NS DIO_MILLISECOND_NS
#define LOOK_MAX_NS (100 * DIO_MILLISECOND_NS)

static void watch(struct server *server, struct connection *connection, int operation)
{
    struct epoll_event event = {connection->awaits_room ? EPOLLIN | EPOLLOUT : EPOLLIN,
                                .data.ptr = connection};
    epoll_ctl(server->epoll, operation, connection->channel.socket, &event);
}

static void hang_up(struct server *server, struct connection *connection, enum role next_role)
{
    watch(server, connection, EPOLL_CTL_DEL);
    dio_channel_close(&connection->channel);
    dio_list_remove(&connection->in_unflushed);
    if (connection->alarm >= 0) /* a hook that is just being started may hold it too */
        epoll_ctl(server->epoll, EPOLL_CTL_DEL, connection->alarm, NULL);
    dio_close(&connection->alarm);
    server->report.clients -= connection->role == ROLE_WELCOMED || connection->role == ROLE_CLIENT;
    connection->role = next_role;
}

static bool has_peer(enum role role)
{
    return role == ROLE_CLIENT || role == ROLE_ABSENT || role == ROLE_SURROGATE;
}

static void connection_drop(struct server *server, struct connection *connection)
{
    enum role role = connection->role;
    if (role == ROLE_GONE)
        return;
    hang_up(server, connection, ROLE_GONE);
    if (role == ROLE_MEMBER)
        dio_group_remove(&connection->member->core);
    if (has_peer(role))
        dio_server_peer_lost(server->core, connection->peer, dio_now_ns());
    else
        dio_list_move_to_end(&server->finished, &connection->in_server);
}

static bool start_surrogate(struct server *server, struct connection *connection)
{
    int error =
        dio_server_peer_died(server->core, connection->peer, &connection->bequest, dio_now_ns());
    if (error && error != -ENOENT)
        dio_log("rank %u has ended, and any files that it had closed but not saved are lost: %s",
                connection->join.rank,
                error == -EBADMSG ? "it had overwritten dartio's memory" : dio_strerror(error));
    if (!error)
        hang_up(server, connection, ROLE_SURROGATE);
    return !error;
}

static bool await_absent(struct server *server, struct connection *connection)
{
    uint64_t now_ns = dio_now_ns();
    int lost = dio_server_peer_absent(server->core, connection->peer, &connection->bequest, now_ns);
    if (lost > 0)
        dio_log("rank %u does not answer, and has yet to send %d streams that it has closed",
                connection->join.rank, lost);
    if (lost != -EAGAIN)
        return false;
    if (connection->role != ROLE_ABSENT) {
        hang_up(server, connection, ROLE_ABSENT);
        connection->absent_since_ns = now_ns;
        connection->alarm = dio_alarm_open();
        epoll_ctl(server->epoll, EPOLL_CTL_ADD, connection->alarm,
                  &(struct epoll_event){EPOLLIN, .data.ptr = connection});
    }
    uint64_t pause_ns = dio_min(now_ns - connection->absent_since_ns + LOOK_MIN_NS, LOOK_MAX_NS);
    dio_alarm_set(connection->alarm, now_ns + pause_ns); /* which clears it too */
    return connection->alarm >= 0;
}

void connection_end(struct server *server, struct connection *connection)
{
    bool may_bequeath =
        connection->memory && (connection->role == ROLE_CLIENT || connection->role == ROLE_ABSENT);
    if (!may_bequeath ||
        !(client_memory_is_orphaned(connection->memory) ? start_surrogate(server, connection)
                                                        : await_absent(server, connection)))
        connection_drop(server, connection);
}

/* A new client may be the relaunch of an absent one, and must wait for what that had closed. */
static void look_at_absent(struct server *server)
{
    dio_list_each (connection, &server->connections, struct connection, in_server) {
        if (connection->role == ROLE_ABSENT)
            connection_end(server, connection);
    }
}

void connection_forget(struct server *server, struct connection *connection)
{
    if (connection->fabric_peer)
        puller_order(server->puller, (struct envelope){.kind = ENVELOPE_FORGET_PEER,
                                                       .peer = connection->fabric_peer});
    connection->fabric_peer = NULL;
    dio_list_move_to_end(&server->finished, &connection->in_server);
}

void connection_tell(struct server *server, struct connection *connection,
                     const struct dio_message *message)
{
    if (connection->role == ROLE_ABSENT)
        return;
    if (message->type == DIO_RESULT && connection->memory)
        client_memory_trim(connection->memory);
    if (dio_channel_queue(&connection->channel, message) != 0)
        connection_end(server, connection);
    else
        dio_list_enqueue(&server->unflushed, &connection->in_unflushed);
}

/* Each report is also the master's occasion to look at its own load. */
static struct dio_message advise(struct server *server, struct dio_member *member, uint64_t now_ns)
{
    struct dio_member *target = NULL;
    uint32_t count = dio_group_advise(&server->group, &server->self, &target, now_ns);
    if (count > 0)
        dio_server_shed(server->core, count, member_address(target));
    struct dio_message advice = {DIO_SHED};
    advice.shed.clients = dio_group_advise(&server->group, member, &target, now_ns);
    if (advice.shed.clients > 0)
        advice.text = target == &server->self ? server->address.text : member_address(target);
    return advice;
}

static int on_report(struct server *server, struct connection *connection,
                     const struct dio_message *message)
{
    /* The receiver's contact file may have appeared, or changed, since this was last worked out. */
    if (message->report.destination != server->report.destination)
        server->report.destination = server_destination(server);
    if (!server->snapshot.master || !dio_group_may_mix(&server->report, &message->report))
        return -EREMOTE;
    server_refresh_status(server);
    uint64_t now_ns = dio_now_ns();
    if (connection->role == ROLE_UNKNOWN) {
        connection->role = ROLE_MEMBER;
        connection->member = dio_must_allocate(sizeof *connection->member);
        snprintf(connection->member->address.text, DIO_ADDRESS_BYTES, "%s", message->text);
        dio_group_add(&server->group, &connection->member->core, &message->report, now_ns);
    }
    dio_group_hear(&connection->member->core, &message->report, now_ns);
    struct dio_message advice = advise(server, &connection->member->core, now_ns);
    connection_tell(server, connection, &advice);
    return 0;
}

static void on_query(struct server *server, struct connection *connection)
{
    server->report.destination = server_destination(server);
    server_refresh_status(server);
    connection_tell(server, connection,
                    &(struct dio_message){DIO_STATUS, .text = server->uplinks[0].sink->name,
                                          .status = status_snapshot_read(&server->snapshot)});
}

static void on_throttle(struct server *server, struct connection *connection,
                        struct dio_throttle throttle)
{
    dio_server_set_throttle(server->core, throttle);
    on_query(server, connection);
}

static void show_operators(struct server *server, struct connection *connection)
{
    struct dio_chain_text chain, trouble;
    operators_describe(server->operators, &chain, &trouble);
    connection_tell(server, connection, &(struct dio_message){DIO_OPERATORS, .text = chain.text});
    if (connection->role != ROLE_GONE)
        connection_tell(server, connection,
                        &(struct dio_message){DIO_VERDICT, .text = trouble.text});
}

static void on_operators(struct server *server, struct connection *connection,
                         const struct dio_message *message)
{
    if (message->operators.intent == DIO_OPERATORS_SHOW) {
        show_operators(server, connection);
        return;
    }
    watch(server, connection, EPOLL_CTL_DEL);
    operators_request(server->operators, connection->channel.socket, message);
    connection->channel.socket = -1;
    connection_drop(server, connection);
}

static int hear(struct server *server, struct connection *connection,
                const struct dio_message *message)
{
    enum role role = connection->role;
    if (role == ROLE_CLIENT)
        return dio_server_receive(server->core, connection->peer, message, dio_now_ns());
    if (message->type == DIO_ATTACH && role == ROLE_WELCOMED && !connection->is_local)
        return joining_attach(server, connection, &message->attach);
    if (message->type == DIO_SHARE && role == ROLE_WELCOMED) {
        look_at_absent(server);
        return joining_share(server, connection, &message->share);
    }
    if (message->type == DIO_REPORT && (role == ROLE_UNKNOWN || role == ROLE_MEMBER))
        return on_report(server, connection, message);
    if (message->type == DIO_JOIN && role == ROLE_UNKNOWN)
        joining_begin(server, connection, &message->join);
    else if (message->type == DIO_QUERY && role == ROLE_UNKNOWN)
        on_query(server, connection);
    else if (message->type == DIO_THROTTLE && role == ROLE_UNKNOWN)
        on_throttle(server, connection, message->throttle);
    else if (message->type == DIO_OPERATORS && role == ROLE_UNKNOWN)
        on_operators(server, connection, message);
    else
        return -EPROTO;
    return 0;
}

static int take_input(struct server *server, struct connection *connection)
{
    if (connection->is_local && connection->role == ROLE_WELCOMED && !connection->memory)
        return joining_take_memory(server, connection);
    struct dio_message message;
    int error = dio_channel_receive(&connection->channel, &message);
    return error ? error : hear(server, connection, &message);
}

void connection_ready(struct server *server, struct connection *connection)
{
    if (connection->role == ROLE_ABSENT)
        connection_end(server, connection);
    int error = 0;
    while (!error && connection->channel.socket >= 0)
        error = take_input(server, connection);
    if (connection->channel.socket < 0)
        return;
    if (error == -EPROTO)
        dio_log("dropping a connection that sent a damaged or senseless message");
    if (error != -EAGAIN)
        connection_end(server, connection);
    else if (connection->awaits_room)
        dio_list_enqueue(&server->unflushed, &connection->in_unflushed);
}

void connection_adopt(struct server *server, const struct dio_channel *channel, bool is_local)
{
    struct connection *connection = dio_must_allocate(sizeof *connection);
    connection->channel = *channel;
    connection->is_local = is_local;
    connection->alarm = -1;
    dio_list_init(&connection->in_server);
    dio_list_init(&connection->in_unflushed);
    dio_list_move_to_end(&server->connections, &connection->in_server);
    watch(server, connection, EPOLL_CTL_ADD);
    connection_ready(server, connection);
}

void connections_drop_all_but_clients(struct server *server)
{
    dio_list_each (connection, &server->connections, struct connection, in_server) {
        if (!has_peer(connection->role))
            connection_drop(server, connection);
    }
}

bool connections_flush(struct server *server)
{
    bool dropped = false;
    dio_list_each (connection, &server->unflushed, struct connection, in_unflushed) {
        dio_list_remove(&connection->in_unflushed);
        int error = dio_channel_flush(&connection->channel);
        if (error && error != -EAGAIN) {
            connection_end(server, connection);
            dropped = true;
        } else if (connection->awaits_room != (error == -EAGAIN)) {
            connection->awaits_room = !connection->awaits_room;
            watch(server, connection, EPOLL_CTL_MOD);
        }
    }
    return dropped;
}

void connections_free(struct server *server, bool all)
{
    if (all)
        dio_list_move_all(&server->finished, &server->connections);
    dio_list_each (connection, &server->finished, struct connection, in_server) {
        dio_list_remove(&connection->in_server);
        client_memory_release(connection->memory);
        free(connection->fabric_peer);
        free(connection->member);
        free(connection);
    }
}
