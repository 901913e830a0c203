#include "net/striped_sender.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/system.h"
#include "core/list.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define FAREWELL_NS DIO_SECOND_NS

enum {
    HEARTBEATS_PER_TIMEOUT = 8
};

struct parcel {
    struct dio_list in_lanes;
    uint64_t turn;
    struct dio_message message;
    const uint8_t *payload;
    void *token;
    char text[];
};

struct lane {
    struct dio_lanes *lanes;
    struct dio_channel *channel;
    pthread_t thread;
};

struct dio_lanes {
    uint64_t heartbeat_interval_ns;
    int bell;       /* for the poster: a parcel has been taken or sent, or a stream has failed */
    int abort_bell; /* for the lanes: stop waiting for your sockets */

    pthread_mutex_t lock;
    pthread_cond_t posted, ended;
    struct dio_list waiting, sent;
    uint64_t posted_count, taken_count;
    uint32_t running;
    bool stopping;
    int error;

    uint32_t count;
    struct lane each[];
};

int dio_link_queue(struct dio_channel *channel, const struct dio_message *message,
                   const uint8_t *payload)
{
    int error = dio_channel_queue(channel, message);
    if (!error && message->type == DIO_EXTENT)
        dio_channel_attach(channel, payload, message->extent.encoded_length);
    return error;
}

static int write_out(struct lane *lane, const struct dio_message *message, const uint8_t *payload)
{
    int error = dio_link_queue(lane->channel, message, payload);
    while (!error && (error = dio_channel_flush(lane->channel)) == -EAGAIN) {
        struct pollfd watched[] = {{lane->channel->socket, POLLOUT},
                                   {lane->lanes->abort_bell, POLLIN}};
        dio_poll_until(watched, DIO_COUNT(watched), DIO_NEVER);
        error = watched[1].revents ? -ECANCELED : 0;
    }
    return error;
}

static bool is_full(const struct dio_lanes *lanes)
{
    return lanes->posted_count - lanes->taken_count >= lanes->count;
}

/* Returns NULL if it is time for a heartbeat, or else to leave. */
static struct parcel *take(struct dio_lanes *lanes, bool *leaving)
{
    uint64_t heartbeat_ns = dio_now_ns() + lanes->heartbeat_interval_ns;
    pthread_mutex_lock(&lanes->lock);
    while (dio_list_empty(&lanes->waiting) && !lanes->stopping &&
           dio_cond_wait_until(&lanes->posted, &lanes->lock, heartbeat_ns))
        continue;
    struct parcel *parcel = dio_list_first(&lanes->waiting, struct parcel, in_lanes);
    if (parcel) {
        if (is_full(lanes))
            dio_bell_ring(lanes->bell);
        dio_list_remove(&parcel->in_lanes);
        lanes->taken_count++;
    }
    *leaving = !parcel && lanes->stopping;
    pthread_mutex_unlock(&lanes->lock);
    return parcel;
}

static int deliver(struct lane *lane, struct parcel *parcel)
{
    int error =
        dio_channel_queue(lane->channel, &(struct dio_message){DIO_TURN, .turn = parcel->turn});
    error = error ? error : write_out(lane, &parcel->message, parcel->payload);
    if (error || parcel->message.type != DIO_EXTENT) {
        free(parcel);
        return error;
    }
    pthread_mutex_lock(&lane->lanes->lock);
    dio_list_move_to_end(&lane->lanes->sent, &parcel->in_lanes);
    pthread_mutex_unlock(&lane->lanes->lock);
    dio_bell_ring(lane->lanes->bell);
    return 0;
}

static void *run(void *argument)
{
    struct lane *lane = argument;
    struct dio_lanes *lanes = lane->lanes;
    int error = 0;
    for (bool leaving = false; !error && !leaving;) {
        struct parcel *parcel = take(lanes, &leaving);
        struct dio_message sign = {leaving ? DIO_LEAVE : DIO_HEARTBEAT};
        error = parcel ? deliver(lane, parcel) : write_out(lane, &sign, NULL);
    }
    pthread_mutex_lock(&lanes->lock);
    lanes->error = lanes->error ? lanes->error : error;
    lanes->running--;
    pthread_cond_signal(&lanes->ended);
    pthread_mutex_unlock(&lanes->lock);
    dio_bell_ring(lanes->bell);
    return NULL;
}

struct dio_lanes *dio_lanes_start(struct dio_channel *channels, uint32_t count, uint64_t timeout_ns)
{
    struct dio_lanes *lanes = dio_must_allocate(sizeof *lanes + count * sizeof *lanes->each);
    lanes->heartbeat_interval_ns = timeout_ns / HEARTBEATS_PER_TIMEOUT;
    lanes->bell = dio_must(dio_bell_open(), "eventfd");
    lanes->abort_bell = dio_must(dio_bell_open(), "eventfd");
    lanes->count = lanes->running = count;
    pthread_mutex_init(&lanes->lock, NULL);
    dio_cond_init(&lanes->posted);
    dio_cond_init(&lanes->ended);
    dio_list_init(&lanes->waiting);
    dio_list_init(&lanes->sent);
    for (uint32_t i = 0; i < count; i++) {
        lanes->each[i] = (struct lane){lanes, &channels[i]};
        if (dio_thread_start(&lanes->each[i].thread, "lane", run, &lanes->each[i]) != 0)
            dio_die(1);
    }
    return lanes;
}

bool dio_lanes_stop(struct dio_lanes *lanes, bool orderly)
{
    uint64_t deadline_ns = dio_now_ns() + FAREWELL_NS;
    pthread_mutex_lock(&lanes->lock);
    lanes->stopping = true;
    pthread_cond_broadcast(&lanes->posted);
    while (orderly && lanes->running > 0 &&
           dio_cond_wait_until(&lanes->ended, &lanes->lock, deadline_ns))
        continue;
    pthread_mutex_unlock(&lanes->lock);
    dio_bell_ring(lanes->abort_bell);
    for (uint32_t i = 0; i < lanes->count; i++)
        pthread_join(lanes->each[i].thread, NULL);

    bool complete = orderly && !lanes->error;
    dio_list_move_all(&lanes->sent, &lanes->waiting);
    dio_list_each (parcel, &lanes->sent, struct parcel, in_lanes)
        free(parcel);
    dio_close(&lanes->bell);
    dio_close(&lanes->abort_bell);
    pthread_cond_destroy(&lanes->posted);
    pthread_cond_destroy(&lanes->ended);
    pthread_mutex_destroy(&lanes->lock);
    free(lanes);
    return complete;
}

void dio_lanes_post(struct dio_lanes *lanes, const struct dio_message *message,
                    const uint8_t *payload, void *token)
{
    const char *text = message->text ? message->text : "";
    size_t text_size = strlen(text) + 1;
    struct parcel *parcel = dio_must_allocate(sizeof *parcel + text_size);
    *parcel = (struct parcel){.message = *message, payload, token};
    parcel->message.text = memcpy(parcel->text, text, text_size);
    dio_list_init(&parcel->in_lanes);
    pthread_mutex_lock(&lanes->lock);
    parcel->turn = lanes->posted_count++;
    dio_list_move_to_end(&lanes->waiting, &parcel->in_lanes);
    pthread_mutex_unlock(&lanes->lock);
    pthread_cond_signal(&lanes->posted);
}

int dio_lanes_collect(struct dio_lanes *lanes, const struct dio_sender_hooks *hooks)
{
    struct dio_list sent;
    dio_list_init(&sent);
    dio_bell_silence(lanes->bell);
    pthread_mutex_lock(&lanes->lock);
    dio_list_move_all(&sent, &lanes->sent);
    int status = !lanes->error && is_full(lanes) ? -EAGAIN : lanes->error;
    pthread_mutex_unlock(&lanes->lock);
    dio_list_each (parcel, &sent, struct parcel, in_lanes) {
        if (hooks->sent)
            hooks->sent(hooks->context, parcel->token);
        free(parcel);
    }
    return status;
}

int dio_lanes_bell(const struct dio_lanes *lanes)
{
    return lanes->bell;
}
