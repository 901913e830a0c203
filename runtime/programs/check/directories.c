/* The destination and the contact file's directory, as this node sees them. */
#include "base/clock.h"
#include "base/error.h"
#include "base/system.h"
#include "base/units.h"
#include "check/check.h"
#include "core/name.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct file_system {
    char kind[64];
};

static bool is_within(const char *path, const char *directory)
{
    size_t length = strcmp(directory, "/") == 0 ? 0 : strlen(directory);
    return strncmp(path, directory, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

/* By the kernel's own name for it, such as nfs4, lustre or fuse.daos. */
static struct file_system file_system_of(const char *directory)
{
    struct file_system found = {"an unknown file system"};
    char path[PATH_MAX];
    FILE *mounts = realpath(directory, path) ? setmntent("/proc/self/mounts", "re") : NULL;
    if (!mounts)
        return found;
    size_t longest = 0;
    for (const struct mntent *mount; (mount = getmntent(mounts));) {
        if (is_within(path, mount->mnt_dir) && strlen(mount->mnt_dir) >= longest) {
            longest = strlen(mount->mnt_dir);
            snprintf(found.kind, sizeof found.kind, "%s", mount->mnt_type);
        }
    }
    endmntent(mounts);
    return found;
}

/* Gives the time that the sync took. The file loses its name at once, so it cannot be left. */
static int try_writing(const char *directory, uint64_t *sync_ns)
{
    static const char block[4096];
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/" DIO_RESERVED_PREFIX "-check-XXXXXX", directory);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return -errno;
    unlink(path);
    uint64_t start_ns = dio_now_ns();
    int error = dio_write_at(fd, block, sizeof block, 0);
    if (!error && fdatasync(fd) != 0)
        error = -errno;
    *sync_ns = dio_now_ns() - start_ns;
    close(fd);
    return error;
}

/* A daemon would make what is missing, and a check must not. */
static const char *nearest_existing(char *path)
{
    struct stat status;
    while (lstat(path, &status) != 0 && errno == ENOENT && strcmp(path, ".") != 0)
        path = dirname(path);
    return path;
}

static bool has_something_to_read(const char *directory)
{
    DIR *listing = access(directory, R_OK | X_OK) == 0 ? opendir(directory) : NULL;
    if (!listing)
        return false;
    const struct dirent *entry;
    while ((entry = readdir(listing)) && entry->d_name[0] == '.')
        continue;
    bool has_entry = entry != NULL;
    closedir(listing);
    return has_entry;
}

static void report_unwritable(struct check *check, const char *directory, const char *existing,
                              int error)
{
    bool is_forbidden = error == -EROFS || error == -EACCES || error == -EPERM;
    if (is_forbidden && has_something_to_read(directory))
        check_say(check, CHECK_NOTE, "--dir",
                  "%s, on %s, is read-only (%s): fit for a restart, but every write will fail",
                  directory, file_system_of(directory).kind, dio_strerror(error));
    else
        check_say(check, CHECK_FIX, "--dir", "cannot write in %s: %s; choose another directory",
                  existing, dio_strerror(error));
}

static void check_destination(struct check *check, const char *directory)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", directory);
    const char *existing = nearest_existing(path);
    uint64_t sync_ns = 0;
    int error = try_writing(existing, &sync_ns);
    if (error) {
        report_unwritable(check, directory, existing, error);
        if (check->is_paired)
            check_say(check, CHECK_NOTE, "other node", "not tested: the two meet by writing there");
        return;
    }
    struct file_system file_system = file_system_of(existing);
    bool is_memory = !strcmp(file_system.kind, "tmpfs") || !strcmp(file_system.kind, "ramfs");
    check_say(check, is_memory ? CHECK_NOTE : CHECK_OK, "--dir",
              "%s %s, on %s%s, with %s free; a sync took %.1f ms", directory,
              strcmp(existing, directory) == 0 ? "is writable" : "can be made", file_system.kind,
              is_memory ? ", which no reboot survives" : "",
              dio_format_quantity(check_free_bytes(existing), DIO_QUANTITY_BYTES).text,
              (double)sync_ns / DIO_MILLISECOND_NS);
    if (check->is_paired)
        check_destination_between_nodes(check, existing);
    else
        check_say(check, CHECK_NOTE, "other node",
                  "not tested; run this with --pair on two nodes at once");
}

static void check_contact_directory(struct check *check, const char *contact_path)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", contact_path);
    const char *directory = dirname(path);
    uint64_t sync_ns;
    int error = try_writing(directory, &sync_ns);
    if (error) {
        check_say(check, CHECK_FIX, "--contact", "cannot write in %s: %s; choose another path",
                  directory, dio_strerror(error));
        return;
    }
    check_say(check, CHECK_OK, "--contact", "%s is writable, on %s", directory,
              file_system_of(directory).kind);
    if (check->is_paired)
        check_contact_between_nodes(check, directory);
}

void check_directories(struct check *check, const char *destination, const char *contact_path)
{
    if (destination)
        check_destination(check, destination);
    if (contact_path)
        check_contact_directory(check, contact_path);
}
