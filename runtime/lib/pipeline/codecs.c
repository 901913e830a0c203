#include "pipeline/codecs.h"

#include "base/error.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

void dio_scratch_free(struct dio_scratch *scratch)
{
    for (size_t i = 0; i < DIO_COUNT(scratch->rooms); i++)
        free(scratch->rooms[i]);
    *scratch = (struct dio_scratch){0};
}

int dio_scratch_fit(struct dio_scratch *scratch, size_t block_bytes)
{
    if (block_bytes <= scratch->room_bytes)
        return 0;
    dio_scratch_free(scratch);
    for (size_t i = 0; i < DIO_COUNT(scratch->rooms); i++) {
        scratch->rooms[i] = calloc(1, block_bytes);
        if (!scratch->rooms[i])
            return dio_fail(-ENOMEM, "out of memory");
    }
    scratch->room_bytes = block_bytes;
    return 0;
}

static uint8_t *room_other_than(struct dio_scratch *scratch, const uint8_t *a, const uint8_t *b)
{
    uint8_t **room = scratch->rooms;
    while (*room == a || *room == b)
        room++;
    return *room;
}

/* Applies the operator if the block's `codec` lacks it, and otherwise undoes it. */
static int run_hook(const struct dio_codecs *codecs, size_t index, struct dio_block *block,
                    uint8_t *room, size_t room_bytes)
{
    const struct dio_operator *which = codecs->at[index];
    bool undoes = block->codec & dio_operator_bit(index);
    dart_complaint complaint = {""};
    size_t size = room_bytes;
    int result = (undoes ? which->hooks->decode : which->hooks->encode)(
        which->state, block->bytes, block->length, room, &size, &complaint);
    if (result == -ENOSPC && !undoes)
        return 0;
    if (result != 0)
        return dio_operator_result(which, result, &complaint);
    if (size == 0 || size > room_bytes)
        return dio_fail(-ERANGE, "the operator %s claims %zu bytes of a room of %zu", which->name,
                        size, room_bytes);
    *block = (struct dio_block){room, (uint32_t)size, block->codec ^ dio_operator_bit(index)};
    return 0;
}

int dio_decode(const struct dio_codecs *codecs, struct dio_scratch *scratch,
               struct dio_block *block, uint32_t length)
{
    struct dio_block plain = *block;
    int error = 0;
    for (size_t i = DIO_COUNT(codecs->at); i-- > 0 && !error;) {
        if (block->codec & dio_operator_bit(i))
            error = run_hook(codecs, i, &plain, room_other_than(scratch, block->bytes, plain.bytes),
                             length);
    }
    if (!error && plain.length != length)
        error = dio_fail(-EBADMSG, "a block of %u bytes decodes to %u", length, plain.length);
    if (!error)
        *block = plain;
    return error;
}

/* The proof is made here, for under ack=staged this may be the only copy of the block. */
int dio_encode(const struct dio_codecs *codecs, struct dio_scratch *scratch,
               struct dio_block *block)
{
    struct dio_block encoded = *block;
    int error = dio_scratch_fit(scratch, block->length);
    for (size_t i = 0; i < DIO_COUNT(codecs->at) && !error; i++) {
        if (codecs->at[i])
            error = run_hook(codecs, i, &encoded, room_other_than(scratch, encoded.bytes, NULL),
                             encoded.length);
    }
    if (error || encoded.length == block->length)
        return error;
    struct dio_block proof = encoded;
    error = dio_decode(codecs, scratch, &proof, block->length);
    if (!error && memcmp(proof.bytes, block->bytes, block->length) != 0)
        error = dio_fail(-EBADMSG, "an encoded block decodes to other bytes");
    if (!error)
        *block = encoded;
    return error;
}
