/*
 * What is in the files. Each is a stretch of one endless repetition of a random sequence, from a
 * start that its identity picks. So all clients write straight from the same memory, and making a
 * checkpoint up takes none of the time that is being measured.
 *
 * To make them compressible, each short run of the sequence can end in zeros.
 */
#pragma once

#include "workload/plan.h"

struct contents {
    uint8_t *bytes;
    size_t piece_max_bytes;
};

struct piece {
    const uint8_t *bytes;
    size_t size_bytes;
};

int contents_init(struct contents *contents, const struct plan *plan);
void contents_free(struct contents *contents);

/* As much of `file` from `offset` on as lies together in memory. It never changes. */
struct piece contents_piece(const struct contents *contents, const struct file *file,
                            uint64_t offset);
