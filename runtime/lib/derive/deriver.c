/*
 * Before a daemon publishes a part of a step, it records the outputs that will then be due in a
 * *pending job*, a file that bears its lease's id. A thread runs the jobs. If the daemon dies,
 * another runs them.
 */
#include "derive/deriver.h"

#include "base/background.h"
#include "base/clock.h"
#include "base/error.h"
#include "derive/runner.h"
#include "pipeline/chain.h"
#include "store/path.h"

#include <stdio.h>

#define REST_NS (250 * DIO_MILLISECOND_NS) /* between jobs, while commits gather */

struct dio_kept_chain {
    struct dio_kept_chain *next;
    char suffixes[DIO_CHAIN_OPERATORS_MAX][DIO_SUFFIX_MAX_BYTES + 1];
    size_t output_count;
    char text[DIO_CHAIN_MAX_BYTES + 1];
};

/* A part that was published without a pending job. */
struct bystander {
    char *series;
    uint64_t step;
    uint32_t rank;
};

typedef DIO_ARRAY(struct bystander) bystander_array;

struct deriver {
    int root;
    atomic_bool has_ledger; /* some daemon has had operators here */
    struct dio_group_commit ledger_looks;
    struct dio_pending_jobs jobs;

    pthread_mutex_t lock;
    bystander_array bystanders;

    struct dio_background thread;
    struct dio_runner runner;
    uint64_t scan_ns;
};

static struct dio_kept_chain *describe(const char *text)
{
    struct dio_kept_chain *kept = dio_must_allocate(sizeof *kept);
    snprintf(kept->text, sizeof kept->text, "%s", text);
    struct dio_chain *chain;
    if (dio_chain_load(text, (struct dio_chain_rules){0}, &chain) != 0)
        dio_log("no outputs will be derived: %s", dio_error_text());
    for (size_t i = 0; chain && i < chain->count; i++) {
        if (chain->operators[i].suffix[0])
            memcpy(kept->suffixes[kept->output_count++], chain->operators[i].suffix,
                   sizeof kept->suffixes[0]);
    }
    dio_chain_free(chain);
    return kept;
}

const void *dio_deriver_tag(const char *chain)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct dio_kept_chain *first;
    pthread_mutex_lock(&lock);
    struct dio_kept_chain *kept = first;
    while (kept && strcmp(kept->text, chain) != 0)
        kept = kept->next;
    if (!kept) {
        kept = describe(chain);
        kept->next = first;
        first = kept;
    }
    pthread_mutex_unlock(&lock);
    return kept->output_count > 0 ? kept : NULL;
}

/* Around a rename. */

static int look_for_ledger(void *context, struct dio_cargo cargo)
{
    (void)cargo;
    struct deriver *deriver = context;
    if (dio_path_exists(deriver->root, DIO_LEDGER))
        deriver->has_ledger = true;
    return 0;
}

static bool has_ledger(struct deriver *deriver)
{
    if (!deriver->has_ledger)
        dio_group_commit(&deriver->ledger_looks, look_for_ledger, deriver, (struct dio_cargo){0});
    return deriver->has_ledger;
}

static bool step_has_ledger(int root, struct dio_step_id step, bool create)
{
    int directory =
        dio_path_open_parent(root, dio_ledger_path(DIO_LEDGER_STEPS, step, "").text, create);
    bool exists = directory >= 0;
    dio_fs_close(&directory);
    return exists;
}

/* What was made of the step as it has been must not outlast it. */
static void retire_outputs(int root, struct dio_step_id step)
{
    struct dio_outputs statuses = {0};
    dio_statuses_read(root, step, &statuses);
    for (size_t i = 0; i < statuses.list.count; i++) {
        const struct dio_output *status = &statuses.list.items[i];
        if (status->version || status->state != DIO_OUTPUT_PENDING)
            dio_output_retire(root, status);
    }
    dio_outputs_free(&statuses);
}

/* A part without a chain may still complete a step whose other parts had one. */
static struct dio_pending_job *record_outputs(struct deriver *deriver,
                                              const struct dio_publication *part)
{
    static const struct dio_kept_chain none = {.output_count = 1};
    const struct dio_kept_chain *chain = part->tag ? part->tag : &none;
    struct dio_output outputs[DIO_CHAIN_OPERATORS_MAX];
    for (size_t i = 0; i < chain->output_count; i++)
        outputs[i] = (struct dio_output){
            {part->series, part->step}, chain->suffixes[i], chain->text, "", .rank = part->rank};
    return dio_pending_record(&deriver->jobs, outputs, chain->output_count);
}

static void will_publish(void *state, struct dio_publication *part)
{
    struct deriver *deriver = state;
    const struct dio_step_id step = {part->series, part->step};
    part->note = NULL;
    if (part->tag && part->may_hold_arrays) {
        step_has_ledger(deriver->root, step, true);
        deriver->has_ledger = true;
    } else if (!has_ledger(deriver) || !step_has_ledger(deriver->root, step, false)) {
        return;
    }
    retire_outputs(deriver->root, step);
    part->note = record_outputs(deriver, part);
}

static void add_bystander(struct deriver *deriver, const struct dio_publication *part)
{
    pthread_mutex_lock(&deriver->lock);
    bystander_array *all = &deriver->bystanders;
    const struct bystander *last = all->count > 0 ? &all->items[all->count - 1] : NULL;
    if (!last || last->step != part->step || strcmp(last->series, part->series) != 0)
        dio_array_add(all,
                      ((struct bystander){dio_text_copy(part->series), part->step, part->rank}));
    pthread_mutex_unlock(&deriver->lock);
}

/* If this daemon was taken for dead meanwhile, another may have run the job too early. */
static void did_publish(void *state, struct dio_publication *part, bool has_name)
{
    struct deriver *deriver = state;
    struct dio_pending_job *job = part->note;
    if (job && has_name && job->file.term != dio_lease_term(deriver->jobs.lease))
        dio_pending_release(&deriver->jobs, record_outputs(deriver, part));
    if (job)
        dio_pending_release(&deriver->jobs, job);
    else if (has_name)
        add_bystander(deriver, part);
    if (deriver->has_ledger)
        dio_background_wake(&deriver->thread);
}

/* In the background. */

/* Another daemon may have begun a step's ledger just as a bystander was getting its name, and found
 * the step incomplete. Looking into that here keeps it off every commit's way. Returns whether
 * there were any. */
static bool check_bystanders(struct deriver *deriver)
{
    pthread_mutex_lock(&deriver->lock);
    bystander_array all = deriver->bystanders;
    deriver->bystanders = (bystander_array){0};
    pthread_mutex_unlock(&deriver->lock);
    if (!deriver->has_ledger)
        dio_path_exists(deriver->root, DIO_RESERVED_PREFIX); /* ends a cached absence */
    bool in_use = has_ledger(deriver);
    for (size_t i = 0; i < all.count; i++) {
        const struct bystander *each = &all.items[i];
        const struct dio_publication part = {each->series, each->step, each->rank};
        if (in_use &&
            step_has_ledger(deriver->root, (struct dio_step_id){part.series, part.step}, false))
            dio_pending_release(&deriver->jobs, record_outputs(deriver, &part));
        free(each->series);
    }
    free(all.items);
    return all.count > 0;
}

static uint64_t scan_due_ns(const struct deriver *deriver)
{
    return dio_max(deriver->scan_ns, deriver->runner.retry_ns);
}

static struct dio_next_round serve(void *context, bool is_last)
{
    struct deriver *deriver = context;
    bool had_bystanders = check_bystanders(deriver);
    bool has_worked = dio_runner_run_ready(&deriver->runner) || had_bystanders;
    uint64_t rested_ns = has_worked ? dio_now_ns() + REST_NS : 0;
    if (!deriver->has_ledger)
        deriver->scan_ns = dio_now_ns() + DIO_RUNNER_STANDBY_NS;
    else if (is_last || dio_now_ns() >= scan_due_ns(deriver))
        deriver->scan_ns = dio_runner_scan(&deriver->runner);
    return (struct dio_next_round){rested_ns, scan_due_ns(deriver)};
}

static void *start(int root, const char *directory, struct dio_lease *lease)
{
    struct deriver *deriver = dio_must_allocate(sizeof *deriver);
    deriver->root = root;
    dio_group_commit_init(&deriver->ledger_looks);
    dio_pending_init(&deriver->jobs, root, lease);
    dio_runner_init(&deriver->runner, &deriver->jobs, directory);
    pthread_mutex_init(&deriver->lock, NULL);
    dio_background_start(&deriver->thread, "derive", serve, deriver);
    return deriver;
}

static void finish(void *state)
{
    struct deriver *deriver = state;
    dio_background_finish(&deriver->thread);
    dio_runner_destroy(&deriver->runner);
    free(deriver);
}

const struct dio_store_observer dio_deriver = {start, finish, will_publish, did_publish,
                                               dio_deriver_needs_step};
