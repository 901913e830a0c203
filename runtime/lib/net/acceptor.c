#include "net/acceptor.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"
#include "core/list.h"
#include "net/authenticator.h"
#include "net/handshake.h"
#include "net/tls.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>

#define PATIENCE_NS (30 * DIO_SECOND_NS)

/* A sender that is refused tries again and again. */
#define COMPLAINT_INTERVAL_NS (10 * DIO_SECOND_NS)

enum {
    EVENTS_PER_TURN = 256
};

enum stage {
    STAGE_ADMITTED,
    STAGE_GREETED,
    STAGE_READY,
};

struct arrival {
    struct dio_list in_door; /* oldest first */
    uint64_t expires_ns;
    enum stage stage;
    struct dio_hello hello;
    struct dio_channel channel;
};

struct dio_door {
    struct dio_gate *gate;
    int epoll;
    struct dio_credentials credentials;
    struct dio_link_options options;
    struct dio_list arrivals;
    uint64_t quiet_until_ns;
};

static void watch(struct dio_door *door, int operation, struct arrival *arrival, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = arrival};
    epoll_ctl(door->epoll, operation, arrival ? arrival->channel.socket : dio_gate_fd(door->gate),
              &event);
}

struct dio_door *dio_door_open(int listener, const struct dio_credentials *credentials,
                               const struct dio_link_options *options)
{
    struct dio_door *door = dio_must_allocate(sizeof *door);
    door->gate = dio_gate_open(listener, credentials);
    door->epoll = dio_must(epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
    door->credentials = *credentials;
    door->options = *options;
    dio_list_init(&door->arrivals);
    watch(door, EPOLL_CTL_ADD, NULL, EPOLLIN);
    return door;
}

static struct dio_channel let_go(struct dio_door *door, struct arrival *arrival)
{
    struct dio_channel channel = arrival->channel;
    watch(door, EPOLL_CTL_DEL, arrival, 0);
    dio_list_remove(&arrival->in_door);
    free(arrival);
    return channel;
}

static void turn_away(struct dio_door *door, struct arrival *arrival)
{
    struct dio_channel channel = let_go(door, arrival);
    dio_channel_close(&channel);
}

void dio_door_close(struct dio_door *door)
{
    dio_list_each (arrival, &door->arrivals, struct arrival, in_door)
        turn_away(door, arrival);
    dio_gate_close(door->gate);
    dio_close(&door->epoll);
    free(door);
}

int dio_door_fd(const struct dio_door *door)
{
    return door->epoll;
}

uint64_t dio_door_deadline_ns(const struct dio_door *door)
{
    const struct arrival *oldest = dio_list_first(&door->arrivals, struct arrival, in_door);
    return dio_min(dio_gate_deadline_ns(door->gate), oldest ? oldest->expires_ns : DIO_NEVER);
}

static int greet(struct dio_door *door, struct arrival *arrival)
{
    if (arrival->stage == STAGE_ADMITTED) {
        struct dio_message hello;
        int error = dio_channel_receive(&arrival->channel, &hello);
        if (error)
            return dio_fail(error, "its greeting is damaged");
        error = dio_link_answer(&arrival->channel, &door->options, &door->credentials, &hello);
        if (error)
            return error == -EAGAIN ? -ENOBUFS : error;
        arrival->hello = hello.hello;
        arrival->stage = STAGE_GREETED;
    }
    return arrival->channel.cipher ? dio_tls_shake_hands(&arrival->channel) : 0;
}

static struct dio_bundle *gather(struct dio_door *door, struct dio_hello hello)
{
    struct arrival *streams[DIO_LINK_STREAMS_MAX] = {NULL};
    dio_list_each (arrival, &door->arrivals, struct arrival, in_door) {
        if (arrival->stage == STAGE_READY && arrival->hello.link == hello.link)
            streams[arrival->hello.index] = arrival;
    }
    for (uint32_t i = 0; i < hello.streams; i++) {
        if (!streams[i])
            return NULL;
    }
    struct dio_bundle *bundle = dio_bundle_create(hello.streams, hello.timeout_ns);
    for (uint32_t i = 0; i < hello.streams; i++)
        *dio_bundle_channel(bundle, i) = let_go(door, streams[i]);
    return bundle;
}

/* One that just hangs up was only looking whether a receiver runs here. */
static void complain(struct dio_door *door, int error)
{
    if ((error != -EPERM && error != -EPROTO) || dio_now_ns() < door->quiet_until_ns)
        return;
    door->quiet_until_ns = dio_now_ns() + COMPLAINT_INTERVAL_NS;
    dio_log("refusing a sender: %s", dio_error_text());
}

static struct dio_bundle *hear(struct dio_door *door, struct arrival *arrival)
{
    int error = arrival->stage == STAGE_READY ? -ECONNRESET : greet(door, arrival);
    if (error == -EAGAIN)
        return NULL;
    if (error) {
        complain(door, error);
        turn_away(door, arrival);
        return NULL;
    }
    arrival->stage = STAGE_READY;
    watch(door, EPOLL_CTL_MOD, arrival, 0); /* its messages can wait; only a reset is of interest */
    return gather(door, arrival->hello);
}

static struct dio_bundle *admit(struct dio_door *door)
{
    struct dio_bundle *bundle = NULL;
    struct dio_channel channel;
    while (!bundle && dio_gate_next(door->gate, &channel)) {
        struct arrival *arrival = dio_must_allocate(sizeof *arrival);
        arrival->expires_ns = dio_now_ns() + PATIENCE_NS;
        arrival->channel = channel;
        dio_list_init(&arrival->in_door);
        dio_list_move_to_end(&door->arrivals, &arrival->in_door);
        watch(door, EPOLL_CTL_ADD, arrival, EPOLLIN);
        bundle = hear(door, arrival);
    }
    return bundle;
}

static void expire(struct dio_door *door)
{
    uint64_t now_ns = dio_now_ns();
    dio_list_each (arrival, &door->arrivals, struct arrival, in_door) {
        if (arrival->expires_ns > now_ns)
            break;
        turn_away(door, arrival);
    }
}

struct dio_bundle *dio_door_next(struct dio_door *door)
{
    expire(door);
    struct dio_bundle *bundle = admit(door);
    struct epoll_event event;
    for (int i = 0; !bundle && i < EVENTS_PER_TURN && epoll_wait(door->epoll, &event, 1, 0) == 1;
         i++) {
        if (event.data.ptr)
            bundle = hear(door, event.data.ptr);
    }
    return bundle;
}
