/* What a reader asks the destination about a step, and the answer: the two sides of
 * DIO_FETCH_LOCATE. docs/internals/protocol.md has the layouts. */
#pragma once

#include "arrays/index.h"
#include "core/message.h"

/* The numbers are on the wire. */
enum dio_query_kind {
    DIO_QUERY_ANYTHING,
    DIO_QUERY_BOXES,
    DIO_QUERY_ATTRIBUTE,
};

struct dio_query {
    enum dio_query_kind kind;
    uint32_t key; /* a hash of the names. Outlines store it */
    uint32_t first_rank;
    struct dio_box region; /* with no dimensions: anywhere, and empty boxes too */
};

/* `region` may be NULL. */
struct dio_query dio_query_boxes(const char *variable, const struct dio_box *region);

/* With a NULL `attribute`, any of the variable's. */
struct dio_query dio_query_attribute(const char *variable, const char *attribute);

bool dio_query_touches(const struct dio_box *region, const struct dio_box *box);

/* A region that is too large for any array is sent as anywhere. */
void dio_query_encode(const struct dio_query *query, uint8_t bytes[DIO_QUERY_BYTES]);
bool dio_query_decode(const uint8_t bytes[DIO_QUERY_BYTES], struct dio_query *query);

/* A part, and what it takes to read it. */
struct dio_location {
    uint32_t rank;
    uint64_t version, size_bytes;
};

enum {
    DIO_LOCATIONS_BYTES = DIO_BLOCK_MIN_BYTES,
    DIO_LOCATIONS_MAX = 200,
};

/* One page of the parts that may hold what was asked for, in order of rank. */
struct dio_locations {
    uint64_t step_version; /* changes if any part does */
    uint32_t writers;
    uint32_t next_rank; /* where the next page begins; `writers` after the last */
    uint32_t count, dissenter_count;
    struct dio_location parts[DIO_LOCATIONS_MAX];

    /* The first part with the variable, and the first with another type or shape for it unless
     * that is the same part. None if all agree. */
    struct dio_location dissenters[2];
};

void dio_locations_encode(struct dio_locations *page, uint8_t bytes[DIO_LOCATIONS_BYTES]);

/* Returns false unless it is a possible answer to `query`. */
bool dio_locations_decode(const uint8_t bytes[DIO_LOCATIONS_BYTES], const struct dio_query *query,
                          struct dio_locations *page);
