/*
 * From Lustre 2.16 on, the fsync of a directory returns without asking the metadata server
 * (ll_fsync, LU-11404). That of a new file does ask, and a metadata target (MDT) commits its
 * transactions in order. So syncing a new file makes all that went before it on its MDT durable.
 * A striped directory spreads its entries over several MDTs by a hash of the name, and a new file
 * lies where its entry does. Random names are tried until one has landed on each.
 *
 * Not covered: a directory that is being migrated or restriped, or that has become read-only since
 * its entries changed. A crash may leave an empty file behind, and the directory's times change.
 */
#include "store/durable_names.h"

#include "base/system.h"

#include <inttypes.h>
#include <stdio.h>

/* So many random names for each of n MDTs miss one with a chance below n * exp(-32). */
enum {
    TRIES_PER_MDT = 32
};

/* Returns whether `mdt` was among them. */
static bool strike_off(struct dio_fs_mdts *unsynced, uint32_t mdt)
{
    uint32_t before = unsynced->count;
    for (uint32_t i = before; i-- > 0;) {
        if (unsynced->indices[i] == mdt)
            unsynced->indices[i] = unsynced->indices[--unsynced->count];
    }
    return unsynced->count < before;
}

/* Without `unsynced`, it is synced wherever it lands. */
static int sync_new_file(int directory, struct dio_fs_mdts *unsynced)
{
    char name[32];
    snprintf(name, sizeof name, DIO_SYNC_FILE_PREFIX "%016" PRIx64, dio_random_u64());
    int fd = dio_fs_open(directory, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (fd < 0)
        return fd;
    int mdt = unsynced ? dio_fs_mdt_of_file(fd) : 0;
    int error = mdt < 0 ? mdt : 0;
    if (!error && (!unsynced || strike_off(unsynced, (uint32_t)mdt)))
        error = dio_fs_sync(fd);
    dio_fs_close(&fd);
    dio_fs_unlink(directory, name);
    return error;
}

static int sync_mdts(int directory)
{
    struct dio_fs_mdts unsynced;
    int error = dio_fs_mdts_of_directory(directory, &unsynced);
    if (error || unsynced.count <= 1)
        return error ? error : sync_new_file(directory, NULL);
    for (uint32_t tries = unsynced.count * TRIES_PER_MDT; !error && unsynced.count > 0; tries--)
        error = tries > 0 ? sync_new_file(directory, &unsynced) : -EIO;
    return error;
}

/* A directory that takes no new file has either had none from this process, or is gone. */
static bool takes_no_files(int error)
{
    return error == -EACCES || error == -EROFS || dio_fs_is_gone(error);
}

int dio_sync_names(int directory, enum dio_fs_kind kind)
{
    if (kind == DIO_FS_LUSTRE) {
        int error = sync_mdts(directory);
        if (!takes_no_files(error))
            return error;
    }
    int error = dio_fs_sync(directory);
    return error == -EINVAL ? 0 : error; /* the file system has nothing to sync */
}

int dio_sync_names_anywhere(int directory)
{
    struct dio_fs_traits traits;
    int error = dio_fs_describe(directory, &traits);
    return error ? error : dio_sync_names(directory, traits.kind);
}
