/* Starting and ending: the client, the worker thread, and the drain before the process goes. */
#pragma once

#include <stdbool.h>

/* Whether fsync is to wait for the disk, as it does unless DARTIO_FSYNC=order. */
bool fsync_waits(void);

/* With the lock: readies the client and the worker. Returns NULL, or why nothing is offloaded. */
const char *offloading_start(void);
bool offloading_is_suspended(void);
void wake_worker(void);

/* The rest take the lock themselves, and do nothing for a thread that is inside. */

/* Puts everything on the file system. Until offloading_resume, new files go there too. */
void offloading_suspend(const char *reason);
void offloading_resume(void);
extern const char CHILD[]; /* the usual reason */

/* Like offloading_suspend, and ends the client. Returns false if a file was ever lost. */
bool offloading_stop(const char *reason);

/* Drains from the handler of a fatal signal. No other thread gets the lock afterwards. */
void offloading_die(void);

/* In wrap_signals.c: has offloading_die precede the signals' default action. */
void signals_arm(void);
