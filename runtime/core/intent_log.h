/*
 * The intent log's layout: a header and two halves, of which one is in use. It holds frames, as on
 * the wire, so whatever is scribbled over it fails their checksums.
 *
 *     OPEN with a name    a stream has been closed; these follow it:
 *       EXTENT              without a checksum: where some of its bytes lie in the buffer
 *       EXTENT              with one: that of an extent
 *       COMMIT
 *     OPEN without one    how that stream would be announced now
 *     RESULT              it is over
 *
 * The client may be killed between any two instructions. So a change takes effect by one store, to
 * `in_use`, and the log is compacted into the other half.
 */
#pragma once

#include "core/client_in_place.h"

#include <stdatomic.h>

/* Added to a token when the client has left that server. */
#define DIO_TOKEN_LEFT ((uint32_t)1 << 31)

struct dio_intent_header {
    _Atomic uint64_t token;  /* with its complement */
    _Atomic uint64_t in_use; /* twice the bytes, and 1 more for the second half */
};

static inline uint64_t dio_with_complement(uint32_t token)
{
    return (uint64_t)~token << 32 | token;
}

static inline bool dio_intent_log_has_token(struct dio_intent_log log, uint32_t token)
{
    return log.size_bytes >= sizeof(struct dio_intent_header) &&
           atomic_load(&((struct dio_intent_header *)log.memory)->token) ==
               dio_with_complement(token);
}

static inline uint64_t dio_intent_half_bytes(struct dio_intent_log log)
{
    return (log.size_bytes - sizeof(struct dio_intent_header)) / 2;
}

static inline uint8_t *dio_intent_half(struct dio_intent_log log, uint64_t half)
{
    return (uint8_t *)log.memory + sizeof(struct dio_intent_header) +
           half * dio_intent_half_bytes(log);
}
