/* The types of dartio.f90, and what its calls into C have in common. */
#pragma once

#include "client/client.h"
#include "client/fortran_descriptor.h"

struct dio_dialect {
    void (*halt)(void); /* `error stop` with the last error; NULL if the handle was never opened */
    size_t stat_bytes;
    struct dio_layout layout;
};

struct dio_fortran_client {
    dart_client *handle;
    struct dio_dialect compiler;
};

struct dio_fortran_stream {
    dart_stream *handle;
    struct dio_dialect compiler;
};

/* Sets a default integer of that compiler's. */
void dio_fortran_set_integer(const struct dio_dialect *compiler, void *integer, int value);

/* `stat` is NULL if the caller left it out, and then wants no return from an error. */
void dio_fortran_report(const struct dio_dialect *compiler, int error, void *stat);

/* These fail with a message. `what` is "client" or "stream". */
int dio_fortran_not_open(const char *what);
int dio_fortran_check_size(const struct dio_section *data);

/* Gives `take` the section's bytes in order, in as few pieces as is cheap. It is called at least
 * once, so that an empty array too learns of a failed stream. `done` is what came before. */
typedef int dio_piece_taker(void *context, const void *piece, size_t size, size_t done);
int dio_fortran_each_piece(const struct dio_section *data, dio_piece_taker *take, void *context);
