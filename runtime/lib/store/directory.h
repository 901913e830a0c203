/* A destination directory, with its bookkeeping in .dartio/. */
#pragma once

#include "base/thread_pool.h"
#include "store/commit_log.h"
#include "store/journal.h"
#include "store/targets.h"

#include <stdatomic.h>
#include <sys/types.h>

struct dio_directory {
    int root;
    char *path;        /* absolute */
    uint64_t identity; /* the same for every daemon on this directory, however it is mounted */
    dev_t device;
    ino_t inodes[4]; /* of the root, and the directories of its bookkeeping */
    struct dio_commit_log log;
    struct dio_journal journal;
    struct dio_trash trash;
    struct dio_targets targets;
    atomic_bool has_links;             /* into targets, though maybe not into this daemon's */
    struct dio_thread_pool *sync_pool; /* made when it is first needed */
    pthread_mutex_t reading_back;      /* takes a block of memory, so one sync thread at a time */
    bool keeps_cache;                  /* somebody is about to read the files */
    atomic_uint open_files;
    atomic_uint_fast64_t progress; /* counts finished steps, so that a hung disk shows */
};

/* Creates what is missing. Fails with a message, and must be closed even then. */
int dio_directory_open(struct dio_directory *directory, const char *path);

/* Whether `path` still leads here, and the bookkeeping that was opened is still in place. */
bool dio_directory_is_at(const struct dio_directory *directory, const char *path);

/* Turns on managed writes, before any file is made. Fails with a message. */
int dio_directory_manage(struct dio_directory *directory, const char *const *targets, size_t count,
                         uint32_t writers_max);
void dio_directory_close(struct dio_directory *directory);
