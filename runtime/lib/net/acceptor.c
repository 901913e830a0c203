#include "net/acceptor.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"
#include "core/list.h"
#include "net/admission.h"
#include "net/handshake.h"
#include "net/tls.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#define ADMISSION_NS (5 * DIO_SECOND_NS)
#define LINK_NS (30 * DIO_SECOND_NS) /* for an admitted stream, until all of its link has come */
#define ACCEPT_PAUSE_NS (100 * DIO_MILLISECOND_NS)
#define COMPLAINT_INTERVAL_NS (10 * DIO_SECOND_NS) /* a refused sender tries again and again */

enum {
    STRANGERS_MAX = 4096,
    EVENTS_PER_TURN = 256, /* so that a crowd of callers does not stop the daemon's work */
};

enum stage {
    STAGE_CHALLENGED,
    STAGE_ADMITTED, /* only a link's streams go further */
    STAGE_ANSWERED,
    STAGE_READY,
};

struct caller {
    struct dio_list in_acceptor;
    enum stage stage;
    uint64_t expires_ns;
    struct dio_hello hello;
    struct dio_channel channel;
};

struct dio_acceptor {
    int listener, epoll;
    struct dio_credentials credentials;
    const struct dio_link_options *link;
    struct dio_list strangers, admitted; /* callers, oldest first */
    uint64_t stranger_count, strangers_max;
    uint64_t resume_ns; /* when to accept again, after running out of descriptors */
    uint64_t refusals, quiet_until_ns;
};

/* A NULL caller stands for the listener. */
static void watch(struct dio_acceptor *acceptor, int operation, struct caller *caller,
                  uint32_t events)
{
    struct epoll_event event = {events, .data.ptr = caller};
    epoll_ctl(acceptor->epoll, operation, caller ? caller->channel.socket : acceptor->listener,
              &event);
}

struct dio_acceptor *dio_acceptor_open(int listener, const struct dio_credentials *credentials,
                                       const struct dio_link_options *link)
{
    struct dio_acceptor *acceptor = dio_must_allocate(sizeof *acceptor);
    int epoll = dio_must(epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
    *acceptor = (struct dio_acceptor){listener, epoll, *credentials, link, .resume_ns = DIO_NEVER};
    acceptor->strangers_max = dio_min(STRANGERS_MAX, dio_descriptor_limit() / 4);
    dio_list_init(&acceptor->strangers);
    dio_list_init(&acceptor->admitted);
    watch(acceptor, EPOLL_CTL_ADD, NULL, EPOLLIN);
    return acceptor;
}

static struct dio_channel release(struct dio_acceptor *acceptor, struct caller *caller)
{
    struct dio_channel channel = caller->channel;
    watch(acceptor, EPOLL_CTL_DEL, caller, 0);
    dio_list_remove(&caller->in_acceptor);
    acceptor->stranger_count -= caller->stage == STAGE_CHALLENGED;
    free(caller);
    return channel;
}

static void refuse(struct dio_acceptor *acceptor, struct caller *caller)
{
    struct dio_channel channel = release(acceptor, caller);
    dio_channel_close(&channel);
    acceptor->refusals++;
}

static struct caller *oldest(const struct dio_list *callers)
{
    return dio_list_first(callers, struct caller, in_acceptor);
}

static uint64_t expiry_ns(const struct dio_list *callers)
{
    return dio_list_empty(callers) ? DIO_NEVER : oldest(callers)->expires_ns;
}

static void expire(struct dio_acceptor *acceptor, uint64_t by_ns)
{
    while (expiry_ns(&acceptor->strangers) < by_ns)
        refuse(acceptor, oldest(&acceptor->strangers));
    while (expiry_ns(&acceptor->admitted) < by_ns)
        refuse(acceptor, oldest(&acceptor->admitted));
}

void dio_acceptor_close(struct dio_acceptor *acceptor)
{
    expire(acceptor, DIO_NEVER);
    dio_close(&acceptor->listener);
    dio_close(&acceptor->epoll);
    free(acceptor);
}

int dio_acceptor_fd(const struct dio_acceptor *acceptor)
{
    return acceptor->epoll;
}

uint64_t dio_acceptor_deadline_ns(const struct dio_acceptor *acceptor)
{
    return dio_min(acceptor->resume_ns,
                   dio_min(expiry_ns(&acceptor->strangers), expiry_ns(&acceptor->admitted)));
}

uint64_t dio_acceptor_refusals(const struct dio_acceptor *acceptor)
{
    return acceptor->refusals;
}

/* A fresh socket always has room for these few messages, so sending never has to wait. */
static void challenge_next(struct dio_acceptor *acceptor)
{
    int socket = dio_accept(acceptor->listener);
    if (socket == -EMFILE || socket == -ENFILE) {
        watch(acceptor, EPOLL_CTL_DEL, NULL, 0);
        acceptor->resume_ns = dio_now_ns() + ACCEPT_PAUSE_NS;
    }
    if (socket < 0)
        return;
    if (acceptor->stranger_count >= acceptor->strangers_max)
        refuse(acceptor, oldest(&acceptor->strangers));
    struct caller *caller = dio_must_allocate(sizeof *caller);
    caller->expires_ns = dio_now_ns() + ADMISSION_NS;
    dio_channel_init(&caller->channel, socket);
    dio_list_init(&caller->in_acceptor);
    dio_list_move_to_end(&acceptor->strangers, &caller->in_acceptor);
    acceptor->stranger_count++;
    watch(acceptor, EPOLL_CTL_ADD, caller, EPOLLIN);

    struct dio_message challenge = dio_challenge(&acceptor->credentials);
    memcpy(caller->channel.nonces[0], challenge.admission.nonce, DIO_NONCE_BYTES);
    if (dio_channel_send(&caller->channel, &challenge, 0) != 0)
        refuse(acceptor, caller);
}

static int authenticate(struct dio_acceptor *acceptor, struct caller *caller)
{
    struct dio_message answer;
    int error = dio_channel_receive(&caller->channel, &answer);
    if (error)
        return error == -EAGAIN ? error : -EACCES;
    struct dio_message verdict =
        dio_judge(&acceptor->credentials, caller->channel.nonces[0], &answer);
    if (dio_channel_send(&caller->channel, &verdict, 0) != 0 || verdict.type != DIO_ADMITTED)
        return -EACCES;
    memcpy(caller->channel.nonces[1], answer.admission.nonce, DIO_NONCE_BYTES);
    caller->stage = STAGE_ADMITTED;
    caller->expires_ns = dio_now_ns() + LINK_NS;
    dio_list_move_to_end(&acceptor->admitted, &caller->in_acceptor);
    acceptor->stranger_count--;
    return 0;
}

static int shake_hands(struct dio_acceptor *acceptor, struct caller *caller)
{
    if (caller->stage == STAGE_READY) /* then only a reset is watched for */
        return -ECONNRESET;
    if (caller->stage == STAGE_ADMITTED) {
        struct dio_message hello;
        int error = dio_channel_receive(&caller->channel, &hello);
        if (error)
            return dio_fail(error, "its greeting is damaged");
        error = dio_link_answer(&caller->channel, acceptor->link, &acceptor->credentials, &hello);
        if (error)
            return error == -EAGAIN ? -ENOBUFS : error;
        caller->hello = hello.hello;
        caller->stage = STAGE_ANSWERED;
    }
    return caller->channel.cipher ? dio_tls_shake_hands(&caller->channel) : 0;
}

/* One that just hangs up was only looking whether a receiver runs here. */
static void complain(struct dio_acceptor *acceptor, int error)
{
    if ((error != -EPERM && error != -EPROTO) || dio_now_ns() < acceptor->quiet_until_ns)
        return;
    acceptor->quiet_until_ns = dio_now_ns() + COMPLAINT_INTERVAL_NS;
    dio_log("refusing a sender: %s", dio_error_text());
}

/* Returns whether the caller has come through all its stages. */
static bool hear(struct dio_acceptor *acceptor, struct caller *caller)
{
    int error = caller->stage == STAGE_CHALLENGED ? authenticate(acceptor, caller) : 0;
    if (!error && acceptor->link)
        error = shake_hands(acceptor, caller);
    if (error && error != -EAGAIN) {
        complain(acceptor, error);
        refuse(acceptor, caller);
    }
    return !error;
}

static struct caller *next_caller(struct dio_acceptor *acceptor)
{
    struct epoll_event event;
    for (int i = 0; i < EVENTS_PER_TURN && epoll_wait(acceptor->epoll, &event, 1, 0) == 1; i++) {
        if (!event.data.ptr)
            challenge_next(acceptor);
        else if (hear(acceptor, event.data.ptr))
            return event.data.ptr;
    }
    expire(acceptor, dio_now_ns());
    if (dio_now_ns() >= acceptor->resume_ns) {
        acceptor->resume_ns = DIO_NEVER;
        watch(acceptor, EPOLL_CTL_ADD, NULL, EPOLLIN);
    }
    return NULL;
}

bool dio_acceptor_next(struct dio_acceptor *acceptor, struct dio_channel *channel)
{
    struct caller *caller = next_caller(acceptor);
    if (caller)
        *channel = release(acceptor, caller);
    return caller != NULL;
}

static struct dio_striped_receiver *gather(struct dio_acceptor *acceptor, struct dio_hello hello)
{
    struct caller *streams[DIO_LINK_STREAMS_MAX] = {NULL};
    dio_list_each (caller, &acceptor->admitted, struct caller, in_acceptor) {
        if (caller->stage == STAGE_READY && caller->hello.link == hello.link)
            streams[caller->hello.index] = caller;
    }
    for (uint32_t i = 0; i < hello.streams; i++) {
        if (!streams[i])
            return NULL;
    }
    struct dio_striped_receiver *link =
        dio_striped_receiver_create(hello.streams, hello.timeout_ns);
    for (uint32_t i = 0; i < hello.streams; i++)
        *dio_striped_receiver_channel(link, i) = release(acceptor, streams[i]);
    return link;
}

struct dio_striped_receiver *dio_acceptor_next_link(struct dio_acceptor *acceptor)
{
    struct dio_striped_receiver *link = NULL;
    for (struct caller *caller; !link && (caller = next_caller(acceptor));) {
        caller->stage = STAGE_READY;
        watch(acceptor, EPOLL_CTL_MOD, caller, 0); /* its messages can wait */
        link = gather(acceptor, caller->hello);
    }
    return link;
}
