/* dartio-server: setting up and taking down. server.h has the map. */
#include "base/checksum.h"
#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"
#include "net/unix_socket.h"
#include "server/connections.h"
#include "server/membership.h"
#include "server/metrics.h"
#include "server/settings.h"
#include "server/status.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

/* With two destinations, the directory is uplink 0 and the receiver uplink 1. */
static uint32_t uplink_of(const void *context, const char *name)
{
    const struct server_options *options = context;
    for (size_t i = 0; i < options->remote_glob_count; i++) {
        if (fnmatch(options->remote_globs[i], name, 0) == 0)
            return 1;
    }
    return 0;
}

uint64_t server_destination(const struct server *server)
{
    uint64_t fingerprint = 0;
    for (uint32_t i = 0; i < server->uplink_count; i++) {
        uint64_t identity = server->uplinks[i].sink->identity(server->uplinks[i].sink);
        if (identity == 0)
            return 0;
        fingerprint += identity;
    }
    for (size_t i = 0; i < server->options->remote_glob_count; i++) {
        const char *glob = server->options->remote_globs[i];
        fingerprint += dio_checksum(glob, strlen(glob));
    }
    return fingerprint;
}

static void add_uplink(struct server *server, struct sink *sink)
{
    sink->uplink = server->uplink_count;
    sink->main = &server->mailbox;
    server->uplinks[server->uplink_count++].sink = sink;
}

/* A group's destination is checked at joining, so a joiner must know its own first. */
static void await_destination(struct server *server)
{
    for (bool told = false; !(server->report.destination = server_destination(server));
         told = true) {
        if (!server->options->join)
            return;
        if (!told)
            dio_log("waiting for %s", server->options->receiver_contact_path);
        if (dio_await(server->stop_fd, POLLIN, dio_now_ns() + 100 * DIO_MILLISECOND_NS) == 0)
            _Exit(0);
    }
}

static void create_core(struct server *server)
{
    const struct server_options *options = server->options;
    struct dio_server_config config = {
        .buffers = (uint32_t)options->buffers,
        .block_bytes = (uint32_t)options->block_bytes,
        .throttle = options->throttle,
        .policy = (enum dio_policy)options->policy,
        .uplinks = server->uplink_count,
        .link_min_bytes = DIO_LINK_MIN_BYTES,
        .is_paced = options->uplink_bytes_per_s > 0,
        .uplink_of = uplink_of,
        .uplink_context = options,
    };
    for (uint32_t i = 0; i < server->uplink_count; i++) {
        const struct sink *sink = server->uplinks[i].sink;
        config.uplink_names[i] = sink->name;
        config.uplink_is_store[i] = !sink->is_remote;
        config.uplink_streams[i] = sink->is_remote ? (uint32_t)options->link.streams : 1;
    }
    server->buffers = (struct buffers){NULL, config.buffers, config.block_bytes};
    uint64_t pool_bytes = buffers_size_bytes(&server->buffers);
    /* A local server needs its own buffers only to encode, and to read back. */
    server->buffers.memory =
        options->is_local ? dio_payload_reserve(pool_bytes) : dio_payload_map(pool_bytes);
    if (!server->buffers.memory)
        dio_die(2);
    server->core = dio_server_create(&config);
    dio_must(server->core ? 0 : -1, "cannot create the pool");
    server->report.block_bytes = config.block_bytes;
    server->report.capacity = server_capacity(options);
}

static void prepare(struct server *server, struct dio_address *place)
{
    const struct server_options *options = server->options;
    server->stop_fd = options->lifeline ? dio_daemon_start_on_lifeline() : dio_daemon_start();
    server->operators = operators_start(options);
    mailbox_init(&server->mailbox);
    status_snapshot_init(&server->snapshot);
    dio_list_init(&server->connections);
    dio_list_init(&server->unflushed);
    dio_list_init(&server->finished);
    if (options->store.directory || options->discard)
        add_uplink(server, sink_to_store(&options->store));
    if (options->receiver_contact_path)
        add_uplink(server, sink_to_receiver(options->receiver_contact_path, &options->link));
    create_core(server);
    if (options->is_local)
        server->in_place = dio_must_allocate(options->buffers * sizeof *server->in_place);
    else if (server_choose_place(options, place) == 0)
        server->puller =
            puller_start(options->provider, place->text, &server->buffers, &server->mailbox);
    else
        dio_die(2);
}

/* `listener` may be the error from making it. */
static void accept_at(struct server *server, int listener)
{
    if (listener < 0)
        membership_give_up(server->membership, 2);
    server->acceptors[server->acceptor_count++] =
        dio_acceptor_open(listener, membership_credentials(server->membership), NULL);
}

/* Programs that link libdartio can do without it. */
static void start_cache(struct server *server)
{
    server->cache = cache_start(server->options, server->report.destination);
    if (!server->cache && server->options->order_path)
        membership_give_up(server->membership, 2);
    if (!server->cache)
        dio_log("no program can be intercepted: %s", dio_error_text());
}

static void start_listening(struct server *server)
{
    const struct server_options *options = server->options;
    await_destination(server);
    server->membership = membership_apply(options->contact_path, options->join, &server->report);
    accept_at(server, dio_listen(&options->listen, &server->address));
    if (options->is_local)
        accept_at(server, dio_unix_listen(&server->local_address));
    if (timeline_open(&server->timeline, options->timeline_path, options->timeline_interval_ns) !=
        0)
        membership_give_up(server->membership, 2);
    if (server_has_cache(options))
        start_cache(server);
    for (uint32_t i = 0; i < server->uplink_count; i++)
        server->uplinks[i].streamer =
            streamer_start(server->uplinks[i].sink, &server->buffers, options->uplink_bytes_per_s,
                           server->operators);
    dio_group_init(&server->group);
    dio_group_add(&server->group, &server->self, &server->report, dio_now_ns());
    server_refresh_status(server);
    membership_enter(server->membership, server->address.text, &server->snapshot, &server->mailbox);
}

static void take_down(struct server *server)
{
    struct dio_server_stats stats = server_read_stats(server, dio_now_ns());
    timeline_close(&server->timeline, &stats);
    cache_free(server->cache);
    operators_stop(server->operators);
    if (server->puller)
        puller_stop(server->puller);
    free(server->in_place);
    for (uint32_t i = 0; i < server->uplink_count; i++) {
        streamer_stop(server->uplinks[i].streamer);
        server->uplinks[i].sink->destroy(server->uplinks[i].sink);
    }
    operators_free(server->operators);
    membership_free(server->membership);
    dio_server_destroy(server->core);
    connections_free(server, true);
    mailbox_destroy(&server->mailbox);
    dio_payload_unmap(server->buffers.memory, buffers_size_bytes(&server->buffers));
}

/* Emptied at the start, so that a killed server does not leave its predecessor's totals. */
static FILE *open_summary(const char *path)
{
    FILE *file = path ? fopen(path, "we") : NULL;
    if (path && !file) {
        dio_fail_errno("cannot write the summary %s", path);
        dio_die(2);
    }
    return file;
}

/* Returns the exit status. */
static int report_drain(struct server *server, FILE *summary)
{
    bool has_landed = cache_await_drain(server->cache);
    server_refresh_status(server);
    uint64_t lost = dio_server_streams_lost_in_drain(server->core);
    if (lost > 0)
        dio_log("%" PRIu64 " closed streams could not be finished", lost);
    struct dio_status status = status_snapshot_read(&server->snapshot);
    int error = summary ? status_write_summary(summary, &status) : 0;
    if (error)
        dio_log("%s", dio_error_text());
    return lost > 0 || !has_landed || error;
}

int main(int argc, char **argv)
{
    struct server_options options;
    server_options_parse(argc, argv, &options);
    if (options.check)
        return server_check(&options);
    if (options.wait_ready) {
        int status =
            status_wait_ready(options.contact_path, options.wait_ready, options.timeout_ns);
        if (status != 0 || !options.status)
            return status;
    }
    if (options.changes.any) {
        int status = settings_change(options.contact_path, &options.changes);
        if (status != 0 || !options.status)
            return status;
    }
    if (options.status)
        return status_show(options.contact_path, options.json);

    struct server server = {.options = &options};
    struct dio_address place;
    FILE *summary = open_summary(options.summary_path);
    prepare(&server, &place);
    struct metrics *metrics =
        options.metrics.port ? metrics_start(&options.metrics, &server.snapshot) : NULL;
    start_listening(&server);
    server_run(&server);

    int status = report_drain(&server, summary);
    if (metrics)
        metrics_stop(metrics);
    take_down(&server);
    return status;
}
