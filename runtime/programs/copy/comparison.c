#include "copy/comparison.h"

#include "store/digest.h"

void comparison_start(struct comparison *comparison, const char *name, struct dio_writer writer,
                      bool wants_partial)
{
    *comparison = (struct comparison){wants_partial ? COMPARING_PARTIAL : COMPARING_WHOLE,
                                      {.name = name, .writer = writer}};
}

/* Where a chunk ends, about halfway through what is in doubt. */
static uint64_t middle_of(const struct comparison *comparison)
{
    const uint64_t chunk_bytes = DIO_DIGEST_CHUNK_BYTES;
    uint64_t chunks = (comparison->doubt_end - comparison->same_bytes) / chunk_bytes;
    return comparison->same_bytes + (chunks + 1) / 2 * chunk_bytes;
}

struct dio_read *comparison_ask(struct comparison *comparison, const struct source *source)
{
    bool halves = comparison->stage == COMPARING_HALVES;
    comparison->question = (struct dio_read){
        comparison->stage == COMPARING_WHOLE ? DIO_FETCH_DIGEST : DIO_FETCH_PARTIAL,
        comparison->question.name,
        .offset = halves ? comparison->same_bytes : 0,
        .at_most = halves ? middle_of(comparison) : source->size_bytes,
        .writer = comparison->question.writer,
    };
    return &comparison->question;
}

static bool matches(const struct dio_read *question, struct source *source)
{
    uint64_t end = dio_min(question->at_most, question->answer.size_bytes), digest;
    atomic_uint_fast64_t chunks = 0;
    return dio_digest_range(source->fd, question->offset, end, &chunks, &digest) == 0 &&
           digest == question->answer.checksum && source_check(source) == 0;
}

/* The range up to `end` has been compared. */
static void narrow(struct comparison *comparison, bool is_same, uint64_t end)
{
    if (is_same)
        comparison->same_bytes = end;
    else
        comparison->doubt_end = end - dio_min(end, 1);
}

static void hear_of_partial(struct comparison *comparison, struct source *source)
{
    comparison->has_partial = true;
    comparison->partial = comparison->question.answer;
    comparison->doubt_end = dio_min(comparison->partial.size_bytes, source->size_bytes);
    narrow(comparison, matches(&comparison->question, source), comparison->doubt_end);
}

static void hear_of_whole(struct comparison *comparison, struct source *source)
{
    const struct dio_read *question = &comparison->question;
    comparison->whole_version = question->answer.version;
    comparison->has_whole =
        question->answer.size_bytes == source->size_bytes && matches(question, source);
}

static bool is_same_partial(const struct dio_fetched *a, const struct dio_fetched *b)
{
    return a->version == b->version && a->partial_epoch == b->partial_epoch &&
           a->last_epoch == b->last_epoch && a->size_bytes == b->size_bytes;
}

/* Another copy may have come for the partial file meanwhile. */
static void hear_of_half(struct comparison *comparison, struct source *source, bool is_answered)
{
    const struct dio_read *question = &comparison->question;
    comparison->has_partial =
        is_answered && is_same_partial(&comparison->partial, &question->answer);
    if (comparison->has_partial)
        narrow(comparison, matches(question, source), question->at_most);
}

static bool has_doubt(const struct comparison *comparison)
{
    return !comparison->has_whole && comparison->has_partial &&
           middle_of(comparison) > comparison->same_bytes;
}

void comparison_hear(struct comparison *comparison, struct source *source)
{
    bool is_answered = comparison->question.error == 0;
    if (comparison->stage == COMPARING_PARTIAL) {
        if (is_answered)
            hear_of_partial(comparison, source);
        comparison->stage = COMPARING_WHOLE;
        return;
    }
    if (comparison->stage == COMPARING_HALVES)
        hear_of_half(comparison, source, is_answered);
    else if (is_answered)
        hear_of_whole(comparison, source);
    comparison->stage = has_doubt(comparison) && !source->error ? COMPARING_HALVES : COMPARED;
}
