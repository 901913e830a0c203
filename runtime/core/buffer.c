#include "core/buffer.h"

void dio_buffer_init(struct dio_buffer *buffer, uint64_t size_bytes)
{
    dio_list_init(&buffer->allotments);
    buffer->last_granted = &buffer->allotments;
    buffer->size_bytes = buffer->free_bytes = size_bytes;
}

/* A gap is named by the node before it; the list's head stands before the first. */
static uint64_t gap_start(const struct dio_buffer *buffer, struct dio_list *before)
{
    if (before == &buffer->allotments)
        return 0;
    const struct dio_allotment *allotment = DIO_CONTAINER(before, struct dio_allotment, in_buffer);
    return allotment->start + allotment->size_bytes;
}

static uint64_t gap_bytes(const struct dio_buffer *buffer, struct dio_list *before)
{
    uint64_t end = before->next == &buffer->allotments
                       ? buffer->size_bytes
                       : DIO_CONTAINER(before->next, struct dio_allotment, in_buffer)->start;
    return end - gap_start(buffer, before);
}

static uint64_t padding_bytes(const struct dio_buffer *buffer, struct dio_list *before,
                              struct dio_demand demand)
{
    return demand.alignment_bytes
               ? (demand.offset - gap_start(buffer, before)) & (demand.alignment_bytes - 1)
               : 0;
}

static bool holds_head(const struct dio_buffer *buffer, struct dio_list *before,
                       struct dio_demand demand)
{
    return gap_bytes(buffer, before) >= padding_bytes(buffer, before, demand) + demand.head_bytes;
}

/* The next gap that holds the head, or else the largest. */
static struct dio_list *find_gap(const struct dio_buffer *buffer, struct dio_demand demand)
{
    struct dio_list *largest = buffer->last_granted;
    struct dio_list *gap = largest;
    do {
        if (holds_head(buffer, gap, demand))
            return gap;
        if (gap_bytes(buffer, gap) > gap_bytes(buffer, largest))
            largest = gap;
        gap = gap->next;
    } while (gap != buffer->last_granted);
    return largest;
}

static uint64_t fit_bytes(struct dio_demand demand, uint64_t room_bytes)
{
    if (room_bytes < demand.head_bytes)
        return demand.accept_less ? room_bytes : 0;
    uint64_t steps = (room_bytes - demand.head_bytes) / demand.step_bytes;
    return dio_min(demand.most_bytes, demand.head_bytes + steps * demand.step_bytes);
}

bool dio_buffer_grant(struct dio_buffer *buffer, struct dio_allotment *allotment,
                      struct dio_demand demand)
{
    if (fit_bytes(demand, buffer->free_bytes) == 0)
        return false;
    struct dio_list *gap = find_gap(buffer, demand);
    uint64_t padding = holds_head(buffer, gap, demand) ? padding_bytes(buffer, gap, demand) : 0;
    allotment->size_bytes = fit_bytes(demand, gap_bytes(buffer, gap) - padding);
    if (allotment->size_bytes == 0)
        return false;
    allotment->start = gap_start(buffer, gap) + padding;
    dio_list_init(&allotment->in_buffer);
    dio_list_move_after(gap, &allotment->in_buffer);
    buffer->last_granted = &allotment->in_buffer;
    buffer->free_bytes -= allotment->size_bytes;
    return true;
}

bool dio_buffer_extend(struct dio_buffer *buffer, struct dio_allotment *allotment,
                       struct dio_demand demand)
{
    if (padding_bytes(buffer, &allotment->in_buffer, demand) > 0)
        return false;
    demand.accept_less = false;
    uint64_t bytes = fit_bytes(demand, gap_bytes(buffer, &allotment->in_buffer));
    allotment->size_bytes += bytes;
    buffer->free_bytes -= bytes;
    return bytes > 0;
}

void dio_buffer_return_back(struct dio_buffer *buffer, struct dio_allotment *allotment,
                            uint64_t bytes)
{
    allotment->size_bytes -= bytes;
    buffer->free_bytes += bytes;
}

void dio_buffer_return_front(struct dio_buffer *buffer, struct dio_allotment *allotment,
                             uint64_t bytes)
{
    allotment->start += bytes;
    dio_buffer_return_back(buffer, allotment, bytes);
}

void dio_buffer_return(struct dio_buffer *buffer, struct dio_allotment *allotment)
{
    if (buffer->last_granted == &allotment->in_buffer)
        buffer->last_granted = allotment->in_buffer.prev;
    dio_buffer_return_back(buffer, allotment, allotment->size_bytes);
    dio_list_remove(&allotment->in_buffer);
}
