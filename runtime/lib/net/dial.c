#include "net/dial.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"
#include "net/route_dialer.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

/* After so long without a failure, a new link tries the best route again. */
#define GRUDGE_NS (30 * DIO_SECOND_NS)

const char *const dio_metric_names[] = {"bandwidth", "latency", "hops", NULL};

struct hops {
    struct dio_hop each[DIO_HOSTS_MAX];
    size_t count;
};

struct dio_dialer {
    struct dio_map map;
    struct dio_host sender;

    pthread_mutex_t lock;
    struct hops grudges; /* that have failed lately, for any stream */
    uint64_t grudge_ns;
    struct dio_path_text announced;
};

/* One stream's way through the paths, cheapest first. */
struct journey {
    struct dio_dialer *dialer;
    struct dio_trip trip;
    struct dio_course course;

    struct hops failed;
    char failures[DIO_ERROR_TEXT_BYTES];
    int error; /* the first that may pass, if any may */
    bool missed_receiver;
};

void dio_routing_settle(struct dio_routing *routing)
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

static void add_hop(struct hops *hops, struct dio_hop hop)
{
    for (size_t i = 0; i < hops->count; i++) {
        if (memcmp(&hops->each[i], &hop, sizeof hop) == 0)
            return;
    }
    if (hops->count < DIO_COUNT(hops->each))
        hops->each[hops->count++] = hop;
}

/* A contact file may give a host's name, and the map has only numbers. */
static int find_receiver(struct journey *journey, const char *address)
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
            host = dio_map_receiver_at(journey->course.map, place);
    }
    freeaddrinfo(found);
    if (host < 0)
        return dio_fail(-ENXIO,
                        "the route map %s has no receiver at %s, the contact file's address",
                        journey->course.map_path, address);
    journey->trip.receiver = (uint16_t)host;
    journey->course.receiver_port = name.port;
    return 0;
}

static bool find_path(struct journey *journey, struct hops also_closed)
{
    struct hops closed = journey->failed;
    for (size_t i = 0; i < also_closed.count; i++)
        add_hop(&closed, also_closed.each[i]);
    struct dio_trip trip = journey->trip;
    trip.closed = closed.each;
    trip.closed_count = closed.count;
    return dio_path_find(&journey->course.map->network, &trip, &journey->course.path);
}

/* Grudges only put a path last: when no other is left, they are forgotten. */
static bool choose_path(struct journey *journey)
{
    struct dio_dialer *dialer = journey->dialer;
    pthread_mutex_lock(&dialer->lock);
    bool found =
        dio_now_ns() - dialer->grudge_ns < GRUDGE_NS && find_path(journey, dialer->grudges);
    if (!found)
        dialer->grudges.count = 0;
    pthread_mutex_unlock(&dialer->lock);
    return found || find_path(journey, (struct hops){0});
}

static void bear_grudge(struct dio_dialer *dialer, struct dio_hop hop)
{
    pthread_mutex_lock(&dialer->lock);
    add_hop(&dialer->grudges, hop);
    dialer->grudge_ns = dio_now_ns();
    pthread_mutex_unlock(&dialer->lock);
}

/* A receiver that is not running is no fault of the path's. */
static void note_failure(struct journey *journey, struct dio_hop blamed, int error)
{
    size_t used = strlen(journey->failures);
    snprintf(journey->failures + used, sizeof journey->failures - used, "%s%s: %s",
             used ? "; " : "", journey->course.map->hosts[blamed.to].text, dio_error_text());
    if (!journey->error || dio_dial_is_hopeless(journey->error))
        journey->error = error;
    add_hop(&journey->failed, blamed);
    if (blamed.to == journey->trip.receiver && error == -ECONNREFUSED)
        journey->missed_receiver = true;
    else
        bear_grudge(journey->dialer, blamed);
}

static int try_paths(struct journey *journey, uint64_t deadline_ns)
{
    const char *receiver = journey->course.map->hosts[journey->trip.receiver].text;
    while (choose_path(journey)) {
        if (journey->error && dio_now_ns() >= deadline_ns)
            return dio_fail(-ETIMEDOUT, "no route to %s has worked yet: %s", receiver,
                            journey->failures);
        struct dio_hop blamed;
        int socket = dio_course_follow(&journey->course, &blamed);
        if (socket >= 0)
            return socket;
        note_failure(journey, blamed, socket);
    }
    if (!journey->error)
        return dio_fail(-ENXIO, "the route map %s has no route to %s", journey->course.map_path,
                        receiver);
    return dio_fail(journey->error, "no route to %s works: %s", receiver, journey->failures);
}

/* A receiver that started between two attempts would leave the link on the worse path for good, so
 * the better ones get a second chance. */
static int travel(struct journey *journey, uint64_t deadline_ns)
{
    int socket = try_paths(journey, deadline_ns);
    if (socket < 0 || !journey->missed_receiver)
        return socket;
    dio_reset_socket(&socket);
    *journey = (struct journey){journey->dialer, journey->trip, journey->course};
    return try_paths(journey, deadline_ns);
}

/* Once for all the streams that take it. */
static void announce(const struct journey *journey)
{
    struct dio_dialer *dialer = journey->dialer;
    struct dio_path_text route = dio_map_describe(&dialer->map, &journey->course.path);
    pthread_mutex_lock(&dialer->lock);
    if (strcmp(route.text, dialer->announced.text) != 0)
        dio_log("taking the route %s%s%s", route.text, journey->error ? ", because of " : "",
                journey->failures);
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
    struct journey journey = {dialer,
                              {dialer->sender, .metric = (enum dio_metric)routing->metric},
                              {&dialer->map, routing->map_path, .buffer_bytes = buffer_bytes}};
    int error = find_receiver(&journey, address);
    int socket = error ? error : travel(&journey, deadline_ns);
    if (socket >= 0)
        announce(&journey);
    *relayed = journey.course.path.hop_count > 1;
    return socket;
}
