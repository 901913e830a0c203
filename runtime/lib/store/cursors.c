#include "store/cursors.h"

#include "base/clock.h"
#include "base/system.h"
#include "core/follow.h"
#include "store/hidden_names.h"
#include "store/runs.h"

#include <inttypes.h>
#include <stdio.h>

#define CURSORS DIO_RESERVED_PREFIX "/cursors/"

/* Stands for the followers of a dead daemon, until they have had time to find another. */
#define HEIR 0

struct sign {
    uint64_t series_key, cursor;
    uint64_t lease, nonce;
};

/* The ranks of an analysis move together, so they share one file. */
struct place {
    struct dio_table_entry by_cursor;
    struct sign sign;
    uint64_t term; /* of the lease: after a lapse, the file may have been removed */
    uint32_t users;
};

struct follower {
    struct dio_table_entry by_client;
    struct dio_list in_all; /* the first expires first */
    struct place *place;
    uint64_t expires_ns;
};

struct dio_cursors {
    struct dio_directory *directory;
    atomic_uint_fast64_t awaits_until_ns;
    atomic_bool has_swept;
    pthread_mutex_t lock;
    struct dio_list followers;
    struct dio_table followers_by_client, places_by_cursor;
};

/* The files. */

struct sign_path {
    char text[sizeof CURSORS + 80];
};

static struct sign_path path_of(struct sign sign)
{
    struct sign_path path;
    snprintf(path.text, sizeof path.text,
             CURSORS "%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64 ".cursor", sign.series_key,
             sign.cursor, sign.lease, sign.nonce);
    return path;
}

static bool parse_sign(const char *entry, struct sign *sign)
{
    uint64_t fields[4];
    if (!dio_parse_hex_fields(entry, "", fields, DIO_COUNT(fields)))
        return false;
    *sign = (struct sign){fields[0], fields[1], fields[2], fields[3]};
    return strcmp(entry, dio_path_last_part(path_of(*sign).text)) == 0;
}

static void show(int root, struct sign sign)
{
    struct sign_path path = path_of(sign);
    int parent = dio_path_open_parent(root, path.text, true);
    int fd = parent < 0
                 ? parent
                 : dio_fs_open(parent, dio_path_last_part(path.text), O_WRONLY | O_CREAT, 0666);
    dio_fs_close(&fd);
    dio_fs_close(&parent);
}

/* Places. These hold the lock, and let go of it for their calls. */

static struct place *enter_place(struct dio_cursors *self, uint64_t series_key, uint64_t cursor)
{
    struct dio_stream_id key = {series_key, cursor};
    uint64_t term = dio_lease_term(self->directory->lease);
    struct dio_table_entry *found = dio_table_find(&self->places_by_cursor, key);
    struct place *place = found ? DIO_CONTAINER(found, struct place, by_cursor) : NULL;
    if (place && place->term == term) {
        place->users++;
        return place;
    }
    if (place)
        dio_table_remove(&self->places_by_cursor, &place->by_cursor);
    struct sign sign = {series_key, cursor, dio_lease_id(self->directory->lease), dio_random_u64()};
    place = dio_must_allocate(sizeof *place);
    *place = (struct place){.sign = sign, term, 1};
    dio_table_insert(&self->places_by_cursor, &place->by_cursor, key);
    pthread_mutex_unlock(&self->lock);
    show(self->directory->root, sign);
    pthread_mutex_lock(&self->lock);
    return place;
}

static void leave_place(struct dio_cursors *self, struct place *place, bool removes_file)
{
    if (--place->users > 0)
        return;
    dio_table_remove(&self->places_by_cursor, &place->by_cursor);
    pthread_mutex_unlock(&self->lock);
    if (removes_file)
        dio_fs_unlink(self->directory->root, path_of(place->sign).text);
    free(place);
    pthread_mutex_lock(&self->lock);
}

/* Followers. Likewise. */

/* Without a `place`, in any series. */
static struct follower *find(struct dio_cursors *self, uint64_t client, const struct place *place)
{
    struct dio_table_entry *entry =
        dio_table_find(&self->followers_by_client, (struct dio_stream_id){client});
    for (; entry; entry = entry->next) {
        struct follower *follower = DIO_CONTAINER(entry, struct follower, by_client);
        if (entry->key.client == client &&
            (!place || follower->place->sign.series_key == place->sign.series_key))
            return follower;
    }
    return NULL;
}

static void add(struct dio_cursors *self, uint64_t client, struct place *place)
{
    struct follower *follower = dio_must_allocate(sizeof *follower);
    *follower = (struct follower){.place = place, dio_now_ns() + DIO_CURSOR_LIFE_NS};
    dio_list_init(&follower->in_all);
    dio_list_move_to_end(&self->followers, &follower->in_all);
    dio_table_insert(&self->followers_by_client, &follower->by_client,
                     (struct dio_stream_id){client});
}

static void forget(struct dio_cursors *self, struct follower *follower, bool removes_file)
{
    struct place *place = follower->place;
    dio_table_remove(&self->followers_by_client, &follower->by_client);
    dio_list_remove(&follower->in_all);
    free(follower);
    leave_place(self, place, removes_file);
}

/* Reading. */

struct reading {
    struct dio_cursors *cursors;
    uint64_t series_key;
    dio_numbers numbers;
};

static int take_sign(void *context, const char *entry)
{
    struct reading *reading = context;
    struct dio_cursors *self = reading->cursors;
    struct sign sign;
    if (!parse_sign(entry, &sign))
        return 0;
    if (sign.series_key == reading->series_key)
        dio_array_add(&reading->numbers, sign.cursor);
    if (dio_lease_judge(self->directory->lease, sign.lease, 0) != DIO_DEAD)
        return 0;
    pthread_mutex_lock(&self->lock);
    struct place *place = enter_place(self, sign.series_key, sign.cursor);
    pthread_mutex_unlock(&self->lock);
    bool is_inherited = dio_fs_unlink(self->directory->root, path_of(sign).text) == 0;
    pthread_mutex_lock(&self->lock);
    if (is_inherited)
        add(self, HEIR, place);
    else
        leave_place(self, place, true);
    pthread_mutex_unlock(&self->lock);
    return 0;
}

int dio_cursors_read(struct dio_cursors *self, const char *series, dio_numbers *numbers)
{
    struct reading reading = {self, dio_series_key(series)};
    dio_path_refresh(self->directory->root, DIO_RESERVED_PREFIX, self->directory->kind);
    int error = dio_fs_list(self->directory->root, CURSORS, take_sign, &reading);
    if (dio_now_ns() < self->awaits_until_ns)
        dio_array_add(&reading.numbers, 0);
    *numbers = reading.numbers;
    return dio_fs_is_gone(error) ? 0 : error;
}

/* Without --keep, nobody else would remove what dead daemons have left. */
static void sweep_once(struct dio_cursors *self, const char *series)
{
    dio_numbers numbers = {0};
    if (!atomic_exchange(&self->has_swept, true))
        dio_cursors_read(self, series, &numbers);
    free(numbers.items);
}

/* The whole. */

struct dio_cursors *dio_cursors_create(struct dio_directory *directory, uint64_t await_ns)
{
    struct dio_cursors *self = dio_must_allocate(sizeof *self);
    self->directory = directory;
    self->awaits_until_ns = dio_now_ns() + await_ns;
    pthread_mutex_init(&self->lock, NULL);
    dio_list_init(&self->followers);
    return self;
}

void dio_cursors_destroy(struct dio_cursors *self)
{
    dio_cursors_stop_awaiting(self);
    pthread_mutex_lock(&self->lock);
    dio_list_each (follower, &self->followers, struct follower, in_all)
        forget(self, follower, false);
    pthread_mutex_unlock(&self->lock);
    free(self);
}

/* The new place is shown before the old one goes. */
void dio_cursors_move(struct dio_cursors *self, uint64_t client, const char *series,
                      uint64_t cursor)
{
    pthread_mutex_lock(&self->lock);
    struct place *place = enter_place(self, dio_series_key(series), cursor);
    struct follower *former = find(self, client, place);
    add(self, client, place);
    if (former)
        forget(self, former, true);
    pthread_mutex_unlock(&self->lock);
    sweep_once(self, series);
}

void dio_cursors_drop(struct dio_cursors *self, uint64_t client)
{
    pthread_mutex_lock(&self->lock);
    for (struct follower *follower; (follower = find(self, client, NULL));)
        forget(self, follower, true);
    pthread_mutex_unlock(&self->lock);
}

void dio_cursors_stop_awaiting(struct dio_cursors *self)
{
    self->awaits_until_ns = 0;
    dio_cursors_drop(self, HEIR);
}

void dio_cursors_expire(struct dio_cursors *self)
{
    pthread_mutex_lock(&self->lock);
    for (struct follower *first;
         (first = dio_list_first(&self->followers, struct follower, in_all)) &&
         first->expires_ns <= dio_now_ns();)
        forget(self, first, true);
    pthread_mutex_unlock(&self->lock);
}
