/* zstd:level=N compresses each block that crosses the uplink. */
#include "common/parameter.h"

#include <pthread.h>
#include <zstd.h>
#include <zstd_errors.h>

enum {
    FASTEST_LEVEL = -100,
    DEFAULT_LEVEL = 1,
    /* Up to this level, zstd itself hurries over data in which it finds nothing. */
    HURRYING_LEVEL_MAX = 4,
    /* To be worth decoding, a block must lose one part in so many. */
    GAIN_MIN_PARTS = 64,
};

/* Contexts are slow to make, and serve one thread at a time. */
struct contexts {
    struct contexts *next;
    ZSTD_CCtx *compression;
    ZSTD_DCtx *decompression;
};

struct compressor {
    int level;
    pthread_mutex_t lock;
    struct contexts *idle;
};

static int create(const dart_parameter *parameters, size_t count, void **state,
                  dart_complaint *complaint)
{
    long level = DEFAULT_LEVEL;
    int error =
        read_only_parameter((struct whole_parameter){"level", FASTEST_LEVEL, ZSTD_maxCLevel()},
                            parameters, count, &level, complaint);
    struct compressor *compressor = error ? NULL : calloc(1, sizeof *compressor);
    if (!compressor)
        return error ? error : -ENOMEM;
    compressor->level = (int)level;
    pthread_mutex_init(&compressor->lock, NULL);
    *state = compressor;
    return 0;
}

static void free_contexts(struct contexts *contexts)
{
    ZSTD_freeCCtx(contexts->compression);
    ZSTD_freeDCtx(contexts->decompression);
    free(contexts);
}

static void destroy(void *state)
{
    struct compressor *compressor = state;
    for (struct contexts *contexts; (contexts = compressor->idle);) {
        compressor->idle = contexts->next;
        free_contexts(contexts);
    }
    pthread_mutex_destroy(&compressor->lock);
    free(compressor);
}

/* NULL without memory. */
static struct contexts *borrow(struct compressor *compressor)
{
    pthread_mutex_lock(&compressor->lock);
    struct contexts *contexts = compressor->idle;
    if (contexts)
        compressor->idle = contexts->next;
    pthread_mutex_unlock(&compressor->lock);
    if (contexts || !(contexts = malloc(sizeof *contexts)))
        return contexts;
    *contexts = (struct contexts){NULL, ZSTD_createCCtx(), ZSTD_createDCtx()};
    if (contexts->compression && contexts->decompression)
        return contexts;
    free_contexts(contexts);
    return NULL;
}

static void give_back(struct compressor *compressor, struct contexts *contexts)
{
    pthread_mutex_lock(&compressor->lock);
    contexts->next = compressor->idle;
    compressor->idle = contexts;
    pthread_mutex_unlock(&compressor->lock);
}

static int conclude(size_t result, size_t *output_size, dart_complaint *complaint)
{
    if (!ZSTD_isError(result)) {
        *output_size = result;
        return 0;
    }
    snprintf(complaint->text, sizeof complaint->text, "%s", ZSTD_getErrorName(result));
    return ZSTD_getErrorCode(result) == ZSTD_error_dstSize_tooSmall ? -ENOSPC : -EBADMSG;
}

/* A slow level is only tried on a block that a quick one could shrink. */
static int encode(void *state, const void *input, size_t input_size, void *output,
                  size_t *output_size, dart_complaint *complaint)
{
    struct compressor *compressor = state;
    struct contexts *contexts = borrow(compressor);
    if (!contexts)
        return -ENOMEM;
    size_t room = *output_size - *output_size / GAIN_MIN_PARTS, result = 0;
    if (compressor->level > HURRYING_LEVEL_MAX)
        result = ZSTD_compressCCtx(contexts->compression, output, room, input, input_size,
                                   DEFAULT_LEVEL);
    if (!ZSTD_isError(result))
        result = ZSTD_compressCCtx(contexts->compression, output, room, input, input_size,
                                   compressor->level);
    give_back(compressor, contexts);
    return conclude(result, output_size, complaint);
}

static int decode(void *state, const void *input, size_t input_size, void *output,
                  size_t *output_size, dart_complaint *complaint)
{
    struct contexts *contexts = borrow(state);
    if (!contexts)
        return -ENOMEM;
    size_t result =
        ZSTD_decompressDCtx(contexts->decompression, output, *output_size, input, input_size);
    give_back(state, contexts);
    return conclude(result, output_size, complaint);
}

const dart_operator dartio_operator = {
    DART_OPERATOR_VERSION, "zstd", create, destroy, .encode = encode, .decode = decode,
};
