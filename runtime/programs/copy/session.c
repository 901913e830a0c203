#include "copy/session.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"
#include "copy/outbox.h"
#include "copy/transfer.h"
#include "core/client_direct.h"
#include "core/failover.h"
#include "net/sender.h"

#include <unistd.h>

#define CONNECT_NS (10 * DIO_SECOND_NS)

enum {
    BLOCKS_PER_STREAM = 2,
    BLOCKS_READ_AHEAD = 6,
};

struct session {
    const struct session_config *config;
    struct progress *progress;
    struct dio_client *client;
    struct transfers transfers;
    struct outbox outbox;
    int event;

    struct dio_sender *sender; /* or NULL */
    uint64_t call_ns;          /* when to try for one */
    int nonsense;              /* set by a reply that the core refused */
    int complaint;             /* why there is no link, once that has been said */
};

/* Threads may be stuck on the source's disk, so nothing is waited for. */
static _Noreturn void give_up(struct session *session, int status)
{
    session->progress->failures += transfers_under_way(&session->transfers);
    progress_finish(session->progress);
    _exit(status);
}

static void on_sent(void *context, void *token)
{
    struct session *session = context;
    struct packet *packet = token;
    const struct dio_extent *extent = &packet->message.extent;
    uint64_t counted = dio_max(packet->source->counted_bytes, extent->offset + extent->length);
    session->progress->sent_bytes += extent->length;
    session->progress->done_bytes += counted - packet->source->counted_bytes;
    packet->source->counted_bytes = counted;
    outbox_drop(&session->outbox, packet);
}

static void on_reply(void *context, const struct dio_message *reply)
{
    struct session *session = context;
    if (!session->nonsense)
        session->nonsense = dio_client_receive(session->client, reply, dio_now_ns());
}

static void call(struct session *session)
{
    const struct session_config *config = session->config;
    int error = dio_sender_connect(
        &config->link, config->contact_path, (struct dio_sender_hooks){on_sent, on_reply, session},
        dio_now_ns() + dio_min(CONNECT_NS, config->timeout_ns), &session->sender);
    if (dio_dial_is_hopeless(error)) {
        progress_say(session->progress, "%s", dio_error_text());
        give_up(session, 2);
    }
    if (error && error != session->complaint)
        progress_say(session->progress, "waiting for the receiver: %s", dio_error_text());
    if (!error && session->complaint)
        progress_say(session->progress, "connected");
    session->complaint = error;
    session->call_ns = dio_now_ns() + DIO_RECONNECT_NS;
    if (!error)
        dio_client_connected(session->client, COPY_BLOCK_BYTES, dio_now_ns());
}

/* `cause` is 0 if the receiver has asked for it. */
static void hang_up(struct session *session, int cause)
{
    if (cause)
        progress_say(session->progress, "lost the receiver: %s", dio_strerror(cause));
    dio_sender_close(session->sender, cause == 0);
    outbox_clear(&session->outbox);
    dio_client_disconnected(session->client, dio_now_ns());
    session->sender = NULL;
    session->nonsense = 0;
    session->complaint = cause;
}

static void exchange(struct session *session)
{
    int error;
    struct packet *packet;
    while ((error = dio_sender_pump(session->sender)) == 0 &&
           (packet = outbox_take(&session->outbox))) {
        error = dio_sender_send(session->sender, &packet->message, packet->payload, packet);
        if (packet->message.type != DIO_EXTENT)
            outbox_drop(&session->outbox, packet);
        if (error)
            break;
    }
    if (session->nonsense || (error && error != -EAGAIN))
        hang_up(session, session->nonsense ? session->nonsense : error);
}

static struct source *source_of(const struct session *session,
                                const struct dio_client_action *action)
{
    if (action->message.type == DIO_COMMIT)
        return transfer_source(dio_client_outcome(session->client, action->stream).owner);
    return action->message.type == DIO_EXTENT ? action->loan : NULL;
}

/* Returns whether the transfers may have something new to do. */
static bool obey_core(struct session *session)
{
    for (bool stirred = false;;) {
        struct dio_client_action action;
        dio_client_set_congested(session->client, outbox_is_full(&session->outbox));
        if (!dio_client_next_action(session->client, &action, dio_now_ns()))
            return stirred;
        if (action.type == DIO_CLIENT_SEND)
            outbox_post(&session->outbox, &action.message, source_of(session, &action));
        else if (action.type == DIO_CLIENT_FINISHED)
            transfers_conclude(&session->transfers, &action.outcome);
        else if (action.type == DIO_CLIENT_DISCONNECT)
            hang_up(session, action.orderly ? 0 : -ETIMEDOUT);
        stirred |= action.type != DIO_CLIENT_SEND;
    }
}

static void await_event(struct session *session, uint64_t deadline_ns)
{
    struct pollfd watched[1 + DIO_SENDER_WATCHED] = {{session->event, POLLIN}};
    if (session->sender)
        dio_sender_watch(session->sender, watched + 1);
    else
        deadline_ns = dio_min(deadline_ns, session->call_ns);
    dio_poll_until(watched, session->sender ? DIO_COUNT(watched) : 1,
                   dio_min(deadline_ns, dio_client_deadline_ns(session->client)));
    if (watched[0].revents)
        dio_event_clear(session->event);
}

static void take_turn(struct session *session)
{
    if (session->sender)
        exchange(session);
    else if (transfers_under_way(&session->transfers) > 0 && dio_now_ns() >= session->call_ns)
        call(session);
    dio_client_tick(session->client, dio_now_ns());
    uint64_t deadline_ns = transfers_advance(&session->transfers);
    bool stirred = obey_core(session);
    if (session->transfers.timed_out) {
        progress_say(
            session->progress,
            "no progress at the receiver of %s for %s; the same command goes on from here",
            session->config->contact_path,
            dio_format_quantity(session->config->timeout_ns, DIO_QUANTITY_NANOSECONDS).text);
        give_up(session, 1);
    }
    if (!stirred && !transfers_are_done(&session->transfers))
        await_event(session, deadline_ns);
}

void session_run(const struct session_config *config, struct walk *walk, struct progress *progress)
{
    const struct dio_client_config core = {DIO_DIRECT_CLIENT_ID, dio_random_u64(),
                                           .run = dio_random_u64(),
                                           .timeout_ns = config->timeout_ns, .direct = true};
    struct session session = {config, progress, dio_client_create(&core),
                              .event = dio_must_open_event()};
    if (!session.client)
        dio_die(1);
    session.transfers = (struct transfers){session.client, walk, progress, config->timeout_ns};
    transfers_open(&session.transfers, session.event);
    outbox_open(&session.outbox, BLOCKS_READ_AHEAD + BLOCKS_PER_STREAM * config->link.streams,
                session.event);
    while (!transfers_are_done(&session.transfers))
        take_turn(&session);
    if (session.sender)
        hang_up(&session, 0);
    outbox_close(&session.outbox);
    transfers_close(&session.transfers);
    dio_client_destroy(session.client);
}
