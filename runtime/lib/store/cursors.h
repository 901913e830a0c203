/*
 * Where followers have got to (see core/follow.h). A daemon shows each place that any of its
 * clients is at as an empty file, which every pruner reads. Any thread may call these. A cursor
 * that cannot be shown holds nothing, and its follower is told what it misses.
 */
#pragma once

#include "store/directory.h"

struct dio_cursors;

/* For `await_ns`, every series has a cursor before its first step. */
struct dio_cursors *dio_cursors_create(struct dio_directory *directory, uint64_t await_ns);

/* Those of clients that are still following stay on disk, for the daemon that they go to next. */
void dio_cursors_destroy(struct dio_cursors *cursors);

/* For DIO_CURSOR_LIFE_NS, unless it is moved or dropped sooner. */
void dio_cursors_move(struct dio_cursors *cursors, uint64_t client, const char *series,
                      uint64_t cursor);
void dio_cursors_drop(struct dio_cursors *cursors, uint64_t client);
void dio_cursors_expire(struct dio_cursors *cursors);

/* Holds nothing more for followers that have yet to begin, or to come from a dead daemon. */
void dio_cursors_stop_awaiting(struct dio_cursors *cursors);

/* Those of all daemons in this series. The caller frees them, even after a failure,
 * which has no message. */
int dio_cursors_read(struct dio_cursors *cursors, const char *series, dio_numbers *numbers);
