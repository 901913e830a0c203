/*
 * A daemon as its operating system sees it: threads, memory and descriptors on a node. The threads
 * are fibers, and the seed decides which of them runs next, so a run can be repeated exactly. The
 * linker sends the store's calls to pthreads, the clock and the allocator here.
 */
#pragma once

#include "chance.h"
#include "core/list.h"

enum {
    NODES_MAX = 3,
    DESCRIPTORS_MAX = 512,
};

struct node {
    int index;
    uint64_t boot_id;
    uint64_t uptime_ns;    /* at the run's start, like ... */
    uint64_t unix_time_ns; /* ... this, which may be days off */
};

struct process {
    char name[12];
    struct node *node;
    uint64_t descriptor_limit;
    uint64_t due_ns;  /* no thread can run before this */
    bool is_ambushed; /* it is in the middle of a call, and the next fault is to strike now */

    struct dio_list threads, allocations;
    struct descriptor *descriptors[DESCRIPTORS_MAX];
};

/* Whose thread is running, or NULL on the driver's own stack. */
extern struct process *this_process;

/* process.c */

void process_start(struct process *process, void *(*main)(void *), void *argument);

/* Runs threads until all of them wait. Returns whether there was one to run. */
bool process_run(struct process *process);

/* Whether all of its threads have returned. */
bool process_has_ended(const struct process *process);

/* Takes away its threads, memory and descriptors, wherever it has got to. */
void process_kill(struct process *process);

struct task *task_start(void *(*run)(void *), void *argument);
void *task_join(struct task *task);
struct task *task_self(void);

/* Until `event` is signalled, which gives true, or until the deadline. A deadline that has passed
 * still lets other threads go first. */
bool task_wait(const void *event, uint64_t deadline_ns);
void process_signal_one(struct process *process, const void *event);
void process_signal_all(struct process *process, const void *event);

/* heap.c */

/* Zeroed memory of the driver's own, which outlasts the process that happens to be running. */
void *driver_allocate(size_t size);
void heap_release(struct process *process);

/* fs_files.c */

size_t descriptors_count(const struct process *process);
void descriptors_close(struct process *process);
