#include "store/trash.h"

#include "core/name.h"
#include "store/durable_names.h"
#include "store/path.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Only its owner can list or open it (see dio_path_forbid_listing), so entries go by their paths.
 */
#define BIN DIO_RESERVED_PREFIX "/trash"
#define BIN_MODE 0733

struct second_name {
    char path[sizeof BIN "/" + DIO_TARGET_ENTRY_BYTES];
};

static struct second_name second_name_of(const char *file)
{
    struct second_name name;
    snprintf(name.path, sizeof name.path, BIN "/%.*s", DIO_TARGET_ENTRY_BYTES,
             dio_path_last_part(file));
    return name;
}

static bool read_own_link(const struct dio_trash *trash, int parent, const char *entry,
                          struct dio_link_text *link)
{
    return dio_path_read_link(trash->root, parent, entry, link) == 0 &&
           strncmp(dio_path_last_part(link->directory), trash->home, strlen(trash->home)) == 0;
}

static int add_second_name(const struct dio_trash *trash, int parent, const char *entry,
                           struct second_name name)
{
    int error = dio_fs_link(parent, entry, trash->root, name.path);
    if (!dio_fs_is_gone(error))
        return error;
    error = dio_fs_make_directory(trash->root, BIN, BIN_MODE);
    if (error == -EEXIST) /* which this node may not believe yet */
        dio_path_exists(trash->root, DIO_RESERVED_PREFIX);
    return error && error != -EEXIST ? error : dio_fs_link(parent, entry, trash->root, name.path);
}

static bool has_one_name(int parent, const char *entry)
{
    struct dio_file_status status;
    return dio_fs_status(parent, entry, DIO_FS_FRESH, &status) == 0 && status.links == 1;
}

/* Where no second name can be had, as on a full disk, the names are counted now. A crash can then
 * leave the file behind, and so does one that the user has saved with ln. */
char *dio_trash_condemn(const struct dio_trash *trash, int parent, const char *entry)
{
    struct dio_link_text link;
    if (!read_own_link(trash, parent, entry, &link))
        return NULL;
    int error = add_second_name(trash, parent, entry, second_name_of(link.path));
    bool is_condemned =
        !error || error == -EEXIST || (!dio_fs_is_gone(error) && has_one_name(parent, entry));
    return is_condemned ? dio_text_copy(link.path) : NULL;
}

static bool has_other_names(const struct dio_trash *trash, struct second_name name)
{
    struct dio_file_status status;
    int error = dio_fs_status(trash->root, name.path, DIO_FS_FRESH, &status);
    return error ? !dio_fs_is_gone(error) : status.links > 1;
}

/* While a target is away, its files stay condemned. */
static bool remove_file(const struct dio_trash *trash, const char *path)
{
    int error = dio_fs_unlink(AT_FDCWD, path);
    struct dio_link_text link;
    return !error || (dio_fs_is_gone(error) &&
                      read_own_link(trash, trash->root, second_name_of(path).path, &link) &&
                      dio_path_exists(AT_FDCWD, link.directory));
}

void dio_trash_collect(const struct dio_trash *trash, const char *path)
{
    if (path && !has_other_names(trash, second_name_of(path)) && remove_file(trash, path))
        dio_fs_unlink(trash->root, second_name_of(path).path);
}

/* A link that appeared between the look and the unlinking would go without its file. */
int dio_trash_remove(const struct dio_trash *trash, int parent, const char *entry)
{
    char contents[PATH_MAX];
    int error = dio_fs_read_symlink(parent, entry, contents);
    if (dio_fs_is_gone(error))
        return error;
    char *path = error ? NULL : dio_trash_condemn(trash, parent, entry);
    error = dio_fs_unlink(parent, entry);
    if (!error)
        dio_trash_collect(trash, path);
    free(path);
    return error;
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
    if (has_one_name(sweep->bin, entry) && read_own_link(sweep->trash, sweep->bin, entry, &link) &&
        dio_path_exists(AT_FDCWD, link.directory) && sync_earlier_changes(sweep->bin))
        dio_trash_collect(sweep->trash, link.path);
    return 0;
}

void dio_trash_sweep(const struct dio_trash *trash)
{
    struct sweep sweep = {trash, dio_path_open_parent(trash->root, BIN "/", false)};
    if (sweep.bin < 0)
        return;
    dio_path_forbid_listing(sweep.bin);
    dio_path_each_entry(sweep.bin, "", collect_if_nameless, &sweep);
    dio_fs_close(&sweep.bin);
}
