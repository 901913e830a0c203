/* dartio-relay: a router of the route map. It admits senders and passes their bytes on, unread. It
 * keeps nothing, so acknowledgements stay end to end and its death loses nothing. */
#include "base/daemon.h"
#include "base/error.h"
#include "net/acceptor.h"
#include "net/relay_secret.h"
#include "net/tcp_tuning.h"
#include "relay/proxy_session.h"
#include "relay/show.h"

#include <stdlib.h>

struct options {
    struct dio_routing routing;
    const char *name, *receiver;
    bool route, json;
    uint64_t socket_buffer_bytes;
};

static struct options parse_options(int argc, char **argv)
{
    struct options options = {0};
    const struct dio_option table[] = {
        DIO_ROUTING_OPTIONS(&options.routing),
        {"name", "ROUTER", "be this router of the map", .text = &options.name},
        DIO_SOCKET_BUFFER_OPTION(&options.socket_buffer_bytes),
        {"route", NULL, "only print a sender's route, and its cost", .flag = &options.route},
        {"to", "RECEIVER", "the end of that route (the map's only receiver)",
         .text = &options.receiver},
        {"json", NULL, "print it as JSON", .flag = &options.json},
        {NULL},
    };
    dio_parse_command_line(
        argc, argv,
        "usage: dartio-relay --routes MAP --name ROUTER\n"
        "       dartio-relay --routes MAP --route [--from SUBNET] [--to RECEIVER] [...]\n\n"
        "Passes links on between subnets that have no direct path.",
        table);
    if (!options.routing.map_path)
        dio_exit_usage("--routes MAP is required; see --help");
    if (options.route == (options.name != NULL))
        dio_exit_usage("give either --name ROUTER or --route");
    if (options.name &&
        (options.routing.from || options.routing.metric || options.receiver || options.json))
        dio_exit_usage(
            "--from, --to, --metric and --json go with --route: senders choose the route");
    return options;
}

/* One address may serve several of a router's subnets. */
static bool repeats_earlier(const struct dio_ip_port *places, uint32_t index)
{
    for (uint32_t earlier = 0; earlier < index; earlier++) {
        if (dio_ip_matches(places[earlier], places[index]))
            return true;
    }
    return false;
}

static size_t open_acceptors(const struct relay *relay, const struct dio_credentials *credentials,
                             struct dio_acceptor *acceptors[DIO_HOST_SUBNETS_MAX])
{
    const struct dio_ip_port *places = relay->map->places[relay->self];
    size_t count = 0;
    for (uint32_t k = 0; k < relay->map->network.hosts[relay->self].subnet_count; k++) {
        if (repeats_earlier(places, k))
            continue;
        struct dio_endpoint_name name;
        dio_split_address(dio_ip_format(places[k]).text, &name);
        int listener = dio_listen(&name, &(struct dio_address){""});
        if (listener < 0)
            dio_die(2);
        dio_set_socket_buffers(listener, relay->socket_buffer_bytes);
        acceptors[count++] = dio_acceptor_open(listener, credentials, NULL);
    }
    return count;
}

static void serve(struct relay *relay, struct dio_acceptor **acceptors, size_t acceptor_count,
                  int signal_fd)
{
    struct pollfd watched[1 + DIO_HOST_SUBNETS_MAX] = {{signal_fd, POLLIN}};
    while (!watched[0].revents) {
        uint64_t deadline_ns = DIO_NEVER;
        for (size_t i = 0; i < acceptor_count; i++) {
            for (struct dio_channel channel; dio_acceptor_next(acceptors[i], &channel);)
                proxy_session_start(relay, &channel);
            watched[1 + i] = (struct pollfd){dio_acceptor_fd(acceptors[i]), POLLIN};
            deadline_ns = dio_min(deadline_ns, dio_acceptor_deadline_ns(acceptors[i]));
        }
        dio_poll_until(watched, 1 + acceptor_count, deadline_ns);
    }
}

static _Noreturn void be_router(const struct dio_map *map, const struct options *options)
{
    int signal_fd = dio_daemon_start();
    struct dio_credentials credentials;
    int self = dio_map_host(map, options->name, true);
    if (self < 0 || dio_relay_secret_provide(options->routing.map_path) != 0 ||
        dio_relay_secret_read(options->routing.map_path, &credentials) != 0)
        dio_die(2);
    dio_check_socket_buffers(options->socket_buffer_bytes);
    struct relay relay = {map, (uint16_t)self, options->socket_buffer_bytes};
    struct dio_acceptor *acceptors[DIO_HOST_SUBNETS_MAX];
    size_t acceptor_count = open_acceptors(&relay, &credentials, acceptors);
    dio_log("%s is ready", options->name);
    serve(&relay, acceptors, acceptor_count, signal_fd);
    _Exit(0); /* a link never ends by itself, and its sender will take another route */
}

int main(int argc, char **argv)
{
    struct options options = parse_options(argc, argv);
    static struct dio_map map;
    if (dio_map_read(options.routing.map_path, &map) != 0)
        dio_die(2);
    if (options.name)
        be_router(&map, &options);
    return show_route(&map, &options.routing, options.receiver, options.json);
}
