#include "workload/player.h"

#include "base/clock.h"
#include "base/error.h"
#include "core/jitter.h"
#include "workload/direct.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double seconds(uint64_t duration_ns)
{
    return (double)duration_ns / (double)DIO_SECOND_NS;
}

/* Processes that play one plan are one run, however they were launched: they write the same. */
static int init_client(struct player *player)
{
    const struct plan *plan = player->plan;
    char *options, run[PLAN_FILE_NAME_BYTES] = "";
    struct file first;
    if (!getenv("DARTIO_RUN") && plan->output_count > 0 && plan_file(plan, 0, 0, 0, &first))
        snprintf(run, sizeof run, "run=%" PRIx64, first.identity ^ first.size_bytes);
    if (asprintf(&options, "%s,%s,rank=%" PRIu64 ",ranks=%" PRIu64, run, plan->client_options,
                 player->rank, plan->ranks) < 0)
        return dio_fail(-ENOMEM, "out of memory");
    int error = dart_init(options, &player->client);
    free(options);
    return error ? dio_fail(error, "%s", dart_last_error()) : 0;
}

/* A client's first part waits for a round trip to the destination, which is no cost of a step. */
static void claim_rank(const struct player *player)
{
    dart_stream *stream;
    if (player->plan->output_count > 0 &&
        dart_open_step(player->client, player->plan->outputs[0].name, 0, &stream) == 0)
        dart_abort(stream);
}

int player_join(struct player *player)
{
    if (player->plan->direct)
        return 0;
    player->tickets = calloc(plan_files_per_client(player->plan) + 1, sizeof(dart_ticket));
    if (!player->tickets)
        return dio_fail(-ENOMEM, "out of memory");
    int error = init_client(player);
    if (error)
        free(player->tickets);
    else
        claim_rank(player);
    return error;
}

/* Later failures of a player mostly follow from its first, so only that is told. */
static bool succeeds(struct player *player, int result)
{
    if (result != 0 && !player->failed)
        dio_log("rank %" PRIu64 ": %s", player->rank,
                player->client ? dart_last_error() : dio_error_text());
    player->failed |= result != 0;
    return result == 0;
}

static uint64_t thread_cpu_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (uint64_t)time.tv_sec * DIO_SECOND_NS + (uint64_t)time.tv_nsec;
}

/* Takes longer by whatever else runs on this core. Reading the thread's own clock is a system call,
 * so the inner loop watches the other. Returns the processor time that it took. */
static uint64_t spin(uint64_t work_ns)
{
    uint64_t start_cpu_ns = thread_cpu_ns(), done_ns = 0;
    while (done_ns < work_ns) {
        for (uint64_t end_ns = dio_now_ns() + work_ns - done_ns; dio_now_ns() < end_ns;)
            continue;
        done_ns = thread_cpu_ns() - start_cpu_ns;
    }
    return done_ns;
}

static void compute(struct player *player, uint64_t step)
{
    const struct plan *plan = player->plan;
    uint64_t start_ns = dio_now_ns();
    uint64_t work_ns =
        dio_jittered_ns(plan->compute_ns, plan->jitter_ppm, plan->seed, player->rank, step);
    if (plan->spin)
        player->compute_cpu_ns += spin(work_ns);
    else
        dio_sleep_until(start_ns + work_ns);
    player->compute_ns += dio_now_ns() - start_ns;
}

/* Only the phase is real: on one machine there is no network for messages to compete for. */
static void communicate(struct player *player)
{
    uint64_t start_ns = dio_now_ns();
    if (player->client)
        succeeds(player, dart_phase(player->client, DART_COMMUNICATE));
    dio_sleep_until(start_ns + player->plan->communicate_ns);
    if (player->client)
        succeeds(player, dart_phase(player->client, DART_COMPUTE));
    player->communicate_ns += dio_now_ns() - start_ns;
}

/* `ticket` may be NULL. */
static bool write_file(struct player *player, const struct file *file, dart_ticket *ticket)
{
    int (*append)(dart_stream *, const void *, size_t) =
        player->plan->lend ? dart_lend : dart_write;
    dart_stream *stream;
    bool is_prepared = file->step == 0; /* by one client, for every rank to restart from */
    if (!succeeds(player, is_prepared
                              ? dart_open(player->client, file->name, &stream)
                              : dart_open_step(player->client, file->series, file->step, &stream)))
        return false;
    for (uint64_t offset = 0; offset < file->size_bytes;) {
        struct piece piece = contents_piece(player->contents, file, offset);
        if (!succeeds(player, append(stream, piece.bytes, piece.size_bytes))) {
            dart_abort(stream);
            return false;
        }
        offset += piece.size_bytes;
    }
    return succeeds(player, dart_close(stream, ticket));
}

int player_prepare_restart(const struct plan *plan, const struct contents *contents)
{
    struct player player = {plan, contents, plan->first_rank};
    int error = init_client(&player);
    if (error) {
        dio_log("%s", dio_error_text());
        return error == -EINVAL ? 2 : 1;
    }
    struct file file;
    for (uint64_t client = 0; client < plan->clients && !player.failed; client++) {
        if (plan_restart_file(plan, plan->first_rank + client, &file))
            write_file(&player, &file, NULL);
    }
    succeeds(&player, dart_finalize(player.client));
    return player.failed;
}

static bool is_as_written(const struct contents *contents, const struct file *file,
                          const uint8_t *bytes)
{
    for (uint64_t offset = 0; offset < file->size_bytes;) {
        struct piece piece = contents_piece(contents, file, offset);
        if (memcmp(bytes + offset, piece.bytes, piece.size_bytes) != 0)
            return false;
        offset += piece.size_bytes;
    }
    return true;
}

static void give_up_restart(struct player *player, const struct file *file, const char *reason)
{
    dio_log("rank %" PRIu64 ": %s %s", player->rank, file->name, reason);
    player->failed = true;
}

/* One call for the whole file, as an application reads into its own arrays. */
void player_restart(struct player *player)
{
    struct file file;
    if (!plan_restart_file(player->plan, player->rank, &file))
        return;
    uint8_t *state = malloc(dio_max(file.size_bytes, 1));
    if (!state) {
        give_up_restart(player, &file, "does not fit in memory");
        return;
    }
    uint64_t start_ns = dio_now_ns();
    struct direct *direct = player->plan->direct;
    if (succeeds(player, direct
                             ? direct_read(direct, &file, state)
                             : dart_read(player->client, file.name, state, file.size_bytes, 0))) {
        player->restart_ns = dio_now_ns() - start_ns;
        player->bytes_read = file.size_bytes;
        if (!is_as_written(player->contents, &file, state))
            give_up_restart(player, &file, "is not what a run with this seed writes");
    }
    free(state);
}

/* All of its time is wait, as in the model. */
static void write_directly(struct player *player, const struct file *file)
{
    uint64_t start_ns = dio_now_ns();
    if (succeeds(player, direct_write(player->plan->direct, player->contents, file)))
        player->stats.bytes_written += file->size_bytes;
    player->output_ns += dio_now_ns() - start_ns;
    player->stats.wait_s = seconds(player->output_ns);
}

static void write_output(struct player *player, const struct file *file)
{
    bool spins = player->plan->spin;
    uint64_t start_ns = dio_now_ns(), start_cpu_ns = spins ? thread_cpu_ns() : 0;
    if (write_file(player, file, &player->tickets[player->ticket_count]))
        player->ticket_count++;
    player->output_cpu_ns += spins ? thread_cpu_ns() - start_cpu_ns : 0;
    player->output_ns += dio_now_ns() - start_ns;
}

void player_step(struct player *player, uint64_t step)
{
    if (step == 1)
        player->start_s = dio_unix_time_s();
    compute(player, step);
    if (player->plan->communicate_ns > 0)
        communicate(player);
    for (size_t output = 0; output < player->plan->output_count && !player->failed; output++) {
        struct file file;
        if (plan_file(player->plan, output, step, player->rank, &file))
            (player->client ? write_output : write_directly)(player, &file);
    }
}

/* Counts as communication, as in the model, but is no phase: pulls disturb nobody who waits. */
void player_meet(struct player *player, struct barrier *barrier)
{
    uint64_t start_ns = dio_now_ns();
    player->failed |= !barrier_wait(barrier);
    player->communicate_ns += dio_now_ns() - start_ns;
}

/* dart_finalize would wait too, but takes the statistics with it. */
void player_leave(struct player *player)
{
    uint64_t start_ns = dio_now_ns();
    for (size_t i = 0; i < player->ticket_count; i++)
        succeeds(player, dart_wait(player->client, player->tickets[i], -1));
    player->drain_ns = dio_now_ns() - start_ns;
    player->finish_s = dio_unix_time_s();
    if (!player->client)
        return;
    succeeds(player, dart_get_stats(player->client, &player->stats, sizeof player->stats));
    succeeds(player, dart_finalize(player->client));
    free(player->tickets);
}

void player_print_header(FILE *csv)
{
    fputs("rank,compute_s,communicate_s,wait_s,send_s,drain_s,bytes_written,commit_lag_max_s,"
          "start_s,finish_s,restart_s,bytes_read,interference_s\n",
          csv);
}

/* The part of `busy_s` for which others had the core. A rank that sleeps loses none. */
static double lost_s(const struct player *player, double busy_s, uint64_t cpu_ns)
{
    return player->plan->spin && busy_s > seconds(cpu_ns) ? busy_s - seconds(cpu_ns) : 0;
}

void player_print_row(const struct player *player, FILE *csv)
{
    const dart_stats *stats = &player->stats;
    double compute_s = seconds(player->compute_ns);
    double send_s = seconds(player->output_ns) - stats->wait_s;
    double compute_lost_s = lost_s(player, compute_s, player->compute_cpu_ns);
    double send_lost_s = lost_s(player, send_s, player->output_cpu_ns);
    fprintf(csv, "%" PRIu64 ",%.9f,%.9f,%.9f,%.9f,%.9f,", player->rank, compute_s - compute_lost_s,
            seconds(player->communicate_ns), stats->wait_s, send_s - send_lost_s,
            seconds(player->drain_ns));
    fprintf(csv, "%" PRIu64 ",%.9f,%.6f,%.6f,%.9f,%" PRIu64 ",%.9f\n", stats->bytes_written,
            stats->commit_lag_max_s, player->start_s, player->finish_s, seconds(player->restart_ns),
            player->bytes_read, compute_lost_s + send_lost_s);
}
