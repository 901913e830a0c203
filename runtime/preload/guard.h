/*
 * The way in and out of the library, for a call that cannot simply be passed on.
 *
 * Inside, a thread's own calls reach libc unwrapped. Signals are held back, as by a file system, so
 * a handler may itself write a checkpoint. Nothing inside allocates from the heap, for the same
 * reason.
 */
#pragma once

#include "core/base.h"

/* What a function returns, in place of a result or a negative errno, to leave the call to libc. */
#define PASS (-4096)

extern _Thread_local bool is_inside __attribute__((tls_model("initial-exec")));

/* `call` is the name under which the user will hear of it. */
void enter(const char *call);
const char *current_call(void);
uint64_t call_start_ns(void);

/* The first keeps errno. The second turns a negative errno into libc's -1, and returns PASS too. */
void leave(void);
long leave_with(long result);

/* During a long wait: lets in the signals that would end or stop the process without a handler. */
void become_killable(void);

/* The child of vfork or clone shares its parent's memory or state, and must change neither. */
bool is_borrowing_process(void);
void guard_adopt_process(void);

/* The result of a call on libc, with its error as a negative errno. */
long or_errno(long result);

/* One line on stderr, past stdio and its locks. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
