/* The client's clock, which tells a long queue from a dead peer. */
#include "core/client_private.h"

#include <errno.h>

enum {
    TICKS_PER_TIMEOUT = 8
};

static bool awaits_server(const struct dio_client_stream *stream)
{
    return stream->link != DIO_STREAM_SETTLED &&
           (stream->closed || stream->error || stream->sealed > stream->durable);
}

static bool has_timed_out(const struct dio_client *client, uint64_t now_ns)
{
    return client->tick_ns != DIO_NEVER &&
           now_ns >= client->progressed_ns + client->config.timeout_ns;
}

/* Only without a connection: lent memory must be out of the server's reach when a stream fails. */
void dio_client_enforce_timeout(struct dio_client *client, uint64_t now_ns)
{
    if (!has_timed_out(client, now_ns))
        return;
    struct dio_list *lists[] = {&client->closed, &client->open};
    for (size_t i = 0; i < DIO_COUNT(lists); i++) {
        dio_list_each (stream, lists[i], struct dio_client_stream, in_client) {
            if (!awaits_server(stream) || stream->error)
                continue;
            stream->timed_out = true;
            stream->obstacle = client->obstacle;
            dio_client_fail(client, stream, -ETIMEDOUT, client->destination, now_ns);
        }
    }
    dio_reads_time_out(client);
    client->tick_ns = DIO_NEVER;
}

static void schedule_tick(struct dio_client *client, uint64_t now_ns)
{
    client->tick_ns = dio_min(now_ns + client->config.timeout_ns / TICKS_PER_TIMEOUT,
                              client->progressed_ns + client->config.timeout_ns);
}

/* The clock runs only while something waits for the server, so an idle client never wakes,
 * unless it follows a series. */
void dio_client_start_clock(struct dio_client *client, uint64_t now_ns)
{
    if (client->tick_ns != DIO_NEVER || client->config.timeout_ns == 0)
        return;
    client->progressed_ns = client->heard_ns = now_ns;
    schedule_tick(client, now_ns);
}

uint64_t dio_client_deadline_ns(const struct dio_client *client)
{
    return dio_min(client->tick_ns, dio_followings_deadline_ns(client));
}

bool dio_client_streams_await_server(const struct dio_client *client)
{
    dio_list_each (stream, &client->open, struct dio_client_stream, in_client) {
        if (awaits_server(stream))
            return true;
    }
    return !dio_list_empty(&client->closed);
}

static bool server_is_silent(const struct dio_client *client, uint64_t now_ns)
{
    return client->connection != DIO_DISCONNECTED &&
           now_ns >= client->heard_ns + dio_max(client->config.timeout_ns / 2, DIO_SECOND_NS);
}

void dio_client_tick(struct dio_client *client, uint64_t now_ns)
{
    dio_followings_tick(client, now_ns);
    if (now_ns < client->tick_ns)
        return;
    /* A tick this late means that the process was suspended, which is not the server's fault. */
    if (now_ns - client->tick_ns > client->config.timeout_ns / 2)
        client->progressed_ns = client->heard_ns = now_ns;
    if (!dio_client_streams_await_server(client) && dio_list_empty(&client->reads)) {
        client->tick_ns = DIO_NEVER;
        return;
    }
    bool silent = server_is_silent(client, now_ns), timed_out = has_timed_out(client, now_ns);
    if (silent)
        client->obstacle = DIO_OBSTACLE_SERVER_SILENT;
    schedule_tick(client, now_ns);
    if (client->connection == DIO_DISCONNECTED) {
        dio_client_enforce_timeout(client, now_ns);
    } else if (timed_out || (silent && client->config.ack_mode == DIO_ACK_DURABLE)) {
        /* Half the timeout is left to find another server. Under ack=staged the silent one may
         * hold the only copy, so it gets the whole timeout to come back. */
        client->connection = DIO_GIVING_UP;
    }
}
