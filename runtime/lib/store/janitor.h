/* Clears up after dead daemons, and keeps the bookkeeping small. Of each user's daemons on a
 * directory one does this at a time, on a thread of its own. */
#pragma once

#include "store/directory.h"

struct dio_janitor;

struct dio_janitor *dio_janitor_start(struct dio_directory *directory);
void dio_janitor_finish(struct dio_janitor *janitor);
