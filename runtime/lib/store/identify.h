/*
 * Which commit an open file is. A part goes by its name and size among the seals in its step's
 * manifests, wherever the step has been moved or copied. For the log, three kinds of evidence are
 * tried in turn:
 *   1. its inode and time of birth, which follow it through a rename and tell a reused inode;
 *   2. its name, for a directory that was copied or restored;
 *   3. its size and first chunk, for a file that was both renamed and copied.
 * Where several records fit, the checksums decide. A wrong choice could only make a good file look
 * damaged: whatever is read is checked against the record chosen.
 */
#pragma once

#include "store/committed.h"

/* Sets `seal` and `is_original` from `fd` and `status`. Returns a negative errno without a message,
 * -ENODATA if no record fits. */
int dio_identify(struct dio_catalog *catalog, int parent, const char *name, struct dio_seals seals,
                 uint64_t walk_began_ns, struct dio_committed *file);

/* Whether the file's first chunk is that of `seal`. */
bool dio_begins_as_sealed(int fd, const struct dio_seal *seal);

/* Whether it could be read, and is not. */
bool dio_begins_otherwise(int fd, const struct dio_seal *seal);

/* Whether all its chunks are as sealed. `parent` holds it. */
bool dio_is_as_sealed(struct dio_catalog *catalog, int parent, int fd, const struct dio_seal *seal);
