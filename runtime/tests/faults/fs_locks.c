/* store/fs.h on the simulated disk: locks, which reach as far as its habits say. */
#include "disk.h"

#include <stdlib.h>

struct lock {
    struct dio_list in_all;
    const struct descriptor *holder;
    enum dio_fs_lock type;
    uint64_t start, end;
};

static struct dio_list locks = {&locks, &locks};

static void add(struct lock wanted)
{
    if (wanted.type == DIO_FS_UNLOCKED || wanted.start >= wanted.end)
        return;
    struct lock *lock = driver_allocate(sizeof *lock);
    *lock = wanted;
    dio_list_init(&lock->in_all);
    dio_list_move_after(&locks, &lock->in_all);
}

static bool overlap(const struct lock *a, const struct lock *b)
{
    return a->holder->inode == b->holder->inode && a->start < b->end && b->start < a->end;
}

/* It takes the place of whatever its holder had on those bytes. */
static void set(struct lock wanted)
{
    dio_list_each (lock, &locks, struct lock, in_all) {
        if (lock->holder != wanted.holder || !overlap(lock, &wanted))
            continue;
        add((struct lock){.holder = lock->holder, lock->type, lock->start, wanted.start});
        add((struct lock){.holder = lock->holder, lock->type, wanted.end, lock->end});
        dio_list_remove(&lock->in_all);
        free(lock);
    }
    add(wanted);
}

static int test(struct lock wanted)
{
    if (disk.habits.locks == LOCKS_ABSENT)
        return is_nfs() ? -ENOLCK : -ENOSYS;
    dio_list_each (lock, &locks, struct lock, in_all) {
        bool excludes = wanted.type != DIO_FS_UNLOCKED &&
                        (wanted.type == DIO_FS_EXCLUSIVE || lock->type == DIO_FS_EXCLUSIVE);
        if (lock->holder == wanted.holder || !excludes || !overlap(lock, &wanted))
            continue;
        if (disk.habits.locks == LOCKS_REACH_ALL || lock->holder->node == wanted.holder->node)
            return -EAGAIN;
        disk_tally.unseen_locks++;
    }
    return 0;
}

static struct lock describe(int fd, enum dio_fs_lock type, uint64_t offset, uint64_t size_bytes)
{
    return (struct lock){
        .holder = descriptor_of(fd), type, offset, size_bytes ? offset + size_bytes : UINT64_MAX};
}

static bool has_access(const struct lock *wanted)
{
    int access = wanted->holder->flags & O_ACCMODE;
    return wanted->type == DIO_FS_UNLOCKED ||
           access != (wanted->type == DIO_FS_SHARED ? O_WRONLY : O_RDONLY);
}

int dio_fs_lock(int fd, enum dio_fs_lock lock, uint64_t offset, uint64_t size_bytes)
{
    call_begin(PLAIN_CALL);
    struct lock wanted = describe(fd, lock, offset, size_bytes);
    int error = has_access(&wanted) ? test(wanted) : -EBADF;
    if (!error)
        set(wanted);
    return call_end(error, lock == DIO_FS_UNLOCKED ? "unlock" : "lock", fd, "");
}

int dio_fs_test_lock(int fd, uint64_t offset, uint64_t size_bytes)
{
    call_begin(PLAIN_CALL);
    return call_end(test(describe(fd, DIO_FS_EXCLUSIVE, offset, size_bytes)), "test lock", fd, "");
}

void locks_release(const struct descriptor *descriptor)
{
    set((struct lock){.holder = descriptor, DIO_FS_UNLOCKED, 0, UINT64_MAX});
}
