/* An application's threads that ask the destination for something. */
#include "world.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void reader_start(struct application *application, struct reader *reader, struct dio_read read)
{
    snprintf(reader->path, sizeof reader->path, "%s", read.name);
    reader->read = read;
    reader->read.name = reader->path;
    reader->started_ns = now_ns;
    reader->reading = true;
    if (read.kind == DIO_FETCH_NEXT_STEP)
        dio_client_ask_next_step(application->core, &reader->read, now_ns);
    else
        dio_client_start_read(application->core, &reader->read, now_ns);
}

static void copy_landed(struct application *application, struct reader *reader)
{
    const struct dio_landed *landed = &reader->landed;
    uint8_t *copy = reader->bytes + landed->read_offset;
    memcpy(copy, application->landing + landed->start, landed->length);
    bool intact = dio_checksum(copy, landed->length) == landed->checksum;
    tally.damaged_pushes += !intact;
    dio_client_return_landed(application->core, landed, intact);
    reader->copying = false;
}

static void end_read(struct reader *reader)
{
    snprintf(reader->reason, sizeof reader->reason, "%s", dio_read_outcome(&reader->read).reason);
    free(reader->read.reason);
    reader->read.reason = NULL;
    reader->reading = false;
}

bool reader_step(struct application *application, struct reader *reader)
{
    if (reader->copying) {
        copy_landed(application, reader);
    } else if (reader->read.stage == DIO_READ_FINISHED) {
        if (reader->read.kind != DIO_FETCH_NEXT_STEP) /* which ends even while all else hangs */
            world.returned_ns = now_ns;
        end_read(reader);
        world.program->answered(application, reader);
    } else {
        return reader->copying = dio_read_take_landed(&reader->read, &reader->landed);
    }
    return true;
}

bool read_gave(const struct reader *reader, const struct contents *contents)
{
    const struct dio_read *read = &reader->read;
    if (contents->size != read->answer.size_bytes)
        return false;
    if (contents->size < read->offset + read->size_bytes)
        return read->error == -ERANGE;
    return !read->error && !memcmp(contents->bytes + read->offset, reader->bytes, read->size_bytes);
}

bool readers_are_idle(const struct application *application)
{
    for (size_t i = 0; i < READERS; i++) {
        if (application->readers[i].reading)
            return false;
    }
    return true;
}

/* The core is destroyed here, between the last copy and the end of the reads that it points to. */
void readers_kill(struct application *application)
{
    for (size_t i = 0; i < READERS; i++) {
        if (application->readers[i].copying)
            copy_landed(application, &application->readers[i]);
    }
    dio_client_destroy(application->core);
    for (size_t i = 0; i < READERS; i++) {
        if (application->readers[i].reading)
            end_read(&application->readers[i]);
    }
}

void landing_offer(struct application *application, const struct dio_message *fetch)
{
    struct place offered = {fetch->stream, fetch->fetch.address, fetch->fetch.length};
    require(offered.start + offered.length <= LANDING_BYTES, "the landing area leaks");
    struct place *vacant = NULL;
    for (size_t i = 0; i < DIO_FETCH_WINDOW; i++) {
        struct place *place = &application->places[i];
        if (place->length == 0)
            vacant = place;
        else
            require(place->start >= offered.start + offered.length ||
                        offered.start >= place->start + place->length,
                    "two fetches share a place");
    }
    require(vacant, "more fetches are out than the window allows");
    *vacant = offered;
}

static struct place *place_of(struct application *application, struct dio_stream_id fetch)
{
    for (size_t i = 0; i < DIO_FETCH_WINDOW; i++) {
        struct place *place = &application->places[i];
        if (place->length > 0 && dio_same_stream(place->fetch, fetch))
            return place;
    }
    return NULL;
}

void landing_withdraw(struct application *application, struct dio_stream_id fetch)
{
    struct place *place = place_of(application, fetch);
    if (place)
        place->length = 0;
}

uint8_t *landing_place(struct application *application, const struct dio_message *push)
{
    const struct place *place = place_of(application, push->stream);
    require(place && place->start == push->extent.address && place->length == push->extent.length,
            "a push lands in a place that has been given back");
    return application->landing + place->start;
}
