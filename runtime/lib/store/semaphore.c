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

/* Seats count from 1. Those who wait show it by a shared lock on this file. */
#define QUEUE 0

struct row {
    int directory;
    uint64_t key;
    uint32_t count;
    uint64_t fingerprint; /* of when each seat was last taken */
};

struct seat_name {
    char text[32];
};

static struct seat_name name_of(const struct row *row, uint32_t number)
{
    struct seat_name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 "-%" PRIu32, row->key, number);
    return name;
}

static int open_seat(const struct row *row, uint32_t number)
{
    return openat(row->directory, name_of(row, number).text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
}

static int try_seat(struct row *row, uint32_t number)
{
    int seat = open_seat(row, number);
    if (seat < 0)
        return -errno;
    if (flock(seat, LOCK_EX | LOCK_NB) == 0) {
        futimens(seat, NULL);
        return seat;
    }
    int error = -errno;
    struct dio_file_status status = {0};
    dio_file_status(seat, "", &status);
    row->fingerprint += status.inode + status.changed_ns;
    close(seat);
    return error;
}

static int try_row(struct row *row)
{
    int seat = -EWOULDBLOCK;
    row->fingerprint = 0;
    for (uint32_t number = 1; number <= row->count && seat == -EWOULDBLOCK; number++)
        seat = try_seat(row, number);
    return seat;
}

static void replace_row(const struct row *row)
{
    for (uint32_t number = 1; number <= row->count; number++)
        unlinkat(row->directory, name_of(row, number).text, 0);
}

static int wait_for_seat(struct row *row, int queue, atomic_uint_fast64_t *progress)
{
    int seat = -EWOULDBLOCK;
    for (uint64_t still_ns = 0; seat == -EWOULDBLOCK;) {
        if (still_ns >= PATIENCE_NS) {
            replace_row(row);
            still_ns = 0;
        }
        uint64_t began_ns = dio_now_ns(), fingerprint = row->fingerprint;
        flock(queue, LOCK_SH | LOCK_NB);
        dio_sleep_until(began_ns + POLL_NS);
        seat = try_row(row);
        still_ns += dio_min(dio_now_ns() - began_ns, POLL_COUNTED_MAX_NS);
        if (row->fingerprint != fingerprint) {
            still_ns = 0;
            ++*progress;
        }
    }
    return seat;
}

/* A newcomer lets those who wait look first, or a busy daemon would never give up its seat. */
int dio_seat_take(int directory, uint64_t key, uint32_t count, atomic_uint_fast64_t *progress)
{
    struct row row = {directory, key, count};
    int queue = open_seat(&row, QUEUE);
    if (queue < 0)
        return -errno;
    int seat = flock(queue, LOCK_EX | LOCK_NB) == 0 ? flock(queue, LOCK_UN) : -errno;
    if (seat == 0)
        seat = try_row(&row);
    if (seat == -EWOULDBLOCK)
        seat = wait_for_seat(&row, queue, progress);
    dio_seat_leave(queue);
    return seat;
}

/* Closing is not enough while a child that is being started shares the descriptor. */
void dio_seat_leave(int seat)
{
    if (seat < 0)
        return;
    flock(seat, LOCK_UN);
    close(seat);
}
