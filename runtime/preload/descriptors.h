/*
 * What the library remembers of the program's descriptors. They are the real files' own, so this is
 * only a cache: a descriptor that came by a way that is not wrapped is looked into when it is first
 * used while changes are pending, and every use checks that it is still the same file.
 */
#pragma once

#include "preload/cache.h"
#include "preload/guard.h"

#define DESCRIPTORS_MAX 65536

extern _Atomic uint8_t descriptor_roles[DESCRIPTORS_MAX];

static inline bool is_cached(int fd)
{
    return (unsigned)fd < DESCRIPTORS_MAX &&
           atomic_load_explicit(&descriptor_roles[fd], memory_order_relaxed) == ROLE_CACHED;
}

static inline bool is_remembered(int fd)
{
    return (unsigned)fd < DESCRIPTORS_MAX && !is_inside &&
           atomic_load_explicit(&descriptor_roles[fd], memory_order_relaxed) != ROLE_UNKNOWN;
}

/* Whether a call that looks at the file, or changes it, needs more than libc. */
static inline bool look_matters(void)
{
    return cache_is_busy() && !is_inside;
}

static inline bool change_matters(int fd)
{
    return (is_cached(fd) || cache_is_busy()) && !is_inside;
}

/* Enters the library if the descriptor is of a file or directory with at least that role. For
 * ROLE_PLAIN, that is any that may be cached. */
bool descriptor_enter(const char *call, int fd, enum role least, struct target *target);

/* The rest are for use inside. */

void descriptors_start(void);
void descriptors_forget_after_fork(void);
void descriptors_end_bursts(void);

/* Names every cached file that is open for writing, now or later, as not offloaded. */
void descriptors_note_unseen_writes(void);

/* `path` is NULL if it is not known. Returns the target. */
struct target descriptor_adopt(int fd, const char *path);
void descriptor_copy(int fd, int copy); /* of one that is cached */
void descriptor_forget(int fd);

void descriptor_note_write(const struct target *target, uint64_t size_bytes, uint64_t wait_ns);

/* For bytes that the cache cannot take. Returns -ENOTSUP if the run is strict, or else 0. */
int descriptor_note_direct(const struct target *target, uint64_t size_bytes, const char *reason);
