/* Which calls are on the slow directory, and what happens to them. The kernel is asked for each
 * descriptor's path, so it does not matter how the program came by the descriptor. */
#include "slow_fs.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SECOND_NS 1000000000
#define OWN_LINKS "/proc/self/fd/"
#define THREAD_LINKS "/proc/thread-self/fd/"

/* Shared by every process under the library, and laid out as _Control in slow_fs.py. */
struct control {
    _Atomic int64_t delay_ns;
    _Atomic int64_t counts[CALL_KINDS], read_bytes, written_bytes;

    /* A call that fits all three counts down, and the one that reaches 0 is stalled. */
    int64_t stall_kind; /* or -1 for any */
    int64_t stall_least_bytes;
    char stall_glob[128]; /* for the path below the root */
    int64_t stall_ns;
    _Atomic int64_t stall_countdown, stalls_ended;
};

static struct control *control;
static const char *root;
static size_t root_length;

static _Noreturn void die(const char *subject, const char *complaint)
{
    fprintf(stderr, "slow_fs: %s %s\n", subject, complaint);
    _exit(1);
}

__attribute__((constructor)) static void attach(void)
{
    const char *path = getenv("SLOW_FS_CONTROL");
    root = getenv("SLOW_FS_ROOT");
    if (!path || !root || root[0] != '/')
        die("SLOW_FS_CONTROL and SLOW_FS_ROOT", "must be absolute paths");
    root = strdup(root);
    root_length = strlen(root);
    int fd = open(path, O_RDWR);
    if (fd < 0 || lseek(fd, 0, SEEK_END) != sizeof *control)
        die(path, "is not a control file of this version");
    void *memory = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        die(path, "cannot be mapped");
    close(fd);
    control = memory;
}

struct path {
    char text[2 * PATH_MAX];
};

struct link {
    char text[32];
};

static struct link link_to(int fd)
{
    struct link link = {"/proc/self/cwd"};
    if (fd != AT_FDCWD)
        snprintf(link.text, sizeof link.text, OWN_LINKS "%d", fd);
    return link;
}

static const char *after(const char *prefix, const char *path)
{
    return path && strncmp(path, prefix, strlen(prefix)) == 0 ? path + strlen(prefix) : NULL;
}

/* A path that goes by way of a descriptor's link names what the descriptor does. */
static struct place through_link(struct place place)
{
    const char *number = after(THREAD_LINKS, place.path);
    number = number ? number : after(OWN_LINKS, place.path);
    if (!number)
        return place;
    char *rest;
    int fd = (int)strtol(number, &rest, 10);
    return rest == number ? place : (struct place){fd, rest + strspn(rest, "/")};
}

static const char *absolute(struct place place, struct path *buffer)
{
    place = through_link(place);
    if (place.path && place.path[0] == '/')
        return place.path;
    int saved_errno = errno;
    long length = syscall(SYS_readlinkat, AT_FDCWD, link_to(place.fd).text, buffer->text, PATH_MAX);
    errno = saved_errno;
    char *end = buffer->text + (length < 0 ? 0 : length);
    *end = '\0';
    if (place.path && place.path[0] && strcmp(place.path, ".") != 0)
        snprintf(end, PATH_MAX, "/%s", place.path);
    return buffer->text;
}

/* Empty for the root itself, and NULL for a place outside it. */
static const char *below_root(struct place place, struct path *buffer)
{
    if (!control)
        return NULL;
    const char *path = absolute(place, buffer);
    if (strncmp(path, root, root_length) != 0)
        return NULL;
    path += root_length;
    return path[0] == '/' ? path + 1 : path[0] ? NULL : path;
}

static void sleep_for(int64_t time_ns)
{
    struct timespec left = {time_ns / SECOND_NS, time_ns % SECOND_NS};
    while (time_ns > 0 && clock_nanosleep(CLOCK_MONOTONIC, 0, &left, &left) == EINTR)
        continue;
}

static bool is_chosen_to_stall(enum call_kind kind, const char *path, size_t size_bytes)
{
    return control->stall_countdown > 0 &&
           (control->stall_kind < 0 || control->stall_kind == kind) &&
           size_bytes >= (size_t)control->stall_least_bytes &&
           fnmatch(control->stall_glob, path, FNM_EXTMATCH) == 0 && --control->stall_countdown == 0;
}

static void charge(enum call_kind kind, const char *path, size_t size_bytes)
{
    control->counts[kind]++;
    if (kind == CALL_WRITE)
        control->written_bytes += (int64_t)size_bytes;
    if (kind == CALL_HINT)
        return;
    int saved_errno = errno;
    if (is_chosen_to_stall(kind, path, size_bytes)) {
        sleep_for(control->stall_ns);
        control->stalls_ended++;
    }
    sleep_for(control->delay_ns);
    errno = saved_errno;
}

bool slow_fs_covers(struct place place)
{
    struct path buffer;
    return below_root(place, &buffer) != NULL;
}

bool slow_fs_charge(enum call_kind kind, struct place place, size_t size_bytes)
{
    struct path buffer;
    const char *path = below_root(place, &buffer);
    if (path)
        charge(kind, path, size_bytes);
    return path != NULL;
}

void slow_fs_charge_readlink(struct place place)
{
    struct place target = through_link(place);
    if (target.path == place.path || target.path[0])
        slow_fs_charge(CALL_READLINK, place, 0);
}

void slow_fs_charge_each_name(enum call_kind kind, const char *path)
{
    struct path buffer;
    const char *below = below_root((struct place){AT_FDCWD, path}, &buffer);
    if (!below)
        return;
    charge(kind, "", 0);
    for (const char *next = below; *next; next++) {
        if (next[0] != '/' && (next[1] == '/' || !next[1]))
            charge(kind, below, 0);
    }
}

void slow_fs_count_read(ssize_t size_bytes)
{
    if (size_bytes > 0)
        control->read_bytes += size_bytes;
}

void slow_fs_refuse(const char *function, struct place place)
{
    if (slow_fs_covers(place))
        die(function, "makes calls that cannot be counted");
}

bool slow_fs_is_directory(int fd)
{
    struct statx status;
    int saved_errno = errno;
    long result = syscall(SYS_statx, AT_FDCWD, link_to(fd).text, 0, STATX_TYPE, &status);
    errno = saved_errno;
    return result == 0 && S_ISDIR(status.stx_mode);
}
