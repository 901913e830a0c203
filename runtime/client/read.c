/* The calls of dartio.h that ask the destination for a file. */
#include "base/clock.h"
#include "base/copy.h"
#include "client/client.h"
#include "core/name.h"

#include <errno.h>
#include <stdlib.h>

int dio_normalize(const char *name, char normal[DIO_NAME_MAX_BYTES + 1])
{
    const char *reason = "the name is NULL";
    int error = name ? dio_name_normalize(name, normal, &reason) : -EINVAL;
    return error ? dio_fail(error, "'%.200s': %s", name ? name : "", reason) : 0;
}

/* The checksum is of what was copied, so it covers all that may have touched the landing area. */
static void take_delivery(dart_client *client, const struct dio_landed *landed, uint8_t *data)
{
    dio_leave_with_news(client, 0);
    struct dio_hasher hasher;
    dio_hasher_reset(&hasher);
    dio_copy_and_hash(data + landed->read_offset, client->memory.landing + landed->start,
                      landed->length, &hasher);
    bool intact = dio_hasher_checksum(&hasher) == landed->checksum;
    pthread_mutex_lock(&client->lock);
    dio_client_return_landed(client->core, landed, intact);
}

/* These hold the lock. A delivery drops it, so after one nothing is known of the other requests. */
static bool take_any_delivery(dart_client *client, struct dio_request *requests, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct dio_landed landed;
        if (requests[i].data && dio_read_take_landed(&requests[i].read, &landed)) {
            take_delivery(client, &landed, requests[i].data);
            return true;
        }
    }
    return false;
}

bool dio_deliver_for_suspended(dart_client *client)
{
    for (struct dio_suspension *call = client->python.suspended; call; call = call->outer) {
        if (call->client != client)
            continue;
        call->is_being_served = true;
        bool has_delivered = take_any_delivery(client, call->requests, call->count);
        call->is_being_served = false;
        if (has_delivered) {
            pthread_cond_broadcast(&client->changed);
            return true;
        }
    }
    return false;
}

static int see_through(dart_client *client, struct dio_request *requests, size_t count)
{
    for (size_t i = 0; i < count; i++)
        dio_client_start_read(client->core, &requests[i].read, dio_now_ns());
    client->waiting_readers++;
    int error = 0;
    for (size_t first = 0; first < count && !error;) {
        if (requests[first].read.stage == DIO_READ_FINISHED)
            first++;
        else if (dio_signals_are_due(client) ||
                 !take_any_delivery(client, requests + first, count - first))
            error = dio_wait_or_be_interrupted(client, requests + first, count - first);
    }
    client->waiting_readers--;
    for (size_t i = 0; i < count && error; i++)
        dio_client_cancel_read(client->core, &requests[i].read);
    return error;
}

/* An interruption comes first, for a caller may retry after other errors. */
static int conclude(dart_client *client, struct dio_request *requests, size_t count, int error)
{
    for (size_t i = 0; i < count; i++) {
        struct dio_outcome outcome = dio_read_outcome(&requests[i].read);
        if (outcome.error && !error)
            error = dio_explain(client, &outcome);
        free(requests[i].read.reason);
    }
    return error;
}

static int make_landing_area(dart_client *client, const struct dio_request *requests, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (requests[i].read.size_bytes > 0)
            return dio_memory_map_landing(&client->memory);
    }
    return 0;
}

int dio_ask_all(dart_client *client, struct dio_request *requests, size_t count)
{
    int error = dio_enter(client);
    if (error)
        return error;
    error = make_landing_area(client, requests, count);
    if (!error)
        error = conclude(client, requests, count, see_through(client, requests, count));
    return dio_leave(client, error);
}

int dio_request_init(struct dio_request *request, const char *name, struct dio_read read,
                     void *data)
{
    request->read = read;
    request->read.name = request->name;
    request->data = data;
    return dio_normalize(name, request->name);
}

int dio_ask(dart_client *client, const char *name, struct dio_read *read, void *data)
{
    struct dio_request request;
    int error = dio_request_init(&request, name, *read, data);
    error = error ? error : dio_ask_all(client, &request, 1);
    read->answer = request.read.answer;
    return error;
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
