/* Admitted connections, on the Main thread. Its first message says what each one is: a client, a
 * member of the group, or an operator. */
#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "fabric/fabric.h"
#include "server/server.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

enum role {
    ROLE_UNKNOWN,
    ROLE_WELCOMED, /* a client that is opening its endpoint */
    ROLE_CLIENT,
    ROLE_MEMBER,
    ROLE_GONE,
};

struct member {
    struct dio_member core;
    struct dio_address address;
};

struct connection {
    struct dio_list in_server, in_unflushed;
    enum role role;
    bool awaits_room;
    struct dio_join join;
    struct dio_peer *peer;
    struct dio_fabric_peer *fabric_peer;
    struct member *member;
    struct dio_channel channel;
};

static void watch(struct server *server, struct connection *connection, int operation)
{
    struct epoll_event event = {connection->awaits_room ? EPOLLIN | EPOLLOUT : EPOLLIN,
                                .data.ptr = connection};
    epoll_ctl(server->epoll, operation, connection->channel.socket, &event);
}

void connection_drop(struct server *server, struct connection *connection)
{
    enum role role = connection->role;
    if (role == ROLE_GONE)
        return;
    connection->role = ROLE_GONE;
    watch(server, connection, EPOLL_CTL_DEL);
    dio_channel_close(&connection->channel);
    dio_list_remove(&connection->in_unflushed);
    server->report.clients -= role == ROLE_WELCOMED || role == ROLE_CLIENT;
    if (role == ROLE_MEMBER)
        dio_group_remove(&connection->member->core);
    if (role == ROLE_CLIENT)
        dio_server_peer_lost(server->core, connection->peer, dio_now_ns());
    else
        dio_list_move_to_end(&server->finished, &connection->in_server);
}

void connection_forget(struct server *server, struct connection *connection)
{
    puller_order(server->puller,
                 (struct envelope){.kind = ENVELOPE_FORGET_PEER, .peer = connection->fabric_peer});
    connection->fabric_peer = NULL;
    dio_list_move_to_end(&server->finished, &connection->in_server);
}

struct dio_fabric_peer *connection_fabric_peer(const struct connection *connection)
{
    return connection->fabric_peer;
}

void connection_tell(struct server *server, struct connection *connection,
                     const struct dio_message *message)
{
    if (dio_channel_queue(&connection->channel, message) != 0)
        connection_drop(server, connection);
    else
        dio_list_enqueue(&server->unflushed, &connection->in_unflushed);
}

/* The caller hangs up on reading this. */
static void refuse(struct server *server, struct connection *connection, int error)
{
    server->snapshot.refusals++;
    connection_tell(
        server, connection,
        &(struct dio_message){DIO_REFUSED, .text = dio_error_text(), .failure.error = error});
}

static const char *address_of(const struct dio_member *member)
{
    return DIO_CONTAINER(member, struct member, core)->address.text;
}

static void welcome(struct server *server, struct connection *connection)
{
    const char *provider = server->options->provider;
    if (server->report.clients >= server->report.capacity) {
        bool by_provider = server->report.capacity == dio_fabric_peers_max(provider);
        bool by_option = server->report.capacity == server->options->max_clients;
        refuse(
            server, connection,
            dio_fail(-EUSERS,
                     "it has %u clients, the limit set by %s%s; start another server with --join",
                     server->report.clients,
                     by_provider ? "the provider "
                     : by_option ? "--max-clients"
                                 : "its ulimit -n",
                     by_provider ? provider : ""));
        return;
    }
    connection->role = ROLE_WELCOMED;
    server->report.clients++;
    struct dio_message message = {DIO_WELCOME, .text = provider};
    message.welcome =
        (struct dio_welcome){server->buffers.block_bytes, puller_address(server->puller)};
    connection_tell(server, connection, &message);
}

static void on_join(struct server *server, struct connection *connection,
                    const struct dio_join *join)
{
    struct dio_member *chosen = NULL;
    if (!join->assigned) {
        server_refresh_status(server);
        chosen = dio_group_assign(&server->group, dio_now_ns());
    }
    if (chosen && chosen != &server->self) {
        connection_tell(server, connection,
                        &(struct dio_message){DIO_REDIRECT, .text = address_of(chosen)});
        return;
    }
    server->report.arrivals++;
    connection->join = *join;
    welcome(server, connection);
}

static int on_attach(struct server *server, struct connection *connection,
                     const struct dio_fabric_address *address)
{
    struct dio_fabric_address own = puller_address(server->puller);
    int error = dio_fabric_check_reach(server->options->provider, &own, address);
    if (error) {
        refuse(server, connection, error);
        return 0;
    }
    connection->peer = dio_server_add_peer(server->core, &connection->join, connection);
    if (!connection->peer)
        return -ENOMEM;
    connection->role = ROLE_CLIENT;
    connection->fabric_peer = dio_must_allocate(sizeof *connection->fabric_peer);
    connection->fabric_peer->address = *address;
    connection_tell(server, connection, &(struct dio_message){DIO_ATTACHED});
    return 0;
}

/* Each report is also the master's occasion to look at its own load. */
static struct dio_message advise(struct server *server, struct dio_member *member, uint64_t now_ns)
{
    struct dio_member *target = NULL;
    uint32_t count = dio_group_advise(&server->group, &server->self, &target, now_ns);
    if (count > 0)
        dio_server_shed(server->core, count, address_of(target));
    struct dio_message advice = {DIO_SHED};
    advice.shed.clients = dio_group_advise(&server->group, member, &target, now_ns);
    if (advice.shed.clients > 0)
        advice.text = target == &server->self ? server->address.text : address_of(target);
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
    if (message->type == DIO_ATTACH && role == ROLE_WELCOMED)
        return on_attach(server, connection, &message->attach);
    if (message->type == DIO_REPORT && (role == ROLE_UNKNOWN || role == ROLE_MEMBER))
        return on_report(server, connection, message);
    if (message->type == DIO_JOIN && role == ROLE_UNKNOWN)
        on_join(server, connection, &message->join);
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

void connection_ready(struct server *server, struct connection *connection)
{
    int error = 0;
    while (!error && connection->role != ROLE_GONE) {
        struct dio_message message;
        error = dio_channel_receive(&connection->channel, &message);
        error = error ? error : hear(server, connection, &message);
    }
    if (error == -EPROTO)
        dio_log("dropping a connection that sent a damaged or senseless message");
    if (error != -EAGAIN)
        connection_drop(server, connection);
    else if (connection->awaits_room)
        dio_list_enqueue(&server->unflushed, &connection->in_unflushed);
}

void connection_adopt(struct server *server, const struct dio_channel *channel)
{
    struct connection *connection = dio_must_allocate(sizeof *connection);
    connection->channel = *channel;
    dio_list_init(&connection->in_server);
    dio_list_init(&connection->in_unflushed);
    dio_list_move_to_end(&server->connections, &connection->in_server);
    watch(server, connection, EPOLL_CTL_ADD);
    connection_ready(server, connection);
}

void connections_drop_all_but_clients(struct server *server)
{
    dio_list_each (connection, &server->connections, struct connection, in_server) {
        if (connection->role != ROLE_CLIENT)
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
            connection_drop(server, connection);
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
        free(connection->fabric_peer);
        free(connection->member);
        free(connection);
    }
}
