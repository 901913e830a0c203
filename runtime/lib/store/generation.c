#include "store/generation.h"

#include "base/daemon.h"
#include "base/error.h"
#include "store/janitor.h"
#include "store/pins.h"
#include "store/steward.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct dio_generations {
    struct dio_store_config config;
    pthread_mutex_t following; /* held while one is opened, which may be slow */
    uint64_t count;

    pthread_mutex_t lock;
    struct dio_list list; /* the current one first */
};

static int open_directory(struct dio_directory *directory, const struct dio_store_config *config)
{
    int error = dio_directory_open(directory, config->directory);
    directory->keeps_cache = config->on_commit != NULL;
    directory->keep_steps = config->keep_steps;
    if (!error && !directory->refusal && (config->target_count > 0 || config->max_writers > 0))
        error = dio_directory_manage(directory, config->targets, config->target_count,
                                     (uint32_t)config->max_writers);
    return error;
}

static void start_writing(struct dio_generation *generation, const struct dio_store_config *config)
{
    struct dio_directory *directory = &generation->directory;
    const struct dio_store_observer *observer = config->observer;
    if (observer)
        generation->observer_state =
            observer->open(directory->root, directory->path, directory->lease);
    generation->janitor = dio_janitor_start(directory);
    generation->pins = dio_pins_create(directory);
    generation->cursors = dio_cursors_create(directory, config->await_followers_ns);
    generation->steward = dio_steward_start(
        (struct dio_retention){directory, config->keep_steps,
                               observer ? observer->needs_step : NULL, generation->cursors});
}

static void end(const struct dio_generations *all, struct dio_generation *generation)
{
    if (generation->steward) {
        if (all->config.observer)
            all->config.observer->close(generation->observer_state);
        dio_pins_destroy(generation->pins);
        dio_cursors_stop_awaiting(generation->cursors);
        dio_steward_finish(generation->steward);
        dio_cursors_destroy(generation->cursors);
        dio_janitor_finish(generation->janitor);
    }
    dio_directory_close(&generation->directory);
    free(generation);
}

static int begin(struct dio_generations *all, bool must_write)
{
    struct dio_generation *generation = dio_must_allocate(sizeof *generation);
    int error = open_directory(&generation->directory, &all->config);
    int refusal = generation->directory.refusal;
    if (error || (refusal && must_write)) {
        end(all, generation);
        return error;
    }
    generation->serial = ++all->count;
    if (refusal)
        dio_log("%s can only be read: %s", all->config.directory, dio_strerror(refusal));
    else
        start_writing(generation, &all->config);
    dio_list_init(&generation->in_all);
    pthread_mutex_lock(&all->lock);
    dio_list_move_after(&all->list, &generation->in_all);
    pthread_mutex_unlock(&all->lock);
    return 0;
}

static void end_all(const struct dio_generations *all, struct dio_list *generations)
{
    dio_list_each (generation, generations, struct dio_generation, in_all)
        end(all, generation);
}

struct dio_generations *dio_generations_open(const struct dio_store_config *config)
{
    struct dio_generations *all = dio_must_allocate(sizeof *all);
    all->config = *config;
    pthread_mutex_init(&all->following, NULL);
    pthread_mutex_init(&all->lock, NULL);
    dio_list_init(&all->list);
    if (begin(all, false) == 0)
        return all;
    free(all);
    return NULL;
}

void dio_generations_close(struct dio_generations *all)
{
    end_all(all, &all->list);
    free(all);
}

struct dio_generation *dio_generation_enter(struct dio_generations *all)
{
    pthread_mutex_lock(&all->lock);
    struct dio_generation *current = DIO_CONTAINER(all->list.next, struct dio_generation, in_all);
    current->users++;
    pthread_mutex_unlock(&all->lock);
    return current;
}

void dio_generation_leave(struct dio_generation *generation)
{
    generation->users--;
}

/* Beneath a file system that has been unmounted lies another, often a node's own memory. */
static bool is_on_device(const char *path, uint64_t device)
{
    char copy[PATH_MAX], *existing = copy;
    snprintf(copy, sizeof copy, "%s", path);
    struct dio_file_status status;
    for (size_t tries = strlen(path) + 1; tries > 0; tries--, existing = dirname(existing)) {
        if (dio_fs_status(AT_FDCWD, existing, DIO_FS_FOLLOW, &status) == 0)
            return status.device == device;
    }
    return false;
}

static int succeed(struct dio_generations *all, const struct dio_generation *displaced)
{
    const char *path = all->config.directory;
    if (!is_on_device(path, displaced->directory.landmark.device))
        return dio_fail(DIO_ERROR_OTHER_FILE_SYSTEM, "%s leads to another file system now", path);
    int error = begin(all, false);
    if (!error)
        dio_log("%s has been removed, emptied or replaced; new files go to what is there now",
                path);
    return error;
}

int dio_generation_follow(struct dio_generations *all, bool to_write,
                          struct dio_generation **generation)
{
    struct dio_generation *seen = *generation = dio_generation_enter(all);
    bool is_displaced = dio_directory_look(&seen->directory) < 0;
    if (!is_displaced && !(to_write && seen->directory.refusal))
        return 0;
    pthread_mutex_lock(&all->following);
    struct dio_generation *current = dio_generation_enter(all);
    int error = current != seen ? 0 : is_displaced ? succeed(all, seen) : begin(all, true);
    *generation = dio_generation_enter(all);
    pthread_mutex_unlock(&all->following);
    dio_generation_leave(current);
    dio_generation_leave(seen);
    return error;
}

void dio_generations_retire(struct dio_generations *all)
{
    struct dio_list unused;
    dio_list_init(&unused);
    pthread_mutex_lock(&all->lock);
    dio_list_each (generation, &all->list, struct dio_generation, in_all) {
        if (&generation->in_all != all->list.next && generation->users == 0)
            dio_list_move_to_end(&unused, &generation->in_all);
    }
    pthread_mutex_unlock(&all->lock);
    end_all(all, &unused);
}

struct dio_store_progress dio_generations_progress(struct dio_generations *all)
{
    struct dio_store_progress progress = {0};
    pthread_mutex_lock(&all->lock);
    dio_list_each (generation, &all->list, struct dio_generation, in_all) {
        progress.writing += generation->directory.progress;
        progress.reading += generation->directory.catalog.progress;
    }
    pthread_mutex_unlock(&all->lock);
    return progress;
}
