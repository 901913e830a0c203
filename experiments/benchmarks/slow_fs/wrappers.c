/* The C library's ways to a file system, and what each is charged as. */
#undef _FORTIFY_SOURCE
#include "slow_fs.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

_Static_assert(sizeof(long) == 8, "one wrapper serves both NAME and NAME64");

#define AT(fd, path) ((struct place){fd, path})
#define FD(fd) AT(fd, NULL)
#define PATH(path) AT(AT_FDCWD, path)
#define CHARGE(kind, place) slow_fs_charge(CALL_##kind, place, 0)

/* The label gives the wrapper the library's name, whatever the headers declare or redirect. */
#define DEFINE(type, name, parameters)                                                             \
    __attribute__((visibility("default"))) type wrap_##name parameters __asm__(#name);             \
    type wrap_##name parameters

#define REAL(name)                                                                                 \
    ({                                                                                             \
        static void *_Atomic real;                                                                 \
        if (!real)                                                                                 \
            real = dlsym(RTLD_NEXT, #name);                                                        \
        (__typeof__(&wrap_##name))real;                                                            \
    })

/* NOLINTBEGIN(bugprone-macro-parentheses): `arguments` brings its own */
#define WRAP(type, name, parameters, arguments, first)                                             \
    DEFINE(type, name, parameters)                                                                 \
    {                                                                                              \
        first;                                                                                     \
        return REAL(name) arguments;                                                               \
    }

#define WRAP_READ(name, parameters, arguments)                                                     \
    DEFINE(ssize_t, name, parameters)                                                              \
    {                                                                                              \
        bool is_slow = CHARGE(READ, FD(fd));                                                       \
        ssize_t size_bytes = REAL(name) arguments;                                                 \
        if (is_slow)                                                                               \
            slow_fs_count_read(size_bytes);                                                        \
        return size_bytes;                                                                         \
    }

/* An optional last argument is passed on as a word, whether or not it was given. */
#define WRAP_VARIADIC(name, parameters, last_named, arguments, first)                              \
    DEFINE(int, name, parameters)                                                                  \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, last_named);                                                                \
        long last = va_arg(rest, long);                                                            \
        va_end(rest);                                                                              \
        first;                                                                                     \
        return REAL(name) arguments;                                                               \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#define ALIAS(alias, name) __asm__(".globl " #alias "\n.set " #alias ", " #name);

#define WRAP64(type, name, ...) WRAP(type, name, __VA_ARGS__) ALIAS(name##64, name)

static size_t vector_bytes(const struct iovec *pieces, int count)
{
    size_t size_bytes = 0;
    for (int i = 0; i < count; i++)
        size_bytes += pieces[i].iov_len;
    return size_bytes;
}

static void charge_write(int fd, size_t size_bytes)
{
    slow_fs_charge(CALL_WRITE, FD(fd), size_bytes);
}

static void charge_sync(int fd)
{
    slow_fs_charge(slow_fs_is_directory(fd) ? CALL_SYNC_DIRECTORY : CALL_SYNC, FD(fd), 0);
}

static void charge_either(enum call_kind kind, struct place from, struct place to)
{
    slow_fs_charge(kind, slow_fs_covers(to) ? to : from, 0);
}

static void charge_copy(int from, int to)
{
    CHARGE(READ, FD(from));
    CHARGE(WRITE, FD(to));
}

/* NFS and Lustre answer this from memory for a file that is open. */
static void charge_statx(int directory, const char *path, int flags)
{
    if (!(flags & AT_STATX_DONT_SYNC) || (path && path[0]))
        CHARGE(STAT, AT(directory, path));
}

/* The position is the kernel's own business. Where the file or a hole ends is not. */
static void charge_seek(int fd, int whence)
{
    if (whence != SEEK_SET && whence != SEEK_CUR)
        CHARGE(SEEK, FD(fd));
}

static void charge_fcntl(int fd, int command)
{
    if (command == F_GETLK || command == F_SETLK || command == F_SETLKW || command == F_OFD_GETLK ||
        command == F_OFD_SETLK || command == F_OFD_SETLKW)
        CHARGE(LOCK, FD(fd));
}

typedef const char *string;

/* clang-format off */
WRAP_VARIADIC(open, (string p, int flags, ...), flags, (p, flags, last), CHARGE(OPEN, PATH(p)))
WRAP_VARIADIC(openat, (int d, string p, int flags, ...), flags, (d, p, flags, last), CHARGE(OPEN, AT(d, p)))
WRAP(int, __open_2, (string p, int flags), (p, flags), CHARGE(OPEN, PATH(p)))
WRAP(int, __openat_2, (int d, string p, int flags), (d, p, flags), CHARGE(OPEN, AT(d, p)))
ALIAS(open64, open) ALIAS(openat64, openat) ALIAS(__open64_2, __open_2) ALIAS(__openat64_2, __openat_2)
WRAP64(int, creat, (string p, mode_t mode), (p, mode), CHARGE(OPEN, PATH(p)))
WRAP64(int, mkstemp, (char *p), (p), CHARGE(OPEN, PATH(p)))
WRAP64(int, mkostemp, (char *p, int flags), (p, flags), CHARGE(OPEN, PATH(p)))
WRAP(DIR *, opendir, (string p), (p), CHARGE(OPEN, PATH(p)))
WRAP(int, close, (int fd), (fd), CHARGE(CLOSE, FD(fd)))
WRAP(int, closedir, (DIR *listing), (listing), CHARGE(CLOSE, FD(dirfd(listing))))

WRAP64(int, stat, (string p, void *out), (p, out), CHARGE(STAT, PATH(p)))
WRAP64(int, lstat, (string p, void *out), (p, out), CHARGE(STAT, PATH(p)))
WRAP64(int, fstat, (int fd, void *out), (fd, out), CHARGE(STAT, FD(fd)))
WRAP64(int, fstatat, (int d, string p, void *out, int flags), (d, p, out, flags), CHARGE(STAT, AT(d, p)))
WRAP(int, statx, (int d, string p, int flags, unsigned mask, void *out), (d, p, flags, mask, out), charge_statx(d, p, flags))
WRAP(int, access, (string p, int mode), (p, mode), CHARGE(STAT, PATH(p)))
WRAP(int, faccessat, (int d, string p, int mode, int flags), (d, p, mode, flags), CHARGE(STAT, AT(d, p)))
WRAP(ssize_t, getxattr, (string p, string key, void *out, size_t n), (p, key, out, n), CHARGE(STAT, PATH(p)))
WRAP(ssize_t, fgetxattr, (int fd, string key, void *out, size_t n), (fd, key, out, n), CHARGE(STAT, FD(fd)))
WRAP64(int, statfs, (string p, void *out), (p, out), CHARGE(STATFS, PATH(p)))
WRAP64(int, fstatfs, (int fd, void *out), (fd, out), CHARGE(STATFS, FD(fd)))
WRAP64(int, statvfs, (string p, void *out), (p, out), CHARGE(STATFS, PATH(p)))
WRAP64(int, fstatvfs, (int fd, void *out), (fd, out), CHARGE(STATFS, FD(fd)))

WRAP_READ(read, (int fd, void *out, size_t n), (fd, out, n))
WRAP_READ(pread, (int fd, void *out, size_t n, off_t at), (fd, out, n, at))
WRAP_READ(readv, (int fd, void *v, int n), (fd, v, n))
WRAP_READ(preadv, (int fd, void *v, int n, off_t at), (fd, v, n, at))
WRAP_READ(preadv2, (int fd, void *v, int n, off_t at, int flags), (fd, v, n, at, flags))
WRAP_READ(__read_chk, (int fd, void *out, size_t n, size_t room), (fd, out, n, room))
WRAP_READ(__pread_chk, (int fd, void *out, size_t n, off_t at, size_t room), (fd, out, n, at, room))
ALIAS(pread64, pread) ALIAS(preadv64, preadv) ALIAS(preadv64v2, preadv2) ALIAS(__pread64_chk, __pread_chk)
WRAP(ssize_t, getdents64, (int fd, void *out, size_t n), (fd, out, n), CHARGE(LIST, FD(fd)))

WRAP(ssize_t, write, (int fd, void *in, size_t n), (fd, in, n), charge_write(fd, n))
WRAP64(ssize_t, pwrite, (int fd, void *in, size_t n, off_t at), (fd, in, n, at), charge_write(fd, n))
WRAP(ssize_t, writev, (int fd, struct iovec *v, int n), (fd, v, n), charge_write(fd, vector_bytes(v, n)))
WRAP64(ssize_t, pwritev, (int fd, struct iovec *v, int n, off_t at), (fd, v, n, at), charge_write(fd, vector_bytes(v, n)))
WRAP(ssize_t, pwritev2, (int fd, struct iovec *v, int n, off_t at, int flags), (fd, v, n, at, flags), charge_write(fd, vector_bytes(v, n)))
ALIAS(pwritev64v2, pwritev2)
WRAP64(ssize_t, sendfile, (int to, int from, off_t *at, size_t n), (to, from, at, n), charge_copy(from, to))
WRAP(ssize_t, splice, (int from, off_t *a, int to, off_t *b, size_t n, unsigned flags), (from, a, to, b, n, flags), charge_copy(from, to))
WRAP(ssize_t, copy_file_range, (int from, off_t *a, int to, off_t *b, size_t n, unsigned flags), (from, a, to, b, n, flags), charge_copy(from, to))

WRAP(int, fsync, (int fd), (fd), charge_sync(fd))
WRAP(int, fdatasync, (int fd), (fd), charge_sync(fd))
WRAP(int, syncfs, (int fd), (fd), CHARGE(SYNC, FD(fd)))
WRAP(int, sync_file_range, (int fd, off_t at, off_t n, unsigned flags), (fd, at, n, flags), CHARGE(SYNC, FD(fd)))

WRAP(int, rename, (string p, string q), (p, q), charge_either(CALL_RENAME, PATH(p), PATH(q)))
WRAP(int, renameat, (int d, string p, int e, string q), (d, p, e, q), charge_either(CALL_RENAME, AT(d, p), AT(e, q)))
WRAP(int, renameat2, (int d, string p, int e, string q, unsigned flags), (d, p, e, q, flags), charge_either(CALL_RENAME, AT(d, p), AT(e, q)))
WRAP(int, link, (string p, string q), (p, q), charge_either(CALL_LINK, PATH(p), PATH(q)))
WRAP(int, linkat, (int d, string p, int e, string q, int flags), (d, p, e, q, flags), charge_either(CALL_LINK, AT(d, p), AT(e, q)))
WRAP(int, symlink, (string text, string p), (text, p), CHARGE(LINK, PATH(p)))
WRAP(int, symlinkat, (string text, int d, string p), (text, d, p), CHARGE(LINK, AT(d, p)))
WRAP(ssize_t, readlink, (string p, char *out, size_t n), (p, out, n), slow_fs_charge_readlink(PATH(p)))
WRAP(ssize_t, readlinkat, (int d, string p, char *out, size_t n), (d, p, out, n), slow_fs_charge_readlink(AT(d, p)))
WRAP(ssize_t, __readlink_chk, (string p, char *out, size_t n, size_t room), (p, out, n, room), slow_fs_charge_readlink(PATH(p)))
WRAP(ssize_t, __readlinkat_chk, (int d, string p, char *out, size_t n, size_t room), (d, p, out, n, room), slow_fs_charge_readlink(AT(d, p)))
WRAP(char *, __realpath_chk, (string p, char *out, size_t room), (p, out, room), slow_fs_charge_each_name(CALL_READLINK, p))
WRAP(char *, realpath, (string p, char *out), (p, out), slow_fs_charge_each_name(CALL_READLINK, p))
WRAP(int, unlink, (string p), (p), CHARGE(UNLINK, PATH(p)))
WRAP(int, unlinkat, (int d, string p, int flags), (d, p, flags), CHARGE(UNLINK, AT(d, p)))
WRAP(int, rmdir, (string p), (p), CHARGE(UNLINK, PATH(p)))
WRAP(int, remove, (string p), (p), CHARGE(UNLINK, PATH(p)))
WRAP(int, mkdir, (string p, mode_t mode), (p, mode), CHARGE(MKDIR, PATH(p)))
WRAP(int, mkdirat, (int d, string p, mode_t mode), (d, p, mode), CHARGE(MKDIR, AT(d, p)))
WRAP(char *, mkdtemp, (char *p), (p), CHARGE(MKDIR, PATH(p)))

WRAP64(int, truncate, (string p, off_t n), (p, n), CHARGE(TRUNCATE, PATH(p)))
WRAP64(int, ftruncate, (int fd, off_t n), (fd, n), CHARGE(TRUNCATE, FD(fd)))
WRAP64(int, fallocate, (int fd, int mode, off_t at, off_t n), (fd, mode, at, n), CHARGE(TRUNCATE, FD(fd)))
WRAP64(int, posix_fallocate, (int fd, off_t at, off_t n), (fd, at, n), CHARGE(TRUNCATE, FD(fd)))
WRAP(int, chmod, (string p, mode_t mode), (p, mode), CHARGE(SET_ATTRIBUTE, PATH(p)))
WRAP(int, fchmod, (int fd, mode_t mode), (fd, mode), CHARGE(SET_ATTRIBUTE, FD(fd)))
WRAP(int, fchmodat, (int d, string p, mode_t mode, int flags), (d, p, mode, flags), CHARGE(SET_ATTRIBUTE, AT(d, p)))
WRAP(int, chown, (string p, uid_t u, gid_t g), (p, u, g), CHARGE(SET_ATTRIBUTE, PATH(p)))
WRAP(int, fchown, (int fd, uid_t u, gid_t g), (fd, u, g), CHARGE(SET_ATTRIBUTE, FD(fd)))
WRAP(int, fchownat, (int d, string p, uid_t u, gid_t g, int flags), (d, p, u, g, flags), CHARGE(SET_ATTRIBUTE, AT(d, p)))
WRAP(int, utimes, (string p, void *times), (p, times), CHARGE(SET_ATTRIBUTE, PATH(p)))
WRAP(int, futimens, (int fd, void *times), (fd, times), CHARGE(SET_ATTRIBUTE, FD(fd)))
WRAP(int, utimensat, (int d, string p, void *times, int flags), (d, p, times, flags), CHARGE(SET_ATTRIBUTE, AT(d, p)))
WRAP(int, setxattr, (string p, string key, void *in, size_t n, int flags), (p, key, in, n, flags), CHARGE(SET_ATTRIBUTE, PATH(p)))
WRAP(int, fsetxattr, (int fd, string key, void *in, size_t n, int flags), (fd, key, in, n, flags), CHARGE(SET_ATTRIBUTE, FD(fd)))

WRAP64(off_t, lseek, (int fd, off_t at, int whence), (fd, at, whence), charge_seek(fd, whence))
WRAP(int, flock, (int fd, int operation), (fd, operation), CHARGE(LOCK, FD(fd)))
WRAP64(int, lockf, (int fd, int command, off_t n), (fd, command, n), CHARGE(LOCK, FD(fd)))
WRAP_VARIADIC(fcntl, (int fd, int command, ...), command, (fd, command, last), charge_fcntl(fd, command))
ALIAS(fcntl64, fcntl)
WRAP64(int, posix_fadvise, (int fd, off_t at, off_t n, int advice), (fd, at, n, advice), CHARGE(HINT, FD(fd)))

WRAP64(FILE *, fopen, (string p, string mode), (p, mode), slow_fs_refuse("fopen", PATH(p)))
WRAP(FILE *, fdopen, (int fd, string mode), (fd, mode), slow_fs_refuse("fdopen", FD(fd)))
WRAP64(int, nftw, (string p, void *visit, int depth, int flags), (p, visit, depth, flags), slow_fs_refuse("nftw", PATH(p)))
WRAP64(int, glob, (string p, int flags, void *fail, void *out), (p, flags, fail, out), slow_fs_refuse("glob", PATH(p)))
    /* clang-format on */

    /* Not through dlsym, which may allocate, and an allocator may be the caller. */
    DEFINE(void *, mmap,
           (void *address, size_t size, int protection, int flags, int fd, off_t offset))
{
    if (!(flags & MAP_ANONYMOUS))
        slow_fs_refuse("mmap", FD(fd));
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
}
ALIAS(mmap64, mmap)

/* The library's own dprintf would call its write, unseen. */
static int print(int fd, string format, va_list arguments)
{
    char *text;
    int length = vasprintf(&text, format, arguments);
    if (length < 0)
        return -1;
    ssize_t written = wrap_write(fd, text, (size_t)length);
    free(text);
    return (int)written;
}

DEFINE(int, dprintf, (int fd, string format, ...))
{
    va_list arguments;
    va_start(arguments, format);
    int length = print(fd, format, arguments);
    va_end(arguments);
    return length;
}

DEFINE(int, __dprintf_chk, (int fd, int level, string format, ...))
{
    (void)level;
    va_list arguments;
    va_start(arguments, format);
    int length = print(fd, format, arguments);
    va_end(arguments);
    return length;
}

/* The library has asked the kernel if the position moved, or if there are no more entries. */
DEFINE(struct dirent *, readdir, (DIR * listing))
{
    int fd = dirfd(listing);
    long position = syscall(SYS_lseek, fd, 0L, SEEK_CUR);
    struct dirent *entry = REAL(readdir)(listing);
    if (!entry || syscall(SYS_lseek, fd, 0L, SEEK_CUR) != position)
        CHARGE(LIST, FD(fd));
    return entry;
}
ALIAS(readdir64, readdir)

typedef int entry_filter(const struct dirent *);
typedef int entry_order(const void *, const void *);

/* The library's own would call its readdir, unseen. */
DEFINE(int, scandirat,
       (int directory, string path, struct dirent ***out, entry_filter *keep, entry_order *order))
{
    int fd = wrap_openat(directory, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0L);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing)
        return -1;
    size_t count = 0;
    *out = NULL;
    for (struct dirent *entry; (entry = wrap_readdir(listing));) {
        if (keep && !keep(entry))
            continue;
        *out = reallocarray(*out, count + 1, sizeof(struct dirent *));
        if (!*out || !((*out)[count] = malloc(entry->d_reclen)))
            abort();
        memcpy((*out)[count++], entry, entry->d_reclen);
    }
    wrap_closedir(listing);
    if (order && count > 0)
        qsort(*out, count, sizeof(struct dirent *), order);
    return (int)count;
}
ALIAS(scandirat64, scandirat)

DEFINE(int, scandir, (string path, struct dirent ***out, entry_filter *keep, entry_order *order))
{
    return wrap_scandirat(AT_FDCWD, path, out, keep, order);
}
ALIAS(scandir64, scandir)
