/* The client's side of its connection: joining a server, losing it, and being asked to move. */
#include "core/client_private.h"
#include "core/name.h"

#include <stdlib.h>
#include <string.h>

static void replace_text(char **text, const char *replacement)
{
    if (*text && replacement && strcmp(*text, replacement) == 0)
        return;
    free(*text);
    *text = replacement ? dio_text_copy(replacement) : NULL;
}

/* Forms the queues anew, closed streams first and in the order of their closing. */
static void requeue_streams(struct dio_client *client, uint64_t now_ns)
{
    struct dio_list *lists[] = {&client->closed, &client->open};
    for (size_t i = 0; i < DIO_COUNT(lists); i++) {
        dio_list_each (stream, lists[i], struct dio_client_stream, in_client) {
            dio_list_remove(&stream->in_queue);
            if (stream->closed || stream->error || stream->sealed > 0)
                dio_stream_wake(client, stream, now_ns);
        }
    }
}

void dio_client_connected(struct dio_client *client, uint32_t block_bytes, uint64_t now_ns)
{
    client->connection = DIO_CONNECTED;
    client->block_bytes = block_bytes;
    if (client->checksums_max == 0) /* the intent log is sized by the first server's blocks too */
        client->checksums_max = dio_checksums_max(client->config.buffer_bytes, block_bytes);
    client->obstacle = DIO_OBSTACLE_SERVER_SILENT;
    client->server_progress = 0;
    client->heard_ns = now_ns;
    replace_text(&client->next_address, NULL);
}

void dio_client_disconnected(struct dio_client *client, uint64_t now_ns)
{
    bool gave_up = client->connection == DIO_GIVING_UP;
    client->connection = DIO_DISCONNECTED;
    client->owes_heartbeat = client->server_holds_pulls = false;
    dio_list_each (stream, &client->closed, struct dio_client_stream, in_client)
        dio_stream_rewind(client, stream, now_ns);
    dio_list_each (stream, &client->open, struct dio_client_stream, in_client)
        dio_stream_rewind(client, stream, now_ns);
    requeue_streams(client, now_ns);
    dio_reads_disconnected(client);
    if (gave_up)
        dio_client_enforce_timeout(client, now_ns);
    else
        client->obstacle = DIO_OBSTACLE_NO_SERVER;
}

/* What a direct client has not begun lies safe in its files. */
static void start_leaving(struct dio_client *client, uint64_t now_ns)
{
    client->connection = DIO_LEAVING;
    dio_list_each (stream, &client->closed, struct dio_client_stream, in_client)
        stream->finish_here = !client->config.direct || stream->link != DIO_STREAM_UNANNOUNCED;
    requeue_streams(client, now_ns);
}

/* Between streams, a move costs nothing: no partial file has to change hands. */
void dio_client_consider_moving(struct dio_client *client, uint64_t now_ns)
{
    if (client->connection != DIO_ASKED_TO_MOVE)
        return;
    dio_list_each (stream, &client->open, struct dio_client_stream, in_client) {
        if (stream->link == DIO_STREAM_ANNOUNCED)
            return;
    }
    start_leaving(client, now_ns);
}

bool dio_client_may_leave(const struct dio_client *client)
{
    dio_list_each (stream, &client->closed, struct dio_client_stream, in_client) {
        if (stream->finish_here)
            return false;
    }
    dio_list_each (stream, &client->open, struct dio_client_stream, in_client) {
        if (stream->link == DIO_STREAM_ANNOUNCED && stream->durable < stream->announced)
            return false;
    }
    return dio_list_empty(&client->asked);
}

/* A client that is served in place leaves only a server that is going: between two, nobody would
 * finish its streams if it died. */
void dio_client_hear_leave(struct dio_client *client, const struct dio_message *message,
                           uint64_t now_ns)
{
    bool is_in_place = client->intents.log.memory != NULL;
    if (is_in_place && !message->leave.closing)
        return;
    if (client->connection != DIO_CONNECTED && client->connection != DIO_ASKED_TO_MOVE)
        return;
    replace_text(&client->next_address, message->text);
    client->connection = DIO_ASKED_TO_MOVE;
    client->stays = is_in_place && message->leave.server_stays;
    if (message->leave.closing)
        start_leaving(client, now_ns);
    dio_client_consider_moving(client, now_ns);
}

void dio_client_hear_heartbeat(struct dio_client *client, const struct dio_message *message,
                               uint64_t now_ns)
{
    if (message->heartbeat.progress != client->server_progress)
        client->progressed_ns = now_ns;
    client->server_progress = message->heartbeat.progress;
    client->obstacle = (enum dio_obstacle)message->heartbeat.obstacle;
    client->owes_heartbeat |= message->heartbeat.wants_answer;
    replace_text(&client->destination, message->text);
}
