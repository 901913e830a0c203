/* A turn is a symbolic link whose text is its holder's lease id. Making one is exclusive on every
 * shared file system, and gives it its text in the same call. */
#include "store/lease.h"

#include "store/fs.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    END_ATTEMPTS = 4
};

static int take(const struct dio_lease *lease, int directory, const char *entry)
{
    char text[DIO_LEASE_ID_DIGITS + 1];
    snprintf(text, sizeof text, "%016" PRIx64, dio_lease_id(lease));
    int error = dio_fs_make_symlink(text, directory, entry);
    return error == -EEXIST ? -EBUSY : error;
}

/* Without the fresh status, NFS would read out a link that another node has replaced. */
int dio_turn_holder(int directory, const char *entry, uint64_t *id)
{
    struct dio_file_status status;
    char text[PATH_MAX] = "";
    int error = dio_fs_status(directory, entry, DIO_FS_FRESH, &status);
    if (!error && S_ISLNK(status.mode))
        error = dio_fs_read_symlink(directory, entry, text);
    *id = dio_lease_id_in(text);
    return error;
}

static int remove_if_held_by(int directory, const char *entry, uint64_t id)
{
    uint64_t holder;
    int error = dio_turn_holder(directory, entry, &holder);
    if (!error && holder == id)
        error = dio_fs_unlink(directory, entry);
    return dio_fs_is_gone(error) ? 0 : error;
}

/* NOLINTBEGIN(misc-no-recursion): one level for each daemon that died while it freed the turn */

/* Of two daemons that find the holder dead, the slower would remove the turn that the faster has
 * taken since. So removing it is itself done in a turn. */
int dio_turn_vacate(struct dio_lease *lease, int directory, const char *entry)
{
    uint64_t holder;
    int error = dio_turn_holder(directory, entry, &holder);
    if (error)
        return dio_fs_is_gone(error) ? 0 : error;
    if (holder && dio_lease_judge(lease, holder, 0) != DIO_DEAD)
        return -EBUSY;
    char removal[PATH_MAX];
    if (snprintf(removal, sizeof removal, "%s~%016" PRIx64, entry, holder) >= PATH_MAX)
        return -ENAMETOOLONG;
    error = dio_turn_try(lease, directory, removal);
    if (error)
        return error;
    error = remove_if_held_by(directory, entry, holder);
    dio_turn_end(lease, directory, removal);
    return error;
}

int dio_turn_try(struct dio_lease *lease, int directory, const char *entry)
{
    int error = take(lease, directory, entry);
    if (error != -EBUSY)
        return error;
    error = dio_turn_vacate(lease, directory, entry);
    return error ? error : take(lease, directory, entry);
}

/* NOLINTEND(misc-no-recursion) */

/* A turn that stays is taken for as long as this daemon lives, so a fault is worth another try. */
void dio_turn_end(struct dio_lease *lease, int directory, const char *entry)
{
    for (int attempt = 0; attempt < END_ATTEMPTS; attempt++) {
        if (remove_if_held_by(directory, entry, dio_lease_id(lease)) == 0)
            return;
    }
}
