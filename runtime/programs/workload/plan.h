/* What the clients of one process do, and so which files there will be. */
#pragma once

#include "core/base.h"

enum {
    PLAN_OUTPUTS_MAX = 64,
    PLAN_OUTPUT_NAME_BYTES = 256,
    PLAN_FILE_NAME_BYTES = PLAN_OUTPUT_NAME_BYTES + 48,
};

struct output {
    char name[PLAN_OUTPUT_NAME_BYTES];
    uint64_t size_bytes;
    uint64_t every; /* written after each step whose number, from 1, is a multiple of this */
};

struct plan {
    uint64_t clients, first_rank, ranks;
    uint64_t steps, compute_ns, communicate_ns, jitter_ppm, seed;
    uint64_t random_ppm; /* of the files' bytes; the rest are zeros */
    struct output outputs[PLAN_OUTPUTS_MAX];
    size_t output_count;
    const char *restart; /* the output that is read back before the first step, or NULL */
    const char *client_options;
    struct direct *direct; /* NULL unless the ranks write without dartio */
    bool spin, lend;
};

/* One output of one rank after one step. */
struct file {
    char name[PLAN_FILE_NAME_BYTES];
    const char *series;
    uint64_t step, size_bytes;
    uint64_t identity; /* decides its contents */
};

/* Takes "NAME:SIZE:EVERY", as the `each` of an option whose context is the plan. */
int plan_add_output(void *context, const char *text);

/* Returns false if `output` is not written after this step. */
bool plan_file(const struct plan *plan, size_t output, uint64_t step, uint64_t rank,
               struct file *file);

/* What `rank` restarts from: its `restart` output of step 0. Returns false if there is none. */
bool plan_restart_file(const struct plan *plan, uint64_t rank, struct file *file);

uint64_t plan_files_per_client(const struct plan *plan);
uint64_t plan_largest_file_bytes(const struct plan *plan);
