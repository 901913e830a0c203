/* dartio-operate runs operators' derive and combine on a destination: for a daemon, which hands it
 * a pending job, or by hand. docs/reference/operators.md is its manual. */
#include "base/error.h"
#include "base/options.h"
#include "operate/intermediates.h"
#include "operate/reconcile.h"
#include "operate/search.h"
#include "pipeline/chain.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    NICENESS = 5 /* more than the daemon's */
};

struct request {
    const char *directory, *pending_job;
    char chain[2 * DIO_CHAIN_MAX_BYTES]; /* with room to be too long */
    char series[DIO_NAME_MAX_BYTES + 1]; /* empty for all */
    bool has_step, redoes;
    uint64_t step;
};

static int add_operator(void *context, const char *text)
{
    struct request *request = context;
    size_t length = strlen(request->chain);
    snprintf(request->chain + length, sizeof request->chain - length, "%s%s", length ? ";" : "",
             text);
    return 0;
}

static void take_operand(struct request *request, char *word)
{
    for (size_t end = strlen(word); end > 1 && word[end - 1] == '/'; end--)
        word[end - 1] = '\0';
    const char *reason;
    if (!request->series[0]) {
        if (dio_name_normalize(word, request->series, &reason) != 0)
            dio_exit_usage("the series '%s': %s", word, reason);
    } else if (request->has_step) {
        dio_exit_usage("unexpected argument '%s'; see --help", word);
    } else if (dio_parse_step_number(word, strlen(word), &request->step)) {
        request->has_step = true;
    } else {
        dio_exit_usage("the step '%s' is not a number like 12", word);
    }
}

/* Leaves the options and their values in `argv`, and returns how many words they are. */
static int take_operands(struct request *request, int argc, char **argv)
{
    int kept = 1;
    bool is_value = false;
    for (int i = 1; i < argc; i++) {
        char *word = argv[i];
        if (is_value || word[0] == '-')
            argv[kept++] = word;
        else
            take_operand(request, word);
        is_value = word[0] == '-' && !strchr(word, '=') && strcmp(word, "--redo") != 0;
    }
    argv[kept] = NULL;
    return kept;
}

static void parse(struct request *request, int argc, char **argv)
{
    const struct dio_option options[] = {
        {"dir", "DIR", "the destination: a daemon's --dir", .text = &request->directory},
        {"operator", "NAME[:K=V,...]", "an operator to run; repeatable, and in order",
         .each = add_operator, .context = request},
        {"redo", NULL, "make outputs again even if they are up to date", .flag = &request->redoes},
        {"owed", "NAME", "for daemons: run this pending job, open on stdin",
         .text = &request->pending_job},
        {NULL},
    };
    dio_parse_command_line(
        take_operands(request, argc, argv), argv,
        "Usage: dartio-operate --dir DIR --operator NAME[:K=V,...]... [SERIES [STEP]]\n"
        "Makes the outputs that complete steps lack. Exits with 1 if one fails.",
        options);
    if (!request->directory || (!request->chain[0] && !request->pending_job))
        dio_exit_usage("%s is required; see --help", request->directory ? "--operator" : "--dir");
}

static void check_chain(const char *text)
{
    struct dio_chain *chain;
    if (dio_chain_load(text, (struct dio_chain_rules){0}, &chain) != 0)
        dio_exit_usage("%s", dio_error_text());
    bool has_output = false;
    for (size_t i = 0; i < chain->count; i++)
        has_output |= chain->operators[i].suffix[0] != '\0';
    dio_chain_free(chain);
    if (!has_output)
        dio_exit_usage("none of these operators works on stored steps: %s", text);
}

static void find_steps(struct dio_catalog *catalog, const struct request *request,
                       struct dio_outputs *pending)
{
    const struct dio_search search = {catalog, request->chain, pending};
    int error = request->has_step    ? dio_search_step(&search, request->series, request->step)
                : request->series[0] ? dio_search_series(&search, request->series)
                                     : dio_search_all(&search);
    if (error)
        dio_exit_usage("%s", dio_error_text());
    if (pending->list.count == 0 && request->series[0])
        dio_exit_usage("%s has no %s %s; `dartio ls` lists what it has", request->directory,
                       request->has_step ? "such step of" : "series", request->series);
}

/* The work ends with the daemon, whose pending job another then takes up. But a signal to the
 * daemon's whole process group asks for a clean exit, which waits for the work. */
static void serve_daemon(struct dio_outputs *pending)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    sigprocmask(SIG_SETMASK, &stops, NULL);
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + NICENESS);
    if (dio_outputs_read(STDIN_FILENO, pending) != 0)
        dio_die(1);
}

static int compare_turns(const struct dio_output *a, const struct dio_output *b)
{
    int order = dio_step_id_compare(a->step, b->step);
    return order ? order : strcmp(a->chain, b->chain);
}

static int by_turn_and_rank(const void *a, const void *b)
{
    const struct dio_output *left = a, *right = b;
    int order = compare_turns(left, right);
    return order ? order : dio_compare(left->rank, right->rank);
}

/* Returns whether every outcome is on record. */
static bool reconcile_all(struct dio_host *host, struct dio_outputs *pending)
{
    dio_array_sort(&pending->list, by_turn_and_rank);
    const struct dio_output *all = pending->list.items;
    size_t count = pending->list.count;
    bool recorded = true;
    for (size_t first = 0, end = 0; first < count; first = end) {
        struct dio_step_id step = all[first].step;
        while (end < count && compare_turns(&all[first], &all[end]) == 0)
            end++;
        if (dio_reconcile(host, all + first, end - first) != 0) {
            dio_log("step %" PRIu64 " of %s: %s", step.number, step.series, dio_error_text());
            recorded = false;
        }
        if (end == count || strcmp(all[end].step.series, step.series) != 0)
            dio_intermediates_sweep(&host->catalog, step.series);
    }
    return recorded;
}

int main(int argc, char **argv)
{
    struct request request = {0};
    parse(&request, argc, argv);
    struct dio_host host = {.by_hand = !request.pending_job, .redoes = request.redoes};
    dio_catalog_open(&host.catalog, request.directory);
    char *directory = realpath(request.directory, NULL);
    dio_must(directory ? 0 : -1, request.directory);
    host.directory = directory;

    struct dio_outputs pending = {0};
    if (host.by_hand) {
        check_chain(request.chain);
        find_steps(&host.catalog, &request, &pending);
    } else {
        serve_daemon(&pending);
    }
    int error = dio_lease_begin(host.catalog.root, &host.lease);
    if (error)
        dio_exit_usage("cannot write in %s: %s", request.directory, dio_strerror(error));
    bool recorded = reconcile_all(&host, &pending);
    dio_lease_end(host.lease);
    if (!request.pending_job)
        printf("Outputs: %" PRIu64 " done, %" PRIu64 " failed. Incomplete steps: %" PRIu64 ".\n",
               host.done, host.failed, host.incomplete);
    else if (recorded)
        unlinkat(host.catalog.root, request.pending_job, 0);

    dio_outputs_free(&pending);
    dio_catalog_close(&host.catalog);
    free(directory);
    return !recorded || host.failed > 0 || (request.has_step && host.incomplete > 0);
}
