/* What runs did to a series, and the checks on it. runs.c plays the runs, and steps.c checks. */
#pragma once

#include "world.h"

enum {
    LAUNCHES_MAX = 6,
    TURNS_MAX = 6, /* checkpoints that one launch writes */
    STEPS_MAX = 2 * LAUNCHES_MAX * TURNS_MAX + 4,
};

#define SERIES "ckpt"

/* One launch of the program, and so one run. They lie in an array, in the order of their starts. */
struct launch {
    size_t index;
    uint32_t ranks;
    uint64_t at_most;  /* the step that it wants to restart from */
    uint64_t asked_ns; /* when the first of its ranks asked for it */
    uint64_t steps[TURNS_MAX];
    size_t turns;
    uint64_t ended_ns;  /* or DIO_NEVER */
    bool has_finalized; /* its rank 0 has begun to say so */
};

struct part_name {
    char text[24];
};

struct part_name part_name(uint64_t step, uint32_t rank);

void steps_reset(void);
void steps_closed(const struct launch *launch, size_t turn, uint32_t rank, uint64_t ticket,
                  const struct contents *contents);
void steps_committed(const struct launch *launch, uint32_t rank, uint64_t ticket);
void steps_inspect_disk(void);

/* The answer to dart_latest_step. */
void steps_judge_latest(const struct launch *launch, const struct reader *reader);

/* Gives the launch that wrote what was read, or NULL if nothing was. */
const struct launch *steps_judge_read(uint64_t step, uint32_t rank, const struct reader *reader);

/* The answers to dart_next_step. The follower's cursor has been in force since `held_since_ns`. */
void steps_judge_next(const struct reader *reader);
void steps_judge_miss(const struct reader *reader, uint64_t held_since_ns);
void steps_judge_ending(const struct reader *reader, const struct launch *last);

/* Whether any part has got or lost its name. */
bool steps_changed_since(uint64_t time_ns);

/* One more than the highest number of a step that has been closed. */
uint64_t steps_end(void);

/* `last` has written its steps in peace, above all others. */
void steps_conclude(const struct launch *last);

/* follower.c */

void follower_reset(bool is_wanted);
void follower_tend(bool has_work); /* starts and ends it */
bool follower_step(void);
void follower_hear(const struct reader *reader, const struct launch *last);
void follower_crash(void);
