/* The calls that take a path. */
#include "base/system.h"
#include "preload/names.h"
#include "preload/opening.h"
#include "preload/status.h"
#include "preload/wrap.h"
#include "preload/writing.h"

#include <errno.h>
#include <string.h>

#define HERE AT_FDCWD

typedef const char *text;

/* Opening. */

/* The mode comes as a third argument like any other, and is not looked at unless it is due. */
// clang-format off
TRYING(name_matters(HERE, path), open_in_order("open", HERE, path, flags, mode), int, open,
       (text path, int flags, mode_t mode), (path, flags, mode))
TRYING(name_matters(at, path), open_in_order("open", at, path, flags, mode), int, openat,
       (int at, text path, int flags, mode_t mode), (at, path, flags, mode))
TRYING(name_matters(HERE, path), open_in_order("open", HERE, path, O_WRONLY | O_CREAT | O_TRUNC, mode),
       int, creat, (text path, mode_t mode), (path, mode))
ALIAS(open, open64);
ALIAS(open, __open);
ALIAS(open, __open64);
ALIAS(openat, openat64);
ALIAS(creat, creat64);

/* What _FORTIFY_SOURCE makes of an open without a mode. With O_CREAT, libc ends the program. */
TRYING(!(flags & O_CREAT) && name_matters(HERE, path), open_in_order("open", HERE, path, flags, 0),
       int, __open_2, (text path, int flags), (path, flags))
TRYING(!(flags & O_CREAT) && name_matters(at, path), open_in_order("open", at, path, flags, 0),
       int, __openat_2, (int at, text path, int flags), (at, path, flags))
ALIAS(__open_2, __open64_2);
ALIAS(__openat_2, __openat64_2);
// clang-format on

int real_openat(int at, text path, int flags, mode_t mode)
{
    return REAL(openat)(at, path, flags, mode);
}

/* libc's own would call an open that cannot be wrapped. */
WRAP(int, mkostemps, (char *pattern, int suffix_length, int flags))
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    const int blank_length = 6, start = (int)strlen(pattern) - suffix_length - blank_length;
    if (suffix_length < 0 || start < 0 || (int)strspn(pattern + start, "X") < blank_length ||
        !name_matters(HERE, pattern))
        return REAL(mkostemps)(pattern, suffix_length, flags);
    int fd;
    do {
        for (int i = 0; i < blank_length; i++)
            pattern[start + i] = letters[dio_random_u64() % (sizeof letters - 1)];
        fd =
            wrap_open(pattern, (flags & ~O_ACCMODE) | O_RDWR | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    } while (fd < 0 && errno == EEXIST);
    return fd;
}
ALIAS(mkostemps, mkostemps64);

WRAP(int, mkstemps, (char *pattern, int suffix_length))
{
    return wrap_mkostemps(pattern, suffix_length, 0);
}
ALIAS(mkstemps, mkstemps64);

WRAP(int, mkostemp, (char *pattern, int flags))
{
    return wrap_mkostemps(pattern, 0, flags);
}
ALIAS(mkostemp, mkostemp64);

WRAP(int, mkstemp, (char *pattern))
{
    return wrap_mkostemps(pattern, 0, 0);
}
ALIAS(mkstemp, mkstemp64);

/* Changes that may be deferred. */

#define RENAMES(at, to_at, flags, name, parameters, arguments)                                     \
    TRYING(name_matters(at, path) || name_matters(to_at, to),                                      \
           rename_in_order(at, path, to_at, to, flags), int, name, parameters, arguments)
#define REMOVES(at, flags, name, parameters, arguments)                                            \
    TRYING(name_matters(at, path), unlink_in_order(at, path, flags), int, name, parameters,        \
           arguments)

static int remove_in_order(text path)
{
    int result = unlink_in_order(HERE, path, 0);
    return result == -1 && errno == EISDIR ? unlink_in_order(HERE, path, AT_REMOVEDIR) : result;
}

// clang-format off
RENAMES(HERE, HERE, 0, rename, (text path, text to), (path, to))
RENAMES(at, to_at, 0, renameat, (int at, text path, int to_at, text to), (at, path, to_at, to))
RENAMES(at, to_at, flags, renameat2, (int at, text path, int to_at, text to, unsigned flags),
        (at, path, to_at, to, flags))
REMOVES(HERE, 0, unlink, (text path), (path))
REMOVES(HERE, AT_REMOVEDIR, rmdir, (text path), (path))
REMOVES(at, flags, unlinkat, (int at, text path, int flags), (at, path, flags))
TRYING(name_matters(HERE, path), remove_in_order(path), int, remove, (text path), (path))
// clang-format on

/* Changes that wait. */

static int await_turn_either(text call, int at, text path, int flags)
{
    return path && path[0] ? await_turn_at(call, at, path, !(flags & AT_SYMLINK_NOFOLLOW))
                           : await_turn(call, at, 0);
}

/* `first` is PASS, or fails like libc. */
#define MAKES_AFTER(first, at, path, name, parameters, arguments)                                  \
    WRAP(int, name, parameters)                                                                    \
    {                                                                                              \
        if (!name_matters(at, path))                                                               \
            return REAL(name)(UNPACK arguments);                                                   \
        struct claim claim;                                                                        \
        if ((first) != PASS || making_begin(&claim, #name, at, path, false) != PASS)               \
            return -1;                                                                             \
        int result = REAL(name)(UNPACK arguments);                                                 \
        making_end(&claim);                                                                        \
        return result;                                                                             \
    }
#define MAKES(at, ...) MAKES_AFTER(PASS, at, path, __VA_ARGS__)
#define LINKS(at, to_at, ...)                                                                      \
    MAKES_AFTER(await_turn_either("link", at, path, AT_SYMLINK_NOFOLLOW), to_at, to, __VA_ARGS__)
#define CHANGES_AT(at, flags, name, parameters, arguments)                                         \
    TRYING(look_matters(), await_turn_either(#name, at, path, flags), int, name, parameters,       \
           arguments)
#define CHANGES(...) CHANGES_AT(HERE, 0, __VA_ARGS__)
#define CHANGES_LINK(...) CHANGES_AT(HERE, AT_SYMLINK_NOFOLLOW, __VA_ARGS__)

// clang-format off
MAKES(HERE, mkdir, (text path, mode_t mode), (path, mode))
MAKES(HERE, mkfifo, (text path, mode_t mode), (path, mode))
MAKES(HERE, mknod, (text path, mode_t mode, dev_t device), (path, mode, device))
MAKES(HERE, __xmknod, (int version, text path, mode_t mode, dev_t *device),
      (version, path, mode, device))
MAKES(HERE, symlink, (text target, text path), (target, path))
MAKES(at, mkdirat, (int at, text path, mode_t mode), (at, path, mode))
MAKES(at, mkfifoat, (int at, text path, mode_t mode), (at, path, mode))
MAKES(at, mknodat, (int at, text path, mode_t mode, dev_t device), (at, path, mode, device))
MAKES(at, symlinkat, (text target, int at, text path), (target, at, path))
LINKS(HERE, HERE, link, (text path, text to), (path, to))
LINKS(at, to_at, linkat, (int at, text path, int to_at, text to, int flags),
      (at, path, to_at, to, flags))

CHANGES(truncate, (text path, off_t size), (path, size))
CHANGES(chmod, (text path, mode_t mode), (path, mode))
CHANGES_LINK(lchmod, (text path, mode_t mode), (path, mode))
CHANGES(chown, (text path, uid_t user, gid_t group), (path, user, group))
CHANGES_LINK(lchown, (text path, uid_t user, gid_t group), (path, user, group))
CHANGES(utime, (text path, const void *times), (path, times))
CHANGES(utimes, (text path, const void *times), (path, times))
CHANGES_LINK(lutimes, (text path, const void *times), (path, times))
CHANGES(setxattr, (text path, text key, const void *value, size_t n, int flags),
        (path, key, value, n, flags))
CHANGES_LINK(lsetxattr, (text path, text key, const void *value, size_t n, int flags),
        (path, key, value, n, flags))
CHANGES(removexattr, (text path, text key), (path, key))
CHANGES_LINK(lremovexattr, (text path, text key), (path, key))
CHANGES_AT(at, flags, fchmodat, (int at, text path, mode_t mode, int flags), (at, path, mode, flags))
CHANGES_AT(at, flags, fchownat, (int at, text path, uid_t user, gid_t group, int flags),
           (at, path, user, group, flags))
CHANGES_AT(at, flags, utimensat, (int at, text path, const void *times, int flags),
           (at, path, times, flags))
CHANGES_AT(at, 0, futimesat, (int at, text path, const void *times), (at, path, times))
ALIAS(truncate, truncate64);
// clang-format on

/* Looks. */

#define STATS(at, flags, name, parameters, arguments, ...)                                         \
    TRYING(look_matters(), status_current(at, path, flags, (struct status){__VA_ARGS__}), int,     \
           name, parameters, arguments)

#define DETOURS(use, at, type, name, parameters, arguments)                                        \
    WRAP(type, name, parameters)                                                                   \
    {                                                                                              \
        if (!look_matters())                                                                       \
            return REAL(name)(UNPACK arguments);                                                   \
        struct detour detour;                                                                      \
        detour_begin(&detour, #name, at, path, use);                                               \
        path = detour.path;                                                                        \
        type result = REAL(name)(UNPACK arguments);                                                \
        detour_end(&detour);                                                                       \
        return result;                                                                             \
    }

#define FINDS(...) DETOURS(FOLLOWS_LINK, __VA_ARGS__)
#define READS(...) DETOURS(READS_LINK, __VA_ARGS__)

#define FINDS_LINK(at, type, name, parameters, arguments)                                          \
    BEFORE(await_name(#name, at, path, false), type, name, parameters, arguments)

// clang-format off
STATS(HERE, 0, stat, (text path, struct stat *to), (path, to), to)
STATS(HERE, AT_SYMLINK_NOFOLLOW, lstat, (text path, struct stat *to), (path, to), to)
STATS(at, flags, fstatat, (int at, text path, struct stat *to, int flags), (at, path, to, flags), to)
STATS(at, flags, statx, (int at, text path, int flags, unsigned mask, struct statx *to),
      (at, path, flags, mask, to), NULL, to, mask)
ALIAS(stat, stat64);
ALIAS(lstat, lstat64);
ALIAS(fstatat, fstatat64);

/* These are stat before glibc 2.33. */
STATS(HERE, 0, __xstat, (int version, text path, struct stat *to), (version, path, to), to)
STATS(HERE, AT_SYMLINK_NOFOLLOW, __lxstat, (int version, text path, struct stat *to),
      (version, path, to), to)
STATS(at, flags, __fxstatat, (int version, int at, text path, struct stat *to, int flags),
      (version, at, path, to, flags), to)
ALIAS(__xstat, __xstat64);
ALIAS(__lxstat, __lxstat64);
ALIAS(__fxstatat, __fxstatat64);

FINDS(HERE, int, statfs, (text path, void *status), (path, status))
FINDS(HERE, int, statvfs, (text path, void *status), (path, status))
FINDS(HERE, long, pathconf, (text path, int key), (path, key))
FINDS(HERE, int, access, (text path, int how), (path, how))
FINDS(HERE, int, euidaccess, (text path, int how), (path, how))
FINDS(HERE, ssize_t, getxattr, (text path, text key, void *value, size_t n), (path, key, value, n))
FINDS(HERE, ssize_t, listxattr, (text path, char *keys, size_t n), (path, keys, n))
FINDS(HERE, int, ftok, (text path, int project), (path, project))
FINDS(HERE, int, inotify_add_watch, (int fd, text path, unsigned mask), (fd, path, mask))
ALIAS(statfs, statfs64);
ALIAS(statvfs, statvfs64);
ALIAS(euidaccess, eaccess);

READS(HERE, ssize_t, readlink, (text path, char *to, size_t n), (path, to, n))
READS(at, ssize_t, readlinkat, (int at, text path, char *to, size_t n), (at, path, to, n))
READS(HERE, ssize_t, __readlink_chk, (text path, char *to, size_t n, size_t room),
      (path, to, n, room))
FINDS_LINK(HERE, ssize_t, lgetxattr, (text path, text key, void *value, size_t n),
           (path, key, value, n))
FINDS_LINK(HERE, ssize_t, llistxattr, (text path, char *keys, size_t n), (path, keys, n))
BEFORE(await_name("realpath", HERE, path, true), char *, __realpath_chk,
       (text path, char *to, size_t room), (path, to, room))
// clang-format on

WRAP(int, faccessat, (int at, text path, int how, int flags))
{
    struct detour detour;
    detour_begin(&detour, "faccessat", at, path,
                 flags & AT_SYMLINK_NOFOLLOW ? STOPS_AT_LINK : FOLLOWS_LINK);
    int result = REAL(faccessat)(at, detour.path, how,
                                 detour.path == path ? flags : flags & ~AT_SYMLINK_NOFOLLOW);
    detour_end(&detour);
    return result;
}

/* Before glibc 2.36, dlsym finds a version of realpath itself that cannot allocate. */
WRAP(char *, realpath, (text path, char *resolved))
{
    return wrap___realpath_chk(path, resolved, PATH_MAX);
}

WRAP(char *, canonicalize_file_name, (text path))
{
    return wrap_realpath(path, NULL);
}

static int after_moving(int result)
{
    if (result == 0 && !is_inside && scope_is_configured() && !is_borrowing_process())
        scope_note_working_directory();
    return result;
}

WRAP(int, chdir, (text path))
{
    return after_moving(REAL(chdir)(path));
}

WRAP(int, fchdir, (int fd))
{
    return after_moving(REAL(fchdir)(fd));
}
