#include "store/steward.h"

#include "base/background.h"
#include "base/clock.h"
#include "base/error.h"
#include "store/latest.h"
#include "store/runs.h"
#include "store/survey.h"
#include "store/tenure.h"

#define GATHERING_NS (5 * DIO_MILLISECOND_NS)     /* between rounds, while parts pour in */
#define FIRST_PAUSE_NS (100 * DIO_MILLISECOND_NS) /* for more parts of its own to come */
#define PAUSE_MIN_NS (20 * DIO_MILLISECOND_NS)
#define PAUSE_MAX_NS (5 * DIO_SECOND_NS)
#define WATCH_MAX_NS (DIO_SECOND_NS * 3600) /* after the step's last part that was seen */

enum {
    OTHERS_STEPS_MAX = 256,
    PAUSES_PER_WAIT = 8, /* a look comes at most an eighth of the time waited too late */
    REST_PER_LOOK = 4,   /* and looking in vain takes a fifth of the time at most */
    UNSETTLED_LOOKS_MAX = 3,
    SEALS_PER_PART_MAX = 2, /* before a step that is written again and again is tidied */
};

/* A step that this daemon has published parts of. */
struct watch {
    struct dio_list in_list;
    struct dio_table_entry by_step;
    uint64_t step, run;
    uint32_t writers, published;
    bool is_steward;
    uint64_t changed_ns, due_ns;

    /* The steward's thread's. */
    uint64_t awaited_rank, unsettled_looks;
    bool is_complete;
    char series[];
};

struct watches {
    struct dio_list list; /* the newest first */
    struct dio_table table;
};

struct dio_steward {
    struct dio_retention retention;
    struct dio_catalog *catalog;
    struct dio_background thread;
    struct watches watches; /* that thread's */

    pthread_mutex_t lock;
    struct watches posted;
};

/* Looking at a step. */

static bool has_file(struct dio_catalog *catalog, const struct watch *watch, uint64_t rank)
{
    struct dio_step_path path = dio_part_path(watch->series, watch->step, rank);
    dio_path_refresh(catalog->root, dio_step_path(watch->series, watch->step).text, catalog->kind);
    return dio_path_exists(catalog->root, path.text);
}

/* The highest, since ranks tend to finish in order. Any will do where none is absent. */
static uint64_t absent_rank(const struct dio_survey *survey, uint32_t writers)
{
    uint64_t end = writers; /* the ranks from here on have files */
    for (size_t i = survey->manifests.listing.ranks.count; i-- > 0;)
        end -= survey->manifests.listing.ranks.items[i] + 1 == end;
    return end > 0 ? end - 1 : 0;
}

/* Returns whether it dropped the records of parts that have been replaced. */
static bool tidy(struct dio_catalog *catalog, const char *series, const struct dio_survey *survey)
{
    dio_stream_ids replaced = {0};
    for (size_t i = 0; i < survey->parts.count; i++) {
        const struct dio_part *part = &survey->parts.items[i];
        struct dio_seals seals = dio_manifests_of_rank(&survey->manifests, part->rank);
        for (size_t s = 0; s < seals.count && part->state == DIO_PART_COMMITTED; s++) {
            const struct dio_provenance *other = &seals.items[s].provenance;
            if (seals.items[s].is_confirmed && dio_is_later(&part->seal->provenance, other))
                dio_array_add(&replaced, other->stream);
        }
    }
    struct dio_folder *folder = NULL;
    struct dio_step_listing listing = {0};
    bool is_tidied =
        replaced.count >= SEALS_PER_PART_MAX * survey->parts.count &&
        dio_folder_find(&catalog->folders, dio_step_path(series, survey->step.number).text,
                        DIO_FOLDER_READ, &folder) == 0 &&
        dio_step_list(folder->fd, &listing) == 0 &&
        dio_manifests_drop(catalog, folder->fd, &listing, &replaced, false) == 0;
    dio_step_listing_free(&listing);
    dio_folder_release(&folder);
    free(replaced.items);
    return is_tidied;
}

/* The last daemon confirms its part within moments of naming it, unless it has died in between. */
static int take_survey(struct dio_catalog *catalog, struct watch *watch, bool is_last,
                       struct dio_survey **survey)
{
    if (is_last || watch->unsettled_looks >= UNSETTLED_LOOKS_MAX)
        return dio_survey_take(catalog, watch->series, watch->step, DIO_SURVEY_PARTS, survey);
    return dio_survey_complete(catalog, watch->series, watch->step, watch->writers, survey);
}

static int survey_step(struct dio_catalog *catalog, struct watch *watch, bool is_last)
{
    struct dio_survey *survey;
    int error = take_survey(catalog, watch, is_last, &survey);
    if (error)
        return error;
    if (dio_step_is_complete(&survey->step)) {
        watch->is_complete = is_last || survey->manifests.is_settled ||
                             watch->unsettled_looks++ >= UNSETTLED_LOOKS_MAX;
    } else {
        uint64_t absent = absent_rank(survey, watch->writers);
        watch->changed_ns = absent == watch->awaited_rank ? watch->changed_ns : dio_now_ns();
        watch->awaited_rank = absent;
    }
    bool is_tidied = watch->is_complete && tidy(catalog, watch->series, survey);
    dio_survey_release(&survey);
    error = is_tidied ? take_survey(catalog, watch, is_last, &survey) : 0;
    dio_survey_release(&survey);
    return error;
}

static void postpone(struct watch *watch, uint64_t began_ns)
{
    uint64_t now_ns = dio_now_ns();
    uint64_t pause_ns = dio_min((now_ns - watch->changed_ns) / PAUSES_PER_WAIT, PAUSE_MAX_NS);
    watch->due_ns =
        now_ns + dio_max(dio_max(pause_ns, PAUSE_MIN_NS), REST_PER_LOOK * (now_ns - began_ns));
}

struct looks {
    const struct dio_steward *steward;
    bool is_last;
    DIO_ARRAY(struct watch *) due;
};

static int look(void *context, size_t index)
{
    const struct looks *looks = context;
    struct dio_catalog *catalog = looks->steward->catalog;
    struct watch *watch = looks->due.items[index];
    uint64_t began_ns = dio_now_ns();
    if ((watch->published >= watch->writers || has_file(catalog, watch, watch->awaited_rank)) &&
        survey_step(catalog, watch, looks->is_last) != 0 && looks->steward->retention.keep)
        dio_log("--keep leaves %s as it is: %s", watch->series, dio_error_text());
    postpone(watch, began_ns);
    watch->due_ns = watch->is_complete ? 0 : watch->due_ns;
    return 0;
}

static void look_at_due(struct dio_steward *steward, bool is_last)
{
    struct looks looks = {steward, is_last};
    uint64_t now_ns = dio_now_ns();
    dio_list_each (watch, &steward->watches.list, struct watch, in_list) {
        if (watch->is_steward && !watch->is_complete && (is_last || watch->due_ns <= now_ns))
            dio_array_add(&looks.due, watch);
    }
    dio_parallel_for(steward->catalog->parallel, looks.due.count, look, &looks);
    free(looks.due.items);
}

/* The rounds. */

static struct watch *find(struct watches *watches, struct dio_stream_id key)
{
    struct dio_table_entry *found = dio_table_find(&watches->table, key);
    return found ? DIO_CONTAINER(found, struct watch, by_step) : NULL;
}

static void put_first(struct watches *watches, struct watch *watch, struct dio_stream_id key)
{
    dio_list_move_after(&watches->list, &watch->in_list);
    dio_table_insert(&watches->table, &watch->by_step, key);
}

static void forget(struct watches *watches, struct watch *watch)
{
    dio_table_remove(&watches->table, &watch->by_step);
    dio_list_remove(&watch->in_list);
    free(watch);
}

static void adopt(struct dio_steward *steward, struct watch *posted)
{
    struct dio_stream_id key = posted->by_step.key;
    struct watch *known = find(&steward->watches, key);
    if (known && known->run == posted->run && !known->is_complete) {
        posted->published += known->published;
        posted->is_steward |= known->is_steward;
        posted->awaited_rank = known->awaited_rank;
    }
    if (known)
        forget(&steward->watches, known);
    posted->changed_ns = dio_now_ns();
    posted->due_ns = !posted->is_steward                    ? DIO_NEVER
                     : posted->published >= posted->writers ? 0
                                                            : posted->changed_ns + FIRST_PAUSE_NS;
    dio_table_remove(&steward->posted.table, &posted->by_step);
    put_first(&steward->watches, posted, key);
}

static void take_posted(struct dio_steward *steward)
{
    pthread_mutex_lock(&steward->lock);
    for (struct watch *oldest;
         (oldest = dio_list_last(&steward->posted.list, struct watch, in_list));)
        adopt(steward, oldest);
    pthread_mutex_unlock(&steward->lock);
}

typedef DIO_ARRAY(const struct watch *) watch_list;

/* Whether a newer watch of the series is complete, and so prunes for this one too. */
static bool is_overtaken(const watch_list *complete, const struct watch *watch)
{
    for (size_t i = 0; i < complete->count; i++) {
        const struct watch *newer = complete->items[i];
        if (strcmp(newer->series, watch->series) == 0)
            return watch->is_complete || !watch->is_steward || newer->run != watch->run;
    }
    return false;
}

/* Returns whether it should be tried again. */
static bool prune(const struct dio_steward *steward, const struct watch *watch, bool is_last)
{
    const struct dio_retention *retention = &steward->retention;
    bool expects_records = !is_last && watch->writers > DIO_SMALL_STEP_WRITERS;
    int error = retention->keep ? dio_retention_prune(retention, watch->series, watch->run,
                                                      expects_records ? watch->step : UINT64_MAX)
                                : 0;
    if (error && error != -EAGAIN)
        dio_log("--keep leaves %s as it is: %s", watch->series, dio_error_text());
    return error == -EAGAIN;
}

static bool prune_if_complete(const struct dio_steward *steward, const struct watch *watch)
{
    if (dio_complete_step(steward->catalog, watch->series, watch->step, &(struct dio_step){0}) != 0)
        return false;
    prune(steward, watch, true);
    return true;
}

/* At the end of a job the steward may leave before its step is complete. So the others stand in,
 * one at a time, and usually find nothing to do. One that finds the turn taken leaves the step to
 * its holder, which therefore looks again afterwards. Returns whether the series has been seen to.
 */
static bool stand_in(const struct dio_steward *steward, const struct watch *watch)
{
    struct dio_directory *directory = steward->retention.directory;
    struct dio_series_turn turn;
    if (dio_series_turn_try(directory, watch->series, "steward", &turn) == -EBUSY)
        return true;
    bool is_complete = prune_if_complete(steward, watch);
    dio_series_turn_end(directory, &turn);
    return is_complete || prune_if_complete(steward, watch);
}

static void sift(struct dio_steward *steward, bool is_last)
{
    watch_list complete = {0};
    size_t others = 0;
    uint64_t now_ns = dio_now_ns();
    dio_list_each (watch, &steward->watches.list, struct watch, in_list) {
        bool is_old = watch->is_steward ? now_ns > watch->changed_ns + WATCH_MAX_NS
                                        : ++others > OTHERS_STEPS_MAX;
        if (is_overtaken(&complete, watch) || (is_old && !watch->is_complete)) {
            forget(&steward->watches, watch);
            continue;
        }
        if (is_last && !watch->is_steward)
            watch->is_complete = stand_in(steward, watch);
        if (watch->is_complete)
            dio_array_add(&complete, watch);
    }
    free(complete.items);
}

static void prune_due(struct dio_steward *steward, bool is_last)
{
    dio_list_each (watch, &steward->watches.list, struct watch, in_list) {
        uint64_t began_ns = dio_now_ns();
        if (!watch->is_steward || !watch->is_complete || !(is_last || watch->due_ns <= began_ns))
            continue;
        if (prune(steward, watch, is_last))
            postpone(watch, began_ns);
        else
            forget(&steward->watches, watch);
    }
}

static struct dio_next_round serve(void *context, bool is_last)
{
    struct dio_steward *steward = context;
    take_posted(steward);
    look_at_due(steward, is_last);
    sift(steward, is_last);
    prune_due(steward, is_last);

    uint64_t due_ns = DIO_NEVER;
    dio_list_each (watch, &steward->watches.list, struct watch, in_list)
        due_ns = dio_min(due_ns, watch->due_ns);
    return (struct dio_next_round){dio_min(due_ns, dio_now_ns() + GATHERING_NS), due_ns};
}

struct dio_steward *dio_steward_start(struct dio_retention retention)
{
    struct dio_steward *steward = dio_must_allocate(sizeof *steward);
    *steward = (struct dio_steward){retention, &retention.directory->catalog};
    dio_list_init(&steward->watches.list);
    dio_list_init(&steward->posted.list);
    pthread_mutex_init(&steward->lock, NULL);
    dio_background_start(&steward->thread, "steward", serve, steward);
    return steward;
}

void dio_steward_post(struct dio_steward *steward, const char *series, uint64_t step,
                      const struct dio_writer *writer)
{
    struct dio_stream_id key = {dio_series_key(series), step};
    pthread_mutex_lock(&steward->lock);
    struct watch *watch = find(&steward->posted, key);
    if (!watch) {
        watch = dio_must_allocate(sizeof *watch + strlen(series) + 1);
        memcpy(watch->series, series, strlen(series));
        dio_list_init(&watch->in_list);
        put_first(&steward->posted, watch, key);
    }
    watch->step = step;
    watch->run = writer->run;
    watch->writers = writer->writers;
    watch->awaited_rank = writer->writers - 1;
    watch->is_steward |= writer->rank == 0;
    watch->published++;
    pthread_mutex_unlock(&steward->lock);
    dio_background_wake(&steward->thread);
}

void dio_steward_finish(struct dio_steward *steward)
{
    dio_background_finish(&steward->thread);
    dio_list_each (watch, &steward->watches.list, struct watch, in_list)
        forget(&steward->watches, watch);
    free(steward);
}
