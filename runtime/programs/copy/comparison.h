/*
 * What the receiver holds of a file, and how much of that is the source's. Each question goes to
 * the receiver, and its answer is then checked against the source.
 *
 * A receiver writes many blocks of a file at once, so a partial file may have gaps anywhere. If it
 * does not match as a whole, halving finds the first chunk that differs, for one more reading.
 */
#pragma once

#include "copy/source.h"

struct comparison {
    enum {
        COMPARING_PARTIAL, /* first, for another copy may make the whole file of it meanwhile */
        COMPARING_WHOLE,
        COMPARING_HALVES,
        COMPARED,
    } stage;
    struct dio_read question;

    /* Of the committed file. */
    bool has_whole;
    uint64_t whole_version;

    /* Of the partial file. */
    bool has_partial;
    struct dio_fetched partial;
    uint64_t same_bytes; /* it begins as the source does, for so long ... */
    uint64_t doubt_end;  /* ... and for no longer than this */
};

/* `name` must outlast it. */
void comparison_start(struct comparison *comparison, const char *name, struct dio_writer writer,
                      bool wants_partial);

/* Gives the next question to ask, while it is not COMPARED. */
struct dio_read *comparison_ask(struct comparison *comparison, const struct source *source);

/* Takes the answer to that. Unless the question has failed, this reads the source. */
void comparison_hear(struct comparison *comparison, struct source *source);
