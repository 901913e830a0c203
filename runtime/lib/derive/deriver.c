/*
 * Before a daemon publishes a part of a step, it records the outputs that will then be due in a
 * *pending job*, a file that it keeps locked. A thread hands each job to dartio-operate, which
 * removes it when it is done. A job that nobody has locked is a dead daemon's, and anyone may run
 * it.
 */
#include "derive/deriver.h"

#include "arrays/index.h"
#include "base/background.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/program.h"
#include "base/system.h"
#include "core/series.h"
#include "derive/ledger.h"
#include "pipeline/chain.h"
#include "store/partial.h"
#include "store/path.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define REST_NS (250 * DIO_MILLISECOND_NS) /* between jobs, while commits gather */
#define SCAN_NS DIO_SECOND_NS              /* between scans for dead daemons' jobs */
#define RETRY_NS (30 * DIO_SECOND_NS)      /* after a job was left unfinished */

struct dio_kept_chain {
    struct dio_kept_chain *next;
    char suffixes[DIO_CHAIN_OPERATORS_MAX][DIO_SUFFIX_MAX_BYTES + 1];
    size_t output_count;
    char text[DIO_CHAIN_MAX_BYTES + 1];
};

struct pending_job {
    int fd; /* negative while nothing is pending */
    uint64_t size_bytes;
    char path[sizeof DIO_LEDGER_PENDING_JOBS + DIO_NAME_PART_MAX_BYTES];
};

struct deriver {
    const char *directory;
    int root;
    struct dio_background runner;
    char host[PATH_MAX + 16];
    uint64_t scan_ns, rested_ns;

    pthread_mutex_t lock; /* held around a rename, so that no job runs too early */
    struct pending_job job;
    bool has_work;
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

/* Recording jobs. */

static int open_pending_job(int root, struct pending_job *job)
{
    snprintf(job->path, sizeof job->path,
             DIO_LEDGER_PENDING_JOBS "%016" PRIx64 DIO_PENDING_JOB_ENDING, dio_random_u64());
    job->size_bytes = 0;
    job->fd = dio_ledger_open(root, job->path, O_RDWR | O_CREAT | O_EXCL);
    if (job->fd < 0)
        return job->fd;
    flock(job->fd, LOCK_EX);
    return dio_ledger_sync_entry(root, job->path);
}

/* A part without a chain may still complete a step whose other parts had one. */
static int record_outputs(struct deriver *deriver, struct dio_step_id step,
                          const struct dio_file *file)
{
    static const struct dio_kept_chain none = {.output_count = 1};
    const struct dio_partial *partial = file->storage;
    const struct dio_kept_chain *chain = partial->tag ? partial->tag : &none;
    struct pending_job *job = &deriver->job;
    int error = job->fd < 0 ? open_pending_job(deriver->root, job) : 0;
    for (size_t i = 0; i < chain->output_count && !error; i++) {
        struct dio_output output = {step, chain->suffixes[i], chain->text, "",
                                    .rank = file->commit.rank};
        error = dio_output_append(job->fd, &output, &job->size_bytes);
    }
    return error;
}

static int read_partial(void *partial, void *data, size_t size, uint64_t offset)
{
    return dio_read_at(((struct dio_partial *)partial)->fd, data, &size, offset);
}

/* In doubt, the host will find out. */
static bool may_want_operators(const struct dio_file *file)
{
    struct dio_partial *partial = file->storage;
    if (!partial->tag || !partial->is_open)
        return partial->tag != NULL;
    struct dio_index index;
    int error =
        dio_index_load((struct dio_source){read_partial, partial}, file->commit.size_bytes, &index);
    free(index.bytes);
    return error || index.size > 0;
}

static bool has_ledger(int root, struct dio_step_id step, bool create)
{
    int directory =
        dio_path_open_parent(root, dio_ledger_path(DIO_LEDGER_STEPS, step, "").text, create);
    if (directory >= 0)
        close(directory);
    return directory >= 0;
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

/* Returns whether anything is pending for the files. */
static bool note_files(struct deriver *deriver, struct dio_list *files, bool published)
{
    int root = deriver->root, error = 0;
    bool has_work = false, in_use = false, has_looked = false;
    dio_list_each (file, files, struct dio_file, in_job) {
        struct dio_step_name name;
        if (file->job_error || !dio_parse_step_name(file->final_name, &file->commit, &name))
            continue;
        bool wanted = !published && may_want_operators(file);
        in_use |= wanted || (!has_looked && faccessat(root, DIO_LEDGER, F_OK, 0) == 0);
        has_looked = true;
        char series[DIO_NAME_MAX_BYTES + 1];
        snprintf(series, sizeof series, "%.*s", (int)name.series_length, file->final_name);
        struct dio_step_id step = {series, name.step};
        if (!in_use || (!has_ledger(root, step, wanted) && !wanted))
            continue;
        if (!published)
            retire_outputs(root, step);
        has_work = true;
        error = error ? error : record_outputs(deriver, step, file);
    }
    if (has_work && !error && fdatasync(deriver->job.fd) != 0)
        error = dio_fail_errno("cannot sync %s", deriver->job.path);
    if (error)
        dio_log("%s. Steps may lack outputs until dartio-operate is run by hand", dio_error_text());
    return has_work;
}

static void will_publish(void *state, struct dio_list *files)
{
    struct deriver *deriver = state;
    pthread_mutex_lock(&deriver->lock);
    deriver->has_work = note_files(deriver, files, false);
}

/* Another server may have begun the step's ledger since, and looked before these were in place. */
static void did_publish(void *state, struct dio_list *files)
{
    struct deriver *deriver = state;
    if (deriver->has_work || note_files(deriver, files, true))
        dio_background_wake(&deriver->runner);
    pthread_mutex_unlock(&deriver->lock);
}

/* Running jobs. */

static int run_host(const struct deriver *deriver, const struct pending_job *job)
{
    const char *words[] = {deriver->host, "--dir", deriver->directory, "--owed", job->path, NULL};
    int status = dio_program_run((struct dio_program){words, job->fd, .inherits_signals = true});
    if (status < 0)
        return dio_fail(status, "cannot run %s: %s", words[0], dio_strerror(status));
    if (faccessat(deriver->root, job->path, F_OK, 0) == 0)
        return dio_fail(-EIO, "dartio-operate did not finish");
    return 0;
}

static int run_job(struct deriver *deriver, struct pending_job *job)
{
    int error = run_host(deriver, job);
    if (error) {
        dio_log("%s. Its outputs stay pending, and will be tried again", dio_error_text());
        deriver->scan_ns = dio_now_ns() + RETRY_NS;
    }
    dio_close(&job->fd);
    return error;
}

/* A pending job names libraries to load, so it must be this user's. An empty one is about to be
 * locked, or has just been done. */
static int adopt(void *context, const char *entry)
{
    struct deriver *deriver = context;
    struct pending_job job;
    snprintf(job.path, sizeof job.path, DIO_LEDGER_PENDING_JOBS "%s", entry);
    job.fd = dio_ledger_open(deriver->root, job.path, O_RDWR);
    struct stat status;
    if (job.fd >= 0 && dio_is_own_file(job.fd) && flock(job.fd, LOCK_EX | LOCK_NB) == 0 &&
        fstat(job.fd, &status) == 0 && status.st_size > 0 && status.st_nlink > 0)
        run_job(deriver, &job);
    dio_close(&job.fd);
    return 0;
}

static void scan_for_orphans(struct deriver *deriver)
{
    deriver->scan_ns = dio_now_ns() + SCAN_NS;
    if (faccessat(deriver->root, DIO_LEDGER_PENDING_JOBS, F_OK, 0) != 0)
        return;
    int pending_jobs = dio_path_open_parent(deriver->root, DIO_LEDGER_PENDING_JOBS, false);
    if (pending_jobs >= 0)
        dio_path_each_entry(pending_jobs, DIO_PENDING_JOB_ENDING, adopt, deriver);
    dio_close(&pending_jobs);
}

static struct dio_next_round serve(void *context, bool is_last)
{
    struct deriver *deriver = context;
    pthread_mutex_lock(&deriver->lock);
    struct pending_job job = deriver->job;
    deriver->job.fd = -1;
    pthread_mutex_unlock(&deriver->lock);
    if (job.fd >= 0) {
        run_job(deriver, &job);
        deriver->rested_ns = dio_now_ns() + REST_NS;
    }
    if (is_last || dio_now_ns() >= deriver->scan_ns)
        scan_for_orphans(deriver);
    return (struct dio_next_round){deriver->rested_ns, deriver->scan_ns};
}

static void *start(int root, const char *directory)
{
    struct deriver *deriver = dio_must_allocate(sizeof *deriver);
    deriver->directory = directory;
    deriver->root = root;
    deriver->job.fd = -1;
    char program[PATH_MAX] = "";
    dio_must((int)readlink("/proc/self/exe", program, sizeof program - 1), "/proc/self/exe");
    snprintf(deriver->host, sizeof deriver->host, "%.*sdartio-operate",
             (int)(dio_path_last_part(program) - program), program);
    pthread_mutex_init(&deriver->lock, NULL);
    dio_background_start(&deriver->runner, "derive", serve, deriver);
    return deriver;
}

static void finish(void *state)
{
    struct deriver *deriver = state;
    dio_background_finish(&deriver->runner);
    free(deriver);
}

const struct dio_store_observer dio_deriver = {start, finish, will_publish, did_publish,
                                               dio_deriver_needs_step};
