/* The calls of dartio.h that write a step of a series, and find the one to restart from. */
#include "client/series.h"

#include "base/clock.h"
#include "client/step.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Another server may be slow to hear that the rank's last holder has just gone. */
#define CLAIM_PATIENCE_NS DIO_SECOND_NS

/* With every file saved, dart_finalize waits no longer than this for a server. */
#define END_PATIENCE_NS (5 * DIO_SECOND_NS)

/* What a client does only once for each series. */
enum milestone {
    HAS_ASKED = 1,
    HAS_JOINED = 2,
};

struct known_series {
    struct dio_list in_client;
    unsigned milestones;
    struct dio_part_history parts;
    char name[];
};

/* Hold the lock. The one last used is the first in the list. */
static struct known_series *find(dart_client *client, const char *name)
{
    dio_list_each (series, &client->known_series, struct known_series, in_client) {
        if (strcmp(series->name, name) == 0) {
            dio_list_move_after(&client->known_series, &series->in_client);
            return series;
        }
    }
    return NULL;
}

static int has_reached(dart_client *client, const char *name, enum milestone milestone, bool *has)
{
    int error = dio_enter(client);
    if (error)
        return error;
    const struct known_series *series = find(client, name);
    *has = series && series->milestones & milestone;
    return dio_leave_for_now(client, 0);
}

/* Without memory it is reached again, which does no harm. */
static void reach(dart_client *client, const char *name, enum milestone milestone)
{
    pthread_mutex_lock(&client->lock);
    struct known_series *series = find(client, name);
    if (!series && (series = calloc(1, sizeof *series + strlen(name) + 1))) {
        memcpy(series->name, name, strlen(name));
        dio_list_init(&series->in_client);
        dio_part_history_init(&series->parts);
        dio_list_move_after(&client->known_series, &series->in_client);
    }
    if (series)
        series->milestones |= milestone;
    pthread_mutex_unlock(&client->lock);
}

void dio_known_series_free(dart_client *client)
{
    dio_list_each (series, &client->known_series, struct known_series, in_client)
        free(series);
}

/* The ranks of a run agree on their first answer. Later ones are fresh, for a program that polls.
 */
int dart_latest_step(dart_client *client, const char *series, uint64_t at_most, uint64_t *step,
                     uint32_t *writers)
{
    if (!step)
        return dio_fail(-EINVAL, "there is nowhere to put the step");
    char normal[DIO_NAME_MAX_BYTES + 1];
    bool has_asked = false;
    int error = dio_normalize(series, normal);
    error = error ? error : has_reached(client, normal, HAS_ASKED, &has_asked);
    if (error)
        return error;
    const struct dio_settings *settings = &client->settings;
    struct dio_read read = {.kind = DIO_FETCH_LATEST_STEP,
                            .at_most = at_most,
                            .is_agreed = !has_asked && settings->knows_run};
    error = dio_ask(client, normal, &read, NULL);
    if (read.is_agreed && (!error || error == -ENOENT))
        reach(client, normal, HAS_ASKED);
    if (error)
        return error;
    *step = read.answer.step;
    if (writers)
        *writers = read.answer.writers;
    return 0;
}

static int claim_rank(dart_client *client, const char *name)
{
    int error = dio_enter(client);
    if (error || dio_leave_for_now(client, dio_client_has_claim(client->core)))
        return error;
    uint64_t deadline_ns = dio_now_ns() + CLAIM_PATIENCE_NS;
    while ((error = dio_ask(client, name, &(struct dio_read){DIO_FETCH_CLAIM}, NULL)) == -EEXIST &&
           dio_now_ns() < deadline_ns)
        dio_sleep_until(dio_now_ns() + CLAIM_PATIENCE_NS / 10);
    return error;
}

static int join_run(dart_client *client, const char *series, uint64_t step)
{
    bool has_joined = false;
    int error = has_reached(client, series, HAS_JOINED, &has_joined);
    if (error || has_joined)
        return error;
    error = dio_ask(client, series, &(struct dio_read){DIO_FETCH_JOIN_RUN, .at_most = step}, NULL);
    if (!error)
        reach(client, series, HAS_JOINED);
    return error;
}

static int check_identity(const struct dio_settings *settings, const char *name)
{
    if (!settings->knows_ranks)
        return dio_fail(-EINVAL,
                        "%s: nothing says how many ranks there are, or it says too few for this "
                        "one; give the option ranks, or DARTIO_RANKS",
                        name);
    if (!settings->knows_run)
        return dio_fail(-EINVAL,
                        "%s: nothing names this launch, so its parts could be mixed with a crashed "
                        "one's; give all its ranks the option run, or DARTIO_RUN, with a value "
                        "that is new for each launch, like $(date +%%s%%N)",
                        name);
    return 0;
}

/* The server hears of a stream only once it has been written to or closed. */
static void add_to_history(dart_stream *stream, const char *name, uint64_t step)
{
    pthread_mutex_lock(&stream->client->lock);
    struct known_series *series = find(stream->client, name);
    if (series)
        dio_part_history_add(&series->parts, stream->core, step);
    pthread_mutex_unlock(&stream->client->lock);
}

int dart_open_step(dart_client *client, const char *series, uint64_t step, dart_stream **stream)
{
    if (!client || !stream)
        return dio_fail(-EINVAL, "the client is NULL, or there is nowhere to put the stream");
    *stream = NULL;
    char normal[DIO_NAME_MAX_BYTES + 1];
    int error = dio_normalize(series, normal);
    if (error)
        return error;
    const struct dio_client_config *config = &client->settings.core;
    struct dio_step_file_name name = dio_step_file_name(normal, step, config->rank);
    error = check_identity(&client->settings, name.text);
    error = error ? error : claim_rank(client, name.text);
    error = error ? error : join_run(client, normal, step);
    struct dio_writer writer = {config->run, config->rank, config->ranks};
    error = error ? error : dio_stream_open(client, name.text, &writer, stream);
    if (!error)
        add_to_history(*stream, normal, step);
    return error;
}

/* Ending. */

static size_t start_ending(dart_client *client, struct dio_read **reads)
{
    size_t count = 0, room = 0;
    dio_list_each (series, &client->known_series, struct known_series, in_client)
        room++;
    *reads = room > 0 ? calloc(room, sizeof **reads) : NULL;
    dio_list_each (series, &client->known_series, struct known_series, in_client) {
        if (!*reads || !(series->milestones & HAS_JOINED))
            continue;
        struct dio_read *read = &(*reads)[count++];
        *read = (struct dio_read){DIO_FETCH_END_RUN, series->name,
                                  .at_most = series->parts.settled_end};
        dio_client_start_read(client->core, read, dio_now_ns());
    }
    return count;
}

/* A failure loses no data. Followers get every step, and then hear that the run has died. */
void dio_end_runs(dart_client *client)
{
    struct dio_read *reads = NULL;
    size_t count = client->settings.core.rank == 0 ? start_ending(client, &reads) : 0;
    int error = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t deadline_ns = dio_now_ns() + END_PATIENCE_NS;
        while (!error && reads[i].stage != DIO_READ_FINISHED)
            error = dio_wait_until_or_be_interrupted(client, deadline_ns);
        dio_client_cancel_read(client->core, &reads[i]);
        free(reads[i].reason);
    }
    free(reads);
}
