#include "copy/outbox.h"

#include "base/checksum.h"
#include "base/daemon.h"
#include "base/system.h"

#include <stdlib.h>
#include <string.h>

static void prepare(struct dio_list *chore)
{
    struct parcel *parcel = DIO_CONTAINER(chore, struct parcel, in_outbox);
    struct dio_message *message = &parcel->message;
    int error = 0;
    if (message->type == DIO_COMMIT)
        error = source_confirm(parcel->source);
    if (message->type == DIO_EXTENT) {
        struct dio_extent *extent = &message->extent;
        error = source_read(parcel->source, parcel->payload, extent->length, extent->offset);
        extent->checksum = error ? 0 : dio_checksum(parcel->payload, extent->length);
    }
    if (error)
        *message = (struct dio_message){DIO_ABORT, message->stream};
}

void outbox_open(struct outbox *outbox, size_t block_count, int bell)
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
    worker_start(&outbox->reader, "read", prepare, bell);
}

void outbox_close(struct outbox *outbox)
{
    outbox_clear(outbox);
    worker_stop(&outbox->reader);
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
    struct parcel *parcel = dio_must_allocate(sizeof *parcel + text_bytes);
    dio_list_init(&parcel->in_outbox);
    parcel->message = *message;
    parcel->message.text = memcpy(parcel->text, text, text_bytes);
    parcel->source = source ? source_hold(source) : NULL;
    if (message->type == DIO_EXTENT)
        parcel->payload = outbox->free_blocks[--outbox->free_count];
    worker_post(&outbox->reader, &parcel->in_outbox);
}

struct parcel *outbox_take(struct outbox *outbox)
{
    worker_collect(&outbox->reader, &outbox->ready);
    struct parcel *parcel = dio_list_first(&outbox->ready, struct parcel, in_outbox);
    if (parcel)
        dio_list_move_to_end(&outbox->taken, &parcel->in_outbox);
    return parcel;
}

void outbox_drop(struct outbox *outbox, struct parcel *parcel)
{
    if (parcel->payload)
        outbox->free_blocks[outbox->free_count++] = parcel->payload;
    dio_list_remove(&parcel->in_outbox);
    source_release(parcel->source);
    free(parcel);
}

void outbox_clear(struct outbox *outbox)
{
    dio_list_move_all(&outbox->taken, &outbox->ready);
    worker_collect_all(&outbox->reader, &outbox->taken);
    dio_list_each (parcel, &outbox->taken, struct parcel, in_outbox)
        outbox_drop(outbox, parcel);
}
