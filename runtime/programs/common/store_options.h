/* What users may say about a destination directory, the same for a server and a receiver. */
#pragma once

#include "derive/deriver.h"
#include "store/store.h"

#define STORE_DEFAULTS ((struct dio_store_config){.observer = &dio_deriver})

// clang-format off
#define STORE_OPTIONS(c)                                                                           \
    {"dir", "DIR", "store files here", .text = &(c)->directory},                                   \
    {"on-commit", "PROGRAM", "run it with the path of each file committed in DIR",                 \
     .text = &(c)->on_commit},                                                                     \
    {"target", "DIR", "spread the files' contents over these directories (repeatable)",            \
     .each = dio_store_add_target, .context = (c)},                                                \
    {"max-writers", "N", "writers at once in each target (no limit)",                              \
     .number = &(c)->max_writers, DIO_QUANTITY_COUNT, 1, 1024},                                    \
    {"keep", "N", "of each series in DIR, keep the last N complete steps (all)",                   \
     .number = &(c)->keep_steps, DIO_QUANTITY_COUNT, 1, UINT32_MAX},                               \
    {"await-followers", "DURATION", "from the start, hold steps for followers yet to begin",       \
     .number = &(c)->await_followers_ns, DIO_QUANTITY_NANOSECONDS, 0, DIO_TIMEOUT_MAX_NS}
// clang-format on

static inline void store_options_validate(const struct dio_store_config *c, const char *advice)
{
    if (!c->directory && (c->on_commit || c->keep_steps || c->target_count || c->max_writers))
        dio_exit_usage("--on-commit, --keep, --target and --max-writers need --dir%s", advice);
    if (c->await_followers_ns && !c->keep_steps)
        dio_exit_usage("--await-followers needs --keep: without it no step is removed");
}
