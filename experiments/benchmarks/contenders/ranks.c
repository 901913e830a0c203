/* The ranks of a job, as threads with a client each, for the rows that load the store. It uses only
 * the public API. The contact file, the buffer and the run's name come from the environment. */
#include "application.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/options.h"

#include <dartio.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#define SERIES "steps"
#define BOX_COLUMNS 64

struct rank {
    uint64_t number;
    dart_client *client;
    uint8_t *bytes;
    uint64_t size_bytes;
};

static struct {
    uint64_t action;
    uint64_t ranks, at_once;
    uint64_t first_step, last_step;
    uint64_t file_bytes, first_rank_bytes;
    bool until_signal;
} plan = {.ranks = 1, .first_step = 1, .last_step = 1, .file_bytes = 4 * DIO_KIB};

static pthread_barrier_t barrier;
static int signal_fd;

static void check(int result)
{
    if (result != 0)
        fail("%s", dart_last_error());
}

static uint64_t file_of(const struct rank *rank, uint64_t step)
{
    return step * plan.ranks + rank->number;
}

struct box {
    uint64_t shape[2], start[2], count[2];
};

/* The ranks tile a 2-D array, in a grid as nearly square as their number allows. */
static struct box box_of(const struct rank *rank)
{
    uint64_t across = 1, rows = plan.file_bytes / sizeof(uint64_t) / BOX_COLUMNS;
    for (uint64_t divisor = 2; divisor * divisor <= plan.ranks; divisor++)
        across = plan.ranks % divisor == 0 ? divisor : across;
    return (struct box){{plan.ranks / across * rows, across * BOX_COLUMNS},
                        {rank->number / across * rows, rank->number % across * BOX_COLUMNS},
                        {rows, BOX_COLUMNS}};
}

static void commit(const struct rank *rank, dart_stream *stream)
{
    dart_ticket ticket;
    check(dart_close(stream, &ticket));
    check(dart_wait(rank->client, ticket, -1));
}

static void fill_and_commit(const struct rank *rank, uint64_t step, dart_stream *stream)
{
    payload_fill(rank->bytes, file_of(rank, step), rank->size_bytes);
    check(dart_write(stream, rank->bytes, rank->size_bytes));
    commit(rank, stream);
}

static void write_file(const struct rank *rank, uint64_t step)
{
    char name[32];
    dart_stream *stream;
    snprintf(name, sizeof name, "plain/%" PRIu64, file_of(rank, step));
    check(dart_open(rank->client, name, &stream));
    fill_and_commit(rank, step, stream);
}

static void write_part(const struct rank *rank, uint64_t step)
{
    dart_stream *stream;
    check(dart_open_step(rank->client, SERIES, step, &stream));
    fill_and_commit(rank, step, stream);
}

static void put_box(const struct rank *rank, uint64_t step)
{
    struct box box = box_of(rank);
    dart_stream *stream;
    payload_fill(rank->bytes, file_of(rank, step), rank->size_bytes);
    check(dart_open_step(rank->client, SERIES, step, &stream));
    check(dart_put(stream, VARIABLE, DART_UINT64, 2, box.shape, box.start, box.count, rank->bytes));
    commit(rank, stream);
}

static void get_box(const struct rank *rank, uint64_t step)
{
    struct box box = box_of(rank);
    check(dart_get(rank->client, SERIES, step, VARIABLE, DART_UINT64, 2, box.start, box.count,
                   rank->bytes));
    payload_check(rank->bytes, file_of(rank, step), 0, rank->size_bytes);
}

/* The layout of a part with boxes is the library's, so only its checksums vouch for the bytes. */
static void read_part(const struct rank *rank, uint64_t step)
{
    char name[64];
    uint64_t size_bytes;
    snprintf(name, sizeof name, SERIES "/%" PRIu64 "/%" PRIu64, step, rank->number);
    check(dart_size(rank->client, name, &size_bytes));
    if (size_bytes < rank->size_bytes)
        fail("%s has only %" PRIu64 " bytes", name, size_bytes);
    void *bytes = dio_must_allocate(size_bytes);
    check(dart_read(rank->client, name, bytes, size_bytes, 0));
    free(bytes);
}

static void find_latest(const struct rank *rank, uint64_t step)
{
    uint64_t latest;
    uint32_t writers;
    check(dart_latest_step(rank->client, SERIES, UINT64_MAX, &latest, &writers));
    if (latest != step || writers != plan.ranks)
        fail("the latest step was said to be %" PRIu64 ", of %" PRIu32 " ranks", latest, writers);
}

static const char *const action_names[] = {"write-files", "write-parts", "put-boxes", "get-boxes",
                                           "read-parts",  "find-latest", NULL};
static void (*const actions[])(const struct rank *, uint64_t step) = {
    write_file, write_part, put_box, get_box, read_part, find_latest};

static void take_timed_step(const struct rank *rank, uint64_t step)
{
    uint64_t start_ns = dio_now_ns();
    actions[plan.action](rank, step);
    report_time("step_s", dio_now_ns() - start_ns);
}

/* No rank waits for another, so one that is held up holds up nobody else. The first step, in which
 * the server connects, is not timed. */
static void run_until_signal(const struct rank *rank)
{
    uint64_t step = plan.first_step;
    actions[plan.action](rank, step);
    while (poll(&(struct pollfd){signal_fd, POLLIN}, 1, 0) == 0)
        take_timed_step(rank, ++step);
}

static void run_in_lockstep(const struct rank *rank)
{
    for (uint64_t step = plan.first_step; step <= plan.last_step; step++) {
        pthread_barrier_wait(&barrier);
        if (rank->number == 0)
            take_timed_step(rank, step);
        else
            actions[plan.action](rank, step);
    }
    pthread_barrier_wait(&barrier); /* a job's ranks live until all have finished */
}

static void *run_rank(void *argument)
{
    struct rank *rank = argument;
    char options[64];
    snprintf(options, sizeof options, "rank=%" PRIu64 ",ranks=%" PRIu64, rank->number, plan.ranks);
    check(dart_init(options, &rank->client));
    bool is_special = rank->number == 0 && plan.first_rank_bytes > 0;
    rank->size_bytes = is_special ? plan.first_rank_bytes : plan.file_bytes;
    rank->bytes = dio_must_allocate(rank->size_bytes);
    if (plan.until_signal)
        run_until_signal(rank);
    else
        run_in_lockstep(rank);
    check(dart_finalize(rank->client));
    free(rank->bytes);
    return NULL;
}

static void run_together(uint64_t first_rank, uint64_t count)
{
    struct rank *ranks = dio_must_allocate(count * sizeof *ranks);
    pthread_t *threads = dio_must_allocate(count * sizeof *threads);
    pthread_barrier_init(&barrier, NULL, (unsigned)count);
    for (uint64_t i = 0; i < count; i++) {
        ranks[i].number = first_rank + i;
        threads[i] = dio_must_start_thread("rank", run_rank, &ranks[i]);
    }
    for (uint64_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&barrier);
    free(threads);
    free(ranks);
}

int main(int argc, char **argv)
{
    const uint64_t many = 1000000;
    const struct dio_option options[] = {
        {"do", "ACTION", "what each rank does in a step", .number = &plan.action,
         .choices = action_names},
        {"ranks", "N", "of the job", .number = &plan.ranks, .least = 1, .most = many},
        {"at-once", "N", "ranks that live at a time; all by default", .number = &plan.at_once,
         .least = 1, .most = many},
        {"first-step", "N", "1 by default", .number = &plan.first_step, .most = many},
        {"last-step", "N", "1 by default", .number = &plan.last_step, .most = many},
        {"until-signal", NULL, "go on until SIGTERM, and time every rank",
         .flag = &plan.until_signal},
        {"size", "SIZE", "of a file or box", .number = &plan.file_bytes,
         .quantity = DIO_QUANTITY_BYTES, .least = 512, .most = DIO_GIB},
        {"first-rank-size", "SIZE", "of rank 0's files", .number = &plan.first_rank_bytes,
         .quantity = DIO_QUANTITY_BYTES, .most = DIO_GIB},
        {0},
    };
    dio_parse_command_line(argc, argv, "Ranks for the benchmark. benchmark.py runs it.", options);
    if ((plan.file_bytes | plan.first_rank_bytes) % (BOX_COLUMNS * sizeof(uint64_t)) != 0)
        dio_exit_usage("sizes must be multiples of 512 bytes");
    static char results[16 * DIO_MIB]; /* nobody reads the pipe until the end */
    setvbuf(stdout, results, _IOFBF, sizeof results);
    signal_fd = dio_daemon_start();
    uint64_t at_once = plan.at_once ? plan.at_once : plan.ranks;
    uint64_t ranks = actions[plan.action] == find_latest ? 1 : plan.ranks; /* the first to ask */
    for (uint64_t first = 0; first < ranks; first += at_once)
        run_together(first, dio_min(at_once, ranks - first));
    return 0;
}
