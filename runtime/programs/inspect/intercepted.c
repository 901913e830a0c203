/* An intercepted program goes on using its files after their commits, unknown to the log. */
#include "inspect/inventory.h"

#include "base/error.h"
#include "core/name.h"

#include <sys/stat.h>

/* In a copy of the destination this is later than every commit, so a bad copy is not excused. */
uint64_t first_interception_unix_ns(int root)
{
    struct dio_file_status lock;
    return dio_file_status(root, DIO_RESERVED_PREFIX "/intercept.lock", &lock) == 0 ? lock.birth_ns
                                                                                    : DIO_NEVER;
}

/* A disk that decays moves no time stamp. Those are coarse, but a file grows only by a write. */
static bool was_written_since(int root, const struct item *item)
{
    struct stat file;
    if (fstatat(root, item->name, &file, 0) != 0)
        return false;
    uint64_t modified_ns =
        (uint64_t)file.st_mtim.tv_sec * DIO_SECOND_NS + (uint64_t)file.st_mtim.tv_nsec;
    return modified_ns > item->provenance.unix_time_ns ||
           item->size_bytes > item->provenance.commit.size_bytes;
}

void allow_for_interception(const struct inventory *inventory, struct item *item)
{
    if (item->provenance.unix_time_ns < inventory->intercepted_since_unix_ns ||
        dio_parse_step_name(item->name, &item->provenance.commit, &(struct dio_step_name){0}))
        return;
    if (item->state == ITEM_MISSING) {
        item->state = ITEM_REMOVED;
    } else if ((item->state == ITEM_DAMAGED || item->state == ITEM_TRUNCATED) &&
               was_written_since(inventory->catalog.root, item)) {
        dio_fail(0, "it has been written to since its commit, so it cannot be checked");
        item_fail(item, ITEM_CHANGED);
    }
}
