#include "preload/connection.h"

#include "base/clock.h"
#include "net/unix_socket.h"
#include "preload/guard.h"
#include "preload/settings.h"
#include "preload/wrap.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/time.h>

#define TICK_US 100000
#define SILENCE_MIN_NS (4 * DIO_CACHE_HEARTBEAT_NS)
#define BACKLOG_PAUSE_NS DIO_MILLISECOND_NS

/* Silence is counted in ticks rather than by the clock, for the whole job may be suspended. */
static uint64_t silence_max_ns(void)
{
    return dio_max(settings.timeout_ns, SILENCE_MIN_NS);
}

bool connection_is_open(const struct connection *connection)
{
    return connection->identity.mode != 0 &&
           is_same_file(connection->identity, identity_of(connection->socket));
}

void connection_close(struct connection *connection)
{
    if (connection_is_open(connection))
        real_close(connection->socket);
    *connection = (struct connection){0};
}

/* Before Linux 5.4 a listener's backlog holds 128, which is fewer than a node may have ranks. */
static int connect_in_turn(const char *address)
{
    for (uint64_t silence_ns = 0; silence_ns < silence_max_ns(); silence_ns += BACKLOG_PAUSE_NS) {
        int socket = dio_unix_connect(address);
        if (socket != -EAGAIN)
            return socket;
        become_killable();
        dio_sleep_until(dio_now_ns() + BACKLOG_PAUSE_NS);
    }
    return -ETIMEDOUT;
}

/* Other preloaded libraries saw the socket made, so they must see it closed. */
static int connect_aside(const char *address)
{
    int socket = connect_in_turn(address), moved = copy_aside(socket);
    if (moved < 0)
        return socket;
    real_close(socket);
    return moved;
}

/* Once its server has gone, anyone could listen at that address. */
int connection_open(struct connection *connection, const char *address)
{
    int socket = connect_aside(address);
    if (socket < 0)
        return socket;
    *connection = (struct connection){socket, identity_of(socket)};
    fcntl(socket, F_SETFL, 0);
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_usec = TICK_US},
               sizeof(struct timeval));
    if (dio_peer_is_same_user(socket))
        return 0;
    connection_close(connection);
    return -EPERM;
}

static int await_answer(int socket, struct dio_cache_packet *packet)
{
    for (uint64_t silence_ns = 0; silence_ns < silence_max_ns();) {
        int error = dio_cache_receive(socket, packet);
        if (error == -EAGAIN || error == -EINTR)
            silence_ns += TICK_US * 1000;
        else if (error || packet->answer.outcome != DIO_STILL_WAITING)
            return error;
        else
            silence_ns = 0;
        become_killable();
    }
    return -ETIMEDOUT;
}

int connection_exchange(struct connection *connection, struct dio_cache_packet *packet)
{
    int error = dio_cache_send(connection->socket, packet);
    error = error ? error : await_answer(connection->socket, packet);
    if (error) {
        *packet = dio_cache_packet(DIO_PACKET_ANSWER);
        connection_close(connection);
    }
    packet->descriptors[DIO_THE_FILE] = set_aside(packet->descriptors[DIO_THE_FILE]);
    return error;
}
