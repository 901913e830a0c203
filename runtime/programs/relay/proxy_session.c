#include "relay/proxy_session.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"
#include "net/route_dialer.h"
#include "net/tcp_tuning.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    SESSIONS_MAX = 4096,
    DESCRIPTORS_EACH =
        8, /* two sockets and two pipes, and a share for connections not yet admitted */
    PIPE_BYTES = 256 * 1024,
};

struct proxy_session {
    struct relay *relay;
    struct dio_channel caller;
    bool one_too_many;
};

/* One direction. The bytes go from socket to socket through a pipe, never into this process. */
struct flow {
    int from, to;
    int pipe[2];
    size_t held_bytes;
    bool ended;
};

/* Returns false if a connection has broken. */
static bool move_bytes(struct flow *flow)
{
    if (flow->held_bytes == 0 && !flow->ended) {
        ssize_t count =
            splice(flow->from, NULL, flow->pipe[1], NULL, PIPE_BYTES, SPLICE_F_NONBLOCK);
        if (count < 0)
            return errno == EAGAIN;
        flow->held_bytes = (size_t)count;
        flow->ended = count == 0;
        if (flow->ended)
            shutdown(flow->to, SHUT_WR);
    }
    if (flow->held_bytes == 0)
        return true;
    ssize_t count =
        splice(flow->pipe[0], NULL, flow->to, NULL, flow->held_bytes, SPLICE_F_NONBLOCK);
    flow->held_bytes -= count > 0 ? (size_t)count : 0;
    return count >= 0 || errno == EAGAIN;
}

/* A socket that is waited on for nothing still tells of a reset, unless it has hung up for good. */
static struct pollfd interest_in(const struct flow *outward, const struct flow *inward)
{
    short events = (short)((outward->held_bytes == 0 && !outward->ended ? POLLIN : 0) |
                           (inward->held_bytes > 0 ? POLLOUT : 0));
    return (struct pollfd){events || !inward->ended ? outward->from : -1, events};
}

/* Returns whether both ends closed in good order. */
static bool carry(struct flow flows[2])
{
    while (move_bytes(&flows[0]) && move_bytes(&flows[1])) {
        if (flows[0].ended && flows[1].ended)
            return true;
        struct pollfd watched[] = {interest_in(&flows[0], &flows[1]),
                                   interest_in(&flows[1], &flows[0])};
        dio_poll_until(watched, DIO_COUNT(watched), DIO_NEVER);
        if ((watched[0].revents | watched[1].revents) & POLLERR)
            break;
    }
    return false;
}

static bool splice_together(int caller, int onward)
{
    struct flow flows[] = {{caller, onward, {-1, -1}}, {onward, caller, {-1, -1}}};
    bool ready = pipe2(flows[0].pipe, O_CLOEXEC) == 0 && pipe2(flows[1].pipe, O_CLOEXEC) == 0;
    fcntl(flows[0].pipe[0], F_SETPIPE_SZ, PIPE_BYTES); /* the way that most of the bytes take */
    bool orderly = ready && carry(flows);
    for (size_t i = 0; i < DIO_COUNT(flows); i++) {
        dio_close(&flows[i].pipe[0]);
        dio_close(&flows[i].pipe[1]);
    }
    return orderly;
}

/* Only a router or a receiver of the map will do, and only at its address on one of this relay's
 * own subnets. */
static bool is_neighbour(const struct relay *relay, struct dio_ip_port place)
{
    const struct dio_network *network = &relay->map->network;
    for (uint16_t host = 0; host < network->host_count; host++) {
        for (uint32_t k = 0; k < network->hosts[host].subnet_count && host != relay->self; k++) {
            if (dio_ip_matches(relay->map->places[host][k], place) &&
                dio_host_is_on(&network->hosts[relay->self], network->hosts[host].subnets[k]))
                return true;
        }
    }
    return false;
}

static int connect_onward(const struct proxy_session *session, const char *address)
{
    const struct relay *relay = session->relay;
    struct dio_ip_port place;
    if (session->one_too_many)
        return dio_fail(-EUSERS, "it carries as many connections as it can");
    if (dio_ip_parse(address, &place) != 0)
        return dio_fail(-EPERM, "it forwards only to numeric addresses in its map");
    if (!is_neighbour(relay, place))
        return dio_fail(-EPERM, "its map has no router or receiver at %s on its subnets",
                        dio_ip_format(place).text);
    return dio_connect_buffered(dio_ip_format(place).text, relay->socket_buffer_bytes,
                                dio_now_ns() + DIO_HOP_PATIENCE_NS);
}

/* Waits as long as the caller does, which has nothing to say before it is greeted. */
static int await_greeting(int onward, int caller, struct dio_message *greeting)
{
    struct dio_channel daemon;
    dio_channel_init(&daemon, onward);
    struct pollfd watched[] = {{onward, POLLIN}, {caller, POLLIN}};
    int error;
    while ((error = dio_channel_receive(&daemon, greeting)) == -EAGAIN && !watched[1].revents)
        dio_poll_until(watched, DIO_COUNT(watched), DIO_NEVER);
    if (!error && (greeting->type != DIO_CHALLENGE || greeting->admission.magic != DIO_WIRE_MAGIC))
        error = -EPROTO;
    greeting->text = NULL; /* a greeting has none, and this lies in the channel */
    return error;
}

/* A map may leave a receiver's port open, and that must not open its host's other services. So no
 * byte passes either way until the far end has greeted as a daemon does. */
static bool pass_greeting(struct proxy_session *session, int onward, const char *address)
{
    struct dio_message greeting;
    int error = await_greeting(onward, session->caller.socket, &greeting);
    if (error == -EPROTO) {
        dio_log("refusing a sender: what listens at %s is no dartio daemon", address);
        dio_channel_send(&session->caller, &(struct dio_message){DIO_REFUSED, .failure = {-EPERM}},
                         0);
    }
    return !error && dio_channel_send(&session->caller, &greeting, 0) == 0;
}

/* Returns the socket onward. */
static int grant_request(struct proxy_session *session)
{
    struct dio_message request;
    int error =
        dio_channel_await(&session->caller, &request, dio_now_ns() + 2 * DIO_HOP_PATIENCE_NS);
    if (error || request.type != DIO_RELAY)
        return -EPROTO;
    int onward = connect_onward(session, request.text);
    struct dio_message answer = {DIO_RELAYED};
    if (onward < 0)
        answer = (struct dio_message){DIO_RELAYED, .text = dio_error_text(), .failure = {onward}};
    if (onward == -EPERM || onward == -EUSERS)
        dio_log("refusing a sender: %s", answer.text);
    dio_expect_acknowledgements(session->caller.socket);
    if (dio_channel_send(&session->caller, &answer, 0) != 0 ||
        (onward >= 0 && !pass_greeting(session, onward, request.text)))
        dio_close(&onward);
    return onward;
}

/* A break on one side is passed on as a reset, so that no end takes it for a goodbye. */
static void *run(void *argument)
{
    struct proxy_session *session = argument;
    int onward = grant_request(session);
    if (onward >= 0 && !splice_together(session->caller.socket, onward)) {
        dio_reset_socket(&onward);
        dio_channel_reset(&session->caller);
    }
    dio_close(&onward);
    dio_channel_close(&session->caller);
    session->relay->sessions--;
    free(session);
    return NULL;
}

void proxy_session_start(struct relay *relay, const struct dio_channel *channel)
{
    struct proxy_session *session = dio_must_allocate(sizeof *session);
    uint64_t most = dio_min(SESSIONS_MAX, dio_descriptor_limit() / DESCRIPTORS_EACH);
    *session = (struct proxy_session){relay, *channel, .one_too_many = relay->sessions++ >= most};
    pthread_t thread;
    if (dio_thread_start(&thread, "proxy", run, session) == 0) {
        pthread_detach(thread);
        return;
    }
    dio_log("%s", dio_error_text());
    dio_channel_reset(&session->caller);
    relay->sessions--;
    free(session);
}
