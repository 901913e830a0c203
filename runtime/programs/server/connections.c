#include "server/connections.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"
#include "net/unix_socket.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

static void watch(struct server *server, struct connection *connection, int operation)
{
    struct epoll_event event = {connection->awaits_room ? EPOLLIN | EPOLLOUT : EPOLLIN,
                                .data.ptr = connection};
    epoll_ctl(server->epoll, operation, connection->channel.socket, &event);
}

void connection_watch_process(struct server *server, struct connection *connection)
{
    connection->process = dio_unix_watch_peer(connection->channel.socket);
    if (connection->process >= 0)
        epoll_ctl(server->epoll, EPOLL_CTL_ADD, connection->process,
                  &(struct epoll_event){EPOLLIN, .data.ptr = connection});
}

static void hang_up(struct server *server, struct connection *connection)
{
    watch(server, connection, EPOLL_CTL_DEL);
    dio_channel_close(&connection->channel);
    dio_list_remove(&connection->in_unflushed);
    if (connection->process >= 0)
        epoll_ctl(server->epoll, EPOLL_CTL_DEL, connection->process, NULL);
    dio_close(&connection->process);
    server->report.clients -= connection->role == ROLE_WELCOMED || connection->role == ROLE_CLIENT;
}

void connection_drop(struct server *server, struct connection *connection)
{
    enum role role = connection->role;
    if (role == ROLE_GONE)
        return;
    hang_up(server, connection);
    connection->role = ROLE_GONE;
    if (role == ROLE_MEMBER)
        dio_group_remove(&connection->member->core);
    if (role == ROLE_CLIENT || role == ROLE_SURROGATE)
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
    if (error)
        return false;
    hang_up(server, connection);
    connection->role = ROLE_SURROGATE;
    return true;
}

/* A client that the server drops is alive, and comes back by itself. */
static void end(struct server *server, struct connection *connection, int error)
{
    bool may_have_died = connection->role == ROLE_CLIENT && connection->is_local &&
                         (error == -ECONNRESET || error == -EPIPE);
    if (error == -EPROTO)
        dio_log("dropping a connection that sent a damaged or senseless message");
    if (!may_have_died || !start_surrogate(server, connection))
        connection_drop(server, connection);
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
    if (message->type == DIO_RESULT && connection->memory)
        client_memory_trim(connection->memory);
    if (dio_channel_queue(&connection->channel, message) != 0)
        connection_drop(server, connection);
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
    if (message->type == DIO_SHARE && role == ROLE_WELCOMED)
        return joining_share(server, connection, &message->share);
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
    if (error == -EAGAIN && connection->process >= 0 &&
        dio_await(connection->process, POLLIN, 0) == 0)
        return -ECONNRESET;
    return error ? error : hear(server, connection, &message);
}

void connection_ready(struct server *server, struct connection *connection)
{
    if (connection->channel.socket < 0) /* its socket and its process were ready in one turn */
        return;
    int error = 0;
    while (!error && connection->role != ROLE_GONE)
        error = take_input(server, connection);
    if (error != -EAGAIN)
        end(server, connection, error);
    else if (connection->awaits_room)
        dio_list_enqueue(&server->unflushed, &connection->in_unflushed);
}

void connection_adopt(struct server *server, const struct dio_channel *channel, bool is_local)
{
    struct connection *connection = dio_must_allocate(sizeof *connection);
    connection->channel = *channel;
    connection->is_local = is_local;
    connection->process = -1;
    dio_list_init(&connection->in_server);
    dio_list_init(&connection->in_unflushed);
    dio_list_move_to_end(&server->connections, &connection->in_server);
    watch(server, connection, EPOLL_CTL_ADD);
    connection_ready(server, connection);
}

void connections_drop_all_but_clients(struct server *server)
{
    dio_list_each (connection, &server->connections, struct connection, in_server) {
        if (connection->role != ROLE_CLIENT && connection->role != ROLE_SURROGATE)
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
            end(server, connection, error);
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
