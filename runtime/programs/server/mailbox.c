#include "server/mailbox.h"

#include "base/daemon.h"
#include "base/system.h"
#include "server/client_memory.h"

#include <stdlib.h>
#include <string.h>

void mailbox_init(struct dio_queue *mailbox)
{
    dio_queue_init(mailbox, dio_must_open_event());
}

void mailbox_destroy(struct dio_queue *mailbox)
{
    envelopes_discard(&mailbox->items);
    dio_close(&mailbox->event);
}

struct envelope *envelope_copy(struct envelope envelope)
{
    const char *text = envelope.message.text ? envelope.message.text : "";
    size_t text_size = strlen(text) + 1;
    struct envelope *copy = dio_must_allocate(sizeof *copy + text_size);
    *copy = envelope;
    copy->message.text = memcpy(copy + 1, text, text_size);
    dio_list_init(&copy->in_queue);
    return copy;
}

bool mailbox_post(struct dio_queue *mailbox, struct envelope envelope)
{
    return dio_queue_push(mailbox, &envelope_copy(envelope)->in_queue);
}

void mailbox_collect(struct dio_queue *mailbox, struct dio_list *queue)
{
    dio_event_clear(mailbox->event);
    dio_queue_take_all(mailbox, queue);
}

void envelope_discard(struct envelope *envelope)
{
    dio_list_remove(&envelope->in_queue);
    client_memory_release(envelope->client_memory);
    free(envelope);
}

void envelopes_discard(struct dio_list *queue)
{
    dio_list_each (envelope, queue, struct envelope, in_queue)
        envelope_discard(envelope);
}
