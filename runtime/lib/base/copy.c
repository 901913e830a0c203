/* A copy waits for memory most of the time. In pieces this small, each is hashed while the next
 * ones are being prefetched, so the checksum costs a tenth of a copy instead of half of one. */
#include "base/copy.h"

#include <string.h>

enum {
    LINE_BYTES = 64,
    PIECE_BYTES = 4096,
    PREFETCH_BYTES = 4096,
};

static void copy_through_cache(uint8_t *to, const uint8_t *from, size_t size,
                               struct dio_hasher *hasher)
{
    memcpy(to, from, size);
    if (hasher)
        dio_hasher_add(hasher, to, size);
}

#ifdef __SSE2__

#include <emmintrin.h>

/* memcpy streams only copies of about the cache's size. Below that it first reads each line that it
 * is about to overwrite, and evicts the application's data to do so. Wider vectors gain nothing. */
static void copy_piece(uint8_t *to, const uint8_t *from, struct dio_hasher *hasher)
{
    __m128i copied[PIECE_BYTES / sizeof(__m128i)];
    for (size_t done = 0; done < PIECE_BYTES; done += LINE_BYTES) {
        __builtin_prefetch(from + done + PREFETCH_BYTES);
        const __m128i_u *source = (const void *)(from + done);
        __m128i *line = (void *)(to + done), *kept = copied + done / sizeof *copied;
        __m128i a = source[0], b = source[1], c = source[2], d = source[3];
        _mm_stream_si128(line + 0, kept[0] = a);
        _mm_stream_si128(line + 1, kept[1] = b);
        _mm_stream_si128(line + 2, kept[2] = c);
        _mm_stream_si128(line + 3, kept[3] = d);
    }
    if (hasher)
        dio_hasher_add(hasher, copied, PIECE_BYTES);
}

static void await_stores(void)
{
    _mm_sfence();
}

#else

/* Arm's server cores notice a run of whole-line stores, and stream it by themselves. So the bytes
 * that are hashed are not read back from there. */
static void copy_piece(uint8_t *to, const uint8_t *from, struct dio_hasher *hasher)
{
    uint8_t copied[PIECE_BYTES];
    copy_through_cache(copied, from, PIECE_BYTES, hasher);
    memcpy(to, copied, PIECE_BYTES);
}

static void await_stores(void) {}

#endif

void dio_copy_and_hash(void *to, const void *from, size_t size, struct dio_hasher *hasher)
{
    size_t done = dio_min(size, -(uintptr_t)to % LINE_BYTES);
    copy_through_cache(to, from, done, hasher);
    for (; size - done >= PIECE_BYTES; done += PIECE_BYTES)
        copy_piece((uint8_t *)to + done, (const uint8_t *)from + done, hasher);
    copy_through_cache((uint8_t *)to + done, (const uint8_t *)from + done, size - done, hasher);
    await_stores();
}
