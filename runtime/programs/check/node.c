/* The limits of this node, and its file systems. */
#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"
#include "base/units.h"
#include "check/check.h"
#include "core/name.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define SHM_BYTES_PER_CORE (16 * DIO_MIB) /* libfabric opens no endpoint with less */
#define HUGE_PAGE_MODES "/sys/kernel/mm/transparent_hugepage/enabled"

static struct dio_quantity_text in_words(uint64_t size_bytes)
{
    return dio_format_quantity(size_bytes, DIO_QUANTITY_BYTES);
}

void check_descriptors(struct check *check, const char *peers, uint64_t allowed, uint64_t wanted)
{
    check_say(check, allowed >= wanted ? CHECK_OK : CHECK_FIX, "ulimit -n",
              "%" PRIu64 " descriptors, which allow about %" PRIu64 " %s%s", dio_descriptor_limit(),
              allowed, peers, allowed >= wanted ? "" : "; raise the hard limit");
}

static void check_locked_memory(struct check *check)
{
    struct rlimit locked;
    getrlimit(RLIMIT_MEMLOCK, &locked);
    if (locked.rlim_cur == RLIM_INFINITY)
        check_say(check, CHECK_OK, "ulimit -l", "any amount of memory may be pinned");
    else
        check_say(check, CHECK_NOTE, "ulimit -l",
                  "%s may be pinned; RDMA hardware pins a server's pool and a client's buffer",
                  in_words(locked.rlim_cur).text);
}

static uint64_t free_bytes(const char *directory)
{
    struct statvfs space;
    return statvfs(directory, &space) == 0 ? (uint64_t)space.f_bavail * space.f_frsize : 0;
}

static void check_dev_shm(struct check *check, bool uses_shm)
{
    uint64_t has_bytes = access("/dev/shm", W_OK) == 0 ? free_bytes("/dev/shm") : 0;
    uint64_t needs_bytes = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN) * SHM_BYTES_PER_CORE;
    if (has_bytes >= needs_bytes)
        check_say(check, CHECK_OK, "/dev/shm", "%s free", in_words(has_bytes).text);
    else
        check_say(check, uses_shm ? CHECK_FIX : CHECK_NOTE, "/dev/shm",
                  "%s free, and the shm provider needs %s; enlarge it, as with docker's --shm-size",
                  in_words(has_bytes).text, in_words(needs_bytes).text);
}

static void check_huge_pages(struct check *check)
{
    char modes[64] = "";
    size_t size = sizeof modes - 1;
    int fd = open(HUGE_PAGE_MODES, O_RDONLY | O_CLOEXEC);
    dio_read_at(fd, modes, &size, 0);
    dio_close(&fd);
    if (strstr(modes, "[always]") || strstr(modes, "[madvise]"))
        check_say(check, CHECK_OK, "huge pages", "transparent ones are on");
    else
        check_say(check, CHECK_NOTE, "huge pages",
                  "off, so buffers are slower to set up; write madvise to " HUGE_PAGE_MODES);
}

void check_memory(struct check *check, bool uses_shm)
{
    check_locked_memory(check);
    check_dev_shm(check, uses_shm);
    check_huge_pages(check);
}

bool check_is_loopback(const char *address)
{
    return strncmp(address, "127.", 4) == 0 || strncmp(address, "[::1]", 5) == 0;
}

/* On any port: the one that is named may be held by the very daemon that is being checked. */
bool check_listen(struct check *check, const struct dio_endpoint_name *name)
{
    struct dio_endpoint_name any_port = *name;
    struct dio_address address;
    any_port.port = 0;
    int listener = dio_listen(&any_port, &address);
    if (listener < 0) {
        check_say(check, CHECK_FIX, "--listen", "%s; give an address or an interface of this node",
                  dio_error_text());
        return false;
    }
    close(listener);
    dio_split_address(address.text, &any_port);
    if (check_is_loopback(address.text))
        check_say(check, CHECK_NOTE, "--listen", "%s, which other nodes cannot reach",
                  any_port.host);
    else
        check_say(check, CHECK_OK, "--listen", "%s", any_port.host);
    return true;
}

/* It has no name by the time it is returned, so it cannot be left behind. */
static int open_scratch_file(const char *directory)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/" DIO_RESERVED_PREFIX "-check-XXXXXX", directory);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return -errno;
    unlink(path);
    return fd;
}

void check_contact_directory(struct check *check, const char *contact_path)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", contact_path);
    const char *directory = dirname(path);
    int fd = open_scratch_file(directory);
    if (fd < 0)
        check_say(check, CHECK_FIX, "--contact", "cannot write in %s: %s; choose another path",
                  directory, dio_strerror(fd));
    else if (flock(fd, LOCK_EX) != 0)
        check_say(check, CHECK_NOTE, "--contact",
                  "%s has no flock, so start the servers of a group one by one", directory);
    else
        check_say(check, CHECK_OK, "--contact", "%s is writable and has flock", directory);
    dio_close(&fd);
}

/* A daemon would make what is missing, and a check must not. */
static const char *nearest_existing(char *path)
{
    struct stat status;
    while (lstat(path, &status) != 0 && errno == ENOENT && strcmp(path, ".") != 0)
        path = dirname(path);
    return path;
}

void check_destination(struct check *check, const char *directory)
{
    static const char block[4096];
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", directory);
    const char *existing = nearest_existing(path);
    int fd = open_scratch_file(existing);
    uint64_t start_ns = dio_now_ns();
    int error = fd < 0 ? fd : dio_write_at(fd, block, sizeof block, 0);
    if (!error && fdatasync(fd) != 0)
        error = -errno;
    double sync_ms = (double)(dio_now_ns() - start_ns) / DIO_MILLISECOND_NS;
    dio_close(&fd);
    if (error)
        check_say(check, CHECK_FIX, "--dir", "cannot write in %s: %s; choose another directory",
                  existing, dio_strerror(error));
    else
        check_say(check, CHECK_OK, "--dir", "%s %s, with %s free; a sync took %.1f ms", directory,
                  strcmp(existing, directory) == 0 ? "is writable" : "can be made",
                  in_words(free_bytes(existing)).text, sync_ms);
}
