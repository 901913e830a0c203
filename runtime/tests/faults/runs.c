/*
 * A program that is launched again and again. Its ranks restart from the latest step or an earlier
 * one, or start over; they write a few steps, and crash or end. Now and then a rival run tries to
 * start beside it.
 */
#include "steps.h"

#include "core/lease.h"

#include <inttypes.h>
#include <string.h>

#define RECOVERY_NS (3 * DIO_SECOND_NS) /* for a rank to find a server again */

enum {
    RIVAL = RANKS_MAX,  /* its application */
    PART_BYTES_MIN = 8, /* so that no two are alike */
};

/* In the order in which a rank goes through them. */
enum stage {
    ASKING_FOR_LATEST,
    READING,
    AT_BARRIER,
    CLAIMING,
    JOINING,
    WRITING,
    FINALIZING,
    FINALIZED,
};

struct rank {
    enum stage stage;
    size_t turn; /* the next */
    uint64_t busy_until_ns;
    struct dio_part_history parts;
};

static struct job {
    struct launch launches[LAUNCHES_MAX], *launch; /* the last one that has started */
    size_t launch_count, launches_left;
    bool is_large, is_running, is_audit;
    uint64_t next_launch_ns, started_ns;

    /* Of that launch. */
    struct rank ranks[APPLICATIONS];
    struct dio_read restart; /* the first answer, once it is finished */
    const struct launch *restart_author;
    uint64_t steps_per_crash;
    bool is_in_step; /* it begins a checkpoint only when all ranks have finished the last */
    bool is_done_for, expects_rival;
} job;

static struct rank *rank_of(const struct application *application)
{
    return &job.ranks[application - world.applications];
}

static bool is_rival(const struct application *application)
{
    return application == &world.applications[RIVAL];
}

static bool is_follower(const struct application *application)
{
    return application == &world.applications[FOLLOWER];
}

static bool all_have_reached(enum stage stage)
{
    uint32_t rank = 0;
    while (rank < job.launch->ranks && job.ranks[rank].stage >= stage)
        rank++;
    return rank == job.launch->ranks;
}

/* Launches. */

/* Mostly upwards, but now and then it goes back, above all to the step that is being pruned. */
static uint64_t step_after(uint64_t step)
{
    if (job.is_audit || !one_in(4))
        return step + 1;
    return one_in(2) ? step - dio_min(step, world.store_config.keep_steps) : random_below(step + 3);
}

static void plan_steps(struct launch *launch, uint64_t step)
{
    launch->turns = job.is_audit ? world.store_config.keep_steps + 1 : 1 + random_below(TURNS_MAX);
    for (size_t turn = 0; turn < launch->turns; turn++, step = step_after(step))
        launch->steps[turn] = step;
}

static uint32_t random_size(void)
{
    return (uint32_t)(job.is_large && !one_in(4) ? RANKS_MAX - random_below(2)
                                                 : 1 + random_below(3));
}

static void launch(void)
{
    struct launch *launch = job.launch = &job.launches[job.launch_count];
    bool keeps_size = job.launch_count > 0 && !one_in(3);
    *launch = (struct launch){job.launch_count++, .asked_ns = DIO_NEVER, .ended_ns = DIO_NEVER};
    launch->ranks = keeps_size ? launch[-1].ranks : random_size();
    launch->at_most = job.is_audit || !one_in(4) ? UINT64_MAX : random_below(steps_end() + 1);
    job.is_running = true;
    world.may_lose_run = false;
    job.is_done_for = false;
    job.started_ns = world.returned_ns = now_ns;
    job.restart = (struct dio_read){0};
    job.restart_author = NULL;
    job.steps_per_crash = job.is_audit || one_in(3) ? 0 : launch->ranks * (20 + random_below(300));
    job.is_in_step = job.is_audit || one_in(3);
    job.expects_rival = !job.is_audit && one_in(4);
    trace("job", "launch %zu has %u ranks", launch->index, launch->ranks);
    struct dio_client_config identity = {.run = random_u64(), .ranks = launch->ranks};
    for (; identity.rank < launch->ranks; identity.rank++) {
        job.ranks[identity.rank] =
            (struct rank){.busy_until_ns = now_ns + random_ns(one_in(4) ? 200 : 10)};
        dio_part_history_init(&job.ranks[identity.rank].parts);
        application_start(&world.applications[identity.rank], identity);
    }
}

static void end_launch(void)
{
    for (size_t i = 0; i <= RIVAL; i++)
        application_kill(&world.applications[i]);
    job.launch->ended_ns = now_ns;
    job.is_running = false;
    job.next_launch_ns = now_ns + (one_in(6) ? random_ns(30000) : random_ns(10));
    world.returned_ns = now_ns;
}

static void launch_rival(void)
{
    trace("job", "a rival starts");
    job.expects_rival = false;
    job.ranks[RIVAL] = (struct rank){CLAIMING};
    application_start(&world.applications[RIVAL],
                      (struct dio_client_config){.run = random_u64(), .ranks = 1});
}

static bool all_have_finished(size_t turns)
{
    for (uint32_t rank = 0; rank < job.launch->ranks; rank++) {
        size_t finished =
            job.ranks[rank].turn - dio_client_unfinished_streams(world.applications[rank].core);
        if (job.ranks[rank].stage < WRITING || finished < turns)
            return false;
    }
    return true;
}

/* The run stays alive until its rival has had an answer. */
static bool has_finished(void)
{
    return all_have_finished(job.launch->turns) && job.ranks[0].stage == FINALIZED &&
           !world.applications[RIVAL].core;
}

static bool step(void)
{
    /* The store cannot tell a run that is cut off from one that has died. */
    world.may_lose_run |= world.applications[RIVAL].core &&
                          now_ns < dio_max(world.calm_ns, world.hung_up_ns) + RECOVERY_NS;
    if (job.is_running && (job.is_done_for || has_finished())) {
        require(!job.is_audit || !job.is_done_for, "a run fails in peace");
        end_launch();
    } else if (job.is_running && job.expects_rival && all_have_reached(WRITING) && one_in(20)) {
        launch_rival();
    } else if (!job.is_running && job.launches_left > 0 && now_ns >= job.next_launch_ns) {
        job.launches_left--;
        launch();
    }
    follower_tend(job.is_running || job.launches_left > 0);
    return job.is_running || job.launches_left > 0;
}

static void crash(struct application *application)
{
    if (is_follower(application)) {
        follower_crash();
        return;
    }
    trace("job", "crashes");
    job.is_done_for = true;
}

/* Answers. */

/* The last run's commits or its pruning have taken the step away, and the rank has been told. */
static void fail_restart(void)
{
    tally.restarts_failed++;
    job.is_done_for = true;
}

static void hear_latest(struct rank *rank, const struct reader *reader)
{
    const struct dio_read *read = &reader->read, *first = &job.restart;
    trace("job", "the latest step is %" PRId64,
          read->error ? read->error : (int64_t)read->answer.step);
    if (read->error == -ESTALE && steps_changed_since(job.launch->asked_ns)) {
        fail_restart();
        return;
    }
    steps_judge_latest(job.launch, reader);
    if (first->stage != DIO_READ_FINISHED) {
        job.restart = *read;
        bool starts_over = read->error || one_in(5);
        plan_steps(job.launch, job.is_audit  ? steps_end()
                               : starts_over ? random_below(2)
                                             : read->answer.step + 1);
    }
    bool agrees = read->error == first->error &&
                  (read->error || (read->answer.step == first->answer.step &&
                                   read->answer.writers == first->answer.writers));
    /* The first answer is kept only as long as the lease of the daemon that gave it. */
    require(agrees || world.lease_lost_ns > job.launch->asked_ns,
            "the latest step: the ranks of a restart disagree");
    tally.disagreements += !agrees;
    job.is_done_for |= !agrees;
    rank->stage = read->error ? AT_BARRIER : READING;
}

static void hear_bytes(struct rank *rank, const struct reader *reader)
{
    const struct launch *author =
        steps_judge_read(job.restart.answer.step, (uint32_t)reader->file, reader);
    rank->stage = AT_BARRIER;
    if (!author) {
        fail_restart();
        return;
    }
    require(!job.restart_author || job.restart_author == author,
            "the latest step: the ranks read the parts of different runs");
    job.restart_author = author;
}

static void hear_as_rival(struct application *application, const struct reader *reader)
{
    int error = reader->read.error;
    require(error == -EBUSY || (error == 0 && world.may_lose_run),
            "one run at a time: a rival is not refused (%s)", strerror(-error));
    tally.rivals_refused += error == -EBUSY;
    tally.rivals_admitted += error == 0;
    application_kill(application);
    job.is_done_for |= error == 0;
}

static void hear_join(struct rank *rank, const struct reader *reader)
{
    int error = reader->read.error;
    require(error == 0 || error == -EBUSY, "one run at a time: a run cannot join: %s (%s)",
            reader->reason, strerror(-error));
    if (error) {
        /* A daemon that stands still cannot show that the last run's clients have gone. */
        require(job.started_ns < world.calm_ns + RECOVERY_NS,
                "one run at a time: a relaunch is refused: %s", reader->reason);
        tally.relaunches_refused++;
        job.is_done_for = true;
        return;
    }
    tally.relaunches_delayed += now_ns - reader->started_ns > DIO_LEASE_RENEWAL_NS;
    rank->stage = WRITING;
}

static void answered(struct application *application, struct reader *reader)
{
    struct rank *rank = rank_of(application);
    if (is_follower(application)) {
        follower_hear(reader, job.launch);
    } else if (rank->stage == FINALIZING) {
        rank->stage = FINALIZED;
    } else if (checker_excuses(reader) || (reader->read.error == -EIO && disk.has_failed_sync)) {
        job.is_done_for = true;
    } else if (rank->stage == ASKING_FOR_LATEST) {
        hear_latest(rank, reader);
    } else if (rank->stage == READING) {
        hear_bytes(rank, reader);
    } else if (rank->stage == CLAIMING) {
        require(reader->read.error == 0, "a rank is refused its claim: %s", reader->reason);
        rank->stage = JOINING;
    } else if (is_rival(application)) {
        hear_as_rival(application, reader);
    } else {
        hear_join(rank, reader);
    }
}

/* A rank's steps. */

static void ask(struct application *application, struct dio_read read)
{
    reader_start(application, &application->readers[0], read);
}

static void read_part(struct application *application)
{
    uint32_t part = application->config.rank % job.restart.answer.writers;
    struct part_name name = part_name(job.restart.answer.step, part);
    const struct inode *inode = disk_find(name.text, false);
    application->readers[0].file = part;
    ask(application, (struct dio_read){DIO_FETCH_BYTES, name.text,
                                       .size_bytes = inode ? inode->cached.size : 1});
}

static bool begin_part(struct application *application, struct rank *rank)
{
    const struct dio_client_config *config = &application->config;
    if (job.is_in_step && !all_have_finished(rank->turn))
        return false;
    uint64_t step = job.launch->steps[rank->turn];
    struct thread *thread = &application->threads[0];
    *thread = (struct thread){.file = rank->turn++, .size_min = PART_BYTES_MIN};
    writer_open(application, thread, part_name(step, config->rank).text);
    dio_client_make_part(thread->stream,
                         (struct dio_writer){config->run, config->rank, config->ranks});
    dio_part_history_add(&rank->parts, thread->stream, step);
    return true;
}

/* Its connection stays until all ranks have ended. */
static bool finalize(struct application *application, struct rank *rank)
{
    if (application->config.rank > 0 || rank->stage != WRITING ||
        dio_client_unfinished_streams(application->core) > 0)
        return false;
    rank->stage = FINALIZING;
    job.launch->has_finalized = true;
    ask(application,
        (struct dio_read){DIO_FETCH_END_RUN, SERIES, .at_most = rank->parts.settled_end});
    return true;
}

static bool advance(struct application *application, struct rank *rank)
{
    uint64_t first_step = job.launch->steps[0];
    switch (rank->stage) {
    case ASKING_FOR_LATEST:
        job.launch->asked_ns = dio_min(job.launch->asked_ns, now_ns);
        ask(application, (struct dio_read){DIO_FETCH_LATEST_STEP, SERIES,
                                           .at_most = job.launch->at_most, .is_agreed = true});
        return true;
    case READING:
        read_part(application);
        return true;
    case AT_BARRIER:
        rank->stage = all_have_reached(AT_BARRIER) ? CLAIMING : AT_BARRIER;
        return rank->stage == CLAIMING;
    case CLAIMING:
        ask(application, (struct dio_read){DIO_FETCH_CLAIM,
                                           part_name(first_step, application->config.rank).text});
        return true;
    case JOINING:
        ask(application, (struct dio_read){DIO_FETCH_JOIN_RUN, SERIES, .at_most = first_step});
        return true;
    default:
        return rank->turn < job.launch->turns ? begin_part(application, rank)
                                              : finalize(application, rank);
    }
}

static bool step_application(struct application *application)
{
    struct rank *rank = rank_of(application);
    struct reader *reader = &application->readers[0];
    struct thread *thread = &application->threads[0];
    if (is_follower(application))
        return follower_step();
    if (now_ns < rank->busy_until_ns || job.is_done_for)
        return now_ns < rank->busy_until_ns;
    if (job.steps_per_crash && dio_client_unfinished_streams(application->core) > 0 &&
        one_in(job.steps_per_crash))
        crash(application);
    return reader->reading  ? reader_step(application, reader)
           : thread->stream ? writer_step(application, thread)
                            : advance(application, rank);
}

static void closed(struct application *application, const struct thread *thread, uint64_t ticket)
{
    steps_closed(job.launch, thread->file, application->config.rank, ticket, &thread->contents);
    if (one_in(3)) /* it computes */
        rank_of(application)->busy_until_ns = now_ns + random_ns(100);
}

static void committed(struct application *application, const struct dio_outcome *outcome)
{
    steps_committed(job.launch, application->config.rank, outcome->ticket);
}

/* The whole. */

static void start(void)
{
    memset(&job, 0, sizeof job);
    job.launches_left = 2 + random_below(LAUNCHES_MAX - 2);
    job.is_large = one_in(4);
    steps_reset();
    follower_reset(one_in(2));
}

static void start_audit(void)
{
    job.is_audit = true;
    job.launches_left = 1;
}

static void conclude(void)
{
    steps_conclude(job.launch);
}

const struct program checkpoints = {
    .writes_per_stream = 2,
    .streams_per_abort = 50,
    .start = start,
    .step = step,
    .crash = crash,
    .start_audit = start_audit,
    .conclude = conclude,
    .step_application = step_application,
    .closed = closed,
    .committed = committed,
    .answered = answered,
    .inspect_disk = steps_inspect_disk,
};
