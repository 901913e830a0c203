#include "receiver/link.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"

#include <errno.h>
#include <stdlib.h>

void link_send_heartbeat(struct link *link)
{
    struct dio_message heartbeat = dio_store_heartbeat(link->store, &link->store_link);
    if (heartbeat.heartbeat.progress != link->progress)
        link->active_ns = dio_now_ns();
    link->progress = heartbeat.heartbeat.progress;
    dio_striped_receiver_reply(link->striped, &heartbeat);
}

static void reply(struct dio_store_link *store_link, const struct dio_message *message)
{
    if (message->type == DIO_RESULT && dio_is_failure(message->failure.error))
        dio_log("a stream failed: %s", message->text);
    dio_striped_receiver_reply(DIO_CONTAINER(store_link, struct link, store_link)->striped,
                               message);
}

static int answer(struct link *link, const struct dio_message *fetch, uint8_t *room)
{
    struct dio_message fetched = dio_store_fetch(link->store, &link->store_link, fetch, room);
    return dio_has_answer(&fetch->fetch)
               ? dio_striped_receiver_answer(link->striped, &fetched, room)
               : 0;
}

static int serve(void *context, const struct dio_message *message, uint8_t *payload)
{
    struct link *link = context;
    int error = message->type == DIO_FETCH
                    ? answer(link, message, payload)
                    : dio_decode_stage_submit(&link->decoder, message, payload);
    link->active_ns = dio_now_ns();
    return error;
}

static void end(void *context, int error)
{
    struct link *link = context;
    if (error == -EPROTO)
        dio_log("dropping a connection that sent a damaged or senseless message");
    if (error == -ETIME)
        dio_log("dropping a link, one of whose TCP streams has fallen silent");
    link->left_streams = dio_store_has_streams(link->store, &link->store_link);
    dio_decode_stage_close(&link->decoder);
    dio_store_detach(link->store, &link->store_link);
    link->finished = true;
    dio_event_signal(link->finished_event);
}

struct link *link_start(struct dio_store *store, struct dio_decode_stage_rules rules,
                        struct dio_striped_receiver *striped, int finished_event)
{
    struct link *link = dio_must_allocate(sizeof *link);
    link->store = store;
    link->store_link.reply = reply;
    link->finished_event = finished_event;
    link->active_ns = dio_now_ns();
    link->striped = striped;
    dio_list_init(&link->in_receiver);
    dio_store_attach(store, &link->store_link);
    dio_decode_stage_open(&link->decoder, store, &link->store_link, rules);
    dio_striped_receiver_start(striped, (struct dio_striped_receiver_hooks){serve, end, link});
    return link;
}

void link_join(struct link *link)
{
    dio_striped_receiver_join(link->striped);
    dio_list_remove(&link->in_receiver);
    free(link);
}
