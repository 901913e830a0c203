/* The sequencer's nodes and callers, and the mode that it tells them. */
#include "core/sequencer_private.h"

#include <errno.h>
#include <stdlib.h>

struct dio_sequencer *dio_sequencer_create(uint64_t linger_ns)
{
    struct dio_sequencer *sequencer = malloc(sizeof *sequencer);
    if (!sequencer)
        return NULL;
    *sequencer = (struct dio_sequencer){.mode = DIO_CACHE_IDLE,
                                        .linger_ns = linger_ns,
                                        .idle_at_ns = DIO_NEVER,
                                        .failed_serial = UINT64_MAX};
    struct dio_list *lists[] = {
        &sequencer->nodes,   &sequencer->untold_nodes, &sequencer->answered, &sequencer->held_back,
        &sequencer->changes, &sequencer->points,       &sequencer->ready,    &sequencer->files};
    for (size_t i = 0; i < DIO_COUNT(lists); i++)
        dio_list_init(lists[i]);
    return sequencer;
}

void dio_sequencer_destroy(struct dio_sequencer *sequencer)
{
    dio_list_each (node, &sequencer->nodes, struct dio_sequencer_node, in_sequencer)
        dio_sequencer_node_lost(sequencer, node);
    dio_list_each (file, &sequencer->files, struct cached_file, in_sequencer) {
        dio_table_remove(&sequencer->files_by_key, &file->by_key);
        free(file);
    }
    free(sequencer);
}

/* A node takes the cache for busy until it is told otherwise, so none waits for a new one. */
struct dio_sequencer_node *dio_sequencer_add_node(struct dio_sequencer *sequencer, void *user)
{
    struct dio_sequencer_node *node = malloc(sizeof *node);
    if (!node)
        return NULL;
    *node = (struct dio_sequencer_node){user};
    dio_list_init(&node->in_sequencer);
    dio_list_init(&node->in_untold);
    dio_list_init(&node->callers);
    dio_list_move_to_end(&sequencer->nodes, &node->in_sequencer);
    dio_list_move_to_end(&sequencer->untold_nodes, &node->in_untold);
    return node;
}

static struct caller *find_caller(struct dio_sequencer_node *node, uint64_t number)
{
    struct dio_table_entry *entry =
        dio_table_find(&node->callers_by_number, (struct dio_stream_id){.serial = number});
    return entry ? DIO_CONTAINER(entry, struct caller, by_number) : NULL;
}

static struct caller *add_caller(struct dio_sequencer_node *node, uint64_t number)
{
    struct caller *caller = calloc(1, sizeof *caller);
    if (!caller)
        return NULL;
    caller->node = node;
    struct dio_list *lists[] = {&caller->in_node, &caller->in_asking, &caller->in_ready,
                                &caller->changes, &caller->pins};
    for (size_t i = 0; i < DIO_COUNT(lists); i++)
        dio_list_init(lists[i]);
    dio_list_move_to_end(&node->callers, &caller->in_node);
    dio_table_insert(&node->callers_by_number, &caller->by_number,
                     (struct dio_stream_id){.serial = number});
    return caller;
}

static void free_if_finished(struct caller *caller)
{
    if (!caller->is_gone || !dio_list_empty(&caller->changes))
        return;
    dio_table_remove(&caller->node->callers_by_number, &caller->by_number);
    dio_list_remove(&caller->in_node);
    free(caller);
}

static void part_with(struct dio_sequencer *sequencer, struct caller *caller)
{
    dio_list_remove(&caller->in_asking);
    dio_waiter_leave(&caller->to_answer);
    dio_request_release(sequencer, caller);
    caller->is_gone = true;
    free_if_finished(caller);
}

static void hear_busy_shown(struct dio_sequencer *sequencer, struct dio_sequencer_node *node)
{
    sequencer->unaware_nodes -= node->owes_busy_shown;
    node->owes_busy_shown = false;
}

void dio_sequencer_node_lost(struct dio_sequencer *sequencer, struct dio_sequencer_node *node)
{
    dio_list_each (caller, &node->callers, struct caller, in_node) {
        dio_order_abandon(sequencer, caller);
        part_with(sequencer, caller);
    }
    if (sequencer->mode == DIO_CACHE_BUSY && !node->owes_busy_shown)
        dio_order_fail(sequencer, sequencer->last_serial, EIO);
    hear_busy_shown(sequencer, node);
    sequencer->is_draining = true;
    dio_list_remove(&node->in_sequencer);
    dio_list_remove(&node->in_untold);
    free(node);
}

static int hear_request(struct dio_sequencer *sequencer, struct caller *caller,
                        const struct dio_cache_request *request)
{
    if (caller->is_asking || caller->is_gone)
        return -EPROTO;
    if (request->kind == DIO_RELEASE) {
        dio_request_release(sequencer, caller);
        return 0;
    }
    caller->request = *request;
    caller->is_asking = true;
    return dio_request_serve(sequencer, caller);
}

/* Whatever has not begun to land may speak of that file. */
static void hear_late_error(struct dio_sequencer *sequencer,
                            const struct dio_cache_message *message)
{
    struct cached_file *file = dio_cached_file_hold(sequencer, message->request.file);
    if (file)
        file->is_damaged = true;
    dio_cached_file_let_go(sequencer, file);
    dio_order_fail(sequencer, 0, message->error ? message->error : EIO);
}

int dio_sequencer_receive(struct dio_sequencer *sequencer, struct dio_sequencer_node *node,
                          const struct dio_cache_message *message)
{
    struct caller *caller = find_caller(node, message->caller);
    switch (message->topic) {
    case DIO_CACHE_REQUEST:
        caller = caller ? caller : add_caller(node, message->caller);
        return caller ? hear_request(sequencer, caller, &message->request) : -ENOMEM;
    case DIO_CACHE_LANDED:
        if (!caller || caller->landing == 0 || !dio_list_empty(&caller->in_ready))
            return -EPROTO;
        dio_order_end_landing(sequencer, caller, message->error);
        free_if_finished(caller);
        return 0;
    case DIO_CACHE_LATE_ERROR:
        hear_late_error(sequencer, message);
        return 0;
    case DIO_CACHE_CALLER_GONE:
        if (caller)
            part_with(sequencer, caller);
        return 0;
    case DIO_CACHE_BUSY_SHOWN:
        hear_busy_shown(sequencer, node);
        return 0;
    case DIO_CACHE_DRAIN:
        sequencer->is_draining = true;
        return 0;
    default:
        return -EPROTO;
    }
}

static void announce(struct dio_sequencer *sequencer, enum dio_cache_mode mode)
{
    if (mode == sequencer->mode)
        return;
    sequencer->mode = mode;
    dio_list_each (node, &sequencer->nodes, struct dio_sequencer_node, in_sequencer) {
        dio_list_enqueue(&sequencer->untold_nodes, &node->in_untold);
        node->owes_busy_shown = mode == DIO_CACHE_BUSY;
        sequencer->unaware_nodes += node->owes_busy_shown;
    }
}

/* A failed cache stays busy, so that every change asks, and is refused. */
static void choose_mode(struct dio_sequencer *sequencer, uint64_t now_ns)
{
    bool is_needed = !dio_list_empty(&sequencer->held_back) || sequencer->error;
    bool is_empty = dio_list_empty(&sequencer->changes);
    if (is_needed || !is_empty || sequencer->hiders > 0 || sequencer->mode != DIO_CACHE_BUSY)
        sequencer->idle_at_ns = DIO_NEVER;
    else if (sequencer->idle_at_ns == DIO_NEVER)
        sequencer->idle_at_ns = now_ns + sequencer->linger_ns;

    if (sequencer->unaware_nodes > 0 || sequencer->mode >= DIO_CACHE_CLOSED)
        return;
    if (sequencer->is_draining && is_empty)
        announce(sequencer, sequencer->error ? DIO_CACHE_FAILED : DIO_CACHE_CLOSED);
    else if (is_needed)
        announce(sequencer, DIO_CACHE_BUSY);
    else if (now_ns >= sequencer->idle_at_ns)
        announce(sequencer, DIO_CACHE_IDLE);
}

uint64_t dio_sequencer_deadline_ns(const struct dio_sequencer *sequencer)
{
    bool may_go_idle = sequencer->mode == DIO_CACHE_BUSY && sequencer->unaware_nodes == 0;
    return may_go_idle ? sequencer->idle_at_ns : DIO_NEVER;
}

static void serve_held_back(struct dio_sequencer *sequencer)
{
    if (sequencer->unaware_nodes > 0 || sequencer->mode == DIO_CACHE_IDLE)
        return;
    dio_list_each (caller, &sequencer->held_back, struct caller, in_asking) {
        dio_list_remove(&caller->in_asking);
        if (dio_request_serve(sequencer, caller) == 0)
            continue;
        dio_order_fail(sequencer, sequencer->last_serial, ENOMEM);
        dio_request_serve(sequencer, caller); /* to refuse takes no memory */
    }
}

static void give_answer(struct dio_sequencer *sequencer, struct caller *caller,
                        struct dio_cache_message *message)
{
    const struct cached_file *file = dio_cached_file_find(sequencer, caller->request.file);
    dio_list_remove(&caller->in_asking);
    caller->is_asking = false;
    message->topic = DIO_CACHE_ANSWER;
    message->answer = caller->answer;
    message->answer.error = sequencer->error;
    message->answer.view.is_damaged = file && file->is_damaged;
}

/* Answers come before orders to land, since a node learns from the answer that a change is one. */
bool dio_sequencer_next(struct dio_sequencer *sequencer, void **user,
                        struct dio_cache_message *message, uint64_t now_ns)
{
    serve_held_back(sequencer);
    choose_mode(sequencer, now_ns);
    struct dio_sequencer_node *untold =
        dio_list_first(&sequencer->untold_nodes, struct dio_sequencer_node, in_untold);
    if (untold) {
        dio_list_remove(&untold->in_untold);
        *message = (struct dio_cache_message){DIO_CACHE_MODE, (uint8_t)sequencer->mode};
        *user = untold->user;
        return true;
    }
    struct caller *answered = dio_list_first(&sequencer->answered, struct caller, in_asking);
    struct caller *caller =
        answered ? answered : dio_list_first(&sequencer->ready, struct caller, in_ready);
    if (!caller)
        return false;
    *message = (struct dio_cache_message){.caller = caller->by_number.key.serial};
    *user = caller->node->user;
    if (answered)
        give_answer(sequencer, caller, message);
    else
        dio_order_start_landing(sequencer, caller, message);
    return true;
}
