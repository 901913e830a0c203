/* dartio-workload: a synthetic application that computes, writes outputs, and can check them. */
#include "base/error.h"
#include "base/options.h"
#include "workload/direct.h"
#include "workload/encoding.h"
#include "workload/player.h"
#include "workload/team.h"
#include "workload/verify.h"

#include <errno.h>
#include <inttypes.h>

#define NOT_GIVEN UINT64_MAX

static const char usage[] =
    "usage: dartio-workload --steps N --compute DURATION --output NAME:SIZE:EVERY... [OPTION]...\n"
    "       dartio-workload --verify DIR --steps N --output NAME:SIZE:EVERY... [OPTION]...\n"
    "       dartio-workload --sample FILE [--codec OPERATOR]\n\n"
    "In each step a client computes, communicates, and writes what is due as NAME/STEP/RANK.";

struct arguments {
    struct plan plan;
    struct team_options team;
    struct direct direct;
    const char *csv_path, *step_times_path, *barrier_path, *verify_directory, *sample_path, *codec;
    bool prepare;
};

static void parse(int argc, char **argv, struct arguments *arguments)
{
    struct plan *plan = &arguments->plan;
    const struct dio_option options[] = {
        {"steps", "N", "how many steps to run", .number = &plan->steps, .least = 1,
         .most = 10000000},
        {"compute", "DURATION", "of each step", .number = &plan->compute_ns,
         .quantity = DIO_QUANTITY_NANOSECONDS, .most = 86400 * DIO_SECOND_NS},
        {"communicate", "DURATION", "of a pause in each step, marked with dart_phase (0s)",
         .number = &plan->communicate_ns, .quantity = DIO_QUANTITY_NANOSECONDS,
         .most = 86400 * DIO_SECOND_NS},
        {"barrier", "FILE", "after each step, wait for all running processes that name this file",
         .text = &arguments->barrier_path},
        {"output", "NAME:SIZE:EVERY", "a file that each client writes every EVERY steps",
         .each = plan_add_output, .context = plan},
        {"restart", "NAME", "before the first step, read back and check this output of step 0",
         .text = &plan->restart},
        {"prepare", NULL, "take no steps, but write the files that --restart reads",
         .flag = &arguments->prepare},
        {"clients", "N", "in this process, a thread each (1)", .number = &plan->clients, .least = 1,
         .most = 65536},
        {"first-rank", "R", "of this process's clients (0)", .number = &plan->first_rank,
         .most = INT32_MAX},
        {"ranks", "TOTAL", "of all processes (up to this one's last)", .number = &plan->ranks,
         .least = 1, .most = UINT32_MAX},
        {"jitter", "PERCENT", "by which a compute phase may be shorter or longer (0%)",
         .number = &plan->jitter_ppm, .quantity = DIO_QUANTITY_PARTS_PER_MILLION, .most = 1000000},
        {"seed", "N", "decides the jitter and the files' contents (1)", .number = &plan->seed,
         .most = UINT64_MAX},
        {"ratio", "PERCENT", "of the files' size that compression leaves, roughly (100%)",
         .number = &plan->random_ppm, .quantity = DIO_QUANTITY_PARTS_PER_MILLION, .most = 1000000},
        {"spin", NULL, "compute for that much processor time, rather than sleep",
         .flag = &plan->spin},
        {"lend", NULL, "use dart_lend rather than dart_write", .flag = &plan->lend},
        {"options", "TEXT", "for dart_init, like contact=FILE,buffer=64MiB",
         .text = &plan->client_options},
        {"direct", "DIR", "use no server: each client writes and syncs its own files there",
         .text = &arguments->direct.directory},
        {"uplink", "RATE", "that the clients of this process share, with --direct (no limit)",
         .number = &arguments->direct.uplink_bytes_per_s, .quantity = DIO_QUANTITY_BYTES_PER_S,
         .least = 1, .most = UINT64_MAX},
        {"csv", "FILE", "write each client's times here", .text = &arguments->csv_path},
        {"step-times", "FILE", "write the times of each client's every step here",
         .text = &arguments->step_times_path},
        {"progress", NULL, "print \"step K\" when all clients have finished step K",
         .flag = &arguments->team.show_progress},
        {"wait-for-start", NULL,
         "print \"ready\" when all have joined, then wait for a line; likewise \"restarted\"",
         .flag = &arguments->team.wait_for_start},
        {"verify", "DIR", "write nothing, but check the files that such a run left in DIR",
         .text = &arguments->verify_directory},
        {"sample", "FILE", "only encode this, and print the bytes in, bytes out and nanoseconds",
         .text = &arguments->sample_path},
        {"codec", "OPERATOR", "that encodes --sample (zstd)", .text = &arguments->codec},
        {0},
    };
    dio_parse_command_line(argc, argv, usage, options);
}

static void complete(struct arguments *arguments)
{
    struct plan *plan = &arguments->plan;
    if (plan->steps == NOT_GIVEN)
        dio_exit_usage("--steps is required; see --help");
    if (plan->output_count == 0)
        dio_exit_usage("--output is required; see --help");
    if (plan->compute_ns == NOT_GIVEN && !arguments->verify_directory && !arguments->prepare)
        dio_exit_usage("--compute is required; see --help");
    if ((plan->restart || arguments->prepare) && !plan_restart_file(plan, 0, &(struct file){0}))
        dio_exit_usage("--restart must give the NAME of an --output; see --help");
    if (arguments->direct.uplink_bytes_per_s && !arguments->direct.directory)
        dio_exit_usage("--uplink needs --direct; a server has an --uplink of its own");
    if (arguments->direct.directory)
        plan->direct = &arguments->direct;
    uint64_t ranks_needed = plan->first_rank + plan->clients;
    if (plan->ranks == NOT_GIVEN)
        plan->ranks = ranks_needed;
    if (plan->ranks < ranks_needed)
        dio_exit_usage("--ranks must be at least %" PRIu64 ", --first-rank plus --clients",
                       ranks_needed);
}

/* Before the run, so that a wrong path does not cost all of it. NULL without a path. */
static FILE *open_table(const char *option, const char *path)
{
    FILE *table = path ? fopen(path, "we") : NULL;
    if (path && !table)
        dio_exit_usage("%s: cannot write %s: %s", option, path, dio_strerror(-errno));
    return table;
}

static bool close_table(FILE *table, const char *path)
{
    if (!table || (ferror(table) | fclose(table)) == 0)
        return true;
    dio_log("cannot write %s: %s", path, dio_strerror(-errno));
    return false;
}

static int play(struct arguments *arguments, const struct contents *contents)
{
    struct barrier barrier;
    struct team_options options = arguments->team;
    options.csv = open_table("--csv", arguments->csv_path);
    options.step_times = open_table("--step-times", arguments->step_times_path);
    if (arguments->barrier_path) {
        if (barrier_open(&barrier, arguments->barrier_path, arguments->plan.clients) != 0)
            dio_exit_usage("--barrier: %s", dio_error_text());
        options.barrier = &barrier;
    }
    int status = team_play(&arguments->plan, contents, options);
    if (options.barrier)
        barrier_close(&barrier);
    bool written = close_table(options.csv, arguments->csv_path);
    written &= close_table(options.step_times, arguments->step_times_path);
    return written ? status : 1;
}

int main(int argc, char **argv)
{
    struct arguments arguments = {
        .plan = {.clients = 1,
                 .ranks = NOT_GIVEN,
                 .steps = NOT_GIVEN,
                 .compute_ns = NOT_GIVEN,
                 .seed = 1,
                 .random_ppm = 1000000,
                 .client_options = ""},
        .codec = "zstd",
    };
    parse(argc, argv, &arguments);
    if (arguments.sample_path) {
        if (encoding_measure(arguments.codec, arguments.sample_path) != 0)
            dio_exit_usage("%s", dio_error_text());
        return 0;
    }
    complete(&arguments);

    struct contents contents;
    if (contents_init(&contents, &arguments.plan) != 0) {
        dio_log("%s", dio_error_text());
        return 1;
    }
    int status;
    if (arguments.verify_directory)
        status = !verify_files(&arguments.plan, &contents, arguments.verify_directory);
    else if (arguments.prepare)
        status = player_prepare_restart(&arguments.plan, &contents);
    else
        status = play(&arguments, &contents);
    contents_free(&contents);
    return status;
}
