#include "client/step.h"

#include "client/client.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FIRST_ROUND_RANKS = 256,
    LOADS_MAX = 32, /* of indexes, side by side */
    ATTEMPTS_MAX = 4,
};

struct rank_file {
    uint64_t version, size_bytes;
    bool has_index;
    struct dio_index index;
};

struct dio_step_view {
    dart_client *client;
    uint64_t number;
    uint32_t writers;
    struct rank_file *files;
    bool has_new_indexes; /* since the step was last seen complete */
    char series[];
};

struct dio_step_file_name dio_step_file_name(const char *series, uint64_t number, uint32_t rank)
{
    struct dio_step_file_name name;
    snprintf(name.text, sizeof name.text, "%s/%" PRIu64 "/%" PRIu32, series, number, rank);
    return name;
}

static struct dio_step_file_name name_of(const struct dio_step_view *step, uint32_t rank)
{
    return dio_step_file_name(step->series, step->number, rank);
}

static int read_all(void *context, const struct dio_rank_read *reads, size_t count)
{
    struct dio_step_view *step = context;
    struct dio_request *requests = calloc(count + 1, sizeof *requests);
    int error = requests ? 0 : dio_fail(-ENOMEM, "out of memory");
    for (size_t i = 0; i < count && !error; i++) {
        struct dio_read read = {DIO_FETCH_BYTES, .offset = reads[i].offset, reads[i].size,
                                .version = step->files[reads[i].rank].version};
        error =
            dio_request_init(&requests[i], name_of(step, reads[i].rank).text, read, reads[i].data);
    }
    error = error ? error : dio_ask_all(step->client, requests, count);
    free(requests);
    return error;
}

struct dio_rank_files dio_step_files(struct dio_step_view *step)
{
    return (struct dio_rank_files){read_all, step};
}

int dio_step_confirm(struct dio_step_view *step, uint32_t rank)
{
    return read_all(step, &(struct dio_rank_read){rank}, 1);
}

int dio_step_lacks(const struct dio_step_view *step, const char *variable)
{
    return dio_fail(-ENOENT, "%s: step %" PRIu64 " has no variable '%.255s'", step->series,
                    step->number, variable);
}

struct loads {
    size_t count;
    uint32_t ranks[LOADS_MAX];
    struct dio_tail tails[LOADS_MAX];
};

static int ask_sizes(struct dio_step_view *step, const struct loads *loads)
{
    struct dio_request *requests = calloc(loads->count, sizeof *requests);
    int error = requests ? 0 : dio_fail(-ENOMEM, "out of memory");
    for (size_t i = 0; i < loads->count && !error; i++)
        error = dio_request_init(&requests[i], name_of(step, loads->ranks[i]).text,
                                 (struct dio_read){DIO_FETCH_SIZE}, NULL);
    error = error ? error : dio_ask_all(step->client, requests, loads->count);
    for (size_t i = 0; i < loads->count && !error; i++)
        step->files[loads->ranks[i]] =
            (struct rank_file){requests[i].read.answer.version, requests[i].read.answer.size_bytes};
    free(requests);
    return error;
}

static int lengthen_tails(struct dio_step_view *step, struct loads *loads)
{
    struct dio_rank_read reads[LOADS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < loads->count; i++) {
        struct dio_tail *tail = &loads->tails[i];
        tail->file_bytes = step->files[loads->ranks[i]].size_bytes;
        size_t size = dio_index_tail_bytes(tail);
        if (size == tail->size)
            continue;
        free(tail->bytes);
        *tail = (struct dio_tail){malloc(size), size, tail->file_bytes};
        if (!tail->bytes)
            return dio_fail(-ENOMEM, "out of memory");
        reads[count++] =
            (struct dio_rank_read){loads->ranks[i], tail->file_bytes - size, size, tail->bytes};
    }
    return count > 0 ? read_all(step, reads, count) : 0;
}

static int parse_tail(struct dio_step_view *step, uint32_t rank, const struct dio_tail *tail)
{
    int error = dio_index_parse(tail, &step->files[rank].index);
    step->files[rank].has_index = !error;
    step->has_new_indexes = true;
    return error ? dio_fail(error, "%s: %s", name_of(step, rank).text, dio_error_text()) : 0;
}

/* Of at most LOADS_MAX ranks. */
static int load_indexes(struct dio_step_view *step, uint64_t first, uint64_t end)
{
    struct loads loads = {0};
    for (uint32_t rank = (uint32_t)first; rank < end; rank++) {
        if (!step->files[rank].has_index)
            loads.ranks[loads.count++] = rank;
    }
    int error = loads.count > 0 ? ask_sizes(step, &loads) : 0;
    error = error ? error : lengthen_tails(step, &loads); /* to find the trailers ... */
    error = error ? error : lengthen_tails(step, &loads); /* ... and to hold long indexes */
    for (size_t i = 0; i < loads.count; i++) {
        error = error ? error : parse_tail(step, loads.ranks[i], &loads.tails[i]);
        free(loads.tails[i].bytes);
    }
    return error;
}

static int visit_ranks(struct dio_step_view *step, const struct dio_step_search *search,
                       uint64_t first, uint64_t end)
{
    int error = 0;
    for (uint32_t rank = (uint32_t)first; rank < end && !error; rank++) {
        if (!step->files[rank].has_index)
            error = load_indexes(step, rank, dio_min(end, (uint64_t)rank + LOADS_MAX));
        error = error ? error : search->visit(search->context, rank, &step->files[rank].index);
    }
    return error;
}

static int count_writers(dart_client *client, const char *series, uint64_t number,
                         uint32_t *writers)
{
    uint64_t latest = 0;
    int error = dart_latest_step(client, series, number, &latest, writers);
    return error || latest == number ? error : -ENOENT;
}

/* The part that is missing may be this client's own, closed and on its way. dart_size waits for it.
 */
static int await_writers(dart_client *client, const char *series, uint64_t number,
                         uint32_t *writers)
{
    int error = count_writers(client, series, number, writers);
    if (error == -ENOENT &&
        dart_size(client, dio_step_file_name(series, number, client->settings.core.rank).text,
                  &(uint64_t){0}) == 0)
        error = count_writers(client, series, number, writers);
    if (error == -ENOENT)
        return dio_fail(error,
                        "%s: step %" PRIu64 " is absent, or not all of its ranks have committed it",
                        series, number);
    return error;
}

/* Another run may have begun to write the step anew while indexes were fetched. Files that are
 * unchanged from before this check to after it were all parts of one complete step. */
static int check_still_complete(struct dio_step_view *step)
{
    uint32_t writers = step->writers;
    int error = step->has_new_indexes
                    ? await_writers(step->client, step->series, step->number, &writers)
                    : 0;
    step->has_new_indexes = false;
    if (!error && writers != step->writers)
        return dio_fail(-ESTALE, "%s: step %" PRIu64 " was written anew while it was read",
                        step->series, step->number);
    return error;
}

int dio_step_search(struct dio_step_view *step, struct dio_step_search search)
{
    const struct dio_client_config *reader = &step->client->settings.core;
    uint64_t place = (uint64_t)(reader->rank % reader->ranks) * step->writers / reader->ranks;
    uint64_t low = dio_max(place, 1), high = low; /* the ranks visited, beside 0 */
    int error = visit_ranks(step, &search, 0, 1);
    for (uint64_t width = FIRST_ROUND_RANKS; !error; width *= 2) {
        uint64_t end = dio_min(step->writers, dio_max(place + width / 2, width));
        uint64_t first = dio_max(1, end - dio_min(end, width));
        error = visit_ranks(step, &search, first, low);
        error = error ? error : visit_ranks(step, &search, high, end);
        low = first;
        high = end;
        if (width >= step->writers ||
            (!error && search.has_enough && search.has_enough(search.context)))
            break;
    }
    return error ? error : check_still_complete(step);
}

void dio_step_free(struct dio_step_view *step)
{
    if (!step)
        return;
    for (uint32_t rank = 0; step->files && rank < step->writers; rank++)
        free(step->files[rank].index.bytes);
    free(step->files);
    free(step);
}

static struct dio_step_view *new_step(dart_client *client, const char *series, uint64_t number,
                                      uint32_t writers)
{
    size_t series_size = strlen(series) + 1;
    struct dio_step_view *step = malloc(sizeof *step + series_size);
    if (!step)
        return NULL;
    *step = (struct dio_step_view){client, number, writers, calloc(writers, sizeof *step->files)};
    memcpy(step->series, series, series_size);
    if (step->files)
        return step;
    free(step);
    return NULL;
}

/* A thread has the kept step to itself while it works, so others need not wait for it. */
static struct dio_step_view *exchange_kept_step(dart_client *client, struct dio_step_view *step)
{
    pthread_mutex_lock(&client->lock);
    struct dio_step_view *kept = client->kept_step;
    client->kept_step = step;
    pthread_mutex_unlock(&client->lock);
    return kept;
}

static int attempt(dart_client *client, const char *series, uint64_t number,
                   int (*work)(struct dio_step_view *step, void *context), void *context,
                   bool *reused)
{
    uint32_t writers = 0;
    *reused = false;
    int error = await_writers(client, series, number, &writers);
    if (error)
        return error;
    struct dio_step_view *step = exchange_kept_step(client, NULL);
    *reused =
        step && step->number == number && step->writers == writers && !strcmp(step->series, series);
    if (!*reused) {
        dio_step_free(step);
        step = new_step(client, series, number, writers);
    }
    error = step ? work(step, context) : dio_fail(-ENOMEM, "out of memory");
    dio_step_free(error ? step : exchange_kept_step(client, step));
    return error;
}

int dio_with_step(dart_client *client, const char *series, uint64_t number,
                  int (*work)(struct dio_step_view *step, void *context), void *context)
{
    for (int attempts = 1;; attempts++) {
        bool reused;
        int error = attempt(client, series, number, work, context, &reused);
        bool may_be_stale = error == -ESTALE || (reused && error && error != -ETIMEDOUT);
        if (!may_be_stale || attempts == ATTEMPTS_MAX)
            return error;
    }
}
