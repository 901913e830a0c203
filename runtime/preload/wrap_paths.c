/* The calls that take a path. */
#include "preload/opening.h"
#include "preload/paths.h"
#include "preload/wrap.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>

#define HERE AT_FDCWD

static mode_t mode_in(va_list rest, int flags)
{
    return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
}

WRAP(int, open, (const char *path, int flags, ...))
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = mode_in(rest, flags);
    va_end(rest);
    int fd = open_diverted(HERE, path, flags, mode, NULL);
    return fd != PASS ? fd : REAL(open)(path, flags, mode);
}
ALIAS(open, open64);

WRAP(int, openat, (int at, const char *path, int flags, ...))
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = mode_in(rest, flags);
    va_end(rest);
    int fd = open_diverted(at, path, flags, mode, NULL);
    return fd != PASS ? fd : REAL(openat)(at, path, flags, mode);
}
ALIAS(openat, openat64);

/* What _FORTIFY_SOURCE makes of an open without a mode. With O_CREAT, libc ends the program. */
WRAP(int, __openat_2, (int at, const char *path, int flags))
{
    int fd = flags & O_CREAT ? PASS : open_diverted(at, path, flags, 0, NULL);
    return fd != PASS ? fd : REAL(__openat_2)(at, path, flags);
}
ALIAS(__openat_2, __openat64_2);

WRAP(int, __open_2, (const char *path, int flags))
{
    return wrap___openat_2(HERE, path, flags);
}
ALIAS(__open_2, __open64_2);

WRAP(int, creat, (const char *path, mode_t mode))
{
    return wrap_open(path, O_WRONLY | O_CREAT | O_TRUNC, mode);
}
ALIAS(creat, creat64);

WRAP(int, mkostemps, (char *pattern, int suffix_length, int flags))
{
    int fd = REAL(mkostemps)(pattern, suffix_length, flags);
    divert_temporary(fd, pattern, flags);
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

#define ORDERED(order, name, parameters, arguments)                                                \
    WRAP(int, name, parameters)                                                                    \
    {                                                                                              \
        int result = (order);                                                                      \
        return result != PASS ? result : REAL(name)(UNPACK arguments);                             \
    }

static void before_link(int at, const char *path, int to_at, const char *to)
{
    before_use(at, path);
    before_use(to_at, to);
}

static int order_stat(const char *path, bool follow, struct stat *status)
{
    int result = stat_diverted(path, follow, status);
    if (result == PASS)
        before_use(HERE, path);
    return result;
}

typedef const char *text;

// clang-format off
ORDERED(order_unlink(HERE, path, true), unlink, (text path), (path))
ORDERED(order_unlink(HERE, path, true), remove, (text path), (path))
ORDERED(order_unlink(HERE, path, false), rmdir, (text path), (path))
ORDERED(order_unlink(at, path, !flags), unlinkat, (int at, text path, int flags), (at, path, flags))
ORDERED(order_rename(HERE, path, HERE, to, true), rename, (text path, text to), (path, to))
ORDERED(order_rename(at, path, to_at, to, true), renameat,
        (int at, text path, int to_at, text to), (at, path, to_at, to))
ORDERED(order_rename(at, path, to_at, to, !flags), renameat2,
        (int at, text path, int to_at, text to, unsigned flags), (at, path, to_at, to, flags))

BEFORE(before_truncation(path), int, truncate, (text path, off_t size), (path, size))
BEFORE(before_link(HERE, path, HERE, to), int, link, (text path, text to), (path, to))
BEFORE(before_link(at, path, to_at, to), int, linkat,
       (int at, text path, int to_at, text to, int flags), (at, path, to_at, to, flags))
ALIAS(truncate, truncate64);

/* The __x calls are stat before glibc 2.33. */
ORDERED(order_stat(path, true, status), stat, (text path, void *status), (path, status))
ORDERED(order_stat(path, false, status), lstat, (text path, void *status), (path, status))
ORDERED(order_stat(path, true, status), __xstat, (int version, text path, void *status),
        (version, path, status))
ORDERED(order_stat(path, false, status), __lxstat, (int version, text path, void *status),
        (version, path, status))

/* These only have to find the file in place. */
#define USES(name, parameters, arguments) \
    BEFORE(before_use(HERE, path), int, name, parameters, arguments)
#define USES_AT(name, parameters, arguments) \
    BEFORE(before_use(at, path), int, name, parameters, arguments)

USES(statfs, (text path, void *status), (path, status))
USES(statvfs, (text path, void *status), (path, status))
USES(access, (text path, int how), (path, how))
USES(euidaccess, (text path, int how), (path, how))
USES(chmod, (text path, mode_t mode), (path, mode))
USES(chown, (text path, uid_t user, gid_t group), (path, user, group))
USES(lchown, (text path, uid_t user, gid_t group), (path, user, group))
USES(utime, (text path, const void *times), (path, times))
USES(utimes, (text path, const void *times), (path, times))
USES(mkdir, (text path, mode_t mode), (path, mode))
USES(mkfifo, (text path, mode_t mode), (path, mode))
USES(symlink, (text target, text path), (target, path))
USES(setxattr, (text path, text key, const void *value, size_t n, int flags),
     (path, key, value, n, flags))
USES(lsetxattr, (text path, text key, const void *value, size_t n, int flags),
     (path, key, value, n, flags))
USES_AT(fstatat, (int at, text path, void *status, int flags), (at, path, status, flags))
USES_AT(__fxstatat, (int version, int at, text path, void *status, int flags),
        (version, at, path, status, flags))
USES_AT(statx, (int at, text path, int flags, unsigned mask, void *status),
        (at, path, flags, mask, status))
USES_AT(faccessat, (int at, text path, int how, int flags), (at, path, how, flags))
USES_AT(fchmodat, (int at, text path, mode_t mode, int flags), (at, path, mode, flags))
USES_AT(fchownat, (int at, text path, uid_t user, gid_t group, int flags),
        (at, path, user, group, flags))
USES_AT(utimensat, (int at, text path, const void *times, int flags), (at, path, times, flags))
USES_AT(mkdirat, (int at, text path, mode_t mode), (at, path, mode))
USES_AT(symlinkat, (text target, int at, text path), (target, at, path))
BEFORE(before_use(HERE, path), ssize_t, getxattr, (text path, text key, void *value, size_t n),
       (path, key, value, n))
BEFORE(before_use(HERE, path), ssize_t, listxattr, (text path, char *keys, size_t n),
       (path, keys, n))
BEFORE(before_use(HERE, path), char *, __realpath_chk, (text path, char *to, size_t room),
       (path, to, room))
ALIAS(stat, stat64);
ALIAS(lstat, lstat64);
ALIAS(__xstat, __xstat64);
ALIAS(__lxstat, __lxstat64);
ALIAS(statfs, statfs64);
ALIAS(statvfs, statvfs64);
ALIAS(euidaccess, eaccess);
ALIAS(fstatat, fstatat64);
ALIAS(__fxstatat, __fxstatat64);

BEFORE(before_listing(HERE, path), void *, opendir, (text path), (path))
BEFORE(before_listing(fd, "."), void *, fdopendir, (int fd), (fd))
BEFORE(before_listing(HERE, path), int, scandir, (text path, void *list, void *keep, void *order),
       (path, list, keep, order))
BEFORE(before_listing(HERE, NULL), int, glob, (text pattern, int flags, void *complain, void *list),
       (pattern, flags, complain, list))
BEFORE(before_listing(HERE, NULL), int, nftw, (text path, void *visit, int depth, int flags),
       (path, visit, depth, flags))
BEFORE(before_listing(HERE, NULL), int, syncfs, (int fd), (fd))
ALIAS(scandir, scandir64);
ALIAS(glob, glob64);
ALIAS(nftw, nftw64);
// clang-format on

WRAP(void, sync, (void))
{
    before_listing(HERE, NULL);
    REAL(sync)();
}

/* Before glibc 2.36, dlsym finds a version of realpath itself that cannot allocate. */
char *real_path(const char *given, char *resolved)
{
    return REAL(__realpath_chk)(given, resolved, PATH_MAX);
}

WRAP(char *, realpath, (const char *path, char *resolved))
{
    before_use(HERE, path);
    return real_path(path, resolved);
}
