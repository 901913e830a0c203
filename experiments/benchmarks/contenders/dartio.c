/* dartio, through its public API and its shared library. Options come from the environment. */
#include "contender.h"

#include "base/clock.h"
#include "base/daemon.h"

#include <dartio.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define SERIES "steps"

struct state {
    dart_client *client;
    uint8_t *file;         /* where a reader puts it */
    dart_ticket tickets[]; /* of the undelivered files */
};

static void check(int result)
{
    if (result != 0)
        fail("%s", dart_last_error());
}

static void join(struct client *client)
{
    struct state *state = client->state =
        dio_must_allocate(sizeof *state + client->job->steps * sizeof(dart_ticket));
    check(dart_init(NULL, &state->client));
}

static inline void put_by(int (*write)(dart_stream *, const void *, size_t), struct client *client,
                          uint64_t file, const uint8_t *bytes)
{
    struct state *state = client->state;
    uint64_t size_bytes = client->job->file_bytes, write_bytes = client->job->write_bytes;
    char name[24];
    dart_stream *stream;
    snprintf(name, sizeof name, "%" PRIu64, file);
    check(dart_open(state->client, name, &stream));
    for (uint64_t done = 0; done < size_bytes; done += write_bytes)
        check(write(stream, bytes + done, dio_min(write_bytes, size_bytes - done)));
    check(dart_close(stream, &state->tickets[client->undelivered]));
}

static void copy(struct client *client, uint64_t file, const uint8_t *bytes)
{
    put_by(dart_write, client, file, bytes);
}

static void lend(struct client *client, uint64_t file, const uint8_t *bytes)
{
    put_by(dart_lend, client, file, bytes);
}

static void put_array(struct client *client, uint64_t file, const uint8_t *bytes)
{
    struct state *state = client->state;
    struct shape shape = payload_shape(client->job);
    dart_stream *stream;
    check(dart_open_step(state->client, SERIES, file, &stream));
    check(dart_put(stream, VARIABLE, DART_FLOAT64, 3, shape.sizes, NULL, NULL, bytes));
    client->closing_ns = dio_now_ns();
    check(dart_close(stream, &state->tickets[client->undelivered]));
}

static void join_to_read(struct client *client)
{
    join(client);
    ((struct state *)client->state)->file = warm_memory(client->job->file_bytes);
}

static void read_back(struct client *client, uint64_t file, const uint8_t *expected)
{
    (void)expected;
    struct state *state = client->state;
    char name[24];
    uint64_t size_bytes;
    snprintf(name, sizeof name, "%" PRIu64, file);
    check(dart_size(state->client, name, &size_bytes));
    payload_check_size(client->job, file, size_bytes);
    check(dart_read(state->client, name, state->file, size_bytes, 0));
    payload_spot_check(state->file, file, 0, size_bytes);
}

static void drain(struct client *client)
{
    struct state *state = client->state;
    for (uint64_t i = 0; i < client->undelivered; i++)
        check(dart_wait(state->client, state->tickets[i], -1));
}

static void leave(struct client *client)
{
    struct state *state = client->state;
    check(dart_finalize(state->client));
    free(state);
}

static void verify_arrays_and_leave(struct client *client)
{
    const struct job *job = client->job;
    struct state *state = client->state;
    struct shape shape = payload_shape(job);
    uint8_t *bytes = warm_memory(job->file_bytes);
    for (uint64_t file = 0; file < job_files(job); file++) {
        check(dart_get(state->client, SERIES, file, VARIABLE, DART_FLOAT64, 3, NULL, shape.sizes,
                       bytes));
        payload_check(bytes, file, 0, job->file_bytes);
    }
    leave(client);
}

static void follow(const struct job *job, int link)
{
    dart_client *client;
    check(dart_init(NULL, &client));
    struct shape shape = payload_shape(job);
    uint8_t *bytes = warm_memory(job->file_bytes);
    for (uint64_t file = 0, step = DART_BEFORE_FIRST; file < job_files(job); file++) {
        check(dart_next_step(client, SERIES, step, -1, &step, NULL));
        check(dart_get(client, SERIES, step, VARIABLE, DART_FLOAT64, 3, NULL, shape.sizes, bytes));
        payload_spot_check(bytes, file, 0, job->file_bytes);
        send_receipt(link);
    }
    check(dart_finalize(client));
}

const struct contender contenders[] = {
    {"copy", NULL, join, copy, drain, leave, payload_verify_files},
    {"lend", NULL, join, lend, drain, leave, payload_verify_files},
    {"put", NULL, join, put_array, drain, verify_arrays_and_leave},
    {"followed", follow, join, put_array, await_receipts, leave},
    {"read", NULL, join_to_read, read_back, NULL, leave},
    {0},
};
