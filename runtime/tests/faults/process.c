#include "process.h"

#include "base/error.h"
#include "fiber.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define SWITCH_NS 1000
#define SWITCHES_MAX 1000000 /* without a pause */

/* A thread. */
struct task {
    struct dio_list in_process;
    struct fiber *fiber; /* from its first turn on */
    void *(*run)(void *);
    void *argument, *result;
    const void *awaited;
    uint64_t due_ns;
    bool is_signalled, has_returned;
};

struct process *this_process;
static struct task *this_task;

static struct task *add_task(struct process *process, void *(*run)(void *), void *argument)
{
    struct task *task = driver_allocate(sizeof *task);
    *task = (struct task){.run = run, .argument = argument};
    dio_list_init(&task->in_process);
    dio_list_move_to_end(&process->threads, &task->in_process);
    process->due_ns = 0;
    return task;
}

static void remove_task(struct task *task)
{
    if (task->fiber)
        fiber_destroy(task->fiber);
    dio_list_remove(&task->in_process);
    free(task);
}

void process_start(struct process *process, void *(*main)(void *), void *argument)
{
    dio_list_init(&process->threads);
    dio_list_init(&process->allocations);
    process->is_ambushed = false;
    add_task(process, main, argument);
}

bool process_has_ended(const struct process *process)
{
    dio_list_each (task, &process->threads, struct task, in_process) {
        if (!task->has_returned)
            return false;
    }
    return true;
}

void process_kill(struct process *process)
{
    dio_list_each (task, &process->threads, struct task, in_process)
        remove_task(task);
    descriptors_close(process);
    heap_release(process);
}

/* Scheduling. */

static void run_task(void *argument)
{
    struct task *task = argument;
    task->result = task->run(task->argument);
    task->has_returned = true;
    task->due_ns = DIO_NEVER;
    process_signal_all(this_process, task);
}

static struct task *choose_task(struct process *process)
{
    struct task *chosen = NULL;
    uint64_t ready = 0;
    process->due_ns = DIO_NEVER;
    dio_list_each (task, &process->threads, struct task, in_process) {
        process->due_ns = dio_min(process->due_ns, task->due_ns);
        if (task->due_ns <= now_ns && one_in(++ready))
            chosen = task;
    }
    return chosen;
}

bool process_run(struct process *process)
{
    if (process->due_ns > now_ns)
        return false;
    this_process = process;
    uint64_t switches = 0;
    while (!process->is_ambushed && (this_task = choose_task(process))) {
        require(++switches < SWITCHES_MAX, "no hangs: %s spins", process->name);
        now_ns += SWITCH_NS;
        if (!this_task->fiber)
            this_task->fiber = fiber_create(run_task, this_task);
        fiber_resume(this_task->fiber);
    }
    this_process = NULL;
    return switches > 0;
}

/* What threads call. */

struct task *task_start(void *(*run)(void *), void *argument)
{
    return add_task(this_process, run, argument);
}

void *task_join(struct task *task)
{
    while (!task->has_returned)
        task_wait(task, DIO_NEVER);
    void *result = task->result;
    remove_task(task);
    return result;
}

struct task *task_self(void)
{
    return this_task;
}

/* Fibers share their thread-local variables, so each puts its own back. */
static void yield(void)
{
    char error_text[DIO_ERROR_TEXT_BYTES];
    int error = errno;
    memcpy(error_text, dio_error_text(), strlen(dio_error_text()) + 1);
    fiber_yield();
    if (strcmp(error_text, dio_error_text()) != 0)
        dio_fail(0, "%s", error_text);
    errno = error;
}

bool task_wait(const void *event, uint64_t deadline_ns)
{
    struct task *task = this_task;
    task->awaited = event;
    task->due_ns = deadline_ns;
    task->is_signalled = false;
    yield();
    task->awaited = NULL;
    return task->is_signalled;
}

static void wake(struct process *process, struct task *task)
{
    task->awaited = NULL;
    task->is_signalled = true;
    process->due_ns = task->due_ns = 0;
}

void process_signal_one(struct process *process, const void *event)
{
    struct task *chosen = NULL;
    uint64_t waiting = 0;
    dio_list_each (task, &process->threads, struct task, in_process) {
        if (task->awaited == event && one_in(++waiting))
            chosen = task;
    }
    if (chosen)
        wake(process, chosen);
}

void process_signal_all(struct process *process, const void *event)
{
    dio_list_each (task, &process->threads, struct task, in_process) {
        if (task->awaited == event)
            wake(process, task);
    }
}
