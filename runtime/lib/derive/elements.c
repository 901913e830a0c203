#include "derive/elements.h"

#include "arrays/gather.h"
#include "base/error.h"

#include <errno.h>

#define PIECE_BYTES (4 * DIO_MIB)

struct dio_pieces dio_first_piece(const struct dio_box *box, size_t element_bytes,
                                  const uint64_t *stride)
{
    struct dio_pieces pieces = {*box, *box, .over = dio_box_volume(box) == 0};
    uint64_t room = PIECE_BYTES / element_bytes;
    for (int d = box->ndim - 1; d >= 0 && !pieces.over; d--) {
        uint64_t step = stride ? stride[d] : 1;
        uint64_t count = dio_min(box->count[d], (room - 1) / step + 1);
        pieces.most[d] = pieces.piece.count[d] = count;
        room = count < box->count[d] ? 1 : room / ((count - 1) * step + 1);
    }
    return pieces;
}

void dio_next_piece(struct dio_pieces *pieces)
{
    struct dio_box *piece = &pieces->piece;
    for (int d = piece->ndim - 1; d >= 0; d--) {
        uint64_t end = pieces->whole.start[d] + pieces->whole.count[d];
        piece->start[d] += piece->count[d];
        bool wraps = piece->start[d] == end;
        if (wraps)
            piece->start[d] = pieces->whole.start[d];
        piece->count[d] = dio_min(pieces->most[d], end - piece->start[d]);
        if (!wraps)
            return;
    }
    pieces->over = true;
}

static bool overlap(const dart_part *part, const struct dio_box *box, struct dio_box *common)
{
    *common = dio_box_make(box->ndim, part->start, part->count);
    return dio_box_intersect(common, box, common);
}

int dio_elements_check(const dart_variable *variable, const struct dio_box *box)
{
    bool is_outside = dio_box_overhang(box, variable->info.shape) >= 0;
    uint64_t covered = 0;
    struct dio_box common;
    for (size_t i = 0; i < variable->part_count && !is_outside; i++)
        covered += overlap(&variable->parts[i], box, &common) ? dio_box_volume(&common) : 0;
    if (!is_outside && covered == dio_box_volume(box))
        return 0;
    return dio_fail(is_outside ? -ERANGE : -ENODATA, "the box of %s at %s of %s %s",
                    dio_format_dims(box->ndim, box->count).text,
                    dio_format_dims(box->ndim, box->start).text, variable->name,
                    is_outside ? "passes the end of its shape" : "was not all written");
}

/* The least box of the array as it was put that holds a box of the selection. */
static struct dio_box as_stored(const dart_variable *variable, const struct dio_box *box)
{
    struct dio_box stored = {box->ndim};
    for (int d = 0; d < box->ndim; d++) {
        stored.start[d] = variable->origin[d] + box->start[d] * variable->stride[d];
        stored.count[d] = (box->count[d] - 1) * variable->stride[d] + 1;
    }
    return stored;
}

/* Copies the selected elements of `piece` from `source`, which is that piece as stored. */
static void pick(const dart_variable *variable, const struct dio_box *piece,
                 struct dio_target source, struct dio_target target)
{
    size_t size = variable->element_bytes;
    int last = piece->ndim - 1;
    for (uint64_t row = 0, rows = dio_box_volume(piece) / piece->count[last]; row < rows; row++) {
        const uint8_t *from = source.data;
        uint8_t *to = target.data;
        uint64_t rest = row, from_stride = size, to_stride = size;
        for (int d = last; d >= 0; d--) {
            uint64_t index = d == last ? 0 : rest % piece->count[d];
            rest /= d == last ? 1 : piece->count[d];
            from += index * variable->stride[d] * from_stride;
            to += (piece->start[d] + index - target.box->start[d]) * to_stride;
            from_stride *= source.box->count[d];
            to_stride *= target.box->count[d];
        }
        for (uint64_t i = 0; i < piece->count[last]; i++)
            memcpy(to + i * size, from + i * variable->stride[last] * size, size);
    }
}

static int read_sparsely(const dart_variable *variable, const struct dio_home *home,
                         const struct dio_box *box, struct dio_target target)
{
    struct dio_pieces pieces = dio_first_piece(box, variable->element_bytes, variable->stride);
    struct dio_box stored = as_stored(variable, &pieces.piece);
    struct dio_target scratch = {&stored, target.element_bytes,
                                 dio_must_allocate(dio_box_volume(&stored) * target.element_bytes)};
    int error = 0;
    for (; !pieces.over && !error; dio_next_piece(&pieces)) {
        stored = as_stored(variable, &pieces.piece);
        error = dio_gather(dio_rank_part_source(home->rank_part), &home->tile, &stored, scratch);
        if (!error)
            pick(variable, &pieces.piece, scratch, target);
    }
    free(scratch.data);
    return error;
}

int dio_elements_read(const dart_variable *variable, const struct dio_home *homes,
                      const struct dio_box *box, void *elements)
{
    struct dio_box stored = as_stored(variable, box), common;
    bool is_dense = dio_box_volume(&stored) == dio_box_volume(box);
    struct dio_target target = {is_dense ? &stored : box, variable->element_bytes, elements};
    int error = 0;
    for (size_t i = 0; i < variable->part_count && !error; i++) {
        if (!overlap(&variable->parts[i], box, &common))
            continue;
        struct dio_box wanted = as_stored(variable, &common);
        error = is_dense ? dio_gather(dio_rank_part_source(homes[i].rank_part), &homes[i].tile,
                                      &wanted, target)
                         : read_sparsely(variable, &homes[i], &common, target);
    }
    return error;
}
