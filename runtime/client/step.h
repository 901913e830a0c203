/*
 * A complete step, as a client reads its arrays. The destination says which parts to look at. Their
 * indexes are fetched as they are needed, and kept for the next call. Functions fail with a
 * negative errno and a message.
 */
#pragma once

#include "arrays/gather.h"
#include "arrays/query.h"
#include "core/limits.h"

struct dio_step_view;

/* It has room to be too long, so that it is refused rather than cut short. */
struct dio_step_file_name {
    char text[DIO_NAME_MAX_BYTES + 40];
};
struct dio_step_file_name dio_step_file_name(const char *series, uint64_t number, uint32_t rank);

/* Runs `work` on the step, and again if that fails because the step was written anew meanwhile. All
 * the searches and reads of one run are of the same complete step. */
int dio_with_step(dart_client *client, const char *series, uint64_t number,
                  int (*work)(struct dio_step_view *step, void *context), void *context);
void dio_step_free(struct dio_step_view *step);

/* Visits the indexes of the parts that may hold what `query` asks for, in order of rank. It asks
 * `has_enough`, unless that is NULL, after the first and then ever more rarely. */
struct dio_step_search {
    struct dio_query query;
    const char *variable; /* of a query for boxes, to explain a disagreement about it */
    int (*visit)(void *context, uint32_t rank, const struct dio_index *index);
    bool (*has_enough)(void *context);
    void *context;
};
int dio_step_search(struct dio_step_view *step, struct dio_step_search search);

/* Fails with -ENOENT, for a variable that a search has not found. */
int dio_step_lacks(const struct dio_step_view *step, const char *variable);

/* The very versions of the ranks' files that their indexes are from. */
struct dio_rank_files dio_step_files(struct dio_step_view *step);
