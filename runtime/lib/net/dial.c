#include "net/dial.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "net/route_dialer.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

const char *const dio_metric_names[] = {"bandwidth", "latency", "hops", NULL};

struct dio_dialer {
    struct dio_map map;
    struct dio_host sender;

    pthread_mutex_t lock;
    struct dio_failed_hops recent_failures; /* for any stream */
    struct dio_path_text announced;
};

/* One stream's way through the paths, cheapest first. */
struct search {
    struct dio_dialer *dialer;
    struct dio_trip trip;
    struct dio_route_dialer route;

    struct dio_failed_hops failed;
    char failures[DIO_ERROR_TEXT_BYTES];
    int error; /* the first that may pass, if any may */
    bool missed_receiver;
};

void dio_routing_load(struct dio_routing *routing)
{
    if (!routing->map_path && (routing->from || routing->metric))
        dio_exit_usage("--from and --metric need --routes MAP");
    if (!routing->map_path)
        return;
    static struct dio_dialer dialer;
    dialer = (struct dio_dialer){.lock = PTHREAD_MUTEX_INITIALIZER};
    if (dio_map_read(routing->map_path, &dialer.map) != 0 ||
        dio_map_locate(&dialer.map, routing->from, &dialer.sender) != 0)
        dio_die(2);
    routing->dialer = &dialer;
}

bool dio_dial_is_hopeless(int error)
{
    return error == -EACCES || error == -EPERM || error == -EPROTONOSUPPORT || error == -ENXIO;
}

/* A contact file may give a host's name, and the map has only numbers. */
static int find_receiver(struct search *search, const char *address)
{
    struct dio_endpoint_name name = {0};
    struct addrinfo *found = NULL;
    int error = dio_split_address(address, &name);
    error = error ? error : dio_resolve(name.host, name.port, &found);
    if (error)
        return error;
    int host = -1;
    for (const struct addrinfo *each = found; each && host < 0; each = each->ai_next) {
        struct dio_ip_port place = {.port = name.port};
        if (dio_ip_of_socket_address(each->ai_addr, &place.ip))
            host = dio_map_receiver_at(search->route.map, place);
    }
    freeaddrinfo(found);
    if (host < 0)
        return dio_fail(-ENXIO,
                        "the route map %s has no receiver at %s, the contact file's address",
                        search->route.map_path, address);
    search->trip.receiver = (uint16_t)host;
    search->route.receiver_port = name.port;
    return 0;
}

static bool choose_path(struct search *search)
{
    struct dio_dialer *dialer = search->dialer;
    pthread_mutex_lock(&dialer->lock);
    bool found = dio_path_choose(&dialer->map.network, search->trip, &search->failed,
                                 &dialer->recent_failures, dio_now_ns(), &search->route.path);
    pthread_mutex_unlock(&dialer->lock);
    return found;
}

static void remember_failure(struct dio_dialer *dialer, struct dio_hop hop)
{
    pthread_mutex_lock(&dialer->lock);
    dio_failed_hops_add(&dialer->recent_failures, hop, dio_now_ns());
    pthread_mutex_unlock(&dialer->lock);
}

/* A receiver that is not running is no fault of the path's. */
static void note_failure(struct search *search, struct dio_hop blamed, int error)
{
    size_t used = strlen(search->failures);
    snprintf(search->failures + used, sizeof search->failures - used, "%s%s: %s", used ? "; " : "",
             search->route.map->hosts[blamed.to].text, dio_error_text());
    if (!search->error || dio_dial_is_hopeless(search->error))
        search->error = error;
    dio_failed_hops_add(&search->failed, blamed, dio_now_ns());
    if (blamed.to == search->trip.receiver && error == -ECONNREFUSED)
        search->missed_receiver = true;
    else
        remember_failure(search->dialer, blamed);
}

static int try_paths(struct search *search, uint64_t deadline_ns)
{
    const char *receiver = search->route.map->hosts[search->trip.receiver].text;
    while (choose_path(search)) {
        if (search->error && dio_now_ns() >= deadline_ns)
            return dio_fail(-ETIMEDOUT, "no route to %s has worked yet: %s", receiver,
                            search->failures);
        struct dio_hop blamed;
        int socket = dio_route_dialer_follow(&search->route, &blamed);
        if (socket >= 0)
            return socket;
        note_failure(search, blamed, socket);
    }
    if (!search->error)
        return dio_fail(-ENXIO, "the route map %s has no route to %s", search->route.map_path,
                        receiver);
    return dio_fail(search->error, "no route to %s works: %s", receiver, search->failures);
}

/* A receiver that started between two attempts would leave the link on the worse path for good, so
 * the better ones get a second chance. */
static int travel(struct search *search, uint64_t deadline_ns)
{
    int socket = try_paths(search, deadline_ns);
    if (socket < 0 || !search->missed_receiver)
        return socket;
    dio_reset_socket(&socket);
    *search = (struct search){search->dialer, search->trip, search->route};
    return try_paths(search, deadline_ns);
}

/* Once for all the streams that take it. */
static void announce(const struct search *search)
{
    struct dio_dialer *dialer = search->dialer;
    struct dio_path_text route = dio_map_describe(&dialer->map, &search->route.path);
    pthread_mutex_lock(&dialer->lock);
    if (strcmp(route.text, dialer->announced.text) != 0)
        dio_log("taking the route %s%s%s", route.text, search->error ? ", because of " : "",
                search->failures);
    dialer->announced = route;
    pthread_mutex_unlock(&dialer->lock);
}

int dio_dial(const struct dio_routing *routing, const char *address, uint64_t buffer_bytes,
             uint64_t deadline_ns, bool *relayed)
{
    struct dio_dialer *dialer = routing->dialer;
    *relayed = false;
    if (!dialer)
        return dio_connect_buffered(address, buffer_bytes, deadline_ns);
    struct search search = {dialer,
                            {dialer->sender, .metric = (enum dio_metric)routing->metric},
                            {&dialer->map, routing->map_path, .buffer_bytes = buffer_bytes}};
    int error = find_receiver(&search, address);
    int socket = error ? error : travel(&search, deadline_ns);
    if (socket >= 0)
        announce(&search);
    *relayed = search.route.path.hop_count > 1;
    return socket;
}
