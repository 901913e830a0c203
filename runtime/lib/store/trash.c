#include "store/trash.h"

#include "core/name.h"
#include "store/durable_names.h"
#include "store/path.h"

#include <stdlib.h>
#include <string.h>

static int open_bin(const struct dio_trash *trash, bool create)
{
    return dio_path_open_parent(trash->root, DIO_RESERVED_PREFIX "/trash/", create);
}

static bool read_own_link(const struct dio_trash *trash, int parent, const char *entry,
                          struct dio_link_text *link)
{
    return dio_path_read_link(trash->root, parent, entry, link) == 0 &&
           strcmp(dio_path_last_part(link->directory), trash->home) == 0;
}

/* Where no second name can be had, as on a full disk, only a crash can leave the file behind. */
char *dio_trash_condemn(const struct dio_trash *trash, int parent, const char *entry)
{
    struct dio_link_text link;
    if (!read_own_link(trash, parent, entry, &link))
        return NULL;
    int bin = open_bin(trash, true);
    bool has_left =
        bin >= 0 && dio_fs_is_gone(dio_fs_link(parent, entry, bin, dio_path_last_part(link.path)));
    dio_fs_close(&bin);
    return has_left ? NULL : dio_text_copy(link.path);
}

static bool has_other_names(int bin, const char *entry)
{
    struct dio_file_status status;
    int error = dio_fs_status(bin, entry, DIO_FS_FRESH, &status);
    return error ? !dio_fs_is_gone(error) : status.links > 1;
}

/* While a target is away, its files stay condemned. */
static bool remove_file(const struct dio_trash *trash, int bin, const char *path)
{
    int error = dio_fs_unlink(AT_FDCWD, path);
    struct dio_link_text link;
    return !error ||
           (dio_fs_is_gone(error) && read_own_link(trash, bin, dio_path_last_part(path), &link) &&
            dio_path_exists(AT_FDCWD, link.directory));
}

void dio_trash_collect(const struct dio_trash *trash, const char *path)
{
    if (!path)
        return;
    int bin = open_bin(trash, false);
    const char *entry = dio_path_last_part(path);
    if (bin < 0)
        dio_fs_unlink(AT_FDCWD, path);
    else if (!has_other_names(bin, entry) && remove_file(trash, bin, path))
        dio_fs_unlink(bin, entry);
    dio_fs_close(&bin);
}

/* A link that appeared between the look and the unlinking would go without its file. */
void dio_trash_remove(const struct dio_trash *trash, int parent, const char *entry)
{
    char contents[PATH_MAX];
    int error = dio_fs_read_symlink(parent, entry, contents);
    if (dio_fs_is_gone(error))
        return;
    char *path = error ? NULL : dio_trash_condemn(trash, parent, entry);
    if (dio_fs_unlink(parent, entry) == 0)
        dio_trash_collect(trash, path);
    free(path);
}

static bool sync_earlier_changes(int bin)
{
    return dio_fs_set_times(bin, "", NULL) == 0 && dio_sync_names_anywhere(bin) == 0;
}

struct sweep {
    const struct dio_trash *trash;
    int bin;
};

/* The rename that took the name may not be synced yet, and a power cut would give it back. Which
 * directory it was in is not known, but a file system commits its names in order. */
static int collect_if_nameless(void *argument, const char *entry)
{
    const struct sweep *sweep = argument;
    struct dio_link_text link;
    if (!has_other_names(sweep->bin, entry) &&
        read_own_link(sweep->trash, sweep->bin, entry, &link) &&
        dio_path_exists(AT_FDCWD, link.directory) && sync_earlier_changes(sweep->bin))
        dio_trash_collect(sweep->trash, link.path);
    return 0;
}

void dio_trash_sweep(const struct dio_trash *trash)
{
    struct sweep sweep = {trash, open_bin(trash, false)};
    if (sweep.bin >= 0)
        dio_path_each_entry(sweep.bin, "", collect_if_nameless, &sweep);
    dio_fs_close(&sweep.bin);
}
