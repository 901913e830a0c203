/* The server as a whole: its statistics, and the order in which it acts. */
#include "core/server_private.h"

#include <stdlib.h>

struct dio_server *dio_server_create(const struct dio_server_config *config)
{
    struct dio_server *server = calloc(1, sizeof *server);
    if (!server || dio_pool_init(&server->pool, config->buffers) != 0) {
        free(server);
        return NULL;
    }
    server->config = *config;
    server->tick_ns = DIO_NEVER;
    struct dio_list *lists[] = {
        &server->idle_peers, &server->busy_peers, &server->lost_peers, &server->outbox,
        &server->tell,       &server->to_free,    &server->surrogates, &server->behind_surrogates};
    for (size_t i = 0; i < DIO_COUNT(lists); i++)
        dio_list_init(lists[i]);
    for (uint32_t index = 0; index < config->uplinks; index++)
        dio_server_init_uplink(server, index);
    return server;
}

void dio_server_destroy(struct dio_server *server)
{
    if (!server)
        return;
    for (uint32_t i = 0; i < server->config.uplinks; i++) {
        dio_list_each (stream, &server->uplinks[i].streams, struct dio_server_stream, in_uplink) {
            if (stream->stage != DIO_STAGE_OVER)
                dio_server_stream_end(server, stream, 0, 0, NULL);
            dio_server_stream_free(server, stream);
        }
    }
    dio_list_move_all(&server->lost_peers, &server->idle_peers);
    dio_list_each (peer, &server->lost_peers, struct dio_peer, in_server) {
        dio_table_remove(&server->claims, &peer->claim.by_client);
        dio_server_free_peer(peer);
    }
    dio_pool_free(&server->pool);
    free(server->move_address);
    free(server);
}

static uint64_t busy_ns(const struct dio_busy_clock *clock, uint64_t now_ns)
{
    return clock->total_ns + (clock->running ? now_ns - clock->since_ns : 0);
}

struct dio_server_stats dio_server_read_stats(const struct dio_server *server, uint64_t now_ns)
{
    const uint32_t *lengths = server->pool.lengths;
    struct dio_server_stats stats = server->stats;
    stats.streams = server->streams.count;
    stats.empty = lengths[DIO_SLOT_EMPTY];
    stats.pending = (uint64_t)lengths[DIO_SLOT_PENDING] + lengths[DIO_SLOT_QUARANTINED];
    stats.quarantined = lengths[DIO_SLOT_QUARANTINED];
    stats.full = (uint64_t)lengths[DIO_SLOT_FULL] + lengths[DIO_SLOT_SENDING] +
                 lengths[DIO_SLOT_LOADING] + lengths[DIO_SLOT_LOADED];
    stats.pull_busy_ns = busy_ns(&server->pull_clock, now_ns);
    stats.uplink_busy_ns = busy_ns(&server->uplink_clock, now_ns);
    return stats;
}

static bool next_action(struct dio_server *server, struct dio_server_action *action,
                        uint64_t now_ns)
{
    dio_list_each (stream, &server->to_free, struct dio_server_stream, in_tell)
        dio_server_stream_free(server, stream);
    action->message.text = NULL;
    if (server->fabric == DIO_FABRIC_TO_REOPEN) {
        server->fabric = DIO_FABRIC_REOPENING;
        action->type = DIO_SERVER_REOPEN_FABRIC;
        return true;
    }
    for (uint32_t i = 0; i < server->config.uplinks; i++) {
        if (dio_server_next_for_uplink(server, &server->uplinks[i], action, now_ns))
            return true;
    }
    return dio_server_next_pull(server, action, now_ns) || dio_server_next_tell(server, action) ||
           dio_server_next_for_peer(server, action);
}

/* What the server and its surrogates say to each other is no business of the driver's. */
bool dio_server_next_action(struct dio_server *server, struct dio_server_action *action,
                            uint64_t now_ns)
{
    bool has_action;
    do
        has_action = dio_server_next_for_surrogates(server, action, now_ns) ||
                     next_action(server, action, now_ns);
    while (has_action && dio_server_tell_surrogate(server, action, now_ns));
    return has_action;
}
