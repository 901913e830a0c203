#include "store/retention.h"

#include "base/error.h"
#include "core/follow.h"
#include "store/completion.h"
#include "store/pins.h"
#include "store/runs.h"
#include "store/unlink.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    HEADROOM_STEPS = 4
};

struct pruning {
    const struct dio_retention *retention;
    const char *series;
    dio_numbers numbers;
    struct dio_survey **surveys;
    struct dio_kept_step *steps;
    enum dio_fate *fates;
    dio_numbers doomed; /* by their places in those */
    atomic_bool is_postponed;
};

/* Parts are synced before they get their names, but a daemon may not have synced those yet. */
static int make_durable(struct dio_catalog *catalog, struct dio_step_path path)
{
    struct dio_folder *folder;
    int error = dio_folder_find(&catalog->folders, path.text, DIO_FOLDER_READ, &folder);
    error = error ? error : dio_folder_sync(folder);
    dio_folder_release(&folder);
    if (!error || dio_fs_is_gone(error)) /* expired in its turn, for steps that are durable */
        return 0;
    return dio_fail(error, "cannot sync %s: %s", path.text, dio_strerror(error));
}

static int survey_step(void *context, size_t index)
{
    const struct pruning *self = context;
    struct dio_catalog *catalog = &self->retention->directory->catalog;
    uint64_t number = self->numbers.items[index];
    int error =
        dio_survey_take(catalog, self->series, number, DIO_SURVEY_PARTS, &self->surveys[index]);
    if (error)
        return error;
    const struct dio_survey *survey = self->surveys[index];
    struct dio_provenance *parts = dio_must_allocate((survey->step.parts + 1) * sizeof *parts);
    self->steps[index] = (struct dio_kept_step){survey->step, parts};
    for (size_t i = 0; i < survey->parts.count; i++) {
        if (survey->parts.items[i].state == DIO_PART_COMMITTED)
            *parts++ = survey->parts.items[i].seal->provenance;
    }
    bool is_durable = survey->manifests.is_settled || !dio_step_is_complete(&survey->step);
    return is_durable ? 0 : make_durable(catalog, dio_step_path(self->series, number));
}

static bool is_expired(const struct pruning *self, size_t index)
{
    return dio_step_is_expired(self->steps, self->numbers.count, index, self->retention->keep);
}

/* Asks through a part's name, which may lead to a target. */
static uint64_t free_bytes(int root, const char *series, uint64_t step)
{
    int part = dio_fs_open(root, dio_part_path(series, step, 0).text, O_PATH, 0);
    struct dio_fs_traits disk = {0};
    if (part >= 0)
        dio_fs_describe(part, &disk);
    dio_fs_close(&part);
    return disk.free_bytes;
}

/* New checkpoints come before any reader of the step at `first` and those after it. */
static bool has_headroom(const struct pruning *self, size_t first)
{
    uint64_t largest_bytes = 0;
    for (size_t i = first; i < self->numbers.count; i++)
        largest_bytes = dio_max(largest_bytes, self->steps[i].step.size_bytes);
    while (first + 1 < self->numbers.count && !dio_step_is_complete(&self->steps[first].step))
        first++;
    uint64_t room_bytes =
        free_bytes(self->retention->directory->root, self->series, self->numbers.items[first]);
    return room_bytes / HEADROOM_STEPS >= largest_bytes;
}

static bool can_afford(const struct pruning *self, size_t first)
{
    uint64_t backlog_steps = 0, backlog_bytes = 0;
    for (size_t i = first; i < self->numbers.count; i++) {
        if (self->fates[i] != DIO_FATE_KEPT) {
            backlog_steps++;
            backlog_bytes += self->steps[i].step.size_bytes;
        }
    }
    return dio_is_small_backlog(backlog_steps, backlog_bytes) && has_headroom(self, first);
}

/* Returns a negative errno if the cursors cannot be read. */
static int decide_fates(struct pruning *self)
{
    size_t count = self->numbers.count;
    self->fates = dio_must_allocate(count * sizeof *self->fates);
    for (size_t i = 0; i < count; i++)
        self->fates[i] = is_expired(self, i) ? DIO_FATE_EXPIRED : DIO_FATE_KEPT;
    dio_numbers cursors;
    int error = dio_cursors_read(self->retention->cursors, self->series, &cursors);
    if (cursors.count > 0 && has_headroom(self, 0)) {
        for (size_t i = 0; i < cursors.count; i++)
            dio_cursor_hold(cursors.items[i], self->steps, self->fates, count);
    }
    free(cursors.items);
    return error;
}

static bool waits_for_operators(const struct pruning *self, size_t index)
{
    const struct dio_retention *retention = self->retention;
    const struct dio_step *step = &self->steps[index].step;
    if (!dio_step_is_complete(step) || !retention->is_needed ||
        !retention->is_needed(retention->directory->root, self->series, step->number))
        return false;
    if (can_afford(self, index))
        return true;
    dio_log("--keep has no room to wait for the operators of %s/%" PRIu64, self->series,
            step->number);
    return false;
}

static bool contains(const dio_numbers *numbers, uint64_t number)
{
    for (size_t i = 0; i < numbers->count; i++) {
        if (numbers->items[i] == number)
            return true;
    }
    return false;
}

/* A pending seal saves its part, and after a power cut no journal may lead to its partial file. */
static bool drops_pending_parts(const struct pruning *self, size_t index)
{
    if (self->surveys[index]->manifests.is_settled)
        return false;
    struct dio_run last = {0};
    for (size_t i = 0; i < self->numbers.count; i++) {
        const struct dio_writer *writer = &self->steps[i].step.first.writer;
        if (dio_step_is_complete(&self->steps[i].step) && writer->run_order > last.order)
            last = (struct dio_run){writer->run_order, writer->run};
    }
    return dio_unlink_pending_parts(self->retention->directory, self->series,
                                    self->numbers.items[index], last) != 0;
}

/* One step that cannot be removed does not save the others. */
static int remove_step(void *context, size_t index)
{
    struct pruning *self = context;
    const struct dio_survey *survey = self->surveys[self->doomed.items[index]];
    int error = dio_unlink_step(self->retention->directory, self->series, survey);
    if (error == -EAGAIN)
        self->is_postponed = true;
    else if (error)
        dio_log("--keep cannot remove %s: %s",
                dio_step_path(self->series, survey->step.number).text, dio_strerror(error));
    return 0;
}

/* Before they go, so that a follower never finds a gap without its mark. A full disk may have no
 * room for one, and needs the removal all the more. */
static void mark_doomed(const struct pruning *self)
{
    uint64_t marked_order = UINT64_MAX;
    for (size_t i = self->doomed.count; i-- > 0;) {
        const struct dio_step *step = &self->steps[self->doomed.items[i]].step;
        if (!dio_step_is_complete(step) || step->first.writer.run_order == marked_order)
            continue;
        marked_order = step->first.writer.run_order;
        dio_runs_mark(&self->retention->directory->catalog, self->series,
                      (struct dio_mark){DIO_MARK_PRUNED, marked_order, step->number + 1});
    }
}

/* Side by side, or a writer that never pauses would outrun it. */
static int remove_expired(struct pruning *self, uint64_t run)
{
    struct dio_directory *directory = self->retention->directory;
    dio_numbers pinned;
    bool waits =
        dio_pinned_steps(directory, self->series, run, &pinned) != 0 || decide_fates(self) != 0;
    for (size_t i = 0; i < self->numbers.count && !waits; i++) {
        if (self->fates[i] == DIO_FATE_KEPT ||
            (self->fates[i] == DIO_FATE_EXPIRED && (waits = waits_for_operators(self, i))))
            continue;
        if (self->fates[i] == DIO_FATE_HELD || contains(&pinned, self->numbers.items[i]) ||
            drops_pending_parts(self, i))
            self->is_postponed = true;
        else
            dio_array_add(&self->doomed, i);
    }
    free(pinned.items);
    mark_doomed(self);
    dio_parallel_for(directory->catalog.parallel, self->doomed.count, remove_step, self);
    return self->is_postponed || waits ? -EAGAIN : 0;
}

static int survey_steps(struct pruning *self)
{
    size_t count = self->numbers.count;
    self->surveys = dio_must_allocate(count * sizeof(struct dio_survey *));
    self->steps = dio_must_allocate(count * sizeof *self->steps);
    return dio_parallel_for(self->retention->directory->catalog.parallel, count, survey_step, self);
}

static void end(struct pruning *self)
{
    for (size_t i = 0; self->steps && i < self->numbers.count; i++) {
        dio_survey_release(&self->surveys[i]);
        free(self->steps[i].parts);
    }
    free(self->surveys);
    free(self->steps);
    free(self->fates);
    free(self->numbers.items);
    free(self->doomed.items);
}

/* The run is writing those. To find one complete ahead of its steward would cost a look at each of
 * its files. */
static void leave_out_unrecorded(struct pruning *self, uint64_t newest)
{
    size_t count = 0;
    for (size_t i = 0; i < self->numbers.count; i++) {
        uint64_t number = self->numbers.items[i];
        char record[sizeof(struct dio_step_path) + sizeof DIO_COMPLETION_NAME];
        snprintf(record, sizeof record, "%s" DIO_COMPLETION_NAME,
                 dio_step_path(self->series, number).text);
        if (number <= newest || dio_path_exists(self->retention->directory->root, record))
            self->numbers.items[count++] = number;
    }
    self->numbers.count = count;
}

int dio_retention_prune(const struct dio_retention *retention, const char *series, uint64_t run,
                        uint64_t newest)
{
    struct pruning self = {retention, series};
    int error = dio_series_list(&retention->directory->catalog, series, &self.numbers);
    leave_out_unrecorded(&self, newest);
    if (!error && self.numbers.count > retention->keep) {
        error = survey_steps(&self);
        error = error ? error : remove_expired(&self, run);
    }
    end(&self);
    return error;
}

/* The part stands in for its step. Its run's order is not known, so no other run counts as later.
 */
bool dio_retention_has_passed(const struct dio_retention *retention, const char *series,
                              uint64_t number, struct dio_provenance part)
{
    struct pruning self = {retention, series};
    dio_numbers listed;
    int error = dio_series_list(&retention->directory->catalog, series, &listed);
    dio_array_add(&self.numbers, number);
    for (size_t i = 0; i < listed.count; i++) {
        if (listed.items[i] > number)
            dio_array_add(&self.numbers, listed.items[i]);
    }
    free(listed.items);
    bool has_passed = !error && survey_steps(&self) == 0;
    if (has_passed) {
        part.writer.run_order = UINT64_MAX;
        self.steps[0].step = (struct dio_step){number, part, .parts = 1};
        self.steps[0].parts[0] = part;
        has_passed = is_expired(&self, 0);
    }
    end(&self);
    return has_passed;
}
