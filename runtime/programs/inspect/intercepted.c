/* Release 0.1.0 committed intercepted files, and their programs went on using them, unknown to the
 * log. Its destinations must not seem damaged for that. */
#include "inspect/inventory.h"

#include "base/error.h"
#include "core/name.h"

/* In a copy of the destination this is later than every commit, so a bad copy is not excused. */
uint64_t first_interception_unix_ns(int root)
{
    struct dio_file_status lock;
    return dio_fs_status(root, DIO_RESERVED_PREFIX "/intercept.lock", 0, &lock) == 0 ? lock.birth_ns
                                                                                     : DIO_NEVER;
}

/* A disk that decays moves no time stamp. Those are coarse, but a file grows only by a write. */
static bool was_written_since(int root, const struct item *item)
{
    struct dio_file_status file;
    return dio_path_status(root, item->name, &file) == 0 &&
           (file.modified_ns > item->provenance.unix_time_ns ||
            item->size_bytes > item->provenance.size_bytes);
}

void allow_for_interception(const struct inventory *inventory, struct item *item)
{
    if (item->provenance.unix_time_ns < inventory->intercepted_since_unix_ns ||
        item->provenance.writer.writers > 0)
        return;
    if (item->state == ITEM_MISSING) {
        item->state = ITEM_REMOVED;
    } else if ((item->state == ITEM_DAMAGED || item->state == ITEM_TRUNCATED) &&
               was_written_since(inventory->catalog->root, item)) {
        dio_fail(0, "it has been written to since its commit, so it cannot be checked");
        item_fail(item, ITEM_CHANGED);
    }
}
