/* What the environment asks for. It is read once, before main. */
#pragma once

#include "core/base.h"

#include <linux/limits.h>

struct settings {
    const char *directory, *globs;
    char page_path[PATH_MAX + 8], trace_directory[PATH_MAX];
    uint32_t rank, ranks;
    uint64_t run;
    uint64_t buffer_bytes, timeout_ns;
    uint64_t defers_fsync, is_strict;
};

extern struct settings settings;

/* Fails with a message. `globs` is NULL if nothing is to be intercepted. */
int settings_read(void);
