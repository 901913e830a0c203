/* Reads boxes of a view's variables. Functions fail with a message. */
#pragma once

#include "derive/view.h"

/* Cuts a box into pieces of a few MiB, in its C order. */
struct dio_pieces {
    struct dio_box whole, piece;
    uint64_t most[DART_MAX_DIMS]; /* a piece's count, unless the box ends first */
    bool over;
};

/* With a `stride`, the elements between the wanted ones count too. */
struct dio_pieces dio_first_piece(const struct dio_box *box, size_t element_bytes,
                                  const uint64_t *stride);
void dio_next_piece(struct dio_pieces *pieces);

/* Gives -ERANGE unless the box is within the shape, and -ENODATA unless the parts cover it. */
int dio_elements_check(const dart_variable *variable, const struct dio_box *box);

/* `homes` are the variable's, and the box has passed its check. */
int dio_elements_read(const dart_variable *variable, const struct dio_home *homes,
                      const struct dio_box *box, void *elements);
