/*
 * Two checks that find each other in a shared directory, and then go in step. Both run the same
 * code, so each waits for what the other does in the same place. They need no network between them.
 *
 * The first failure sticks, and makes the later calls do nothing.
 */
#pragma once

#include "check/check.h"

#include <limits.h>

enum {
    MEETING_ID_BYTES = 17,
    MEETING_MESSAGE_BYTES = 128,
};

struct meeting {
    const struct check *check;
    char path[PATH_MAX]; /* a directory for both to work in, which is removed at the end */
    char own_id[MEETING_ID_BYTES], other_id[MEETING_ID_BYTES];
    uint64_t exchanges;
    int error; /* with a message */
};

struct meeting_path {
    char text[PATH_MAX + 64];
};

struct meeting_message {
    char text[MEETING_MESSAGE_BYTES];
};

/* Waits for another check that has the same `purpose`. */
struct meeting meeting_begin(const struct check *check, const char *directory, const char *purpose);

/* The path of something that belongs to the check `id`. */
struct meeting_path meeting_path(const struct meeting *meeting, const char *id, const char *name);

/* Each returns what the other check gave, and so only once that has come this far. */
struct meeting_message meeting_exchange(struct meeting *meeting, struct meeting_message own);
int64_t meeting_exchange_number(struct meeting *meeting, int64_t own);
void meeting_barrier(struct meeting *meeting);

/* Fails the meeting if `result`, of a system call on `path`, is negative. Returns it. */
int meeting_must(struct meeting *meeting, int result, const char *path);

/* Between two looks at something. Returns false once the deadline has passed, or after a signal. */
bool meeting_pause(struct meeting *meeting, uint64_t deadline_ns);

/* Every file in the directory must have been closed. Returns the first failure. */
int meeting_end(struct meeting *meeting);
