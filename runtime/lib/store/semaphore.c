#include "store/semaphore.h"

#include "base/clock.h"
#include "base/system.h"
#include "core/jitter.h"
#include "store/fs.h"
#include "store/path.h"

#include <inttypes.h>
#include <stdio.h>

#define POLL_MIN_NS (2 * DIO_MILLISECOND_NS)
#define POLL_MAX_NS (250 * DIO_MILLISECOND_NS)
#define POLL_COUNTED_MAX_NS (2 * POLL_MAX_NS) /* beyond that, it was we who stood still */
#define PATIENCE_NS (5 * DIO_SECOND_NS)

enum {
    QUEUE = 0,              /* slots count from 1. One of those who wait shows it by this turn */
    POLLS_PER_INQUEST = 32, /* asking whether a holder lives takes several calls */
};

struct row {
    struct dio_lease *lease;
    int directory;
    uint64_t key;
    uint32_t count;
    uint64_t fingerprint; /* of when each slot was last taken */
    uint64_t pass_ns;     /* that it takes to look at every slot */
};

struct slot_name {
    char text[32];
};

static struct slot_name name_of(uint64_t key, uint32_t number)
{
    struct slot_name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 "-%" PRIu32, key, number);
    return name;
}

/* Gives -EBUSY if the slot is taken, and then adds to `*fingerprint`. */
static int look_at(const struct row *row, uint32_t number, uint64_t *fingerprint)
{
    struct dio_file_status status;
    int error =
        dio_fs_status(row->directory, name_of(row->key, number).text, DIO_FS_FRESH, &status);
    if (error)
        return dio_fs_is_gone(error) ? 0 : error;
    *fingerprint += dio_mix(status.inode, status.changed_ns);
    return -EBUSY;
}

static int try_slot(const struct row *row, uint32_t number, bool is_inquest, uint64_t *fingerprint)
{
    int error = look_at(row, number, fingerprint);
    if (!error || (error == -EBUSY && is_inquest))
        error = dio_turn_try(row->lease, row->directory, name_of(row->key, number).text);
    return error ? error : (int)number;
}

/* From a random slot on, so that threads that come together do not all go for the first. */
static int try_row(struct row *row, bool is_inquest)
{
    uint64_t began_ns = dio_now_ns(), first = dio_random_u64() % row->count;
    int slot = -EBUSY;
    row->fingerprint = 0;
    for (uint32_t i = 0; i < row->count && slot == -EBUSY; i++)
        slot =
            try_slot(row, 1 + (uint32_t)((first + i) % row->count), is_inquest, &row->fingerprint);
    if (!is_inquest)
        row->pass_ns = dio_now_ns() - began_ns;
    return slot;
}

static void free_row(const struct row *row)
{
    for (uint32_t number = QUEUE; number <= row->count; number++)
        dio_fs_unlink(row->directory, name_of(row->key, number).text);
}

static uint64_t poll_ns(const struct row *row)
{
    return dio_min(dio_max(2 * row->pass_ns, POLL_MIN_NS), POLL_MAX_NS);
}

static int wait_for_slot(struct row *row, atomic_uint_fast64_t *progress)
{
    int slot = -EBUSY, queue = -EBUSY;
    for (uint64_t polls = 1, still_ns = 0; slot == -EBUSY; polls++) {
        if (still_ns >= PATIENCE_NS) {
            free_row(row);
            still_ns = 0;
        }
        uint64_t began_ns = dio_now_ns(), fingerprint = row->fingerprint;
        if (queue < 0)
            queue = try_slot(row, QUEUE, false, &(uint64_t){0});
        dio_sleep_until(dio_now_ns() + poll_ns(row));
        slot = try_row(row, polls % POLLS_PER_INQUEST == 0);
        still_ns += dio_min(dio_now_ns() - began_ns, POLL_COUNTED_MAX_NS);
        if (row->fingerprint != fingerprint) {
            still_ns = 0;
            ++*progress;
        }
    }
    dio_semaphore_release(row->lease, row->directory, row->key, queue);
    return slot;
}

/* A newcomer lets those who wait look first, or a busy daemon would never give up its slot. */
int dio_semaphore_acquire(struct dio_lease *lease, int directory, uint64_t key, uint32_t count,
                          atomic_uint_fast64_t *progress)
{
    struct row row = {lease, directory, key, count};
    uint64_t began_ns = dio_now_ns();
    int slot = look_at(&row, QUEUE, &(uint64_t){0});
    row.pass_ns = (dio_now_ns() - began_ns) * count;
    if (slot == 0)
        slot = try_row(&row, false);
    return slot == -EBUSY ? wait_for_slot(&row, progress) : slot;
}

void dio_semaphore_release(struct dio_lease *lease, int directory, uint64_t key, int slot)
{
    if (slot >= 0)
        dio_turn_end(lease, directory, name_of(key, (uint32_t)slot).text);
}

static int vacate(void *context, const char *entry)
{
    const struct row *row = context;
    dio_turn_vacate(row->lease, row->directory, entry);
    return 0;
}

void dio_semaphore_sweep(struct dio_lease *lease, int root)
{
    struct row all = {lease, dio_path_open_parent(root, DIO_SEMAPHORES, false)};
    if (all.directory >= 0)
        dio_fs_list(all.directory, "", vacate, &all);
    dio_fs_close(&all.directory);
}
