/*
 * glibc's streams reach the kernel by calls that cannot be wrapped, but through two tables of
 * functions that it exports. So the five entries that make those calls are replaced. That serves
 * every stream as it is: stdout, wide ones, and those that C++ shares with C.
 */
#include "preload/contents.h"
#include "preload/names.h"
#include "preload/opening.h"
#include "preload/status.h"
#include "preload/wrap.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define TABLE_ENTRIES 21 /* of struct _IO_jump_t, which is part of glibc's ABI */

static struct {
    ssize_t (*write)(FILE *, const void *, ssize_t);
    ssize_t (*read)(FILE *, void *, ssize_t);
    off_t (*seek)(FILE *, off_t, int);
    int (*stat)(FILE *, void *);
    int (*close)(FILE *);
} original;

/* A write that goes to the file system may be short: Linux takes less than 2 GiB at once. */
static ssize_t write_stream(FILE *stream, const void *data, ssize_t size)
{
    ssize_t done = 0;
    while (done < size) {
        struct iovec rest = {(char *)data + done, (size_t)(size - done)};
        ssize_t step = change_matters(stream->_fileno)
                           ? write_behind("write", stream->_fileno, &rest, 1, AT_POSITION, 0)
                           : PASS;
        if (step == PASS)
            return done + original.write(stream, rest.iov_base, size - done);
        if (step < 0) {
            stream->_flags |= _IO_ERR_SEEN;
            break;
        }
        if (stream->_offset >= 0)
            stream->_offset += step;
        done += step;
    }
    return done;
}

static ssize_t read_stream(FILE *stream, void *data, ssize_t size)
{
    struct iovec part = {data, (size_t)size};
    ssize_t result =
        look_matters() ? read_current("read", stream->_fileno, &part, 1, AT_POSITION) : PASS;
    return result != PASS ? result : original.read(stream, data, size);
}

static off_t seek_stream(FILE *stream, off_t offset, int whence)
{
    off_t result =
        whence == SEEK_END && look_matters() ? seek_current(stream->_fileno, offset, whence) : PASS;
    return result != PASS ? result : original.seek(stream, offset, whence);
}

static int stat_stream(FILE *stream, void *status)
{
    return look_matters() ? fstat(stream->_fileno, status) : original.stat(stream, status);
}

static int close_stream(FILE *stream)
{
    int error = is_remembered(stream->_fileno) ? prepare_close(stream->_fileno) : 0;
    return failing_with(error, original.close(stream));
}

/* Whether the loader has made the page read-only, as it does with whole pages of that segment. */
static int is_protected(struct dl_phdr_info *object, size_t size, void *page)
{
    (void)size;
    uintptr_t page_mask = -(uintptr_t)getpagesize();
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type == PT_GNU_RELRO && (uintptr_t)page >= (start & page_mask) &&
            (uintptr_t)page < (end & page_mask))
            return true;
    }
    return false;
}

static bool overwrite(void **entry, void *function)
{
    size_t page_bytes = (size_t)getpagesize();
    char *page = (char *)entry - (uintptr_t)entry % page_bytes;
    bool must_open = dl_iterate_phdr(is_protected, page);
    if (must_open && mprotect(page, page_bytes, PROT_READ | PROT_WRITE) != 0)
        return false;
    *entry = function;
    return !must_open || mprotect(page, page_bytes, PROT_READ) == 0;
}

/* The entry is found by what it holds, so nothing rests on the order of a table. */
static bool hook(const char *name, void *previous, void *replacement)
{
    const char *const tables[] = {"_IO_file_jumps", "_IO_wfile_jumps"};
    void *function = *(void **)previous = dlsym(RTLD_NEXT, name);
    size_t replaced = 0;
    for (size_t i = 0; function && i < DIO_COUNT(tables); i++) {
        void **table = dlsym(RTLD_NEXT, tables[i]);
        for (size_t entry = 0; table && entry < TABLE_ENTRIES; entry++)
            replaced += table[entry] == function && overwrite(&table[entry], replacement);
    }
    return replaced == DIO_COUNT(tables);
}

bool hook_stdio(void)
{
    return hook("_IO_file_write", &original.write, write_stream) &&
           hook("_IO_file_read", &original.read, read_stream) &&
           hook("_IO_file_seek", &original.seek, seek_stream) &&
           hook("_IO_file_stat", &original.stat, stat_stream) &&
           hook("_IO_file_close", &original.close, close_stream);
}

/* Opening is not in those tables. */

static bool has_letter(const char *mode, char letter)
{
    return memchr(mode, letter, strcspn(mode, ",")) != NULL;
}

static int flags_of(const char *mode)
{
    int flags = has_letter(mode, '+') ? O_RDWR : mode[0] == 'r' ? O_RDONLY : O_WRONLY;
    flags |= (has_letter(mode, 'x') ? O_EXCL : 0) | (has_letter(mode, 'e') ? O_CLOEXEC : 0);
    return flags | (mode[0] == 'w' ? O_CREAT | O_TRUNC : mode[0] == 'a' ? O_CREAT | O_APPEND : 0);
}

/* For the cases in which libc must open the file itself. The claim is for `opened_by_libc`. */
static bool await_turn_to_open(struct claim *claim, const char *call, const char *path,
                               const char *mode)
{
    *claim = (struct claim){0};
    if (!path)
        await_everything(call);
    else if (mode[0] == 'r' && !has_letter(mode, 'm'))
        await_name(call, AT_FDCWD, path, true);
    else if (making_begin(claim, call, AT_FDCWD, path, true) != PASS)
        return false;
    return true;
}

static FILE *opened_by_libc(FILE *stream, struct claim *claim)
{
    enter("fopen");
    if (stream)
        descriptor_adopt(stream->_fileno, NULL);
    cache_release(claim);
    leave();
    return stream;
}

WRAP(FILE *, fopen, (const char *path, const char *mode))
{
    if (!name_matters(AT_FDCWD, path) || !mode[0] || !strchr("rwa", mode[0]))
        return REAL(fopen)(path, mode);
    struct claim claim;
    if (strchr(mode, ',') || has_letter(mode, 'm'))
        return await_turn_to_open(&claim, "fopen", path, mode)
                   ? opened_by_libc(REAL(fopen)(path, mode), &claim)
                   : NULL;
    int fd = open_in_order("fopen", AT_FDCWD, path, flags_of(mode), 0666);
    if (fd < 0)
        return NULL;
    if (mode[0] == 'a' && !has_letter(mode, '+'))
        lseek(fd, 0, SEEK_END);
    FILE *stream = fdopen(fd, mode);
    if (!stream)
        close(fd);
    return stream;
}
ALIAS(fopen, fopen64);

WRAP(FILE *, freopen, (const char *path, const char *mode, FILE *stream))
{
    if (!name_matters(AT_FDCWD, path) && !change_matters(stream->_fileno))
        return REAL(freopen)(path, mode, stream);
    fflush(stream);
    struct claim claim;
    return await_turn_to_open(&claim, "freopen", path, mode)
               ? opened_by_libc(REAL(freopen)(path, mode, stream), &claim)
               : NULL;
}
ALIAS(freopen, freopen64);

/* From glibc 2.37 on, dprintf uses no stream. */

static int print_to(int fd, const char *format, va_list rest)
{
    char *text;
    int size = vasprintf(&text, format, rest);
    if (size < 0)
        return -1;
    ssize_t done = 0, step = 0;
    while (done < size && (step = write(fd, text + done, (size_t)(size - done))) > 0)
        done += step;
    free(text);
    return step < 0 ? -1 : size;
}

#define VARIADIC(name, parameters, call)                                                           \
    WRAP(int, name, parameters)                                                                    \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, format);                                                                    \
        int result = (call);                                                                       \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

// clang-format off
TRYING(change_matters(fd), print_to(fd, format, rest), int, vdprintf,
       (int fd, const char *format, va_list rest), (fd, format, rest))
TRYING(change_matters(fd), print_to(fd, format, rest), int, __vdprintf_chk,
       (int fd, int level, const char *format, va_list rest), (fd, level, format, rest))
VARIADIC(dprintf, (int fd, const char *format, ...), wrap_vdprintf(fd, format, rest))
VARIADIC(__dprintf_chk, (int fd, int level, const char *format, ...),
         wrap___vdprintf_chk(fd, level, format, rest))
// clang-format on
