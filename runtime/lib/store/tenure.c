#include "store/tenure.h"

#include "base/clock.h"
#include "store/hidden_names.h"
#include "store/latest.h"
#include "store/runs.h"
#include "store/unlink.h"

#include <inttypes.h>
#include <stdio.h>

#define HOLDS DIO_RESERVED_PREFIX "/holds/"
#define TURN_SUFFIX ".turn"

/* A daemon takes a moment to hear that its clients have gone, and to show it. */
#define GRACE_NS (2 * DIO_SECOND_NS)
#define PATIENCE_NS (120 * DIO_SECOND_NS)
#define PAUSE_MIN_NS (5 * DIO_MILLISECOND_NS)
#define PAUSE_MAX_NS DIO_SECOND_NS
#define CLOCK_SKEW_MAX_S 600
#define DOUBTS_MAX 64

/* Holds. */

struct hold_path {
    char text[sizeof HOLDS + 80];
};

static struct hold_path path_of(struct dio_hold_sign sign)
{
    struct hold_path path;
    snprintf(path.text, sizeof path.text, HOLDS "%" PRIx64 "-%" PRIx64 "-%" PRIx64 ".%s", sign.run,
             sign.lease, sign.nonce, sign.is_ending ? "ending" : "hold");
    return path;
}

static bool parse_hold(const char *entry, struct dio_hold_sign *sign)
{
    uint64_t fields[3];
    if (!dio_parse_hex_fields(entry, "", fields, DIO_COUNT(fields)))
        return false;
    *sign = (struct dio_hold_sign){fields[0], fields[1], fields[2], strstr(entry, ".ending")};
    return strcmp(entry, dio_path_last_part(path_of(*sign).text)) == 0;
}

int dio_hold_show(struct dio_directory *directory, struct dio_hold_sign sign)
{
    struct hold_path path = path_of(sign);
    int holds = dio_path_open_parent(directory->root, path.text, true);
    int fd = holds < 0
                 ? holds
                 : dio_fs_open(holds, dio_path_last_part(path.text), O_WRONLY | O_CREAT, 0666);
    int error = fd < 0 ? fd : 0;
    dio_fs_close(&fd);
    dio_fs_close(&holds);
    return error;
}

void dio_hold_mark(struct dio_directory *directory, struct dio_hold_sign *sign, bool is_ending)
{
    struct dio_hold_sign marked = *sign;
    marked.is_ending = is_ending;
    if (dio_fs_rename(directory->root, path_of(*sign).text, directory->root,
                      path_of(marked).text) == 0)
        *sign = marked;
}

void dio_hold_hide(struct dio_directory *directory, struct dio_hold_sign sign)
{
    dio_fs_unlink(directory->root, path_of(sign).text);
}

enum vitality {
    OVER,
    UNKNOWN,
    ENDING,
    LIVING,
};

struct examination {
    struct dio_directory *directory;
    const uint64_t *run; /* or NULL, to look only for the dead */
    uint64_t since_ns;
    enum vitality vitality;
};

static int examine_hold(void *context, const char *entry)
{
    struct examination *self = context;
    struct dio_hold_sign sign;
    if (!parse_hold(entry, &sign) || (self->run && sign.run != *self->run))
        return 0;
    enum dio_liveness liveness =
        dio_lease_judge(self->directory->lease, sign.lease, self->since_ns);
    enum vitality vitality = liveness == DIO_UNSURE ? UNKNOWN : sign.is_ending ? ENDING : LIVING;
    if (liveness == DIO_DEAD)
        dio_hold_hide(self->directory, sign);
    else if (vitality > self->vitality)
        self->vitality = vitality;
    return self->run && self->vitality == LIVING; /* one is enough */
}

/* A daemon that cannot write has no lease, and no means to watch another's. */
static bool seems_renewed(const struct dio_directory *directory, uint64_t lease)
{
    char path[sizeof DIO_LEASES + DIO_LEASE_ID_DIGITS + 1];
    snprintf(path, sizeof path, DIO_LEASES "/%016" PRIx64, lease);
    struct dio_file_status status;
    int error = dio_fs_status(directory->root, path, DIO_FS_FRESH, &status);
    return error ? !dio_fs_is_gone(error)
                 : dio_unix_time_s() - (double)status.modified_ns / 1e9 < CLOCK_SKEW_MAX_S;
}

struct attendance {
    struct examination examination;
    uint32_t doubts;
};

/* Each doubt costs a call, and thousands of daemons may have died together. */
static int look_for_attendant(void *context, const char *entry)
{
    struct attendance *self = context;
    struct examination *examination = &self->examination;
    struct dio_hold_sign sign;
    if (!examination->directory->lease)
        return parse_hold(entry, &sign) && sign.run == *examination->run &&
               seems_renewed(examination->directory, sign.lease);
    examination->vitality = OVER;
    examine_hold(examination, entry);
    self->doubts += examination->vitality == UNKNOWN;
    return examination->vitality > UNKNOWN || self->doubts == DOUBTS_MAX;
}

bool dio_tenure_may_be_held(struct dio_directory *directory, uint64_t run)
{
    struct attendance attendance = {{directory, &run}};
    dio_path_refresh(directory->root, DIO_RESERVED_PREFIX, directory->kind);
    int result = dio_fs_list(directory->root, HOLDS, look_for_attendant, &attendance);
    return (result != 0 && !dio_fs_is_gone(result)) || attendance.doubts > 0;
}

static int sweep_entry(void *directory, const char *entry)
{
    struct examination examination = {directory};
    if (!strstr(entry, TURN_SUFFIX))
        return examine_hold(&examination, entry);
    char turn[sizeof HOLDS + NAME_MAX];
    snprintf(turn, sizeof turn, HOLDS "%s", entry);
    dio_turn_vacate(examination.directory->lease, examination.directory->root, turn);
    return 0;
}

void dio_holds_sweep(struct dio_directory *directory)
{
    dio_fs_list(directory->root, HOLDS, sweep_entry, directory);
}

/* A series' turns. */

int dio_series_turn_try(struct dio_directory *directory, const char *series, const char *purpose,
                        struct dio_series_turn *turn)
{
    snprintf(turn->entry, sizeof turn->entry, "%016" PRIx64 "-%s" TURN_SUFFIX,
             dio_series_key(series), purpose);
    turn->holds = dio_path_open_parent(directory->root, HOLDS, true);
    int error =
        turn->holds < 0 ? turn->holds : dio_turn_try(directory->lease, turn->holds, turn->entry);
    if (error)
        dio_fs_close(&turn->holds);
    return error;
}

void dio_series_turn_end(struct dio_directory *directory, struct dio_series_turn *turn)
{
    if (turn->holds >= 0)
        dio_turn_end(directory->lease, turn->holds, turn->entry);
    dio_fs_close(&turn->holds);
}

/* Clients must not time out meanwhile. Returns the length of the pause. */
static uint64_t pause_after(struct dio_directory *directory, uint64_t waited_ns)
{
    uint64_t pause_ns = dio_min(dio_max(waited_ns / 4, PAUSE_MIN_NS), PAUSE_MAX_NS);
    directory->progress++;
    directory->catalog.progress++;
    dio_sleep_until(dio_now_ns() + pause_ns);
    return pause_ns;
}

/* One daemon at a time looks, but each looks for itself before it gives up. Only its pauses count
 * as waiting: a daemon that was stopped has yet to make the commits that it waits for. */
void dio_tenure_await_commits(struct dio_directory *directory, const char *series, uint64_t run,
                              bool (*is_needless)(const void *context), const void *context)
{
    static const uint64_t patience_ns[] = {
        [UNKNOWN] = 2 * DIO_LEASE_RENEWAL_NS, [ENDING] = PATIENCE_NS, [LIVING] = GRACE_NS};
    struct examination examination = {directory, &run, dio_now_ns(), UNKNOWN};
    uint64_t waited_ns = 0;
    do {
        struct dio_series_turn turn;
        int error = dio_series_turn_try(directory, series, "runs", &turn);
        if (!error || waited_ns >= patience_ns[examination.vitality]) {
            examination.vitality = OVER;
            dio_fs_list(directory->root, HOLDS, examine_hold, &examination);
        }
        dio_series_turn_end(directory, &turn);
        if ((error && error != -EBUSY) || waited_ns >= patience_ns[examination.vitality])
            return;
        waited_ns += pause_after(directory, waited_ns);
    } while (!is_needless(context));
}

/* Entering. */

struct entering {
    struct dio_directory *directory;
    const char *series;
    struct dio_entrant entrant;
    uint64_t began_ns;
    struct dio_runs runs;
    uint64_t term; /* of the lease, when those were read */
};

enum {
    WAIT = 1
};

static int await_end(const struct entering *self, uint64_t run)
{
    struct dio_directory *directory = self->directory;
    struct examination examination = {directory, &run, self->began_ns};
    uint64_t waited_ns = dio_now_ns() - self->began_ns;
    int error = dio_fs_list(directory->root, HOLDS, examine_hold, &examination);
    if (error < 0 || examination.vitality == OVER)
        return error;
    return examination.vitality == LIVING && waited_ns > GRACE_NS ? DIO_ERROR_RIVAL_RUN : WAIT;
}

/* With too low an order, --keep would remove each step that the run writes. Steps that were copied
 * in may bring orders that no entry has, so the entries count only if the latest step bears them
 * out. */
static int next_order(const struct entering *self, uint64_t *order)
{
    struct dio_catalog *catalog = &self->directory->catalog;
    const struct dio_run *last = dio_runs_last(self->runs);
    struct dio_step latest;
    int error = last ? dio_latest_step(catalog, self->series, UINT64_MAX, &latest) : -ENODATA;
    uint64_t highest = 0;
    if ((!error && latest.first.writer.run_order <= last->order) || error == -ENOENT)
        error = 0;
    else
        error = dio_highest_order(catalog, self->series, &highest);
    *order = dio_max(dio_max(last ? last->order : 0, highest) + 1, self->entrant.former_order);
    return error;
}

struct claimed_steps {
    const struct entering *entering;
    struct dio_run entry;
    const uint64_t *numbers;
};

static int clear_step(void *context, size_t index)
{
    const struct claimed_steps *steps = context;
    int result = dio_unlink_pending_parts(steps->entering->directory, steps->entering->series,
                                          steps->numbers[index], steps->entry);
    return result < 0 ? result : 0;
}

/* A daemon that was stopped between its last look at the runs and a rename must find nothing to
 * rename when it wakes, in any step up to `last` that this run may write. */
static int clear_steps(const struct entering *self, struct dio_run entry, uint64_t last)
{
    struct dio_catalog *catalog = &self->directory->catalog;
    dio_numbers numbers;
    int error = dio_series_list(catalog, self->series, &numbers);
    size_t count = 0;
    for (size_t i = 0; i < numbers.count; i++) {
        if (numbers.items[i] >= entry.lowest_step && numbers.items[i] <= last)
            numbers.items[count++] = numbers.items[i];
    }
    error = error ? error
                  : dio_parallel_for(catalog->parallel, count, clear_step,
                                     &(struct claimed_steps){self, entry, numbers.items});
    free(numbers.items);
    return error;
}

/* Others may then have taken the turn, and whole runs have come and gone. */
static bool has_slept(const struct entering *self)
{
    return dio_lease_term(self->directory->lease) != self->term;
}

/* An entry that was made late may share the order of a run that never saw it. */
static bool is_duplicate(const struct entering *self, struct dio_run entry)
{
    struct dio_runs runs;
    dio_runs_read(&self->directory->catalog, self->series, &runs);
    bool found = false;
    for (size_t i = 0; i < runs.count; i++)
        found |= runs.items[i].order == entry.order && runs.items[i].run != entry.run;
    free(runs.items);
    return found;
}

static int succeed(const struct entering *self, struct dio_run *entry)
{
    struct dio_catalog *catalog = &self->directory->catalog;
    const struct dio_entrant *entrant = &self->entrant;
    const struct dio_run *last = dio_runs_last(self->runs);
    bool has_rival = last && last->run != entrant->run;
    if (has_rival && *entrant->clients == 0)
        return DIO_ERROR_SUPERSEDED;
    int result = has_rival ? await_end(self, last->run) : 0;
    if (result)
        return result;
    *entry = (struct dio_run){0, entrant->run, entrant->leader, entrant->step};
    result = next_order(self, &entry->order);
    if (result || has_slept(self))
        return result ? result : WAIT;
    result = clear_steps(self, *entry, UINT64_MAX);
    result = result ? result : dio_runs_add(catalog, self->series, self->runs, *entry);
    if (result)
        return result;
    if (has_slept(self) && is_duplicate(self, *entry))
        result = DIO_ERROR_SUPERSEDED;
    else if (has_rival)
        result = await_end(self, last->run);
    if (result)
        dio_runs_remove(catalog, self->series, *entry);
    return result;
}

static bool has_entry_of_run(const struct entering *self)
{
    for (size_t i = 0; i < self->runs.count; i++) {
        if (self->runs.items[i].run == self->entrant.run)
            return true;
    }
    return false;
}

/* Rank 0 has an entry of its own, so that even a run's name that is used again gets a new order.
 * Gives WAIT if one must be made. */
static int find_entry(struct entering *self, struct dio_run *entry)
{
    struct dio_catalog *catalog = &self->directory->catalog;
    const struct dio_entrant *entrant = &self->entrant;
    free(self->runs.items);
    self->term = dio_lease_term(self->directory->lease);
    int error = dio_runs_read(catalog, self->series, &self->runs);
    const struct dio_run *last = dio_runs_last(self->runs);
    if (error || !last)
        return error ? error : WAIT;
    if (last->run != entrant->run) {
        bool may_succeed = entrant->standing == DIO_ENTER_ANYWAY ||
                           (entrant->standing == DIO_ENTER_IF_NEW && !has_entry_of_run(self));
        return may_succeed ? WAIT : DIO_ERROR_SUPERSEDED;
    }
    for (size_t i = self->runs.count; i-- > 0 && self->runs.items[i].run == entrant->run;) {
        *entry = self->runs.items[i];
        if (entrant->leader && entry->leader != entrant->leader)
            continue;
        if (!entrant->leader || entry->lowest_step <= entrant->step)
            return 0;
        entry->lowest_step = entrant->step;
        error = clear_steps(self, *entry, self->runs.items[i].lowest_step - 1);
        return error ? error : dio_runs_add(catalog, self->series, self->runs, *entry);
    }
    return WAIT;
}

static int enter_in_turn(struct entering *self, struct dio_run *entry)
{
    struct dio_series_turn turn;
    int result = dio_series_turn_try(self->directory, self->series, "runs", &turn);
    if (result)
        return result == -EBUSY ? WAIT : result;
    result = find_entry(self, entry);
    result = result == WAIT ? succeed(self, entry) : result;
    dio_series_turn_end(self->directory, &turn);
    return result;
}

int dio_tenure_enter(struct dio_directory *directory, const char *series,
                     struct dio_entrant entrant, struct dio_run *entry)
{
    struct entering self = {directory, series, entrant, dio_now_ns()};
    int result;
    while ((result = find_entry(&self, entry)) == WAIT &&
           (result = enter_in_turn(&self, entry)) == WAIT) {
        uint64_t waited_ns = dio_now_ns() - self.began_ns;
        if (waited_ns > PATIENCE_NS)
            break;
        pause_after(directory, waited_ns);
    }
    free(self.runs.items);
    return result == WAIT ? DIO_ERROR_RIVAL_RUN : result;
}
