/*
 * Checkpoint series: which steps are complete, which one a restart gets, and which have had their
 * day. Rank R's part of step S is the file SERIES/S/R. The driver says what it finds in place; see
 * docs/reference/restart.md.
 *
 * Nothing here goes by a clock. Each run takes a number in the series, its *order*, and one
 * client's streams are numbered as it opens them.
 */
#pragma once

#include "core/message.h"

/* Plain decimal: digits alone, and no leading zero, so that one number has one name. */
bool dio_parse_step_number(const char *text, size_t length, uint64_t *number);

struct dio_step_name {
    size_t series_length; /* the series is the name's beginning */
    uint64_t step, rank;
};

/* Whether `name` looks like that of some rank's part. */
bool dio_parse_part_name(const char *name, struct dio_step_name *parsed);

/* Whether `writer` made a part of a step, and `name` is one that this part may have. */
bool dio_parse_step_name(const char *name, const struct dio_writer *writer,
                         struct dio_step_name *parsed);

/* How a file came to be. */
struct dio_provenance {
    struct dio_stream_id stream;
    struct dio_writer writer;
    uint64_t size_bytes;
    uint64_t unix_time_ns; /* for people to read */
    uint64_t directory;    /* a hash of where it was committed, which it may have left since */
};

/* Whether `a` is known to have been written after `b`, which is of the same name. */
bool dio_is_later(const struct dio_provenance *a, const struct dio_provenance *b);

/* Files under parts' names that cannot be identified, and that a step would need. */
struct dio_doubts {
    uint32_t count;
    uint32_t ranks[4]; /* the lowest */
};

/* Zeroed but for `number`, it has no parts. */
struct dio_step {
    uint64_t number;
    struct dio_provenance first; /* the lowest rank's part, which the others must go with */
    uint32_t parts;              /* of any run */
    uint32_t matching;           /* those that go with the first */
    uint64_t size_bytes;         /* of the matching parts */
    uint64_t unix_time_ns;       /* of the latest part of any run */
    struct dio_doubts doubts;
    struct dio_lineage lineage; /* what holds for all of the matching parts */
};

/* Parts and doubts are added in order of rank. */
void dio_step_add(struct dio_step *step, const struct dio_provenance *part);
void dio_step_add_doubt(struct dio_step *step, uint32_t rank);

bool dio_step_is_complete(const struct dio_step *step);

/* Whether the step is complete for all that is known, but cannot be shown to be. A restart must not
 * pass it over. */
bool dio_step_is_in_doubt(const struct dio_step *step);

/* A run's entry in a series. Only the last few are kept, and a run may have several. */
struct dio_run {
    uint64_t order, run;
    uint64_t leader;      /* the client that is its rank 0, or 0 if another rank made the entry */
    uint64_t lowest_step; /* that it has begun */
};

/* What followers need to know of a run's steps, and cannot see. */
struct dio_mark {
    enum dio_mark_kind {
        DIO_MARK_ENDED,  /* rank 0 has finalized, and this was its last step */
        DIO_MARK_PRUNED, /* --keep has removed this complete step */
    } kind;
    uint64_t order;
    uint64_t steps_end; /* see struct dio_lineage */
};

struct dio_marks {
    struct dio_mark *items;
    size_t count;
};

/* Ascending by order. */
struct dio_runs {
    struct dio_run *items;
    size_t count;
};

/* NULL if there are none. */
static inline const struct dio_run *dio_runs_last(struct dio_runs runs)
{
    return runs.count > 0 ? &runs.items[runs.count - 1] : NULL;
}

/* The run's highest of this kind, or NULL. */
const struct dio_mark *dio_marks_find(struct dio_marks marks, enum dio_mark_kind kind,
                                      uint64_t order);

/* Looks for the step that a restart gets: the highest of the last run that has completed any. It is
 * shown the steps from the highest number down. Zeroed but for `runs`, it has seen none. */
struct dio_latest_search {
    struct dio_runs runs;
    struct dio_step best; /* complete, in doubt, or neither while there is none */
};

/* Whether the step `number`, or a lower one, could still be the answer. */
bool dio_latest_search_wants(const struct dio_latest_search *search, uint64_t number);
void dio_latest_search_add(struct dio_latest_search *search, const struct dio_step *step);

struct dio_kept_step {
    struct dio_step step;
    struct dio_provenance *parts; /* all that were added to it, in that order */
};

/* Whether `keep` complete steps have taken the place of `steps[index]`. The steps are in ascending
 * order. */
bool dio_step_is_expired(const struct dio_kept_step *steps, size_t count, size_t index,
                         uint64_t keep);

/* Whether so many expired steps may wait for a reader. A quota is not to be seen in the free space,
 * so this holds however much of that there is. */
bool dio_is_small_backlog(uint64_t steps, uint64_t size_bytes);
