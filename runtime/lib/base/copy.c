#include "base/copy.h"

#include <string.h>

#ifdef __SSE2__

#include <emmintrin.h>

enum {
    LINE_BYTES = 64
};

/* memcpy streams only copies of about the cache's size. Below that it first reads each line that it
 * is about to overwrite, and evicts the application's data to do so. Wider vectors gain nothing. */
void dio_copy_past_cache(void *to, const void *from, size_t size)
{
    size_t done = dio_min(size, -(uintptr_t)to % LINE_BYTES);
    memcpy(to, from, done);
    for (; size - done >= LINE_BYTES; done += LINE_BYTES) {
        const __m128i_u *source = (const void *)((const char *)from + done);
        __m128i *line = (void *)((char *)to + done);
        __m128i a = source[0], b = source[1], c = source[2], d = source[3];
        _mm_stream_si128(line + 0, a);
        _mm_stream_si128(line + 1, b);
        _mm_stream_si128(line + 2, c);
        _mm_stream_si128(line + 3, d);
    }
    memcpy((char *)to + done, (const char *)from + done, size - done);
    _mm_sfence();
}

#else

/* Arm's server cores notice a run of whole-line stores, and stream it by themselves. */
void dio_copy_past_cache(void *to, const void *from, size_t size)
{
    memcpy(to, from, size);
}

#endif
