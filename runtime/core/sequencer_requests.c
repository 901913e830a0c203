/* What each request gets for an answer, and when. */
#include "core/sequencer_private.h"

#include <errno.h>
#include <stdlib.h>

static int answer_after(struct dio_sequencer *sequencer, struct caller *caller, uint64_t serial,
                        enum dio_cache_outcome outcome)
{
    caller->answer.outcome = (uint8_t)outcome;
    caller->answer.has_waited = serial > dio_order_landed_through(sequencer);
    if (caller->answer.has_waited)
        dio_waiter_enter(&caller->to_answer, &sequencer->awaiting, serial);
    else
        dio_list_move_to_end(&sequencer->answered, &caller->in_asking);
    return 0;
}

static int answer_now(struct dio_sequencer *sequencer, struct caller *caller,
                      enum dio_cache_outcome outcome)
{
    return answer_after(sequencer, caller, 0, outcome);
}

static int answer_after_all(struct dio_sequencer *sequencer, struct caller *caller,
                            enum dio_cache_outcome outcome)
{
    return answer_after(sequencer, caller, sequencer->last_serial, outcome);
}

/* The record is held while the caller looks. Appends that come and land meanwhile would otherwise
 * be in neither the size that it brings nor the record. */
static int ask_for_real_size(struct dio_sequencer *sequencer, struct caller *caller)
{
    if (!caller->measuring) {
        if (!(caller->measuring = dio_cached_file_hold(sequencer, caller->request.file)))
            return -ENOMEM;
        caller->measuring->measurers++;
    }
    return answer_now(sequencer, caller, DIO_NEEDS_REAL_SIZE);
}

static void stop_measuring(struct dio_sequencer *sequencer, struct caller *caller)
{
    if (!caller->measuring)
        return;
    caller->measuring->measurers--;
    dio_cached_file_forget_size(caller->measuring);
    dio_cached_file_let_go(sequencer, caller->measuring);
    caller->measuring = NULL;
}

/* The real size says nothing while a truncation is pending. */
static bool place_append(struct caller *caller, struct cached_file *file)
{
    struct dio_cache_request *request = &caller->request;
    bool knows_size = file && (file->knows_size || file->truncations > 0);
    if (!file || !(knows_size || request->has_real_size))
        return false;
    if (!knows_size)
        file->size_bytes = dio_max(file->size_bytes, request->offset);
    file->knows_size = true;
    caller->answer.offset = request->offset = file->size_bytes;
    return true;
}

static int take_change(struct dio_sequencer *sequencer, struct caller *caller,
                       struct cached_file *file)
{
    if (caller->request.kind == DIO_APPEND && !place_append(caller, file))
        return ask_for_real_size(sequencer, caller);
    int error = dio_order_add(sequencer, caller);
    stop_measuring(sequencer, caller);
    return error ? error : answer_now(sequencer, caller, DIO_DONE);
}

static int serve_change(struct dio_sequencer *sequencer, struct caller *caller)
{
    const struct dio_cache_request *request = &caller->request;
    struct cached_file *file = dio_cached_file_find(sequencer, request->file);
    if (!dio_is_key(request->file) && request->kind != DIO_UNLINK)
        return -EPROTO;
    if (sequencer->error || sequencer->is_draining)
        return answer_after_all(sequencer, caller, DIO_CACHE_IS_CLOSING);
    if (file && file->pins > 0 && dio_changes_contents(request->kind))
        return answer_after_all(sequencer, caller, DIO_FILE_IS_PINNED);
    if (sequencer->mode == DIO_CACHE_BUSY && sequencer->unaware_nodes == 0)
        return take_change(sequencer, caller, file);
    dio_list_move_to_end(&sequencer->held_back, &caller->in_asking);
    return 0;
}

/* Only the node that will give a file its name has a descriptor to find it by until then. */
static int look_up(struct dio_sequencer *sequencer, struct caller *caller)
{
    const struct cached_name *name = dio_cached_name_find(sequencer, caller->request.name);
    const struct change *change = name ? name->last_change : NULL;
    if (change && change->new_name != name) {
        caller->answer.name_state = DIO_NAME_ABSENT;
    } else if (change && change->caller->node != caller->node) {
        return answer_after(sequencer, caller, change->range.serial, DIO_DONE);
    } else if (change) {
        caller->answer.name_state = DIO_NAME_PRESENT;
        caller->answer.file = dio_key_of_entry(&change->file->by_key);
    }
    return answer_now(sequencer, caller, DIO_DONE);
}

/* Both names or neither, so that claims cannot deadlock. */
static int claim(struct dio_sequencer *sequencer, struct caller *caller)
{
    const struct dio_key keys[] = {caller->request.name, caller->request.new_name};
    if (caller->claims[0] || caller->claims[1])
        return -EPROTO;
    for (size_t i = 0; i < DIO_COUNT(keys); i++) {
        struct cached_name *name = dio_cached_name_find(sequencer, keys[i]);
        if (name && name->claimant) {
            caller->answer.outcome = DIO_CLAIMED_BY_ANOTHER;
            dio_list_move_to_end(&name->rivals, &caller->in_asking);
            return 0;
        }
    }
    for (size_t i = 0; i < DIO_COUNT(keys) && dio_is_key(keys[i]); i++) {
        if (!(caller->claims[i] = dio_cached_name_hold(sequencer, keys[i])))
            return -ENOMEM;
        caller->claims[i]->claimant = caller;
    }
    caller->may_hide = caller->claims[0] && !caller->answer.is_idle;
    sequencer->hiders += caller->may_hide;
    return look_up(sequencer, caller);
}

static int pin(struct dio_sequencer *sequencer, struct caller *caller, struct cached_file *known)
{
    dio_list_each (held, &caller->pins, struct pin, in_caller) {
        if (held->file == known)
            return answer_after(sequencer, caller, known->last_serial, DIO_DONE);
    }
    struct pin *pin = malloc(sizeof *pin);
    if (!pin || !(pin->file = dio_cached_file_hold(sequencer, caller->request.file))) {
        free(pin);
        return -ENOMEM;
    }
    pin->file->pins++;
    dio_list_init(&pin->in_caller);
    dio_list_move_after(&caller->pins, &pin->in_caller);
    return answer_after(sequencer, caller, pin->file->last_serial, DIO_DONE);
}

void dio_request_release(struct dio_sequencer *sequencer, struct caller *caller)
{
    stop_measuring(sequencer, caller);
    sequencer->hiders -= caller->may_hide;
    caller->may_hide = false;
    for (size_t i = 0; i < DIO_COUNT(caller->claims) && caller->claims[i]; i++) {
        caller->claims[i]->claimant = NULL;
        dio_list_move_all(&sequencer->answered, &caller->claims[i]->rivals);
        dio_cached_name_let_go(sequencer, caller->claims[i]);
        caller->claims[i] = NULL;
    }
    dio_list_each (held, &caller->pins, struct pin, in_caller) {
        held->file->pins--;
        dio_cached_file_let_go(sequencer, held->file);
        free(held);
    }
    dio_list_init(&caller->pins);
}

static uint64_t last_change_in_range(const struct cached_file *file,
                                     const struct dio_cache_request *request)
{
    uint64_t end = request->offset + request->size_bytes;
    return file ? dio_interval_latest(&file->ranges, request->offset, end) : 0;
}

static uint64_t last_change_beside(struct dio_sequencer *sequencer, struct dio_key name)
{
    const struct cached_name *directory = dio_cached_name_find(sequencer, dio_directory_of(name));
    return directory ? directory->last_serial : 0;
}

/* The view is that of the moment of asking. A later one could count writes that a reader has not
 * waited for. */
int dio_request_serve(struct dio_sequencer *sequencer, struct caller *caller)
{
    const struct dio_cache_request *request = &caller->request;
    struct cached_file *file = dio_cached_file_find(sequencer, request->file);
    caller->answer = (struct dio_cache_answer){.is_idle = dio_list_empty(&sequencer->changes),
                                               .changes_so_far = sequencer->last_serial,
                                               .view = dio_cached_file_view(file, caller->node)};
    if (file && (request->kind == DIO_AWAIT_ALL || request->kind == DIO_PIN))
        file->knows_size = false; /* the caller is about to change it itself */

    switch (request->kind) {
    case DIO_LOOK_UP:
        return look_up(sequencer, caller);
    case DIO_CLAIM:
        return claim(sequencer, caller);
    case DIO_MEASURE:
        return answer_now(sequencer, caller, DIO_DONE);
    case DIO_AWAIT_RANGE:
        return answer_after(sequencer, caller, last_change_in_range(file, request), DIO_DONE);
    case DIO_AWAIT_NAMES:
        return answer_after(sequencer, caller, last_change_beside(sequencer, request->name),
                            DIO_DONE);
    case DIO_AWAIT_ALL:
        return answer_after_all(sequencer, caller, DIO_DONE);
    case DIO_PIN:
        return pin(sequencer, caller, file);
    default:
        return serve_change(sequencer, caller);
    }
}
