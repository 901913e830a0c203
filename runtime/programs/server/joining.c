/* How a connection becomes a client's: the client is sent elsewhere or welcomed, and then attaches
 * its endpoint or shares its memory. */
#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "fabric/fabric.h"
#include "net/unix_socket.h"
#include "server/connections.h"

#include <errno.h>

/* The caller hangs up on reading this. */
static void refuse(struct server *server, struct connection *connection, int error)
{
    server->snapshot.refusals++;
    connection_tell(
        server, connection,
        &(struct dio_message){DIO_REFUSED, .text = dio_error_text(), .failure.error = error});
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
    struct dio_message message = {DIO_WELCOME, .text = provider,
                                  .welcome.block_bytes = server->buffers.block_bytes};
    if (server->puller)
        message.welcome.address = puller_address(server->puller);
    connection_tell(server, connection, &message);
}

void joining_begin(struct server *server, struct connection *connection,
                   const struct dio_join *join)
{
    struct dio_member *chosen = NULL;
    if (!join->assigned) {
        server_refresh_status(server);
        chosen = dio_group_assign(&server->group, dio_now_ns());
    }
    bool is_for_another = chosen && chosen != &server->self;
    if (is_for_another || (server->in_place && !connection->is_local)) {
        const char *address = is_for_another ? member_address(chosen) : server->local_address.text;
        connection_tell(server, connection, &(struct dio_message){DIO_REDIRECT, .text = address});
        return;
    }
    server->report.arrivals++;
    connection->join = *join;
    welcome(server, connection);
}

static int add_peer(struct server *server, struct connection *connection)
{
    connection->peer = dio_server_add_peer(server->core, &connection->join, connection);
    if (!connection->peer)
        return -ENOMEM;
    connection->role = ROLE_CLIENT;
    connection_tell(server, connection, &(struct dio_message){DIO_ATTACHED});
    return 0;
}

int joining_attach(struct server *server, struct connection *connection,
                   const struct dio_attach *attach)
{
    struct dio_fabric_address own = puller_address(server->puller);
    int error = dio_fabric_check_reach(server->options->provider, &own, &attach->endpoint);
    if (error) {
        refuse(server, connection, error);
        return 0;
    }
    connection->fabric_peer = dio_must_allocate(sizeof *connection->fabric_peer);
    connection->fabric_peer->address = attach->endpoint;
    error = add_peer(server, connection);
    if (!error)
        puller_order(server->puller, (struct envelope){.kind = ENVELOPE_CONNECT,
                                                       .peer = connection->fabric_peer,
                                                       .message.attach = *attach});
    return error;
}

int joining_take_memory(struct server *server, struct connection *connection)
{
    int fd = dio_unix_receive_descriptor(connection->channel.socket);
    if (fd < 0)
        return fd;
    connection->memory = client_memory_map(fd);
    if (connection->memory)
        return 0;
    dio_log("refusing a client: %s", dio_error_text());
    refuse(server, connection, -ENOMEM);
    dio_channel_flush(&connection->channel);
    return -ENOMEM;
}

int joining_share(struct server *server, struct connection *connection,
                  const struct dio_share *share)
{
    if (!connection->memory ||
        !client_memory_bequest(connection->memory, share, &connection->bequest))
        return -EPROTO;
    connection->join.ack_mode = DIO_ACK_DURABLE; /* as the client's core has it from now on */
    return add_peer(server, connection);
}
