/* The calls that look at a file or a directory, and must see what is pending. */
#pragma once

#include "preload/cache.h"

static inline uint64_t size_with(struct dio_file_view view, uint64_t real_bytes)
{
    return view.is_truncated ? view.size_bytes : dio_max(view.size_bytes, real_bytes);
}

/* Where a call wants its result: one of the two. */
struct status {
    struct stat *stat;
    struct statx *statx;
    unsigned statx_mask;
};

/* The arguments are those of fstatat. Returns what libc would, or PASS. */
int status_current(int directory, const char *given, int flags, struct status status);

/* For a call that only has to find the file: another path to give it, or the same. */
struct detour {
    const char *path;
    int handle;
    struct dio_descriptor_path text;
};

enum link_use {
    FOLLOWS_LINK,
    STOPS_AT_LINK, /* but it must follow another path than its own */
    READS_LINK,
};

void detour_begin(struct detour *detour, const char *call, int directory, const char *given,
                  enum link_use use);
void detour_end(struct detour *detour);

/* For calls that libc or the kernel answers from the real names alone. The first waits only if that
 * very name is pending, and the last also until sizes and times are true. */
void await_name(const char *call, int directory, const char *given, bool follows);
void await_names_in(const char *call, int directory, const char *given);
int await_everything(const char *call); /* 0, or the negative errno of a change that has failed */
