#include "workload/team.h"

#include "base/clock.h"
#include "base/error.h"
#include "workload/player.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

enum {
    /* Room for libfabric's set-up. The usual 8 MiB would come to 32 GiB for 4,096 clients. */
    STACK_BYTES = 512 << 10
};

struct member {
    struct team *team;
    pthread_t thread;
    struct player player;
};

/* Where the threads wait for each other, and perhaps for a cue. Each posts and takes one. */
struct gate {
    sem_t reached, open;
};

struct team {
    const struct plan *plan;
    struct barrier *barrier; /* or NULL */
    FILE *step_times;        /* or NULL */
    struct member *members;
    size_t thread_count;
    struct gate joined, restarted;
    atomic_int start_error; /* the first reason not to play */
    atomic_uint *finishers; /* of each step; NULL unless progress is shown */
};

/* What stops one client from joining tends to stop thousands, so only the first is told. */
static void call_off(struct team *team, int error)
{
    int none = 0;
    if (!atomic_compare_exchange_strong(&team->start_error, &none, error))
        return;
    const char *remedy = "; raise the hard limit (ulimit -Hn), or run fewer --clients a process";
    dio_log("%s%s", dio_error_text(), error == -EMFILE ? remedy : "");
}

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0 && errno == EINTR)
        continue;
}

/* Lines come in order, because whoever prints one has yet to finish the next step. */
static void count_finisher(struct team *team, uint64_t step)
{
    if (team->finishers && ++team->finishers[step - 1] == team->plan->clients) {
        printf("step %" PRIu64 "\n", step);
        fflush(stdout);
    }
}

static double seconds_between(uint64_t start_ns, uint64_t end_ns)
{
    return (double)(end_ns - start_ns) / (double)DIO_SECOND_NS;
}

/* The step, then the barrier. One call prints the row, so that threads do not mix theirs. */
static void play_step(struct team *team, struct player *player, uint64_t step)
{
    double start_s = dio_unix_time_s();
    const struct player before = *player;
    player_step(player, step);
    uint64_t communicate_ns = player->communicate_ns;
    if (team->barrier && !player->failed)
        player_meet(player, team->barrier);
    if (!team->step_times)
        return;
    double compute_s = team->plan->spin
                           ? seconds_between(before.compute_cpu_ns, player->compute_cpu_ns)
                           : seconds_between(before.compute_ns, player->compute_ns);
    fprintf(team->step_times, "%" PRIu64 ",%" PRIu64 ",%.6f,%.9f,%.9f,%.9f,%.9f,%.6f\n",
            player->rank, step, start_s, compute_s,
            seconds_between(before.communicate_ns, communicate_ns),
            seconds_between(before.output_ns, player->output_ns),
            seconds_between(communicate_ns, player->communicate_ns), dio_unix_time_s());
}

static void play_steps(struct team *team, struct player *player)
{
    for (uint64_t step = 1; step <= team->plan->steps; step++) {
        play_step(team, player, step);
        if (player->failed)
            break;
        count_finisher(team, step);
    }
    if (team->barrier)
        barrier_leave(team->barrier);
}

static void pass(struct gate *gate)
{
    sem_post(&gate->reached);
    await(&gate->open);
}

static void restart(struct team *team, struct player *player)
{
    if (!team->start_error)
        player_restart(player);
    if (player->failed) /* which it has told */
        team->start_error = -EIO;
    pass(&team->restarted);
}

static void *run_member(void *argument)
{
    struct member *member = argument;
    struct team *team = member->team;
    int error = player_join(&member->player);
    if (error)
        call_off(team, error);
    pass(&team->joined);
    if (team->plan->restart)
        restart(team, &member->player);
    if (error)
        return NULL;
    if (!team->start_error)
        play_steps(team, &member->player);
    player_leave(&member->player);
    return NULL;
}

static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static void start_threads(struct team *team, const struct contents *contents)
{
    const struct plan *plan = team->plan;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    while (team->thread_count < plan->clients && !team->start_error) {
        struct member *member = &team->members[team->thread_count];
        member->team = team;
        member->player = (struct player){plan, contents, plan->first_rank + team->thread_count};
        errno = pthread_create(&member->thread, &attributes, run_member, member);
        if (errno)
            call_off(team, dio_fail_errno("cannot start a thread for every client"));
        else
            team->thread_count++;
    }
    pthread_attr_destroy(&attributes);
}

/* The clients of a local server fault their buffers in after dart_init. That is start-up, and no
 * cost of the first steps. */
static void wait_until_idle(void)
{
    const uint64_t interval_ns = 10 * DIO_MILLISECOND_NS;
    uint64_t deadline_ns = dio_now_ns() + 10 * DIO_SECOND_NS;
    clock_t before;
    do {
        before = clock();
        dio_sleep_until(dio_now_ns() + interval_ns);
    } while (clock() - before > CLOCKS_PER_SEC / 1000 && dio_now_ns() < deadline_ns);
}

static void wait_for_cue(struct team *team, const char *news)
{
    wait_until_idle();
    puts(news);
    fflush(stdout);
    int letter;
    while ((letter = getchar()) != '\n' && letter != EOF)
        continue;
    if (letter == EOF)
        call_off(team, dio_fail(-EPIPE, "stdin ended before the line that starts the steps"));
}

/* With `news`, prints that and waits for a cue. */
static void open_gate(struct team *team, struct gate *gate, const char *news)
{
    for (size_t i = 0; i < team->thread_count; i++)
        await(&gate->reached);
    if (news && !team->start_error)
        wait_for_cue(team, news);
    for (size_t i = 0; i < team->thread_count; i++)
        sem_post(&gate->open);
}

static void run_threads(struct team *team, bool on_cue)
{
    open_gate(team, &team->joined, on_cue ? "ready" : NULL);
    if (team->plan->restart)
        open_gate(team, &team->restarted, on_cue ? "restarted" : NULL);
    for (size_t i = 0; i < team->thread_count; i++)
        pthread_join(team->members[i].thread, NULL);
}

static int report(const struct team *team, FILE *csv)
{
    if (team->start_error)
        return team->start_error == -EINVAL ? 2 : 1; /* dart_init is what checks --options */
    bool failed = false;
    if (csv)
        player_print_header(csv);
    for (size_t i = 0; i < team->thread_count; i++) {
        failed |= team->members[i].player.failed;
        if (csv)
            player_print_row(&team->members[i].player, csv);
    }
    return failed;
}

int team_play(const struct plan *plan, const struct contents *contents, struct team_options options)
{
    struct team team = {
        .plan = plan,
        .barrier = options.barrier,
        .step_times = options.step_times,
        .members = calloc(plan->clients, sizeof *team.members),
        .finishers = options.show_progress ? calloc(plan->steps, sizeof *team.finishers) : NULL,
    };
    if (!team.members || (options.show_progress && !team.finishers))
        call_off(&team, dio_fail(-ENOMEM, "out of memory"));
    sem_t *semaphores[] = {&team.joined.reached, &team.joined.open, &team.restarted.reached,
                           &team.restarted.open};
    for (size_t i = 0; i < DIO_COUNT(semaphores); i++)
        sem_init(semaphores[i], 0, 0);
    raise_descriptor_limit();
    if (options.step_times)
        fputs("rank,step,start_s,compute_s,communicate_s,output_s,barrier_s,end_s\n",
              options.step_times);

    start_threads(&team, contents);
    run_threads(&team, options.wait_for_start);
    int status = report(&team, options.csv);

    for (size_t i = 0; i < DIO_COUNT(semaphores); i++)
        sem_destroy(semaphores[i]);
    free(team.finishers);
    free(team.members);
    return status;
}
