/* --on-commit: runs a program for each committed file, one at a time and in commit order, on a
 * thread of its own so that a slow analysis holds up no checkpoint. */
#pragma once

struct dio_hook;

/* NULL, with a message, if `program` cannot be run. */
struct dio_hook *dio_hook_start(const char *program);
void dio_hook_post(struct dio_hook *hook, const char *directory, const char *name);

/* Waits until the program has run for every file. */
void dio_hook_finish(struct dio_hook *hook);
