#include "preload/opening.h"

#include "preload/deferred.h"
#include "preload/files.h"
#include "preload/guard.h"
#include "preload/lifetime.h"
#include "preload/locks.h"
#include "preload/paths.h"
#include "preload/report.h"
#include "preload/wrap.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <string.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

static const char NO_LOCKS[] = "DARTIO_DIR is no server's --dir, or has no POSIX locks";

/* The kernel grants a write lease only on a file that nobody else has open. NFS refuses it for
 * reasons of its own. */
static bool is_open_elsewhere(int fd)
{
    fcntl(fd, F_SETSIG, SIGURG); /* ignored by default, should the lease be broken at once */
    if (fcntl(fd, F_SETLEASE, F_WRLCK) == 0) {
        fcntl(fd, F_SETLEASE, F_UNLCK);
        return false;
    }
    struct statfs system;
    return errno == EAGAIN && fstatfs(fd, &system) == 0 && system.f_type != NFS_SUPER_MAGIC;
}

static bool has_attributes(int fd)
{
    char names[1024];
    ssize_t size = flistxattr(fd, names, sizeof names);
    for (const char *name = names; name < names + size; name += strlen(name) + 1) {
        if (strncmp(name, "user.", 5) == 0 || strcmp(name, "system.posix_acl_access") == 0)
            return true;
    }
    return size < 0 && errno == ERANGE;
}

/* A commit puts a new inode under the name. Returns NULL if nobody could tell. */
static const char *obstacle_in_existing(int fd, const struct stat *status, int flags)
{
    bool has_data = status->st_size > 0 && !(lseek(fd, 0, SEEK_DATA) < 0 && errno == ENXIO);
    if (has_data && !(flags & O_TRUNC))
        return flags & O_APPEND ? "it is appended to" : "it is opened for update in place";
    if (status->st_nlink > 1)
        return "it has several links";
    if (status->st_uid != geteuid() || has_attributes(fd))
        return "it has another owner, an ACL or extended attributes";
    return is_open_elsewhere(fd) ? "it is already open" : NULL;
}

static const char *obstacle(const struct path *path, int flags)
{
    if (locks_other(WRITTEN, key_of_path(path)))
        return SHARED;
    if (flags & O_DIRECT || (flags & O_DSYNC && fsync_waits()))
        return "it is opened with O_DIRECT or O_SYNC";
    struct path parent = path_parent(path);
    if (faccessat(AT_FDCWD, parent.text, R_OK | W_OK | X_OK, AT_EACCESS) != 0)
        return "its directory cannot be both read and written";
    return NULL;
}

/* Waits for the name's claim. False if locks do not work. */
static bool claim(const struct path *path)
{
    for (unsigned round = 0;; deferred_sleep(round++)) {
        path_settle(path);
        int error = deferred_have_room() ? locks_assert(CLAIMED, key_of_path(path)) : -EAGAIN;
        if (error != -EAGAIN)
            return error == 0;
    }
}

/* Ends the claim on a file that libc is to write. */
static void decline(const struct path *path, const char *reason)
{
    report_bypass(path_name(path), reason);
    locks_assert(WRITTEN, key_of_path(path));
    locks_retract(CLAIMED, key_of_path(path));
}

/*
 * A real open comes first, for the errors, the mode and the descriptor's number. But it truncates
 * nothing, and what it creates is removed again: until the commit the name keeps its last whole
 * version, or is absent. Returns PASS with no `reason` if the open fails, as it will again.
 */
static int try_to_divert(int directory, const char *given, const struct path *path, int flags,
                         mode_t mode, const char **reason)
{
    struct stat status = {0};
    bool exists = lstat(path->text, &status) == 0;
    if (exists ? !S_ISREG(status.st_mode) : !(flags & O_CREAT))
        return PASS;
    if (*reason || (*reason = obstacle(path, flags)))
        return PASS;
    int fd = openat(directory, given, (flags & ~O_TRUNC) | (exists ? 0 : O_EXCL), mode);
    if (fd < 0) {
        if (errno == EEXIST && !(flags & O_EXCL))
            *reason = "it is created through a symbolic link";
        return PASS;
    }
    if (exists)
        *reason = obstacle_in_existing(fd, &status, flags);
    else
        unlink(path->text);
    off_t size = flags & O_TRUNC ? 0 : status.st_size;
    if (!*reason && !(*reason = offloading_start()) &&
        !(*reason = file_divert(fd, path, flags, size)))
        return fd;
    close(fd);
    return PASS;
}

static int open_for_writing(int directory, const char *given, const struct path *path, int flags,
                            mode_t mode, const char *reason)
{
    if (!claim(path) && !reason)
        reason = NO_LOCKS;
    int fd = try_to_divert(directory, given, path, flags, mode, &reason);
    if (fd >= 0 || reason)
        path_note_match(path);
    if (fd >= 0)
        return fd;
    if (reason)
        decline(path, reason);
    else
        locks_retract(CLAIMED, key_of_path(path));
    if (reason && flags & O_TRUNC && access(path->text, F_OK) == 0)
        deferred_await_all(); /* an older checkpoint is about to go */
    return PASS;
}

/* A name like /dev/stdout or /proc/self/fd/3 would open the stand-in behind the library's back. */
static void before_reopening(const char *given)
{
    if (!files_open() || !given || is_inside() ||
        (strncmp(given, "/dev/", 5) != 0 && strncmp(given, "/proc/", 6) != 0))
        return;
    enter();
    struct stat status;
    if (stat(given, &status) == 0)
        files_hand_over_standin(&status, "it is opened again through /dev or /proc");
    leave();
}

int open_diverted(int directory, const char *given, int flags, mode_t mode, const char *refusal)
{
    before_reopening(given);
    struct path path;
    if (!path_enter(directory, given, true, &path))
        return PASS;
    int access_mode = flags & O_ACCMODE;
    if ((access_mode == O_WRONLY || access_mode == O_RDWR) && !(flags & (O_PATH | O_DIRECTORY)))
        return (int)leave_with(open_for_writing(directory, given, &path, flags, mode, refusal));
    path_settle(&path);
    return (int)leave_with(PASS);
}

void divert_temporary(int fd, const char *given, int flags)
{
    struct path path;
    if (fd < 0 || !path_enter(AT_FDCWD, given, false, &path))
        return;
    flags = (flags & ~O_ACCMODE) | O_RDWR;
    path_note_match(&path);
    const char *reason = claim(&path) ? obstacle(&path, flags) : NO_LOCKS;
    if (reason || (reason = offloading_start()) || (reason = file_divert(fd, &path, flags, 0)))
        decline(&path, reason);
    else if (unlink(path.text) == 0)
        file_of(fd)->previous = (struct stat){0};
    leave();
}
