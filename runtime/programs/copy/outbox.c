#include "copy/outbox.h"

#include "base/checksum.h"
#include "base/daemon.h"
#include "base/system.h"

#include <stdlib.h>
#include <string.h>

static void prepare(void *done, struct dio_list *task)
{
    struct packet *packet = DIO_CONTAINER(task, struct packet, in_outbox);
    struct dio_message *message = &packet->message;
    int error = 0;
    if (message->type == DIO_COMMIT)
        error = source_confirm(packet->source);
    if (message->type == DIO_EXTENT) {
        struct dio_extent *extent = &message->extent;
        error = source_read(packet->source, packet->payload, extent->length, extent->offset);
        extent->checksum = error ? 0 : dio_checksum(packet->payload, extent->length);
    }
    if (error)
        *message = (struct dio_message){DIO_ABORT, message->stream};
    dio_queue_push(done, task);
}

void outbox_open(struct outbox *outbox, size_t block_count, int event)
{
    *outbox = (struct outbox){.memory = dio_payload_map(block_count * COPY_BLOCK_BYTES),
                              .block_count = block_count};
    if (!outbox->memory)
        dio_die(1);
    outbox->free_blocks = dio_must_allocate(block_count * sizeof *outbox->free_blocks);
    for (; outbox->free_count < block_count; outbox->free_count++)
        outbox->free_blocks[outbox->free_count] =
            outbox->memory + outbox->free_count * COPY_BLOCK_BYTES;
    dio_list_init(&outbox->ready);
    dio_list_init(&outbox->taken);
    dio_queue_init(&outbox->read, event);
    outbox->reader = dio_must_create_thread_pool("read", 1, prepare, &outbox->read);
}

void outbox_close(struct outbox *outbox)
{
    outbox_clear(outbox);
    dio_thread_pool_destroy(outbox->reader);
    free(outbox->free_blocks);
    dio_payload_unmap(outbox->memory, outbox->block_count * COPY_BLOCK_BYTES);
}

bool outbox_is_full(const struct outbox *outbox)
{
    return outbox->free_count == 0;
}

void outbox_post(struct outbox *outbox, const struct dio_message *message, struct source *source)
{
    const char *text = message->text ? message->text : "";
    size_t text_bytes = strlen(text) + 1;
    struct packet *packet = dio_must_allocate(sizeof *packet + text_bytes);
    dio_list_init(&packet->in_outbox);
    packet->message = *message;
    packet->message.text = memcpy(packet->text, text, text_bytes);
    packet->source = source ? source_hold(source) : NULL;
    if (message->type == DIO_EXTENT)
        packet->payload = outbox->free_blocks[--outbox->free_count];
    dio_thread_pool_submit(outbox->reader, &packet->in_outbox);
}

struct packet *outbox_take(struct outbox *outbox)
{
    dio_queue_take_all(&outbox->read, &outbox->ready);
    struct packet *packet = dio_list_first(&outbox->ready, struct packet, in_outbox);
    if (packet)
        dio_list_move_to_end(&outbox->taken, &packet->in_outbox);
    return packet;
}

void outbox_drop(struct outbox *outbox, struct packet *packet)
{
    if (packet->payload)
        outbox->free_blocks[outbox->free_count++] = packet->payload;
    dio_list_remove(&packet->in_outbox);
    source_release(packet->source);
    free(packet);
}

void outbox_clear(struct outbox *outbox)
{
    dio_list_move_all(&outbox->taken, &outbox->ready);
    dio_thread_pool_wait(outbox->reader);
    dio_queue_take_all(&outbox->read, &outbox->taken);
    dio_list_each (packet, &outbox->taken, struct packet, in_outbox)
        outbox_drop(outbox, packet);
}
