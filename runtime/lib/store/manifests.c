#include "store/manifests.h"

#include "core/name.h"
#include "store/completion.h"

enum {
    READINGS_MAX = 16 /* each is lost only to a clearing that runs beside it */
};

/* The listing. */

static int take_entry(void *context, const char *entry)
{
    struct dio_step_listing *listing = context;
    uint64_t number;
    struct dio_aside aside;
    if (dio_parse_step_number(entry, strlen(entry), &number) && number < DIO_NO_RANK)
        dio_array_add(&listing->ranks, number);
    else if (dio_parse_segment_name(DIO_MANIFEST, entry, &number))
        dio_array_add(&listing->manifests, number);
    else if (dio_parse_aside_name(entry, &aside))
        dio_array_add(&listing->asides, aside);
    listing->has_completion |= strcmp(entry, DIO_COMPLETION_NAME) == 0;
    listing->has_partials |=
        strncmp(entry, DIO_RESERVED_PREFIX, strlen(DIO_RESERVED_PREFIX)) == 0 &&
        strstr(entry, ".partial");
    return 0;
}

int dio_step_list(int directory, struct dio_step_listing *listing)
{
    *listing = (struct dio_step_listing){0};
    int error = dio_fs_list(directory, "", take_entry, listing);
    dio_numbers_sort(&listing->ranks);
    return dio_fs_is_gone(error) ? 0 : error;
}

void dio_step_listing_free(struct dio_step_listing *listing)
{
    free(listing->ranks.items);
    free(listing->manifests.items);
    free(listing->asides.items);
}

uint64_t dio_listing_first_gap(const struct dio_step_listing *listing)
{
    uint64_t gap = 0;
    for (size_t i = 0; i < listing->ranks.count; i++)
        gap += listing->ranks.items[i] == gap;
    return gap;
}

/* The records. */

struct reading {
    struct dio_catalog *catalog;
    int directory;
    bool marked_only;
    pthread_mutex_t lock;
    struct dio_manifests *manifests;
    dio_stream_ids renamed;
};

struct source {
    struct reading *reading;
    uint64_t id;
};

/* A record's name gives its rank. That of a plain file is here because it took a part's place. */
static void take_record(void *context, const struct dio_record *record)
{
    const struct source *source = context;
    struct dio_step_name name;
    if (record->type == DIO_RECORD_RENAMED)
        dio_array_add(&source->reading->renamed, record->stream);
    if (record->type != DIO_RECORD_SEALED || !dio_parse_part_name(record->name, &name))
        return;
    struct dio_seal seal = dio_seal_of(record, source->id);
    seal.rank = (uint32_t)name.rank;
    dio_seal_keep_outline(&seal, record);
    dio_array_add(&source->reading->manifests->seals, seal);
}

static int read_manifest(void *context, size_t index)
{
    struct reading *reading = context;
    struct dio_manifests *manifests = reading->manifests;
    uint64_t id = manifests->listing.manifests.items[index], offset = 0;
    if (reading->marked_only && !dio_segment_is_marked(id))
        return 0;
    struct dio_loaded contents;
    int error = dio_load(reading->directory, dio_segment_name(DIO_MANIFEST, id).text, 0, UINT64_MAX,
                         &contents);
    struct source source = {reading, id};
    pthread_mutex_lock(&reading->lock);
    if (!error && dio_record_each_in(contents.bytes, contents.size, &offset, take_record, &source))
        dio_array_add(&manifests->damage, ((struct dio_damage){id, offset}));
    manifests->common_mode &= contents.status.mode;
    manifests->has_secrets |= error == -EACCES;
    pthread_mutex_unlock(&reading->lock);
    free(contents.bytes);
    reading->catalog->progress++;
    return error == -EACCES ? 0 : error;
}

static int compare_streams(const void *a, const void *b)
{
    const struct dio_stream_id *left = a, *right = b;
    int order = dio_compare(left->client, right->client);
    return order ? order : dio_compare(left->serial, right->serial);
}

static int compare_epochs(const void *a, const void *b)
{
    int order = compare_streams(a, b);
    return order ? order
                 : dio_compare(((const struct dio_stream_id *)a)->epoch,
                               ((const struct dio_stream_id *)b)->epoch);
}

static int compare_seals(const void *a, const void *b)
{
    const struct dio_seal *left = a, *right = b;
    int order = dio_compare(left->rank, right->rank);
    return order ? order : compare_epochs(&left->provenance.stream, &right->provenance.stream);
}

static bool contains(const dio_stream_ids *sorted, struct dio_stream_id stream,
                     int (*compare)(const void *a, const void *b))
{
    return sorted->count > 0 &&
           bsearch(&stream, sorted->items, sorted->count, sizeof stream, compare);
}

/* A record may have been appended twice. */
static void put_in_order(struct dio_manifests *manifests, dio_stream_ids *renamed)
{
    dio_array_sort(&manifests->seals, compare_seals);
    dio_array_sort(renamed, compare_epochs);
    struct dio_seal *seals = manifests->seals.items;
    size_t count = 0;
    for (size_t i = 0; i < manifests->seals.count; i++) {
        seals[i].is_confirmed = contains(renamed, seals[i].provenance.stream, compare_epochs);
        if (count > 0 && compare_seals(&seals[count - 1], &seals[i]) == 0)
            free(seals[i].outline);
        else
            seals[count++] = seals[i];
    }
    manifests->seals.count = count;
}

/* After the records, so that a seal that is not pending will never change the directory again. */
static int look_for_partial(void *context, size_t index)
{
    const struct reading *reading = context;
    struct dio_seal *seal = &reading->manifests->seals.items[index];
    if (seal->is_confirmed)
        return 0;
    int error = dio_fs_status(reading->directory, dio_partial_name(seal->provenance.stream).text,
                              DIO_FS_FRESH, &(struct dio_file_status){0});
    seal->is_pending = !error;
    return dio_fs_is_gone(error) ? 0 : error;
}

static bool is_all_confirmed(const struct dio_manifests *manifests)
{
    for (size_t i = 0; i < manifests->seals.count; i++) {
        if (!manifests->seals.items[i].is_confirmed)
            return false;
    }
    return true;
}

static int read_once(struct reading *reading)
{
    struct dio_manifests *manifests = reading->manifests;
    struct dio_parallel *parallel = reading->catalog->parallel;
    *manifests = (struct dio_manifests){.common_mode = 0666};
    reading->renamed.count = 0;
    int error = dio_step_list(reading->directory, &manifests->listing);
    if (!error)
        error =
            dio_parallel_for(parallel, manifests->listing.manifests.count, read_manifest, reading);
    put_in_order(manifests, &reading->renamed);
    manifests->is_settled = is_all_confirmed(manifests);
    if (error || manifests->is_settled)
        return error;
    dio_path_refresh(reading->directory, "", reading->catalog->kind);
    return dio_parallel_for(parallel, manifests->seals.count, look_for_partial, reading);
}

int dio_manifests_read(struct dio_catalog *catalog, int directory, bool marked_only,
                       struct dio_manifests *manifests)
{
    struct reading reading = {catalog, directory, marked_only, .manifests = manifests};
    pthread_mutex_init(&reading.lock, NULL);
    int error = read_once(&reading);
    for (int readings = 1; error == -ENOENT && readings < READINGS_MAX; readings++) {
        dio_manifests_free(manifests);
        error = read_once(&reading);
    }
    free(reading.renamed.items);
    return error == -ENOENT ? -EAGAIN : error;
}

void dio_manifests_free(struct dio_manifests *manifests)
{
    dio_step_listing_free(&manifests->listing);
    for (size_t i = 0; i < manifests->seals.count; i++)
        free(manifests->seals.items[i].outline);
    free(manifests->seals.items);
    free(manifests->damage.items);
    *manifests = (struct dio_manifests){0};
}

struct dio_seals dio_manifests_of_rank(const struct dio_manifests *manifests, uint64_t rank)
{
    const struct dio_seal *seals = manifests->seals.items;
    size_t first = 0, end = manifests->seals.count;
    while (first < end) {
        size_t middle = first + (end - first) / 2;
        if (seals[middle].rank < rank)
            first = middle + 1;
        else
            end = middle;
    }
    while (end < manifests->seals.count && seals[end].rank == rank)
        end++;
    return (struct dio_seals){end > first ? seals + first : NULL, end - first};
}

static bool is_not_dropped(void *streams, const struct dio_record *record)
{
    return !contains(streams, record->stream, compare_streams);
}

static bool is_other_seal(void *streams, const struct dio_record *record)
{
    return record->type == DIO_RECORD_SEALED && is_not_dropped(streams, record);
}

int dio_manifests_drop(struct dio_catalog *catalog, int directory, struct dio_step_listing *listing,
                       dio_stream_ids *streams, bool are_last)
{
    dio_array_sort(streams, compare_streams);
    struct dio_segments segments = {directory, DIO_MANIFEST, listing->manifests, catalog->parallel};
    dio_segments_set_aside(&segments);
    listing->manifests = segments.ids;
    return dio_segments_filter(&segments, are_last ? is_other_seal : is_not_dropped, streams);
}
