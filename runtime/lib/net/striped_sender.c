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

struct packet {
    struct dio_list in_striped;
    uint64_t turn;
    struct dio_message message;
    const uint8_t *payload;
    void *token;
    char text[];
};

struct stripe {
    struct dio_striped_sender *striped;
    struct dio_channel *channel;
    pthread_t thread;
};

struct dio_striped_sender {
    uint64_t heartbeat_interval_ns;
    int event;       /* for the poster: a packet has been taken or sent, or a stream has failed */
    int abort_event; /* for the stripes: stop waiting for your sockets */

    pthread_mutex_t lock;
    pthread_cond_t posted, ended;
    struct dio_list waiting, sent;
    uint64_t posted_count, taken_count;
    uint32_t running;
    bool stopping;
    int error;

    uint32_t count;
    struct stripe each[];
};

int dio_link_queue(struct dio_channel *channel, const struct dio_message *message,
                   const uint8_t *payload)
{
    int error = dio_channel_queue(channel, message);
    if (!error && message->type == DIO_EXTENT)
        dio_channel_attach(channel, payload, message->extent.encoded_length);
    return error;
}

static int write_out(struct stripe *stripe, const struct dio_message *message,
                     const uint8_t *payload)
{
    int error = dio_link_queue(stripe->channel, message, payload);
    while (!error && (error = dio_channel_flush(stripe->channel)) == -EAGAIN) {
        struct pollfd watched[] = {{stripe->channel->socket, POLLOUT},
                                   {stripe->striped->abort_event, POLLIN}};
        dio_poll_until(watched, DIO_COUNT(watched), DIO_NEVER);
        error = watched[1].revents ? -ECANCELED : 0;
    }
    return error;
}

static bool is_full(const struct dio_striped_sender *striped)
{
    return striped->posted_count - striped->taken_count >= striped->count;
}

/* Returns NULL if it is time for a heartbeat, or else to leave. */
static struct packet *take(struct dio_striped_sender *striped, bool *leaving)
{
    uint64_t heartbeat_ns = dio_now_ns() + striped->heartbeat_interval_ns;
    pthread_mutex_lock(&striped->lock);
    while (dio_list_empty(&striped->waiting) && !striped->stopping &&
           dio_cond_wait_until(&striped->posted, &striped->lock, heartbeat_ns))
        continue;
    struct packet *packet = dio_list_first(&striped->waiting, struct packet, in_striped);
    if (packet) {
        if (is_full(striped))
            dio_event_signal(striped->event);
        dio_list_remove(&packet->in_striped);
        striped->taken_count++;
    }
    *leaving = !packet && striped->stopping;
    pthread_mutex_unlock(&striped->lock);
    return packet;
}

static int deliver(struct stripe *stripe, struct packet *packet)
{
    int error =
        dio_channel_queue(stripe->channel, &(struct dio_message){DIO_PERMIT, .turn = packet->turn});
    error = error ? error : write_out(stripe, &packet->message, packet->payload);
    if (error || packet->message.type != DIO_EXTENT) {
        free(packet);
        return error;
    }
    pthread_mutex_lock(&stripe->striped->lock);
    dio_list_move_to_end(&stripe->striped->sent, &packet->in_striped);
    pthread_mutex_unlock(&stripe->striped->lock);
    dio_event_signal(stripe->striped->event);
    return 0;
}

static void *run(void *argument)
{
    struct stripe *stripe = argument;
    struct dio_striped_sender *striped = stripe->striped;
    int error = 0;
    for (bool leaving = false; !error && !leaving;) {
        struct packet *packet = take(striped, &leaving);
        struct dio_message sign = {leaving ? DIO_LEAVE : DIO_HEARTBEAT};
        error = packet ? deliver(stripe, packet) : write_out(stripe, &sign, NULL);
    }
    pthread_mutex_lock(&striped->lock);
    striped->error = striped->error ? striped->error : error;
    striped->running--;
    pthread_cond_signal(&striped->ended);
    pthread_mutex_unlock(&striped->lock);
    dio_event_signal(striped->event);
    return NULL;
}

struct dio_striped_sender *dio_striped_sender_start(struct dio_channel *channels, uint32_t count,
                                                    uint64_t timeout_ns)
{
    struct dio_striped_sender *striped =
        dio_must_allocate(sizeof *striped + count * sizeof *striped->each);
    striped->heartbeat_interval_ns = timeout_ns / HEARTBEATS_PER_TIMEOUT;
    striped->event = dio_must_open_event();
    striped->abort_event = dio_must_open_event();
    striped->count = striped->running = count;
    pthread_mutex_init(&striped->lock, NULL);
    dio_cond_init(&striped->posted);
    dio_cond_init(&striped->ended);
    dio_list_init(&striped->waiting);
    dio_list_init(&striped->sent);
    for (uint32_t i = 0; i < count; i++) {
        striped->each[i] = (struct stripe){striped, &channels[i]};
        striped->each[i].thread = dio_must_start_thread("stripe", run, &striped->each[i]);
    }
    return striped;
}

bool dio_striped_sender_stop(struct dio_striped_sender *striped, bool orderly)
{
    uint64_t deadline_ns = dio_now_ns() + FAREWELL_NS;
    pthread_mutex_lock(&striped->lock);
    striped->stopping = true;
    pthread_cond_broadcast(&striped->posted);
    while (orderly && striped->running > 0 &&
           dio_cond_wait_until(&striped->ended, &striped->lock, deadline_ns))
        continue;
    pthread_mutex_unlock(&striped->lock);
    dio_event_signal(striped->abort_event);
    for (uint32_t i = 0; i < striped->count; i++)
        pthread_join(striped->each[i].thread, NULL);

    bool complete = orderly && !striped->error;
    dio_list_move_all(&striped->sent, &striped->waiting);
    dio_list_each (packet, &striped->sent, struct packet, in_striped)
        free(packet);
    dio_close(&striped->event);
    dio_close(&striped->abort_event);
    pthread_cond_destroy(&striped->posted);
    pthread_cond_destroy(&striped->ended);
    pthread_mutex_destroy(&striped->lock);
    free(striped);
    return complete;
}

void dio_striped_sender_post(struct dio_striped_sender *striped, const struct dio_message *message,
                             const uint8_t *payload, void *token)
{
    const char *text = message->text ? message->text : "";
    size_t text_size = strlen(text) + 1;
    struct packet *packet = dio_must_allocate(sizeof *packet + text_size);
    *packet = (struct packet){.message = *message, payload, token};
    packet->message.text = memcpy(packet->text, text, text_size);
    dio_list_init(&packet->in_striped);
    pthread_mutex_lock(&striped->lock);
    packet->turn = striped->posted_count++;
    dio_list_move_to_end(&striped->waiting, &packet->in_striped);
    pthread_mutex_unlock(&striped->lock);
    pthread_cond_signal(&striped->posted);
}

int dio_striped_sender_collect(struct dio_striped_sender *striped,
                               const struct dio_sender_hooks *hooks)
{
    struct dio_list sent;
    dio_list_init(&sent);
    dio_event_clear(striped->event);
    pthread_mutex_lock(&striped->lock);
    dio_list_move_all(&sent, &striped->sent);
    int status = !striped->error && is_full(striped) ? -EAGAIN : striped->error;
    pthread_mutex_unlock(&striped->lock);
    dio_list_each (packet, &sent, struct packet, in_striped) {
        if (hooks->sent)
            hooks->sent(hooks->context, packet->token);
        free(packet);
    }
    return status;
}

int dio_striped_sender_event(const struct dio_striped_sender *striped)
{
    return striped->event;
}
