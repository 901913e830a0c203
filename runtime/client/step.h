/*
 * A complete step, as a client reads its arrays: the indexes of its ranks' files, fetched as they
 * are needed and kept for the next call. Functions fail with a negative errno and a message.
 */
#pragma once

#include "arrays/gather.h"
#include "core/limits.h"

struct dio_step_view;

/* It has room to be too long, so that it is refused rather than cut short. */
struct dio_step_file_name {
    char text[DIO_NAME_MAX_BYTES + 40];
};
struct dio_step_file_name dio_step_file_name(const char *series, uint64_t number, uint32_t rank);

/* Runs `work` on the step. If that fails on what an earlier call had fetched, the step may have
 * been written anew, so it runs again on nothing but fresh indexes. */
int dio_with_step(dart_client *client, const char *series, uint64_t number,
                  int (*work)(struct dio_step_view *step, void *context), void *context);
void dio_step_free(struct dio_step_view *step);

/*
 * Visits ranks' indexes until `has_enough` says so, which it is asked after each round. The first
 * round has rank 0 and the 256 ranks nearest to this client's place, and each later one twice as
 * many. So a restart on a similar decomposition does not have every reader ask every file.
 * Without `has_enough`, it visits all.
 */
struct dio_step_search {
    int (*visit)(void *context, uint32_t rank, const struct dio_index *index);
    bool (*has_enough)(void *context);
    void *context;
};
int dio_step_search(struct dio_step_view *step, struct dio_step_search search);

/* Fails with -ENOENT, for a variable that a search has not found. */
int dio_step_lacks(const struct dio_step_view *step, const char *variable);

/* The very versions of the ranks' files that their indexes are from. */
struct dio_rank_files dio_step_files(struct dio_step_view *step);

/* Fails if a rank's file has been replaced: for an answer that comes from the index alone. */
int dio_step_confirm(struct dio_step_view *step, uint32_t rank);
