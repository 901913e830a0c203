#include "client/step.h"

#include "client/client.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    LOADS_MAX = 32, /* of indexes, side by side */
    ATTEMPTS_MAX = 4,
};

struct rank_file {
    uint64_t version;
    bool has_index;
    struct dio_index index;
};

struct dio_step_view {
    dart_client *client;
    uint64_t number;
    uint64_t version;
    bool is_current; /* the present run of the work has seen this version */
    uint32_t writers;
    struct rank_file *files;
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
    struct dio_request *requests = calloc(count, sizeof *requests);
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

static int lengthen_tails(struct dio_step_view *step, struct loads *loads)
{
    struct dio_rank_read reads[LOADS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < loads->count; i++) {
        struct dio_tail *tail = &loads->tails[i];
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
    return error ? dio_fail(error, "%s: %s", name_of(step, rank).text, dio_error_text()) : 0;
}

/* Of at most LOADS_MAX parts. */
static int load_indexes(struct dio_step_view *step, const struct dio_location *parts, size_t count)
{
    struct loads loads = {0};
    for (size_t i = 0; i < count; i++) {
        struct rank_file *file = &step->files[parts[i].rank];
        if (file->has_index)
            continue;
        file->version = parts[i].version;
        loads.ranks[loads.count] = parts[i].rank;
        loads.tails[loads.count++].file_bytes = parts[i].size_bytes;
    }
    int error = lengthen_tails(step, &loads);             /* to find the trailers ... */
    error = error ? error : lengthen_tails(step, &loads); /* ... and to hold long indexes */
    for (size_t i = 0; i < loads.count; i++) {
        error = error ? error : parse_tail(step, loads.ranks[i], &loads.tails[i]);
        free(loads.tails[i].bytes);
    }
    return error;
}

static void forget_files(struct dio_step_view *step)
{
    for (uint32_t rank = 0; rank < step->writers; rank++)
        free(step->files[rank].index.bytes);
    free(step->files);
    step->files = NULL;
    step->writers = 0;
}

static int adopt_version(struct dio_step_view *step, const struct dio_locations *page)
{
    if (page->step_version != step->version || page->writers != step->writers) {
        if (step->is_current)
            return dio_fail(-ESTALE, "%s: step %" PRIu64 " was written anew while it was read",
                            step->series, step->number);
        forget_files(step);
        step->files = calloc(page->writers, sizeof *step->files);
        if (!step->files)
            return dio_fail(-ENOMEM, "out of memory");
        step->version = page->step_version;
        step->writers = page->writers;
    }
    step->is_current = true;
    return 0;
}

/* It asks under the name of this client's own part, so it waits if that is closed and on its way.
 */
static int locate(struct dio_step_view *step, const struct dio_query *query,
                  struct dio_locations *page)
{
    uint8_t question[DIO_QUERY_BYTES], answer[DIO_LOCATIONS_BYTES];
    dio_query_encode(query, question);
    struct dio_read read = {DIO_FETCH_LOCATE, .size_bytes = sizeof answer, .query = question};
    int error =
        dio_ask(step->client, name_of(step, step->client->settings.core.rank).text, &read, answer);
    if (error == -ENOENT)
        return dio_fail(error,
                        "%s: step %" PRIu64 " is absent, or not all of its ranks have committed it",
                        step->series, step->number);
    if (!error && !dio_locations_decode(answer, query, page))
        return dio_fail(-EPROTO, "%s: the destination's list of parts makes no sense",
                        step->series);
    return error ? error : adopt_version(step, page);
}

/* The indexes have the last word, for two names may have one hash. */
static int hear_dissenters(struct dio_step_view *step, const char *name,
                           const struct dio_locations *page)
{
    struct dio_variable variable = {name};
    int error = load_indexes(step, page->dissenters, page->dissenter_count);
    for (size_t i = 0; i < page->dissenter_count && !error; i++) {
        uint32_t rank = page->dissenters[i].rank;
        error = dio_variable_add(&variable, rank, &step->files[rank].index, NULL);
    }
    free(variable.tiles);
    return error;
}

struct progress {
    uint64_t visited, next_check;
    bool has_enough;
};

static int visit_page(struct dio_step_view *step, const struct dio_step_search *search,
                      const struct dio_locations *page, struct progress *progress)
{
    int error = 0;
    for (size_t done = 0; done < page->count && !error && !progress->has_enough;) {
        size_t count = dio_min(dio_min(page->count - done, LOADS_MAX),
                               progress->next_check - progress->visited);
        error = load_indexes(step, page->parts + done, count);
        for (size_t end = done + count; done < end && !error; done++) {
            uint32_t rank = page->parts[done].rank;
            error = search->visit(search->context, rank, &step->files[rank].index);
        }
        progress->visited += count;
        bool is_last = done == page->count && page->next_rank == page->writers;
        if (!error && !is_last && progress->visited == progress->next_check) {
            progress->has_enough = search->has_enough(search->context);
            progress->next_check *= 4;
        }
    }
    return error;
}

int dio_step_search(struct dio_step_view *step, struct dio_step_search search)
{
    struct progress progress = {.next_check = search.has_enough ? 1 : UINT64_MAX};
    for (struct dio_locations page = {0};; search.query.first_rank = page.next_rank) {
        int error = locate(step, &search.query, &page);
        if (!error && search.variable)
            error = hear_dissenters(step, search.variable, &page);
        error = error ? error : visit_page(step, &search, &page, &progress);
        if (error || progress.has_enough || page.next_rank == page.writers)
            return error;
    }
}

void dio_step_free(struct dio_step_view *step)
{
    if (step)
        forget_files(step);
    free(step);
}

static void keep(dart_client *client, struct dio_step_view *step)
{
    pthread_mutex_lock(&client->lock);
    struct dio_step_view *other = client->kept_step;
    client->kept_step = step;
    pthread_mutex_unlock(&client->lock);
    dio_step_free(other);
}

/* `step` if it is this one, or else an empty view in its place. */
static struct dio_step_view *renew(struct dio_step_view *step, dart_client *client,
                                   const char *series, uint64_t number)
{
    if (step && step->number == number && strcmp(step->series, series) == 0)
        return step;
    dio_step_free(step);
    size_t series_size = strlen(series) + 1;
    step = malloc(sizeof *step + series_size);
    if (step) {
        *step = (struct dio_step_view){client, number};
        memcpy(step->series, series, series_size);
    }
    return step;
}

int dio_with_step(dart_client *client, const char *series, uint64_t number,
                  int (*work)(struct dio_step_view *step, void *context), void *context)
{
    char normal[DIO_NAME_MAX_BYTES + 1];
    int error = dio_normalize(series, normal);
    error = error ? error : dio_enter(client);
    if (error)
        return error;
    struct dio_step_view *step =
        client->kept_step; /* this thread's alone, so nobody waits for it */
    client->kept_step = NULL;
    dio_leave_for_now(client, 0);
    step = renew(step, client, normal, number);
    if (!step)
        return dio_fail(-ENOMEM, "out of memory");
    int attempts = 0;
    do {
        step->is_current = false;
        error = work(step, context);
    } while (error == -ESTALE && ++attempts < ATTEMPTS_MAX);
    keep(client, step);
    return error;
}
