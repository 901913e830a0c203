#include "base/queue.h"

#include "base/system.h"

void dio_queue_init(struct dio_queue *queue, int event)
{
    *queue = (struct dio_queue){PTHREAD_MUTEX_INITIALIZER, .event = event};
    dio_list_init(&queue->items);
}

bool dio_queue_push(struct dio_queue *queue, struct dio_list *item)
{
    pthread_mutex_lock(&queue->lock);
    bool was_empty = dio_list_empty(&queue->items);
    dio_list_move_to_end(&queue->items, item);
    pthread_mutex_unlock(&queue->lock);
    if (was_empty)
        dio_event_signal(queue->event);
    return was_empty;
}

void dio_queue_push_all(struct dio_queue *queue, struct dio_list *items)
{
    if (dio_list_empty(items))
        return;
    pthread_mutex_lock(&queue->lock);
    bool was_empty = dio_list_empty(&queue->items);
    dio_list_move_all(&queue->items, items);
    pthread_mutex_unlock(&queue->lock);
    if (was_empty)
        dio_event_signal(queue->event);
}

void dio_queue_take_all(struct dio_queue *queue, struct dio_list *into)
{
    pthread_mutex_lock(&queue->lock);
    dio_list_move_all(into, &queue->items);
    pthread_mutex_unlock(&queue->lock);
}
