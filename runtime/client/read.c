/* The calls of dartio.h that ask the destination something: for a file, or about a series. */
#include "base/checksum.h"
#include "base/clock.h"
#include "base/system.h"
#include "client/client.h"
#include "client/step.h"
#include "core/name.h"

#include <errno.h>
#include <stdlib.h>

/* Another server may be slow to hear that the rank's last holder has just gone. */
#define CLAIM_PATIENCE_NS DIO_SECOND_NS

static int normalize(const char *name, char normal[DIO_NAME_MAX_BYTES + 1])
{
    const char *reason = "the name is NULL";
    int error = name ? dio_name_normalize(name, normal, &reason) : -EINVAL;
    return error ? dio_fail(error, "'%.200s': %s", name ? name : "", reason) : 0;
}

/* The checksum is of the caller's copy, so it covers all that may have touched the landing area. */
static void take_delivery(dart_client *client, const struct dio_landed *landed, uint8_t *data)
{
    uint8_t *place = data + landed->read_offset;
    dio_leave_with_news(client, 0);
    memcpy(place, client->landing + landed->start, landed->length);
    bool intact = dio_checksum(place, landed->length) == landed->checksum;
    pthread_mutex_lock(&client->lock);
    dio_client_return_landed(client->core, landed, intact);
}

/* Hold the lock. */
static int see_through(dart_client *client, struct dio_read *read, void *data)
{
    dio_client_start_read(client->core, read, dio_now_ns());
    client->waiting_readers++;
    while (read->stage != DIO_READ_FINISHED) {
        struct dio_landed landed;
        if (data && dio_read_take_landed(read, &landed))
            take_delivery(client, &landed, data);
        else
            dio_wait_for_change(client, DIO_NEVER);
    }
    client->waiting_readers--;
    struct dio_outcome outcome = dio_read_outcome(read);
    int error = outcome.error ? dio_explain(client, &outcome) : 0;
    free(read->reason);
    return error;
}

static int make_landing_area(dart_client *client)
{
    if (!client->landing)
        client->landing = dio_payload_map(dio_client_landing_bytes(client->core));
    return client->landing ? 0 : -ENOMEM;
}

int dio_ask(dart_client *client, const char *name, struct dio_read *read, void *data)
{
    char normal[DIO_NAME_MAX_BYTES + 1];
    int error = normalize(name, normal);
    error = error ? error : dio_enter(client);
    if (error)
        return error;
    read->name = normal;
    error = read->size_bytes > 0 ? make_landing_area(client) : 0;
    error = error ? error : see_through(client, read, data);
    read->name = NULL;
    return dio_leave(client, error);
}

int dart_size(dart_client *client, const char *name, uint64_t *size)
{
    if (!size)
        return dio_fail(-EINVAL, "there is nowhere to put the size");
    struct dio_read read = {.kind = DIO_FETCH_SIZE};
    int error = dio_ask(client, name, &read, NULL);
    if (!error)
        *size = read.answer.size_bytes;
    return error;
}

int dart_read(dart_client *client, const char *name, void *data, size_t size, uint64_t offset)
{
    if (!data && size > 0)
        return dio_fail(-EINVAL, "there is nowhere to put the data");
    if (offset > DIO_FILE_MAX_BYTES || size > DIO_FILE_MAX_BYTES - offset)
        return dio_fail(-ERANGE, "the read goes past 64 TiB, the end of any file");
    struct dio_read read = {.kind = DIO_FETCH_BYTES, .offset = offset, .size_bytes = size};
    return dio_ask(client, name, &read, data);
}

int dart_latest_step(dart_client *client, const char *series, uint64_t at_most, uint64_t *step,
                     uint32_t *writers)
{
    if (!step)
        return dio_fail(-EINVAL, "there is nowhere to put the step");
    struct dio_read read = {.kind = DIO_FETCH_LATEST_STEP, .at_most = at_most};
    int error = dio_ask(client, series, &read, NULL);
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

int dart_open_step(dart_client *client, const char *series, uint64_t step, dart_stream **stream)
{
    if (!client || !stream)
        return dio_fail(-EINVAL, "the client is NULL, or there is nowhere to put the stream");
    *stream = NULL;
    char normal[DIO_NAME_MAX_BYTES + 1];
    int error = normalize(series, normal);
    if (error)
        return error;
    struct dio_step_file_name name = dio_step_file_name(normal, step, client->settings.core.rank);
    error = check_identity(&client->settings, name.text);
    error = error ? error : claim_rank(client, name.text);
    error = error ? error : dart_open(client, name.text, stream);
    if (!error) {
        pthread_mutex_lock(&client->lock);
        dio_client_make_part((*stream)->core);
        pthread_mutex_unlock(&client->lock);
    }
    return error;
}
