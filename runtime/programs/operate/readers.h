/* Who may read what is derived from a step: nobody who cannot read every part of it. */
#pragma once

#include "derive/snapshot.h"

/* Gives the file its mode and group. The parts' indexes must have been loaded. Fails with a
 * message. */
int dio_admit_readers_of(const struct dio_snapshot *snapshot, int fd);
