#include "net/authenticator.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/system.h"
#include "core/list.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#define PATIENCE_NS (5 * DIO_SECOND_NS)
#define ACCEPT_PAUSE_NS (100 * DIO_MILLISECOND_NS)

enum {
    CALLERS_MAX = 4096,
    EVENTS_PER_TURN = 256, /* so that a crowd at the door does not stop the work inside */
};

struct caller {
    struct dio_list in_gate; /* oldest first */
    uint64_t expires_ns;
    struct dio_channel channel;
};

struct dio_gate {
    int listener, epoll;
    struct dio_credentials credentials;
    struct dio_list callers;
    uint64_t caller_count, callers_max;
    uint64_t resume_ns; /* when to accept again, after running out of descriptors */
    uint64_t refusals;
};

static void watch(struct dio_gate *gate, int operation, int fd, struct caller *caller)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = caller};
    epoll_ctl(gate->epoll, operation, fd, &event);
}

struct dio_gate *dio_gate_open(int listener, const struct dio_credentials *credentials)
{
    struct dio_gate *gate = dio_must_allocate(sizeof *gate);
    gate->listener = listener;
    gate->epoll = dio_must(epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
    gate->credentials = *credentials;
    gate->callers_max = dio_min(CALLERS_MAX, dio_descriptor_limit() / 4);
    gate->resume_ns = DIO_NEVER;
    dio_list_init(&gate->callers);
    watch(gate, EPOLL_CTL_ADD, listener, NULL);
    return gate;
}

static void forget(struct dio_gate *gate, struct caller *caller)
{
    dio_list_remove(&caller->in_gate);
    gate->caller_count--;
    free(caller);
}

static void turn_away(struct dio_gate *gate, struct caller *caller)
{
    watch(gate, EPOLL_CTL_DEL, caller->channel.socket, NULL);
    dio_channel_close(&caller->channel);
    gate->refusals++;
    forget(gate, caller);
}

void dio_gate_close(struct dio_gate *gate)
{
    dio_list_each (caller, &gate->callers, struct caller, in_gate)
        turn_away(gate, caller);
    dio_close(&gate->listener);
    dio_close(&gate->epoll);
    free(gate);
}

int dio_gate_fd(const struct dio_gate *gate)
{
    return gate->epoll;
}

static struct caller *oldest_caller(const struct dio_gate *gate)
{
    return dio_list_first(&gate->callers, struct caller, in_gate);
}

uint64_t dio_gate_deadline_ns(const struct dio_gate *gate)
{
    const struct caller *oldest = oldest_caller(gate);
    return dio_min(gate->resume_ns, oldest ? oldest->expires_ns : DIO_NEVER);
}

uint64_t dio_gate_refusals(const struct dio_gate *gate)
{
    return gate->refusals;
}

/* A fresh socket always has room for a greeting, so this never has to wait. */
static bool say(struct caller *caller, const struct dio_message *message)
{
    return dio_channel_send(&caller->channel, message, 0) == 0;
}

static void greet(struct dio_gate *gate)
{
    int socket = dio_accept(gate->listener);
    if (socket == -EMFILE || socket == -ENFILE) {
        watch(gate, EPOLL_CTL_DEL, gate->listener, NULL);
        gate->resume_ns = dio_now_ns() + ACCEPT_PAUSE_NS;
    }
    if (socket < 0)
        return;
    if (gate->caller_count >= gate->callers_max)
        turn_away(gate, oldest_caller(gate));
    struct caller *caller = dio_must_allocate(sizeof *caller);
    dio_channel_init(&caller->channel, socket);
    dio_list_init(&caller->in_gate);
    dio_list_move_to_end(&gate->callers, &caller->in_gate);
    gate->caller_count++;
    caller->expires_ns = dio_now_ns() + PATIENCE_NS;

    struct dio_message challenge = dio_challenge(&gate->credentials);
    memcpy(caller->channel.nonces[0], challenge.admission.nonce, DIO_NONCE_BYTES);
    watch(gate, EPOLL_CTL_ADD, socket, caller);
    if (!say(caller, &challenge))
        turn_away(gate, caller);
}

static bool hear(struct dio_gate *gate, struct caller *caller, struct dio_channel *admitted)
{
    struct dio_message answer;
    int error = dio_channel_receive(&caller->channel, &answer);
    if (error == -EAGAIN)
        return false;
    if (!error) {
        struct dio_message verdict =
            dio_judge(&gate->credentials, caller->channel.nonces[0], &answer);
        if (say(caller, &verdict) && verdict.type == DIO_ADMITTED) {
            watch(gate, EPOLL_CTL_DEL, caller->channel.socket, NULL);
            memcpy(caller->channel.nonces[1], answer.admission.nonce, DIO_NONCE_BYTES);
            *admitted = caller->channel;
            forget(gate, caller);
            return true;
        }
    }
    turn_away(gate, caller);
    return false;
}

static void keep_time(struct dio_gate *gate)
{
    uint64_t now_ns = dio_now_ns();
    dio_list_each (caller, &gate->callers, struct caller, in_gate) {
        if (caller->expires_ns > now_ns)
            break;
        turn_away(gate, caller);
    }
    if (now_ns >= gate->resume_ns) {
        gate->resume_ns = DIO_NEVER;
        watch(gate, EPOLL_CTL_ADD, gate->listener, NULL);
    }
}

bool dio_gate_next(struct dio_gate *gate, struct dio_channel *channel)
{
    struct epoll_event event;
    for (int i = 0; i < EVENTS_PER_TURN && epoll_wait(gate->epoll, &event, 1, 0) == 1; i++) {
        if (!event.data.ptr)
            greet(gate);
        else if (hear(gate, event.data.ptr, channel))
            return true;
    }
    keep_time(gate);
    return false;
}
