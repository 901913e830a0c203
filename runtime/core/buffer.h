/*
 * Who holds which bytes of a client's buffer. Space is handed out by the byte, so that the buffer
 * holds as much payload as its size says, however small the streams are. Allotments are kept in
 * address order and the gaps between them are the free space, so giving back never allocates.
 */
#pragma once

#include "core/list.h"

struct dio_allotment {
    struct dio_list in_buffer;
    uint64_t start, size_bytes;
};

struct dio_buffer {
    struct dio_list allotments;
    struct dio_list *last_granted; /* the search goes on from here, as in a ring */
    uint64_t size_bytes, free_bytes;
};

/* Ask for `head_bytes` and then whole `step_bytes`, up to `most_bytes`, so that an allotment ends
 * where a block of the file ends. `accept_less` allows a gap smaller than the head as a last
 * resort. With `alignment_bytes`, the start is congruent to `offset` if the gap has room for that.
 */
struct dio_demand {
    uint64_t head_bytes, step_bytes, most_bytes;
    bool accept_less;
    uint64_t alignment_bytes, offset;
};

void dio_buffer_init(struct dio_buffer *buffer, uint64_t size_bytes);

/* Returns false if no gap will do. */
bool dio_buffer_grant(struct dio_buffer *buffer, struct dio_allotment *allotment,
                      struct dio_demand demand);

/* Lengthens `allotment` into the gap behind it, if that holds the demand's head and is aligned. */
bool dio_buffer_extend(struct dio_buffer *buffer, struct dio_allotment *allotment,
                       struct dio_demand demand);

void dio_buffer_return_front(struct dio_buffer *buffer, struct dio_allotment *allotment,
                             uint64_t bytes);
void dio_buffer_return_back(struct dio_buffer *buffer, struct dio_allotment *allotment,
                            uint64_t bytes);
void dio_buffer_return(struct dio_buffer *buffer, struct dio_allotment *allotment);
