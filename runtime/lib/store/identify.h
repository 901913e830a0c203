/*
 * Which commit an open file is. Three kinds of evidence are tried in turn:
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
int dio_identify(struct dio_catalog *catalog, const char *name, uint64_t walk_began_ns,
                 struct dio_committed *file);

/* Whether the file may be another commit than `seal` says, whose record has been lost. */
bool dio_may_be_mistaken(struct dio_catalog *catalog, const struct dio_committed *file);

/* Whether the file's first chunk is that of `seal`. */
bool dio_begins_as_sealed(const struct dio_committed *file, const struct dio_seal *seal);
