#include "store/segments.h"

#include "base/system.h"
#include "core/name.h"
#include "store/durable_names.h"

#include <inttypes.h>
#include <stdio.h>

#define MARKED_ID_MAX (((uint64_t)1 << 48) - 1)

static int ascending(const void *a, const void *b)
{
    return dio_compare(*(const uint64_t *)a, *(const uint64_t *)b);
}

void dio_numbers_sort(dio_numbers *numbers)
{
    dio_array_sort(numbers, ascending);
}

static const char *prefix_of(enum dio_segment_kind kind)
{
    return kind == DIO_MANIFEST ? DIO_RESERVED_PREFIX "-" : "";
}

struct dio_segment_name dio_segment_name(enum dio_segment_kind kind, uint64_t id)
{
    struct dio_segment_name name;
    snprintf(name.text, sizeof name.text, "%s%016" PRIx64 ".%s", prefix_of(kind), id,
             kind == DIO_MANIFEST ? "manifest" : "log");
    return name;
}

bool dio_parse_segment_name(enum dio_segment_kind kind, const char *entry, uint64_t *id)
{
    size_t prefix_length = strlen(prefix_of(kind));
    if (strncmp(entry, prefix_of(kind), prefix_length) != 0)
        return false;
    *id = strtoull(entry + prefix_length, NULL, 16);
    return strcmp(entry, dio_segment_name(kind, *id).text) == 0;
}

uint64_t dio_segment_new_id(bool is_marked)
{
    uint64_t id = dio_random_u64();
    return is_marked ? id & MARKED_ID_MAX : id | (MARKED_ID_MAX + 1);
}

bool dio_segment_is_marked(uint64_t id)
{
    return id <= MARKED_ID_MAX;
}

/* Leaves 0 for a segment that stays where it is. */
static int set_aside(void *context, size_t index)
{
    struct dio_segments *segments = context;
    uint64_t *id = &segments->ids.items[index];
    uint64_t new_id = dio_segment_new_id(dio_segment_is_marked(*id));
    int error = dio_fs_rename(segments->directory, dio_segment_name(segments->kind, *id).text,
                              segments->directory, dio_segment_name(segments->kind, new_id).text);
    *id = error ? 0 : new_id;
    return 0;
}

void dio_segments_set_aside(struct dio_segments *segments)
{
    dio_parallel_for(segments->parallel, segments->ids.count, set_aside, segments);
    size_t moved = 0;
    for (size_t i = 0; i < segments->ids.count; i++) {
        if (segments->ids.items[i] != 0)
            segments->ids.items[moved++] = segments->ids.items[i];
    }
    segments->ids.count = moved;
}

static int remove_segment(void *context, size_t index)
{
    const struct dio_segments *segments = context;
    dio_fs_unlink(segments->directory,
                  dio_segment_name(segments->kind, segments->ids.items[index]).text);
    return 0;
}

void dio_segments_remove(struct dio_segments *segments)
{
    dio_parallel_for(segments->parallel, segments->ids.count, remove_segment, segments);
}

/* Who may read a segment. Records stay among those of their kind. */
struct readers {
    mode_t mode;
    gid_t group;
};

struct kept_records {
    struct readers readers;
    struct dio_record_batch batch;
};

struct filter {
    bool (*is_wanted)(void *context, const struct dio_record *record);
    void *context;
    struct dio_segments emptied, written;
    DIO_ARRAY(struct kept_records) kept;
    struct kept_records *current;
};

static struct kept_records *kept_for(struct filter *filter, const struct dio_file_status *status)
{
    struct readers readers = {status->mode & 0666, status->group};
    for (size_t i = 0; i < filter->kept.count; i++) {
        struct kept_records *kept = &filter->kept.items[i];
        if (kept->readers.mode == readers.mode && kept->readers.group == readers.group)
            return kept;
    }
    dio_array_add(&filter->kept, ((struct kept_records){readers}));
    return &filter->kept.items[filter->kept.count - 1];
}

static void keep_if_wanted(void *context, const struct dio_record *record)
{
    struct filter *filter = context;
    if (filter->is_wanted(filter->context, record))
        dio_record_copy(&filter->current->batch, record);
}

/* In another group, each class gets only what both had. */
static int admit(int fd, struct readers readers)
{
    struct dio_file_status status;
    int error = dio_fs_status(fd, "", 0, &status);
    if (error)
        return error;
    mode_t shared = readers.mode & readers.mode >> 3 & S_IRWXO;
    mode_t narrowed = (readers.mode & S_IRWXU) | shared << 3 | shared;
    return dio_fs_set_mode(fd, status.group == readers.group ? readers.mode : narrowed);
}

static int write_kept(struct filter *filter, struct kept_records *kept)
{
    if (kept->batch.size == 0)
        return 0;
    uint64_t id = dio_segment_new_id(true);
    dio_array_add(&filter->written.ids, id);
    int fd = dio_fs_open(filter->written.directory, dio_segment_name(filter->written.kind, id).text,
                         O_WRONLY | O_CREAT | O_EXCL, dio_segment_mode(true));
    int error = fd < 0 ? fd : admit(fd, kept->readers);
    error = error ? error : dio_fs_write(fd, kept->batch.bytes, kept->batch.size, 0);
    error = error ? error : dio_fs_sync(fd);
    dio_fs_close(&fd);
    kept->batch.size = 0;
    return error;
}

static int filter_segment(struct filter *filter, uint64_t id)
{
    struct dio_loaded contents;
    int error = dio_load(filter->emptied.directory, dio_segment_name(filter->emptied.kind, id).text,
                         0, UINT64_MAX, &contents);
    struct kept_records *kept = filter->current = kept_for(filter, &contents.status);
    size_t kept_before = kept->batch.size;
    if (!error)
        error = dio_record_each_in(contents.bytes, contents.size, &(uint64_t){0}, keep_if_wanted,
                                   filter);
    free(contents.bytes);
    if (error ||
        (kept->batch.size > kept_before && !dio_segment_may_be_rewritten(&contents.status))) {
        kept->batch.size = kept_before;
        return 0;
    }
    dio_array_add(&filter->emptied.ids, id);
    return kept->batch.size >= DIO_SEGMENT_BYTES ? write_kept(filter, kept) : 0;
}

int dio_segments_filter(const struct dio_segments *segments,
                        bool (*is_wanted)(void *context, const struct dio_record *record),
                        void *context)
{
    struct dio_segments none = {segments->directory, segments->kind,
                                .parallel = segments->parallel};
    struct filter filter = {is_wanted, context, none, none};
    int error = 0;
    for (size_t i = 0; i < segments->ids.count && !error; i++)
        error = filter_segment(&filter, segments->ids.items[i]);
    for (size_t i = 0; i < filter.kept.count; i++) {
        error = error ? error : write_kept(&filter, &filter.kept.items[i]);
        free(filter.kept.items[i].batch.bytes);
    }
    free(filter.kept.items);
    if (!error && filter.written.ids.count > 0)
        error = dio_sync_names_anywhere(segments->directory);
    /* Copies that stayed beside their originals would take the last of a full disk, for good. */
    dio_segments_remove(error ? &filter.written : &filter.emptied);
    free(filter.emptied.ids.items);
    free(filter.written.ids.items);
    return error;
}
