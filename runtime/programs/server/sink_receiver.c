/* --to: blocks go over a link to a receiver, straight from where they lie. */
#include "base/clock.h"
#include "base/daemon.h"
#include "server/sink.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define CONNECT_NS (5 * DIO_SECOND_NS)

struct receiver_sink {
    struct sink sink;
    const char *contact_path;
    const struct dio_link_options *options;
    struct dio_sender *sender;
};

static struct receiver_sink *self_of(struct sink *sink)
{
    return DIO_CONTAINER(sink, struct receiver_sink, sink);
}

static void on_sent(void *sink, void *order)
{
    sink_finish(sink, order);
}

static void on_reply(void *sink, const struct dio_message *reply)
{
    sink_post_reply(sink, reply);
}

static int call(struct sink *sink)
{
    struct receiver_sink *self = self_of(sink);
    return dio_sender_connect(self->options, self->contact_path,
                              (struct dio_sender_hooks){on_sent, on_reply, sink},
                              dio_now_ns() + CONNECT_NS, &self->sender);
}

static void hang_up(struct sink *sink, bool orderly)
{
    dio_sender_close(self_of(sink)->sender, orderly);
}

static int begin(struct sink *sink, struct envelope *order)
{
    return dio_sender_send(self_of(sink)->sender, &order->message, order->payload, order);
}

static int pump(struct sink *sink)
{
    return dio_sender_pump(self_of(sink)->sender);
}

static void watch(struct sink *sink, struct pollfd watched[DIO_SENDER_WATCHED])
{
    dio_sender_watch(self_of(sink)->sender, watched);
}

static uint64_t identity(struct sink *sink)
{
    struct dio_contact contact;
    dio_contact_read(self_of(sink)->contact_path, DIO_ROLE_RECEIVER, &contact);
    uint64_t found = contact.credentials.identity;
    dio_contact_free(&contact);
    return found;
}

static void destroy(struct sink *sink)
{
    free(sink->name);
    free(self_of(sink));
}

struct sink *sink_to_receiver(const char *contact_path, const struct dio_link_options *options)
{
    struct dio_contact contact;
    int error = dio_contact_read(contact_path, DIO_ROLE_RECEIVER, &contact);
    dio_contact_free(&contact);
    if (error && error != -ENOENT) /* the receiver may start later, but this would never do */
        dio_die(2);
    struct receiver_sink *self = dio_must_allocate(sizeof *self);
    self->sink =
        (struct sink){.connect = call, hang_up, begin, pump, watch, identity, NULL, destroy};
    dio_must(asprintf(&self->sink.name, "the receiver of %s", contact_path), "asprintf");
    self->sink.is_remote = true;
    self->contact_path = contact_path;
    self->options = options;
    return &self->sink;
}
