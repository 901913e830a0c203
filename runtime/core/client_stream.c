/* A stream's life at the client: opened, acknowledged, perhaps rewound, settled and reported. */
#include "core/client_private.h"
#include "core/name.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* A block that is damaged this often in a row is not going to arrive. */
    CORRUPTIONS_MAX = 8,
};

static struct dio_stream_id id_of_ticket(const struct dio_client *client, uint64_t ticket)
{
    return (struct dio_stream_id){client->config.id, client->config.first_serial + ticket, 0};
}

struct dio_client_stream *dio_stream_create(struct dio_client *client, const char *name,
                                            struct dio_stream_id id)
{
    size_t name_size = strlen(name) + 1;
    struct dio_client_stream *stream = calloc(1, sizeof *stream + name_size);
    if (!stream)
        return NULL;
    memcpy(stream->name, name, name_size);
    stream->id = id;
    stream->metadata = client->config.metadata;
    stream->writer.rank = client->config.direct ? 0 : DIO_NO_RANK;
    struct dio_list *lists[] = {&stream->in_client, &stream->in_queue, &stream->segments,
                                &stream->checksums, &stream->bounces,  &stream->in_history};
    for (size_t i = 0; i < DIO_COUNT(lists); i++)
        dio_list_init(lists[i]);
    dio_table_insert(&client->by_id, &stream->by_id, id);
    dio_list_move_to_end(&client->open, &stream->in_client);
    client->open_count++;
    return stream;
}

int dio_client_open(struct dio_client *client, const char *name, struct dio_client_stream **stream)
{
    if (client->open_count >= DIO_OPEN_STREAMS_MAX)
        return -EMFILE;
    if (client->by_id.count >= DIO_UNFINISHED_STREAMS_MAX)
        return -EAGAIN;
    *stream = dio_stream_create(client, name, id_of_ticket(client, client->tickets + 1));
    client->tickets += *stream != NULL;
    return *stream ? 0 : -ENOMEM;
}

void dio_client_make_part(struct dio_client_stream *stream, struct dio_writer writer)
{
    stream->writer = writer;
}

/* Queues a stream whose state has changed, for next_action to see what it has to say. */
void dio_stream_wake(struct dio_client *client, struct dio_client_stream *stream, uint64_t now_ns)
{
    if (stream->error && stream->link == DIO_STREAM_UNANNOUNCED)
        stream->link = DIO_STREAM_SETTLED;
    if (stream->link == DIO_STREAM_SETTLED) {
        dio_list_move_to_end(&client->settled, &stream->in_queue);
        return;
    }
    dio_client_start_clock(client, now_ns);
    if (client->connection == DIO_LEAVING && !stream->finish_here && !stream->error)
        return;
    if (stream->link == DIO_STREAM_UNANNOUNCED)
        dio_list_enqueue(&client->unannounced, &stream->in_queue);
    else
        dio_list_move_to_end(&client->ready, &stream->in_queue);
}

/* For a stream that has had a place at the server. Those that wait for its result must not take
 * every place before it gets one again. */
void dio_stream_wake_first(struct dio_client *client, struct dio_client_stream *stream,
                           uint64_t now_ns)
{
    dio_stream_wake(client, stream, now_ns);
    if (stream->link == DIO_STREAM_UNANNOUNCED && !dio_list_empty(&stream->in_queue))
        dio_list_move_after(&client->unannounced, &stream->in_queue);
}

void dio_client_fail(struct dio_client *client, struct dio_client_stream *stream, int error,
                     const char *reason, uint64_t now_ns)
{
    if (stream->error || stream->link == DIO_STREAM_SETTLED)
        return;
    stream->error = error;
    free(stream->reason);
    stream->reason = dio_text_copy(reason);
    dio_intents_update(client, stream);
    dio_stream_wake(client, stream, now_ns);
}

void dio_client_close(struct dio_client *client, struct dio_client_stream *stream, uint64_t now_ns)
{
    dio_stream_seal(client, stream, now_ns);
    stream->closed = true;
    stream->closed_ns = now_ns;
    client->open_count--;
    dio_list_move_to_end(&client->closed, &stream->in_client);
    dio_intents_enter(client, stream);
    dio_commit_order_join(client, stream, now_ns);
    stream->finish_here = stream->link == DIO_STREAM_ANNOUNCED &&
                          (!stream->predecessor || stream->predecessor->finish_here);
    dio_stream_wake(client, stream, now_ns);
    dio_client_consider_moving(client, now_ns);
}

void dio_client_abort(struct dio_client *client, struct dio_client_stream *stream, uint64_t now_ns)
{
    dio_part_history_remove(stream, stream->error != 0);
    dio_client_fail(client, stream, DIO_ERROR_ABORTED, "aborted", now_ns);
    dio_client_close(client, stream, now_ns);
}

struct dio_outcome dio_client_outcome(const struct dio_client *client,
                                      const struct dio_client_stream *stream)
{
    return (struct dio_outcome){
        .ticket = stream->id.serial - client->config.first_serial,
        .name = stream->name,
        .error = stream->error,
        .reason = stream->reason ? stream->reason : "",
        .timed_out = stream->timed_out,
        .obstacle = stream->obstacle,
        .owner = stream->owner,
        .in_doubt = stream->is_resumable && stream->commit_was_replayed,
    };
}

bool dio_client_is_pending(struct dio_client *client, uint64_t ticket)
{
    struct dio_table_entry *entry = dio_table_find(&client->by_id, id_of_ticket(client, ticket));
    return entry && !DIO_CONTAINER(entry, struct dio_client_stream, by_id)->is_in_doubt;
}

uint32_t dio_client_unfinished_streams(const struct dio_client *client)
{
    return client->by_id.count;
}

void dio_stream_free(struct dio_client *client, struct dio_client_stream *stream)
{
    dio_table_remove(&client->by_id, &stream->by_id);
    dio_table_remove(&client->latest_by_name, &stream->by_name);
    dio_list_remove(&stream->in_client);
    free(stream->reason);
    free(stream);
}

static bool is_known_to_server(const struct dio_client_stream *stream)
{
    return stream->link == DIO_STREAM_ANNOUNCED || stream->link == DIO_STREAM_ENDING;
}

static void retire_requests(struct dio_client *client, struct dio_client_stream *stream,
                            uint32_t retired)
{
    client->requests_out -= retired - stream->requests_retired;
    stream->requests_retired = retired;
    dio_list_move_all(&client->ready, &client->past_window);
}

static void end_epoch(struct dio_client *client, struct dio_client_stream *stream)
{
    retire_requests(client, stream, stream->requests_sent);
    dio_bounce_release(client, stream, stream->written);
    stream->requests_sent = stream->requests_retired = 0;
    stream->link = DIO_STREAM_UNANNOUNCED;
    dio_list_remove(&stream->in_queue);
    client->announced_count--;
}

/* The one way to recover from anything: start a new epoch where the durable bytes end. Extents
 * are replayed in order, so a replayed one cannot bury a later patch. */
void dio_stream_rewind(struct dio_client *client, struct dio_client_stream *stream, uint64_t now_ns)
{
    if (!is_known_to_server(stream))
        return;
    end_epoch(client, stream);
    stream->announced = stream->released;
    stream->unannounced = NULL;
    stream->announced_checksum = NULL;
    if (stream->id.epoch < DIO_EPOCH_MAX)
        stream->id.epoch++;
    else
        dio_client_fail(client, stream, -EIO, "the stream was interrupted too often", now_ns);
    dio_intents_update(client, stream);
    dio_stream_wake(client, stream, now_ns);
}

static int on_ack(struct dio_client *client, struct dio_client_stream *stream,
                  const struct dio_ack *ack)
{
    if (ack->durable > stream->announced || ack->staged > stream->announced ||
        ack->retired - stream->requests_retired > stream->requests_sent - stream->requests_retired)
        return -EPROTO;
    retire_requests(client, stream, ack->retired);
    if (ack->durable > 0)
        stream->partial_epoch = stream->id.epoch;
    if (ack->durable > stream->durable) {
        stream->durable = ack->durable;
        stream->corruptions = 0;
    }
    bool staged_will_do = client->config.ack_mode == DIO_ACK_STAGED;
    dio_stream_release(client, stream, dio_max(stream->durable, staged_will_do ? ack->staged : 0));
    dio_intents_update(client, stream);
    return 0;
}

static void on_rewind(struct dio_client *client, struct dio_client_stream *stream, int cause,
                      uint64_t now_ns)
{
    dio_stream_rewind(client, stream, now_ns);
    if (cause == DIO_ERROR_DAMAGED && ++stream->corruptions >= CORRUPTIONS_MAX)
        dio_client_fail(client, stream, -EBADMSG, "a block failed its checksum again and again",
                        now_ns);
    /* Two that both went on with one stream would fence each other off for ever. */
    if (cause == DIO_ERROR_FENCED && stream->is_resumable)
        dio_client_fail(client, stream, -EBUSY, "another copy has taken the file over", now_ns);
    dio_stream_wake_first(client, stream, now_ns);
}

static void on_result(struct dio_client *client, struct dio_client_stream *stream,
                      const struct dio_message *result, uint64_t now_ns)
{
    end_epoch(client, stream);
    stream->may_have_committed = false;
    if (result->failure.error)
        dio_client_fail(client, stream, result->failure.error, result->text, now_ns);
    stream->link = DIO_STREAM_SETTLED;
    dio_intents_update(client, stream);
    dio_stream_wake(client, stream, now_ns);
}

int dio_stream_receive(struct dio_client *client, const struct dio_message *message,
                       uint64_t now_ns)
{
    struct dio_table_entry *entry =
        dio_table_find(&client->by_id, dio_in_epoch(message->stream, 0));
    if (!entry)
        return 0;
    struct dio_client_stream *stream = DIO_CONTAINER(entry, struct dio_client_stream, by_id);
    if (message->stream.epoch != stream->id.epoch || !is_known_to_server(stream))
        return 0;
    if (message->type == DIO_REWIND) {
        on_rewind(client, stream, message->failure.error, now_ns);
        return 0;
    }
    client->progressed_ns = now_ns;
    if (message->type == DIO_ACK)
        return on_ack(client, stream, &message->ack);
    if (message->failure.error == 0 && !stream->may_have_committed)
        return -EPROTO;
    on_result(client, stream, message, now_ns);
    return 0;
}

/* Returns whether there is an outcome for the application, which has had an in-doubt commit's
 * already. */
static bool report(struct dio_client *client, struct dio_client_stream *stream,
                   struct dio_client_action *action, uint64_t now_ns)
{
    bool was_in_doubt = stream->is_in_doubt;
    action->type = DIO_CLIENT_FINISHED;
    action->outcome = dio_client_outcome(client, stream);
    action->outcome.commit_lag_ns = now_ns - dio_min(now_ns, stream->closed_ns);
    dio_table_remove(&client->by_id, &stream->by_id);
    dio_list_remove(&stream->in_client);
    dio_part_history_remove(stream, true);
    if (stream->may_have_committed) {
        dio_commit_order_leave_in_doubt(client, stream, now_ns);
        return !was_in_doubt;
    }
    dio_commit_order_leave(client, stream, now_ns);
    if (was_in_doubt)
        dio_stream_free(client, stream);
    else
        client->reported = stream;
    return !was_in_doubt;
}

/* A settled stream gives back its memory at once, and is reported when it has been closed. */
static bool next_ending(struct dio_client *client, struct dio_client_action *action,
                        uint64_t now_ns)
{
    for (;;) {
        action->loan = dio_client_take_spent_loan(client);
        if (action->loan) {
            action->type = DIO_CLIENT_RETURN_LOAN;
            return true;
        }
        struct dio_client_stream *stream =
            dio_list_first(&client->settled, struct dio_client_stream, in_queue);
        if (!stream)
            return false;
        if (!stream->copying && !dio_list_empty(&stream->segments)) {
            stream->sealed = stream->written;
            dio_stream_release(client, stream, stream->written);
            continue;
        }
        dio_list_remove(&stream->in_queue);
        if (stream->closed && report(client, stream, action, now_ns))
            return true;
    }
}

bool dio_stream_next_action(struct dio_client *client, struct dio_client_action *action,
                            uint64_t now_ns)
{
    return next_ending(client, action, now_ns) || dio_client_next_message(client, action, now_ns);
}
