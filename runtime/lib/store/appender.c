#include "store/appender.h"

#include "core/limits.h"
#include "store/completion.h"

#include <stdio.h>

enum {
    ATTEMPTS_MAX = 16 /* each is lost only to a clearing that begins during it */
};

struct dio_open_segment {
    int fd;
    uint64_t id, size_bytes;
};

void dio_appender_init(struct dio_appender *appender, struct dio_appender_place place)
{
    *appender = (struct dio_appender){place};
    for (size_t i = 0; i < DIO_COUNT(appender->lanes); i++) {
        appender->lanes[i].appender = appender;
        dio_group_commit_init(&appender->lanes[i].writes);
    }
}

static void close_segment(struct dio_open_segment *segment)
{
    if (segment)
        dio_fs_close(&segment->fd);
    free(segment);
}

void dio_appender_close(struct dio_appender *appender)
{
    for (size_t i = 0; i < DIO_COUNT(appender->lanes); i++)
        close_segment(atomic_exchange(&appender->lanes[i].idle, NULL));
}

/* The log's directory is opened anew each time, for a purge may have removed it. A manifest's name
 * becomes durable with its parts', which are made after it in the same directory. */
static int start_segment(const struct dio_appender_lane *lane, struct dio_open_segment *segment)
{
    const struct dio_appender *appender = lane->appender;
    const struct dio_appender_place *place = &appender->place;
    bool is_log = place->kind == DIO_LOG_SEGMENT;
    int directory =
        is_log ? dio_path_open_parent(place->directory, place->path, true) : place->directory;
    if (directory < 0)
        return directory;
    segment->id = dio_segment_new_id(appender->marks);
    segment->fd = dio_fs_open(directory, dio_segment_name(place->kind, segment->id).text,
                              O_WRONLY | O_CREAT | O_EXCL | O_DSYNC,
                              dio_segment_mode(lane != appender->lanes));
    int error = segment->fd < 0 ? segment->fd
                : is_log        ? dio_path_sync_ancestors(place->directory, place->path)
                                : 0;
    if (is_log)
        dio_fs_close(&directory);
    return error;
}

static int take_segment(struct dio_appender_lane *lane, struct dio_open_segment **taken)
{
    struct dio_open_segment *segment = atomic_exchange(&lane->idle, NULL);
    if (segment && segment->size_bytes < DIO_SEGMENT_BYTES &&
        dio_segment_is_marked(segment->id) == lane->appender->marks) {
        *taken = segment;
        return 0;
    }
    close_segment(segment);
    *taken = dio_must_allocate(sizeof **taken);
    (*taken)->fd = -1;
    return start_segment(lane, *taken);
}

static void note_seal(void *has_seal, const struct dio_record *record)
{
    *(bool *)has_seal |= record->type == DIO_RECORD_SEALED;
}

/* The id is random, so whatever has the name is the segment. */
static int check_name(const struct dio_appender_place *place, uint64_t id)
{
    char name[DIO_NAME_MAX_BYTES + sizeof(struct dio_segment_name)];
    snprintf(name, sizeof name, "%s%s", place->path, dio_segment_name(place->kind, id).text);
    dio_path_refresh(place->directory, place->kind == DIO_MANIFEST ? "" : place->path,
                     place->fs_kind);
    int error = dio_path_status_from(place->destination, name, 0, &(struct dio_file_status){0});
    return error == -ENOTDIR ? -ENOENT : error;
}

/* In this order: a pruner that finds the completion record in place after it has set the manifests
 * aside takes them for unchanged. Clearing never drops a seal that still awaits its rename, so a
 * manifest's other records need no check. */
static int secure(const struct dio_appender_place *place, uint64_t id, struct dio_cargo cargo)
{
    if (place->kind == DIO_LOG_SEGMENT)
        return check_name(place, id);
    bool has_seal = false;
    dio_record_each_in(cargo.bytes, cargo.size, &(uint64_t){0}, note_seal, &has_seal);
    int error = has_seal ? dio_completion_withdraw(place->directory, place->fs_kind) : 0;
    return error || !has_seal ? error : check_name(place, id);
}

/* Nothing may follow a torn record, so a segment is given up at its first fault. */
static int write_once(struct dio_appender_lane *lane, struct dio_cargo cargo)
{
    struct dio_open_segment *segment;
    int error = take_segment(lane, &segment);
    error = error ? error : dio_fs_write(segment->fd, cargo.bytes, cargo.size, segment->size_bytes);
    segment->size_bytes += cargo.size;
    error = error ? error : secure(&lane->appender->place, segment->id, cargo);
    close_segment(error ? segment : atomic_exchange(&lane->idle, segment));
    return error;
}

static bool is_displaced(const struct dio_appender_place *place)
{
    struct dio_file_status opened, named;
    return dio_fs_status(place->directory, "", 0, &opened) != 0 ||
           dio_path_status_from(place->destination, place->kind == DIO_MANIFEST ? place->path : "",
                                0, &named) != 0 ||
           opened.inode != named.inode;
}

static int write_cargo(void *context, struct dio_cargo cargo)
{
    struct dio_appender_lane *lane = context;
    for (int attempts = 1;; attempts++) {
        int error = write_once(lane, cargo);
        if (!dio_fs_is_gone(error))
            return error;
        if (attempts == ATTEMPTS_MAX || is_displaced(&lane->appender->place))
            return -ESTALE;
    }
}

int dio_appender_add(struct dio_appender *appender, struct dio_record record, bool is_private)
{
    struct dio_record_batch batch = {0};
    dio_record_add(&batch, record);
    struct dio_appender_lane *lane = &appender->lanes[is_private];
    int error = dio_group_commit(&lane->writes, write_cargo, lane,
                                 (struct dio_cargo){batch.bytes, batch.size});
    free(batch.bytes);
    return error;
}
