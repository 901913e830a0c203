/*
 * Before a daemon publishes a part of a step, it writes down what it will then owe, in a debt that
 * it keeps locked. A thread hands each debt to dartio-operate, which removes it when it is paid. A
 * debt that nobody has locked is a dead daemon's, and anyone's to take up.
 */
#include "derive/deriver.h"

#include "arrays/index.h"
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

#define REST_NS (250 * DIO_MILLISECOND_NS) /* between hosts, while commits gather */
#define LOOKOUT_NS DIO_SECOND_NS           /* between looks for the debts of the dead */
#define RETRY_NS (30 * DIO_SECOND_NS)      /* after a host has left a debt unpaid */

struct dio_kept_chain {
    struct dio_kept_chain *next;
    char suffixes[DIO_CHAIN_OPERATORS_MAX][DIO_SUFFIX_MAX_BYTES + 1];
    size_t output_count;
    char text[DIO_CHAIN_MAX_BYTES + 1];
};

struct debt {
    int fd; /* negative while nothing is owed */
    uint64_t size_bytes;
    char path[sizeof DIO_LEDGER_DEBTS + DIO_NAME_PART_MAX_BYTES];
};

struct dio_services {
    const char *directory;
    int root;
    pthread_t thread;
    char host[PATH_MAX + 16];
    uint64_t lookout_ns;

    pthread_mutex_t lock; /* held from expect to post, so no debt is paid before it is due */
    pthread_cond_t changed;
    struct debt debt;
    bool owes_for_job, finishing;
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

/* Running up a debt. */

static int open_debt(int root, struct debt *debt)
{
    snprintf(debt->path, sizeof debt->path, DIO_LEDGER_DEBTS "%016" PRIx64 DIO_DEBT_ENDING,
             dio_random_u64());
    debt->size_bytes = 0;
    debt->fd = dio_ledger_open(root, debt->path, O_RDWR | O_CREAT | O_EXCL);
    if (debt->fd < 0)
        return debt->fd;
    flock(debt->fd, LOCK_EX);
    return dio_ledger_sync_entry(root, debt->path);
}

/* A part without a chain may still complete a step whose other parts had one. */
static int owe(struct dio_services *services, struct dio_step_id step, const struct dio_file *file)
{
    static const struct dio_kept_chain none = {.output_count = 1};
    const struct dio_partial *partial = file->storage;
    const struct dio_kept_chain *chain = partial->tag ? partial->tag : &none;
    struct debt *debt = &services->debt;
    int error = debt->fd < 0 ? open_debt(services->root, debt) : 0;
    for (size_t i = 0; i < chain->output_count && !error; i++) {
        struct dio_output output = {step, chain->suffixes[i], chain->text, "",
                                    .rank = file->commit.rank};
        error = dio_output_append(debt->fd, &output, &debt->size_bytes);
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

/* Returns whether anything is owed for the files. */
static bool note_files(struct dio_services *services, struct dio_list *files, bool published)
{
    int root = services->root, error = 0;
    bool owes = false, in_use = false, has_looked = false;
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
        owes = true;
        error = error ? error : owe(services, step, file);
    }
    if (owes && !error && fdatasync(services->debt.fd) != 0)
        error = dio_fail_errno("cannot sync %s", services->debt.path);
    if (error)
        dio_log("%s. Steps may lack outputs until dartio-operate is run by hand", dio_error_text());
    return owes;
}

static void will_publish(void *state, struct dio_list *files)
{
    struct dio_services *services = state;
    pthread_mutex_lock(&services->lock);
    services->owes_for_job = note_files(services, files, false);
}

/* Another server may have begun the step's ledger since, and looked before these were in place. */
static void did_publish(void *state, struct dio_list *files)
{
    struct dio_services *services = state;
    if (services->owes_for_job || note_files(services, files, true))
        pthread_cond_signal(&services->changed);
    pthread_mutex_unlock(&services->lock);
}

/* Paying. */

static int run_host(const struct dio_services *services, const struct debt *debt)
{
    const char *words[] = {services->host, "--dir",    services->directory,
                           "--owed",       debt->path, NULL};
    int status = dio_program_run((struct dio_program){words, debt->fd, .inherits_signals = true});
    if (status < 0)
        return dio_fail(status, "cannot run %s: %s", words[0], dio_strerror(status));
    if (faccessat(services->root, debt->path, F_OK, 0) == 0)
        return dio_fail(-EIO, "dartio-operate did not finish");
    return 0;
}

static int pay(struct dio_services *services, struct debt *debt)
{
    int error = run_host(services, debt);
    if (error) {
        dio_log("%s. Its outputs stay pending, and will be tried again", dio_error_text());
        services->lookout_ns = dio_now_ns() + RETRY_NS;
    }
    dio_close(&debt->fd);
    return error;
}

/* A debt names libraries to load, so it must be this user's. An empty one is about to be locked, or
 * has just been paid. */
static int take_up(void *context, const char *entry)
{
    struct dio_services *services = context;
    struct debt debt;
    snprintf(debt.path, sizeof debt.path, DIO_LEDGER_DEBTS "%s", entry);
    debt.fd = dio_ledger_open(services->root, debt.path, O_RDWR);
    struct stat status;
    if (debt.fd >= 0 && dio_is_own_file(debt.fd) && flock(debt.fd, LOCK_EX | LOCK_NB) == 0 &&
        fstat(debt.fd, &status) == 0 && status.st_size > 0 && status.st_nlink > 0)
        pay(services, &debt);
    dio_close(&debt.fd);
    return 0;
}

static void look_out(struct dio_services *services)
{
    services->lookout_ns = dio_now_ns() + LOOKOUT_NS;
    if (faccessat(services->root, DIO_LEDGER_DEBTS, F_OK, 0) != 0)
        return;
    int debts = dio_path_open_parent(services->root, DIO_LEDGER_DEBTS, false);
    if (debts >= 0)
        dio_path_each_entry(debts, DIO_DEBT_ENDING, take_up, services);
    dio_close(&debts);
}

static void *serve(void *argument)
{
    struct dio_services *services = argument;
    uint64_t rested_ns = 0;
    for (bool finishing = false; !finishing;) {
        pthread_mutex_lock(&services->lock);
        while (!services->finishing &&
               dio_cond_wait_until(&services->changed, &services->lock,
                                   services->debt.fd < 0 ? services->lookout_ns : rested_ns))
            continue;
        finishing = services->finishing;
        struct debt debt = services->debt;
        services->debt.fd = -1;
        pthread_mutex_unlock(&services->lock);
        if (debt.fd >= 0) {
            pay(services, &debt);
            rested_ns = dio_now_ns() + REST_NS;
        }
        if (finishing || dio_now_ns() >= services->lookout_ns)
            look_out(services);
    }
    return NULL;
}

static void *start(int root, const char *directory)
{
    struct dio_services *services = dio_must_allocate(sizeof *services);
    services->directory = directory;
    services->root = root;
    services->debt.fd = -1;
    char program[PATH_MAX] = "";
    dio_must((int)readlink("/proc/self/exe", program, sizeof program - 1), "/proc/self/exe");
    snprintf(services->host, sizeof services->host, "%.*sdartio-operate",
             (int)(dio_path_last_part(program) - program), program);
    pthread_mutex_init(&services->lock, NULL);
    dio_cond_init(&services->changed);
    if (dio_thread_start(&services->thread, "services", serve, services) != 0)
        dio_die(1);
    return services;
}

static void finish(void *state)
{
    struct dio_services *services = state;
    pthread_mutex_lock(&services->lock);
    services->finishing = true;
    pthread_cond_signal(&services->changed);
    pthread_mutex_unlock(&services->lock);
    pthread_join(services->thread, NULL);
    free(services);
}

const struct dio_store_observer dio_deriver = {start, finish, will_publish, did_publish,
                                               dio_deriver_needs_step};
