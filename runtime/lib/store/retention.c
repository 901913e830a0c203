#include "store/retention.h"

#include "base/background.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/system.h"
#include "store/identify.h"
#include "store/unlink.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/statvfs.h>

enum {
    REST_PER_WORK = 4, /* while a step pours in, looking at it takes a fifth of the time at most */
    BACKLOG_STEPS = 4,
    HEADROOM_STEPS = 4,
};

#define REST_MAX_NS (10 * DIO_SECOND_NS)
#define POLL_NS (250 * DIO_MILLISECOND_NS) /* while a step is needed */
#define SMALL_BACKLOG_BYTES ((uint64_t)256 << 20)

/* A step that has gained parts. */
struct notice {
    struct dio_list in_queue;
    uint64_t step;
    bool is_waiting; /* it was complete, and an expired step of its series is still needed */
    char series[];
};

struct dio_retention {
    struct dio_directory *directory;
    uint64_t keep;
    dio_step_need *is_needed;
    struct dio_background pruner;
    struct dio_catalog catalog;
    struct dio_commit_log log; /* with a segment of its own */

    pthread_mutex_t lock;
    struct dio_list notices;
};

struct removal {
    const struct dio_step *step; /* as it was when found expired */
    dio_expired_parts parts;
    bool written_since;
};

/* A name and a size may be a stranger's. That is no risk to a reader, but it would be here. */
static void doom(void *argument, const struct dio_committed *part)
{
    struct removal *removal = argument;
    const struct dio_provenance *provenance = &part->seal.provenance;
    removal->written_since |= provenance->unix_time_ns > removal->step->unix_time_ns;
    if (part->is_original || dio_begins_as_sealed(part, &part->seal))
        dio_array_add(
            &removal->parts,
            ((struct dio_expired_part){provenance->commit.rank, provenance->stream, part->status}));
}

static int log_parts(struct dio_retention *retention, const struct removal *removal,
                     enum dio_record_type type)
{
    struct dio_record_batch batch = {0};
    for (size_t i = 0; i < removal->parts.count; i++)
        dio_record_add(&batch, (struct dio_record){type, removal->parts.items[i].stream});
    int error = dio_commit_log_append(&retention->log, &batch, true);
    free(batch.bytes);
    return error;
}

/* The first record keeps `dartio verify` from missing the files, and the second lets catalogs
 * forget them. Neither is worth stopping for: a full disk is when room is needed most. */
static int remove_step(struct dio_retention *retention, const char *series,
                       const struct dio_step *step)
{
    struct removal removal = {step};
    const struct dio_step_walk walk = {&retention->catalog, series, dio_now_ns(), .visit = doom,
                                       .context = &removal};
    int error = dio_step_survey(&walk, step->number, &(struct dio_step){0});
    if (!error && !removal.written_since) {
        log_parts(retention, &removal, DIO_RECORD_EXPIRED);
        error = dio_unlink_step(retention->directory, dio_step_path(series, step->number),
                                &removal.parts);
        if (error)
            dio_fail(error, "%s: %s", dio_step_path(series, step->number).text,
                     dio_strerror(error));
        else
            log_parts(retention, &removal, DIO_RECORD_REMOVED);
    }
    free(removal.parts.items);
    return error;
}

/* Parts are synced before they get their names, but another daemon may not have synced those yet.
 */
static int make_durable(int root, const char *series, const struct dio_step *step)
{
    struct dio_step_path path = dio_step_path(series, step->number);
    int error = dio_path_sync_parent(root, path.text, true, &(struct dio_synced_directories){0});
    if (!error || error == -ENOENT) /* expired in its turn, for steps that are durable */
        return 0;
    return dio_fail(error, "cannot sync %s: %s", path.text, dio_strerror(error));
}

/* Asks through a part's name, which may lead to a target. */
static uint64_t free_bytes(int root, const char *series, uint64_t step)
{
    struct dio_step_path first_part = dio_step_path(series, step);
    memcpy(strchr(first_part.text, '\0'), "0", sizeof "0");
    int part = openat(root, first_part.text, O_PATH | O_CLOEXEC);
    struct statvfs disk = {0};
    if (part >= 0)
        fstatvfs(part, &disk);
    dio_close(&part);
    return (uint64_t)disk.f_bavail * disk.f_frsize;
}

/* Whether `steps[0]` may stay, with those after it. New checkpoints come first, and a quota is not
 * to be seen in the free space: so the backlog has a bound of its own. */
static bool can_afford(const struct dio_retention *retention, const char *series,
                       const struct dio_step *steps, size_t count)
{
    uint64_t backlog_steps = 0, backlog_bytes = 0, largest_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        largest_bytes = dio_max(largest_bytes, steps[i].size_bytes);
        if (dio_step_is_expired(steps, count, i, retention->keep)) {
            backlog_steps++;
            backlog_bytes += steps[i].size_bytes;
        }
    }
    return (backlog_steps <= BACKLOG_STEPS || backlog_bytes <= SMALL_BACKLOG_BYTES) &&
           free_bytes(retention->directory->root, series, steps->number) / HEADROOM_STEPS >=
               largest_bytes;
}

static bool should_wait(const struct dio_retention *retention, const char *series,
                        const struct dio_step *steps, size_t count)
{
    if (!dio_step_is_complete(steps) || !retention->is_needed ||
        !retention->is_needed(retention->directory->root, series, steps->number))
        return false;
    if (can_afford(retention, series, steps, count))
        return true;
    dio_log("--keep has no room to wait for the operators of %s/%" PRIu64, series, steps->number);
    return false;
}

/* One step that cannot be removed does not save the others. Gives -EAGAIN at the first that it
 * waits for. */
static int remove_expired(struct dio_retention *retention, const char *series,
                          const struct dio_step *steps, size_t count)
{
    int error = 0;
    for (size_t i = 0; i < count && !error; i++) {
        if (dio_step_is_complete(&steps[i]) &&
            !dio_step_is_expired(steps, count, i, retention->keep))
            error = make_durable(retention->directory->root, series, &steps[i]);
    }
    for (size_t i = 0; i < count && !error; i++) {
        if (!dio_step_is_expired(steps, count, i, retention->keep))
            continue;
        if (should_wait(retention, series, &steps[i], count - i))
            return -EAGAIN;
        if (remove_step(retention, series, &steps[i]) != 0)
            dio_log("--keep cannot remove %s", dio_error_text());
    }
    return error;
}

static int prune(struct dio_retention *retention, const char *series)
{
    const struct dio_step_walk walk = {&retention->catalog, series, dio_now_ns()};
    dio_numbers numbers;
    int error = dio_series_list(retention->directory->root, series, &numbers);
    if (!error && numbers.count > retention->keep) {
        struct dio_step *steps = dio_must_allocate(numbers.count * sizeof *steps);
        for (size_t i = 0; i < numbers.count && !error; i++)
            error = dio_step_survey(&walk, numbers.items[i], &steps[i]);
        error = error ? error : remove_expired(retention, series, steps, numbers.count);
        free(steps);
    }
    free(numbers.items);
    return error;
}

/* Each daemon looks after its own renames, so the one that made the last sees the step whole. */
static void follow_up(struct dio_retention *retention, struct notice *notice)
{
    const struct dio_step_walk walk = {&retention->catalog, notice->series, dio_now_ns(),
                                       .until_decided = true};
    struct dio_step step;
    int error = notice->is_waiting ? 0 : dio_step_survey(&walk, notice->step, &step);
    if (!error && (notice->is_waiting || dio_step_is_complete(&step)))
        error = prune(retention, notice->series);
    notice->is_waiting = error == -EAGAIN;
    if (error && !notice->is_waiting)
        dio_log("--keep leaves %s as it is: %s", notice->series, dio_error_text());
}

static bool has_series(struct dio_list *notices, const char *series)
{
    dio_list_each (notice, notices, struct notice, in_queue) {
        if (strcmp(notice->series, series) == 0)
            return true;
    }
    return false;
}

/* Leaves one notice for each series that waits, which stands for all its steps. */
static void follow_up_all(struct dio_retention *retention, struct dio_list *notices, bool may_wait)
{
    struct dio_list waiting;
    dio_list_init(&waiting);
    dio_list_each (notice, notices, struct notice, in_queue) {
        bool is_covered = has_series(&waiting, notice->series);
        if (!is_covered)
            follow_up(retention, notice);
        if (!is_covered && notice->is_waiting && may_wait) {
            dio_list_move_to_end(&waiting, &notice->in_queue);
        } else {
            dio_list_remove(&notice->in_queue);
            free(notice);
        }
    }
    dio_list_move_all(notices, &waiting);
}

static struct dio_next_round run(void *context, bool is_last)
{
    struct dio_retention *retention = context;
    struct dio_list taken;
    dio_list_init(&taken);
    pthread_mutex_lock(&retention->lock);
    dio_list_move_all(&taken, &retention->notices);
    pthread_mutex_unlock(&retention->lock);
    uint64_t began_ns = dio_now_ns();
    follow_up_all(retention, &taken, !is_last);
    uint64_t now_ns = dio_now_ns();
    uint64_t rested_ns = now_ns + dio_min(REST_PER_WORK * (now_ns - began_ns), REST_MAX_NS);
    if (dio_list_empty(&taken))
        return (struct dio_next_round){rested_ns, DIO_NEVER};
    pthread_mutex_lock(&retention->lock);
    dio_list_move_all(&retention->notices, &taken);
    pthread_mutex_unlock(&retention->lock);
    return (struct dio_next_round){rested_ns + POLL_NS, rested_ns + POLL_NS};
}

struct dio_retention *dio_retention_start(struct dio_directory *directory, uint64_t keep,
                                          dio_step_need *is_needed)
{
    struct dio_retention *retention = dio_must_allocate(sizeof *retention);
    retention->directory = directory;
    retention->keep = keep;
    retention->is_needed = is_needed;
    retention->log = (struct dio_commit_log){directory->log.segments, .fences = -1, .segment = -1};
    dio_catalog_init(&retention->catalog, directory->root, directory->log.segments,
                     DIO_FORGET_REMOVED);
    pthread_mutex_init(&retention->lock, NULL);
    dio_list_init(&retention->notices);
    dio_background_start(&retention->pruner, "keep", run, retention);
    return retention;
}

static bool is_noticed(struct dio_retention *retention, const char *name,
                       struct dio_step_name parsed)
{
    dio_list_each (notice, &retention->notices, struct notice, in_queue) {
        if (notice->step == parsed.step && strlen(notice->series) == parsed.series_length &&
            memcmp(notice->series, name, parsed.series_length) == 0)
            return true;
    }
    return false;
}

void dio_retention_post(struct dio_retention *retention, const char *name,
                        const struct dio_commit *commit)
{
    struct dio_step_name parsed;
    if (!dio_parse_step_name(name, commit, &parsed))
        return;
    pthread_mutex_lock(&retention->lock);
    if (!is_noticed(retention, name, parsed)) {
        struct notice *notice = dio_must_allocate(sizeof *notice + parsed.series_length + 1);
        notice->step = parsed.step;
        memcpy(notice->series, name, parsed.series_length);
        dio_list_init(&notice->in_queue);
        dio_list_move_after(&retention->notices, &notice->in_queue); /* the newest does the most */
        dio_background_wake(&retention->pruner);
    }
    pthread_mutex_unlock(&retention->lock);
}

void dio_retention_finish(struct dio_retention *retention)
{
    dio_background_finish(&retention->pruner);
    dio_close(&retention->log.segment);
    dio_catalog_clear(&retention->catalog);
    free(retention);
}
