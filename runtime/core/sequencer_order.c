/* When a change may land. sequencer.h has the rule. */
#include "core/sequencer_private.h"

#include <errno.h>
#include <stdlib.h>

/* Long enough to hide a call's latency, and short enough to give buffer space back in time. */
#define LANDING_MAX_BYTES (64 * DIO_MIB)

static uint64_t serial_of(const struct change *change)
{
    return change->range.serial;
}

uint64_t dio_order_landed_through(const struct dio_sequencer *sequencer)
{
    const struct change *oldest = dio_list_first(&sequencer->changes, struct change, in_sequencer);
    return oldest ? serial_of(oldest) - 1 : sequencer->last_serial;
}

static uint64_t oldest_point(const struct dio_sequencer *sequencer)
{
    const struct change *oldest = dio_list_first(&sequencer->points, struct change, in_points);
    return oldest ? serial_of(oldest) : UINT64_MAX;
}

static struct change *first_of(const struct caller *caller)
{
    return dio_list_first(&caller->changes, struct change, in_caller);
}

static bool continues(const struct change *previous, const struct change *change)
{
    return previous && dio_is_write(change->kind) && previous->kind == change->kind &&
           previous->file == change->file &&
           previous->offset + previous->size_bytes == change->offset;
}

static bool is_bulk(const struct change *previous, const struct change *change)
{
    return change->size_bytes >= DIO_BULK_MIN_BYTES ||
           (continues(previous, change) &&
            dio_min(previous->size_bytes, change->size_bytes) >= DIO_BULK_PIECE_MIN_BYTES);
}

static uint64_t last_serial_of(const struct cached_file *file)
{
    return file ? file->last_serial : 0;
}

static uint64_t point_depends_through(const struct change *point, uint64_t begun_before)
{
    uint64_t serial = begun_before ? dio_min(begun_before, serial_of(point)) : serial_of(point);
    return dio_max(serial - 1,
                   dio_max(last_serial_of(point->file), last_serial_of(point->removed)));
}

/* It also waits for every earlier point, and so for all that one of those waits for. To count the
 * file's own points here would make it wait for other ranks' bulk that came before them. */
static uint64_t bulk_depends_through(const struct change *previous, const struct change *write)
{
    const struct cached_file *file = write->file;
    if (write->kind == DIO_APPEND && continues(previous, write) && previous->is_bulk &&
        serial_of(previous) == file->last_serial)
        return previous->after;
    uint64_t serial =
        write->kind == DIO_APPEND
            ? file->last_serial
            : dio_interval_latest(&file->ranges, write->offset, write->offset + write->size_bytes);
    return serial > file->last_point_serial ? serial : 0;
}

static void schedule(struct dio_sequencer *sequencer, struct caller *caller)
{
    const struct change *first = first_of(caller);
    if (!first)
        return;
    if (first->after > dio_order_landed_through(sequencer))
        dio_waiter_enter(&caller->to_land, &sequencer->behind_changes, first->after);
    else if (first->is_bulk && oldest_point(sequencer) < serial_of(first))
        dio_waiter_enter(&caller->to_land, &sequencer->behind_points, serial_of(first));
    else
        dio_list_move_to_end(&sequencer->ready, &caller->in_ready);
}

static void wake_waiters(struct dio_sequencer *sequencer)
{
    uint64_t landed = dio_order_landed_through(sequencer);
    for (struct waiter *waiter;
         (waiter = dio_waiter_take(&sequencer->behind_changes, landed)) ||
         (waiter = dio_waiter_take(&sequencer->behind_points, oldest_point(sequencer)));)
        schedule(sequencer, DIO_CONTAINER(waiter, struct caller, to_land));
    for (struct waiter *waiter; (waiter = dio_waiter_take(&sequencer->awaiting, landed));)
        dio_list_move_to_end(&sequencer->answered,
                             &DIO_CONTAINER(waiter, struct caller, to_answer)->in_asking);
}

static void free_change(struct dio_sequencer *sequencer, struct change *change)
{
    dio_cached_file_let_go(sequencer, change->file);
    dio_cached_file_let_go(sequencer, change->removed);
    dio_cached_name_let_go(sequencer, change->name);
    dio_cached_name_let_go(sequencer, change->new_name);
    dio_cached_name_let_go(sequencer, change->directory);
    free(change);
}

static struct change *new_change(struct dio_sequencer *sequencer, struct caller *caller)
{
    const struct dio_cache_request *request = &caller->request;
    struct dio_key directory =
        dio_directory_of(dio_is_key(request->name) ? request->name : request->new_name);
    struct change *change = malloc(sizeof *change);
    if (!change)
        return NULL;
    *change = (struct change){
        .caller = caller,
        .kind = request->kind,
        .offset = request->offset,
        .time_ns = request->time_ns,
        .size_bytes = dio_is_write(request->kind) ? request->size_bytes : 0,
        .file = dio_cached_file_hold(sequencer, request->file),
        .removed = dio_cached_file_hold(sequencer, request->removed),
        .name = dio_cached_name_hold(sequencer, request->name),
        .new_name = dio_cached_name_hold(sequencer, request->new_name),
        .directory = dio_cached_name_hold(sequencer, directory),
    };
    if (!change->directory == dio_is_key(directory) || !change->file == dio_is_key(request->file) ||
        !change->removed == dio_is_key(request->removed) ||
        !change->name == dio_is_key(request->name) ||
        !change->new_name == dio_is_key(request->new_name)) {
        free_change(sequencer, change);
        return NULL;
    }
    dio_list_init(&change->in_sequencer);
    dio_list_init(&change->in_points);
    dio_list_init(&change->in_caller);
    return change;
}

int dio_order_add(struct dio_sequencer *sequencer, struct caller *caller)
{
    struct change *change = new_change(sequencer, caller);
    if (!change)
        return -ENOMEM;
    const struct change *previous = dio_list_last(&caller->changes, struct change, in_caller);
    change->range.serial = ++sequencer->last_serial;
    change->is_bulk = is_bulk(previous, change);
    change->after = change->is_bulk ? bulk_depends_through(previous, change)
                                    : point_depends_through(change, caller->request.begun_before);
    dio_view_add(change);

    dio_list_move_to_end(&sequencer->changes, &change->in_sequencer);
    dio_list_move_to_end(&caller->changes, &change->in_caller);
    if (!change->is_bulk)
        dio_list_move_to_end(&sequencer->points, &change->in_points);
    if (!previous)
        schedule(sequencer, caller);
    return 0;
}

/* Whether `next` would be free to land once the changes from `first` up to it had. A point takes
 * no bulk with it, for which other callers' bulk would then wait. */
static bool may_join(const struct dio_sequencer *sequencer, const struct change *first,
                     uint32_t count, const struct change *next)
{
    uint64_t landed = dio_order_landed_through(sequencer);
    if (!next->is_bulk)
        return serial_of(first) == landed + 1 && serial_of(next) == serial_of(first) + count;
    return next->after <= landed && oldest_point(sequencer) > serial_of(next);
}

static uint32_t landing_length(const struct dio_sequencer *sequencer, const struct caller *caller)
{
    const struct change *first = first_of(caller), *last = first;
    uint32_t count = 1;
    for (; count < DIO_LANDING_CHANGES_MAX; count++) {
        const struct change *next = dio_list_next(&caller->changes, last, struct change, in_caller);
        if (!next || !continues(last, next) || !may_join(sequencer, first, count, next) ||
            next->offset + next->size_bytes - first->offset > LANDING_MAX_BYTES)
            break;
        last = next;
    }
    return count;
}

static uint64_t time_of_landing(const struct caller *caller)
{
    const struct change *last = first_of(caller);
    for (uint32_t i = 1; i < caller->landing; i++)
        last = dio_list_next(&caller->changes, last, struct change, in_caller);
    return last->time_ns;
}

void dio_order_start_landing(struct dio_sequencer *sequencer, struct caller *caller,
                             struct dio_cache_message *order)
{
    const struct change *first = first_of(caller);
    struct cached_file *file = dio_changes_contents(first->kind) ? first->file : NULL;
    dio_list_remove(&caller->in_ready);
    if (caller->landing > 0) {
        order->topic = DIO_CACHE_STAMP;
        order->request.file = dio_key_of_entry(&file->by_key);
        order->request.time_ns = caller->landing_ns;
        return;
    }
    order->topic = DIO_CACHE_LAND;
    order->count = caller->landing = sequencer->error ? 1 : landing_length(sequencer, caller);
    order->error = serial_of(first) > sequencer->failed_serial ? sequencer->error : 0;
    caller->landing_ns = time_of_landing(caller);
    if (file) {
        file->landings++;
        file->started_ns = dio_max(file->started_ns, caller->landing_ns);
    }
}

/* Each node gives a file the latest time that it knows of. Where nodes have landed side by side,
 * the last to finish must therefore set it once more, while its changes still count as pending. */
static bool must_stamp_again(struct caller *caller, uint16_t error)
{
    const struct change *first = first_of(caller);
    struct cached_file *file = first->file;
    if (!dio_changes_contents(first->kind))
        return false;
    file->has_stale_time |= !file->only_node && caller->landing_ns < file->started_ns;
    if (error || !file->has_stale_time || file->landings > 1) {
        file->landings--;
        return false;
    }
    file->has_stale_time = false;
    caller->landing_ns = file->started_ns;
    return true;
}

/* The plain program would have seen the error, and not gone on to a marker or a removal. */
void dio_order_fail(struct dio_sequencer *sequencer, uint64_t serial, uint16_t error)
{
    sequencer->failed_serial = dio_min(sequencer->failed_serial, serial);
    if (!sequencer->error)
        sequencer->error = error;
}

static void retire_first(struct dio_sequencer *sequencer, struct caller *caller, uint16_t error)
{
    struct change *change = first_of(caller);
    if (error)
        dio_order_fail(sequencer, serial_of(change), error);
    dio_view_remove(change, !error);
    dio_list_remove(&change->in_sequencer);
    dio_list_remove(&change->in_points);
    dio_list_remove(&change->in_caller);
    free_change(sequencer, change);
}

void dio_order_end_landing(struct dio_sequencer *sequencer, struct caller *caller, uint16_t error)
{
    if (must_stamp_again(caller, error)) {
        dio_list_move_to_end(&sequencer->ready, &caller->in_ready);
        return;
    }
    for (; caller->landing > 0; caller->landing--)
        retire_first(sequencer, caller, error);
    schedule(sequencer, caller);
    wake_waiters(sequencer);
}

void dio_order_abandon(struct dio_sequencer *sequencer, struct caller *caller)
{
    dio_waiter_leave(&caller->to_land);
    dio_list_remove(&caller->in_ready);
    while (first_of(caller))
        retire_first(sequencer, caller, EIO);
    wake_waiters(sequencer);
}
