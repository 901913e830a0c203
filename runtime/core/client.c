/* The client as a whole: which of its parts hears a message, and which acts next. */
#include "core/client_private.h"

#include <errno.h>
#include <stdlib.h>

struct dio_client *dio_client_create(const struct dio_client_config *config)
{
    struct dio_client *client = calloc(1, sizeof *client);
    if (!client)
        return NULL;
    client->config = *config;
    client->tick_ns = DIO_NEVER;
    dio_buffer_init(&client->buffer, config->buffer_bytes);
    struct dio_list *lists[] = {&client->open,        &client->closed,         &client->unannounced,
                                &client->ready,       &client->past_window,    &client->settled,
                                &client->spent_loans, &client->resting_doubts, &client->followings};
    for (size_t i = 0; i < DIO_COUNT(lists); i++)
        dio_list_init(lists[i]);
    dio_reads_init(client);
    return client;
}

static void free_reported(struct dio_client *client)
{
    if (client->reported)
        dio_stream_free(client, client->reported);
    client->reported = NULL;
}

void dio_client_destroy(struct dio_client *client)
{
    if (!client)
        return;
    dio_list_move_all(&client->closed, &client->open);
    dio_list_move_all(&client->closed, &client->resting_doubts);
    dio_list_each (stream, &client->closed, struct dio_client_stream, in_client) {
        stream->link = DIO_STREAM_SETTLED;
        dio_stream_release(client, stream, stream->written);
        dio_stream_free(client, stream);
    }
    while (dio_client_take_spent_loan(client))
        continue;
    free_reported(client);
    dio_followings_destroy(client);
    dio_reads_destroy(client);
    free(client->destination);
    free(client->next_address);
    free(client);
}

int dio_client_receive(struct dio_client *client, const struct dio_message *message,
                       uint64_t now_ns)
{
    client->heard_ns = now_ns;
    switch (message->type) {
    case DIO_FETCHED:
        dio_reads_receive(client, message, now_ns);
        return 0;
    case DIO_REWIND:
        return dio_reads_receive(client, message, now_ns)
                   ? 0
                   : dio_stream_receive(client, message, now_ns);
    case DIO_ACK:
    case DIO_RESULT:
        return dio_stream_receive(client, message, now_ns);
    case DIO_HEARTBEAT:
        dio_client_hear_heartbeat(client, message, now_ns);
        return 0;
    case DIO_LEAVE:
        dio_client_hear_leave(client, message, now_ns);
        return 0;
    default:
        return -EPROTO;
    }
}

bool dio_client_expects_pulls(const struct dio_client *client)
{
    return client->requests_out > 0 || dio_reads_expect_pushes(client);
}

void dio_client_set_phase(struct dio_client *client, bool communicating)
{
    client->communicating = communicating;
}

void dio_client_begin_wait(struct dio_client *client)
{
    client->waiting_threads++;
}

void dio_client_end_wait(struct dio_client *client)
{
    client->waiting_threads--;
}

static bool has_streams_to_send(const struct dio_client *client)
{
    return !dio_list_empty(&client->ready) || (!dio_list_empty(&client->unannounced) &&
                                               client->announced_count < DIO_ANNOUNCED_STREAMS_MAX);
}

/* The server hears of a phase only when there is something to pull, so that between checkpoints
 * marking phases costs no message and wakes no thread. */
static bool owes_phase(const struct dio_client *client)
{
    bool hold_pulls = client->communicating && client->waiting_threads == 0;
    return hold_pulls != client->server_holds_pulls && client->connection != DIO_DISCONNECTED &&
           (client->requests_out > 0 || has_streams_to_send(client) ||
            !dio_list_empty(&client->reads));
}

static bool disconnect(const struct dio_client *client, struct dio_client_action *action)
{
    action->type = DIO_CLIENT_DISCONNECT;
    action->orderly = client->connection == DIO_LEAVING;
    action->address = client->next_address ? client->next_address : "";
    return true;
}

static bool rejoin(struct dio_client *client, struct dio_client_action *action, uint64_t now_ns)
{
    dio_client_disconnected(client, now_ns);
    dio_client_connected(client, client->block_bytes, now_ns);
    *action = (struct dio_client_action){DIO_CLIENT_SEND, .message.type = DIO_JOIN};
    return true;
}

bool dio_client_next_action(struct dio_client *client, struct dio_client_action *action,
                            uint64_t now_ns)
{
    free_reported(client);
    if (client->connection == DIO_GIVING_UP)
        return disconnect(client, action);
    if (client->owes_heartbeat) {
        client->owes_heartbeat = false;
        *action = (struct dio_client_action){DIO_CLIENT_SEND, .message.type = DIO_HEARTBEAT};
        return true;
    }
    if (owes_phase(client)) {
        client->server_holds_pulls = !client->server_holds_pulls;
        *action = (struct dio_client_action){
            DIO_CLIENT_SEND, .message = {DIO_PHASE, .phase = {client->server_holds_pulls}}};
        return true;
    }
    if (dio_stream_next_action(client, action, now_ns) || dio_reads_next_action(client, action))
        return true;
    if (client->connection != DIO_LEAVING || !dio_client_may_leave(client))
        return false;
    return client->stays ? rejoin(client, action, now_ns) : disconnect(client, action);
}

bool dio_client_has_work(const struct dio_client *client)
{
    return has_streams_to_send(client) || !dio_list_empty(&client->settled) || owes_phase(client) ||
           client->reads_stirred;
}

bool dio_client_can_linger(const struct dio_client *client)
{
    return client->buffer.free_bytes > client->buffer.size_bytes / 2;
}
