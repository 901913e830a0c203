/*
 * What the program has been told is done, and is not yet: commits, and the renames and unlinks that
 * came after them. The worker does them in the program's order, so an old checkpoint goes only once
 * the new one is durable. Each holds the claims on its names.
 */
#pragma once

#include "preload/client.h"
#include "preload/names.h"

#include <sys/types.h>

/* A closed stream, and what a plain run would have made of its file. */
struct commit {
    dart_ticket ticket;
    off_t size;
    mode_t mode;
    gid_t group;
    bool synced; /* the program asked for that */
};

/* Waits for the commit, and opens the file with `flags` before it may lose the right to. Returns
 * the descriptor, or -1 after reporting the failure. */
int commit_finish(const struct path *path, const struct commit *commit, int flags);

/* Reports a loss, which also stops other processes from removing matching files. */
void note_loss(const struct path *path, const char *reason);
bool any_loss(void);
bool lost_synced_file(void); /* whether this process has had a loss, and has used fsync */
void note_fsync(void);

/* Whether there is room for one more, beside the commits of all files that may be open. */
bool deferred_have_room(void);
void deferred_add_commit(const struct path *path, const struct commit *commit);
void deferred_add_rename(const struct path *path, const struct path *target);
void deferred_add_unlink(const struct path *path);

bool deferred_pending(void); /* needs no lock */
bool deferred_hold_synced_file(void);

enum fate {
    UNTOUCHED,
    WILL_EXIST,
    WILL_BE_GONE
};
enum fate deferred_fate(const struct path *path);

/* Waits, holding the lock, until the streams closed so far have their results. */
void deferred_await_streams(void);

/* Like back off, for a thread of the program that waits for a deferred operation. It may finish one
 * meanwhile. */
void deferred_sleep(unsigned round);

/* Waits, dropping the lock, until the deferred operations so far are done: this process's, or
 * everybody's. */
void deferred_await_own(void);
void deferred_await_all(void);

/* For the worker. Does the first deferred operation, or waits a short while for it without the
 * lock. */
void deferred_advance(void);
