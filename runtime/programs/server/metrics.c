#include "server/metrics.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/system.h"
#include "server/status.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define REQUEST_NS DIO_SECOND_NS

struct metrics {
    struct status_snapshot *snapshot;
    int listener, stop_event;
    pthread_t thread;
};

static bool read_request(int socket, char *request, size_t capacity)
{
    uint64_t deadline_ns = dio_now_ns() + REQUEST_NS;
    size_t size = 0;
    do {
        if (dio_await(socket, POLLIN, deadline_ns) != 0)
            return false;
        ssize_t count = recv(socket, request + size, capacity - 1 - size, 0);
        if (count <= 0)
            return false;
        size += (size_t)count;
        request[size] = '\0';
    } while (!strstr(request, "\r\n\r\n") && !strstr(request, "\n\n"));
    return true;
}

/* The page fits in a fresh socket's buffer, so writing it never waits. */
static void serve(struct metrics *metrics, int socket)
{
    static const char wanted[] = "GET /metrics";
    char request[8192];
    FILE *out = read_request(socket, request, sizeof request) ? fdopen(socket, "w") : NULL;
    if (!out) {
        dio_close(&socket);
        return;
    }
    if (strncmp(request, wanted, strlen(wanted)) == 0 && strchr(" ?", request[strlen(wanted)])) {
        struct dio_status status = status_snapshot_read(metrics->snapshot);
        fputs("HTTP/1.0 200 OK\r\nContent-Type: text/plain; version=0.0.4\r\n\r\n", out);
        status_print_prometheus(out, &status);
    } else {
        fputs("HTTP/1.0 404 Not Found\r\nContent-Type: text/plain\r\n\r\nTry /metrics\n", out);
    }
    fclose(out);
}

static void *run(void *argument)
{
    struct metrics *metrics = argument;
    for (;;) {
        struct pollfd watched[] = {{metrics->stop_event, POLLIN}, {metrics->listener, POLLIN}};
        dio_poll_until(watched, DIO_COUNT(watched), DIO_NEVER);
        if (watched[0].revents)
            return NULL;
        int socket = dio_accept(metrics->listener);
        if (socket >= 0)
            serve(metrics, socket);
        else /* perhaps out of descriptors, which spinning would not mend */
            dio_await(metrics->stop_event, POLLIN, dio_now_ns() + REQUEST_NS / 10);
    }
}

struct metrics *metrics_start(const struct dio_endpoint_name *name,
                              struct status_snapshot *snapshot)
{
    struct metrics *metrics = dio_must_allocate(sizeof *metrics);
    *metrics = (struct metrics){snapshot, dio_listen(name, &(struct dio_address){""}),
                                dio_must_open_event()};
    if (metrics->listener < 0)
        dio_die(2);
    metrics->thread = dio_must_start_thread("metrics", run, metrics);
    return metrics;
}

void metrics_stop(struct metrics *metrics)
{
    dio_event_signal(metrics->stop_event);
    pthread_join(metrics->thread, NULL);
    dio_close(&metrics->listener);
    dio_close(&metrics->stop_event);
    free(metrics);
}
