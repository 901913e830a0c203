/* What each part says of the parts that its client opened before it (see follow.h). */
#include "core/client_private.h"

void dio_part_history_init(struct dio_part_history *history)
{
    dio_list_init(&history->pending);
    history->settled_end = 0;
}

/* Steps that a run writes again, or goes back to, follow none of those that had come after. */
void dio_part_history_add(struct dio_part_history *history, struct dio_client_stream *stream,
                          uint64_t step)
{
    if (history->settled_end > step)
        history->settled_end = 0;
    struct dio_list *place = history->pending.prev;
    while (place != &history->pending &&
           DIO_CONTAINER(place, struct dio_client_stream, in_history)->step >= step)
        place = place->prev;
    dio_list_move_after(place, &stream->in_history);
    stream->history = history;
    stream->step = step;

    struct dio_lineage *lineage = &stream->writer.lineage;
    lineage->previous_end = history->settled_end;
    if (place != &history->pending)
        lineage->previous_end =
            dio_max(lineage->previous_end,
                    DIO_CONTAINER(place, struct dio_client_stream, in_history)->step + 1);
    lineage->settled_end =
        dio_list_first(&history->pending, struct dio_client_stream, in_history)->step;
}

void dio_part_history_remove(struct dio_client_stream *stream, bool was_meant)
{
    if (stream->history && was_meant)
        stream->history->settled_end = dio_max(stream->history->settled_end, stream->step + 1);
    dio_list_remove(&stream->in_history);
    stream->history = NULL;
}
