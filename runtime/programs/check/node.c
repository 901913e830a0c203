/* The limits of this node. */
#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"
#include "base/units.h"
#include "check/check.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>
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

uint64_t check_free_bytes(const char *directory)
{
    struct statvfs space;
    return statvfs(directory, &space) == 0 ? (uint64_t)space.f_bavail * space.f_frsize : 0;
}

static void check_dev_shm(struct check *check, bool uses_shm)
{
    uint64_t has_bytes = access("/dev/shm", W_OK) == 0 ? check_free_bytes("/dev/shm") : 0;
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
