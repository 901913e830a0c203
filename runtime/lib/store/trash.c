#include "store/trash.h"

#include "base/system.h"
#include "core/name.h"
#include "store/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
    bool has_left = bin >= 0 && linkat(parent, entry, bin, dio_path_last_part(link.path), 0) != 0 &&
                    errno == ENOENT;
    dio_close(&bin);
    return has_left ? NULL : dio_text_copy(link.path);
}

static bool has_other_names(int bin, const char *entry)
{
    struct stat status;
    if (fstatat(bin, entry, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return errno != ENOENT;
    return status.st_nlink > 1;
}

/* While a target is away, its files stay condemned. */
static bool remove_file(const struct dio_trash *trash, int bin, const char *path)
{
    if (unlink(path) == 0)
        return true;
    struct dio_link_text link;
    return errno == ENOENT && read_own_link(trash, bin, dio_path_last_part(path), &link) &&
           access(link.directory, F_OK) == 0;
}

void dio_trash_collect(const struct dio_trash *trash, const char *path)
{
    if (!path)
        return;
    int bin = open_bin(trash, false);
    const char *entry = dio_path_last_part(path);
    if (bin < 0)
        unlink(path);
    else if (!has_other_names(bin, entry) && remove_file(trash, bin, path))
        unlinkat(bin, entry, 0);
    dio_close(&bin);
}

void dio_trash_remove(const struct dio_trash *trash, int parent, const char *entry)
{
    char *path = dio_trash_condemn(trash, parent, entry);
    if (unlinkat(parent, entry, 0) == 0)
        dio_trash_collect(trash, path);
    free(path);
}

struct sweep {
    const struct dio_trash *trash;
    int bin;
};

/* The rename that took the name may not be synced yet, and a power cut would give it back. */
static int collect_if_nameless(void *argument, const char *entry)
{
    const struct sweep *sweep = argument;
    struct dio_link_text link;
    if (!has_other_names(sweep->bin, entry) &&
        read_own_link(sweep->trash, sweep->bin, entry, &link) &&
        access(link.directory, F_OK) == 0 && syncfs(sweep->bin) == 0)
        dio_trash_collect(sweep->trash, link.path);
    return 0;
}

void dio_trash_sweep(const struct dio_trash *trash)
{
    struct sweep sweep = {trash, open_bin(trash, false)};
    if (sweep.bin >= 0)
        dio_path_each_entry(sweep.bin, "", collect_if_nameless, &sweep);
    dio_close(&sweep.bin);
}
