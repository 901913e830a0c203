#include "store/semaphore.h"

#include "base/clock.h"
#include "store/path.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define POLL_NS (2 * DIO_MILLISECOND_NS)
#define PATIENCE_NS (5 * DIO_SECOND_NS)
#define POLL_COUNTED_MAX_NS                                                                        \
    (100 * DIO_MILLISECOND_NS) /* beyond that, it was we who stood still                           \
                                */

/* Slots count from 1. Those who wait show it by a shared lock on this file. */
#define QUEUE 0

struct row {
    int directory;
    uint64_t key;
    uint32_t count;
    uint64_t fingerprint; /* of when each slot was last taken */
};

struct slot_name {
    char text[32];
};

static struct slot_name name_of(const struct row *row, uint32_t number)
{
    struct slot_name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 "-%" PRIu32, row->key, number);
    return name;
}

static int open_slot(const struct row *row, uint32_t number)
{
    return openat(row->directory, name_of(row, number).text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
}

static int try_slot(struct row *row, uint32_t number)
{
    int slot = open_slot(row, number);
    if (slot < 0)
        return -errno;
    if (flock(slot, LOCK_EX | LOCK_NB) == 0) {
        futimens(slot, NULL);
        return slot;
    }
    int error = -errno;
    struct dio_file_status status = {0};
    dio_file_status(slot, "", &status);
    row->fingerprint += status.inode + status.changed_ns;
    close(slot);
    return error;
}

static int try_row(struct row *row)
{
    int slot = -EWOULDBLOCK;
    row->fingerprint = 0;
    for (uint32_t number = 1; number <= row->count && slot == -EWOULDBLOCK; number++)
        slot = try_slot(row, number);
    return slot;
}

static void replace_row(const struct row *row)
{
    for (uint32_t number = 1; number <= row->count; number++)
        unlinkat(row->directory, name_of(row, number).text, 0);
}

static int wait_for_slot(struct row *row, int queue, atomic_uint_fast64_t *progress)
{
    int slot = -EWOULDBLOCK;
    for (uint64_t still_ns = 0; slot == -EWOULDBLOCK;) {
        if (still_ns >= PATIENCE_NS) {
            replace_row(row);
            still_ns = 0;
        }
        uint64_t began_ns = dio_now_ns(), fingerprint = row->fingerprint;
        flock(queue, LOCK_SH | LOCK_NB);
        dio_sleep_until(began_ns + POLL_NS);
        slot = try_row(row);
        still_ns += dio_min(dio_now_ns() - began_ns, POLL_COUNTED_MAX_NS);
        if (row->fingerprint != fingerprint) {
            still_ns = 0;
            ++*progress;
        }
    }
    return slot;
}

/* A newcomer lets those who wait look first, or a busy daemon would never give up its slot. */
int dio_semaphore_acquire(int directory, uint64_t key, uint32_t count,
                          atomic_uint_fast64_t *progress)
{
    struct row row = {directory, key, count};
    int queue = open_slot(&row, QUEUE);
    if (queue < 0)
        return -errno;
    int slot = flock(queue, LOCK_EX | LOCK_NB) == 0 ? flock(queue, LOCK_UN) : -errno;
    if (slot == 0)
        slot = try_row(&row);
    if (slot == -EWOULDBLOCK)
        slot = wait_for_slot(&row, queue, progress);
    dio_semaphore_release(queue);
    return slot;
}

/* Closing is not enough while a child that is being started shares the descriptor. */
void dio_semaphore_release(int slot)
{
    if (slot < 0)
        return;
    flock(slot, LOCK_UN);
    close(slot);
}
