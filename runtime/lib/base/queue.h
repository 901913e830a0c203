/* Passes list nodes, in order, from any thread to one that polls. */
#pragma once

#include "core/list.h"

#include <pthread.h>

struct dio_queue {
    pthread_mutex_t lock;
    struct dio_list items;
    int event; /* borrowed; signalled when the first item comes. Clear it before taking */
};

void dio_queue_init(struct dio_queue *queue, int event);

/* Returns whether the queue was empty. */
bool dio_queue_push(struct dio_queue *queue, struct dio_list *item);

/* Empties `items`. The taker wakes once, and finds them together. */
void dio_queue_push_all(struct dio_queue *queue, struct dio_list *items);

/* Moves every item to the end of `into`. */
void dio_queue_take_all(struct dio_queue *queue, struct dio_list *into);
