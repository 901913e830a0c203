#include "base/shared_memory.h"

#include "base/error.h"
#include "base/system.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1 */
#endif

#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)
#define GUARD_BYTES DIO_HUGE_PAGE_BYTES

static uint64_t guarded_bytes(uint64_t size_bytes)
{
    return dio_round_up(size_bytes, DIO_HUGE_PAGE_BYTES) + 2 * GUARD_BYTES;
}

/* Address space that starts on a huge page's boundary. */
static uint8_t *reserve_aligned(uint64_t size_bytes)
{
    uint8_t *room = mmap(NULL, size_bytes + DIO_HUGE_PAGE_BYTES, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED)
        return NULL;
    uint64_t ahead_bytes = -(uintptr_t)room % DIO_HUGE_PAGE_BYTES;
    if (ahead_bytes > 0)
        munmap(room, ahead_bytes);
    munmap(room + ahead_bytes + size_bytes, DIO_HUGE_PAGE_BYTES - ahead_bytes);
    return room + ahead_bytes;
}

/* A core dump would allocate every page that it passes. */
static int map(int fd, uint64_t size_bytes, struct dio_shared_memory *memory)
{
    uint8_t *room = reserve_aligned(guarded_bytes(size_bytes));
    *memory = (struct dio_shared_memory){room ? room + GUARD_BYTES : NULL, size_bytes};
    if (!room || mmap(memory->bytes, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd,
                      0) == MAP_FAILED) {
        int error = dio_fail_errno("cannot map %s of shared memory",
                                   dio_format_quantity(size_bytes, DIO_QUANTITY_BYTES).text);
        dio_shared_memory_unmap(memory);
        return error;
    }
    madvise(memory->bytes, size_bytes, MADV_HUGEPAGE);
    madvise(memory->bytes, size_bytes, MADV_DONTFORK);
    madvise(memory->bytes, size_bytes, MADV_DONTDUMP);
    return 0;
}

int dio_shared_memory_create(uint64_t size_bytes, struct dio_shared_memory *memory)
{
    int fd = memfd_create("dartio", MFD_CLOEXEC | MFD_ALLOW_SEALING), error;
    if (fd < 0 || ftruncate(fd, (off_t)size_bytes) != 0 || fcntl(fd, F_ADD_SEALS, SEALS) != 0)
        error = dio_fail_errno(
            "cannot make %s of shared memory%s",
            dio_format_quantity(size_bytes, DIO_QUANTITY_BYTES).text,
            errno == EFBIG ? " within ulimit -f (raise that, or use --provider tcp)" : "");
    else
        error = map(fd, size_bytes, memory);
    if (error)
        dio_close(&fd);
    return error ? error : fd;
}

/* A hole that is punched in hugetlbfs may be impossible to fill again. */
int dio_shared_memory_accept(int fd, struct dio_shared_memory *memory)
{
    struct statfs system;
    struct stat status;
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || (seals & SEALS) != SEALS || fstatfs(fd, &system) != 0 ||
        system.f_type != TMPFS_MAGIC || fstat(fd, &status) != 0)
        return dio_fail(-EPERM, "its memory is not a sealed memfd");
    return map(fd, (uint64_t)status.st_size, memory);
}

int dio_shared_memory_own(int fd)
{
    if (fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}) != 0)
        return dio_fail_errno("cannot lock the shared memory");
    return 0;
}

bool dio_shared_memory_has_owner(int fd)
{
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(fd, F_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

void dio_shared_memory_unmap(struct dio_shared_memory *memory)
{
    if (memory->bytes)
        munmap(memory->bytes - GUARD_BYTES, guarded_bytes(memory->size_bytes));
    memory->bytes = NULL;
}

/* To read shared memory allocates it too, and cannot undo another thread's write. */
__attribute__((no_sanitize("thread"))) static void touch(const volatile uint8_t *byte)
{
    (void)*byte;
}

/* Most systems give a memfd huge pages only when told to collapse it. Direct I/O then takes half
 * the processor time. */
void dio_shared_memory_fault_in(uint8_t *bytes, uint64_t size_bytes)
{
    touch(bytes);
    madvise(bytes, size_bytes, MADV_COLLAPSE);
    uint64_t page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);
    for (uint64_t offset = 0; offset < size_bytes; offset += page_bytes)
        touch(bytes + offset);
}
