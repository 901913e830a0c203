/* The application that every contender serves, and the clock that times them all. */
#include "application.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/system.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define FOLLOWED_PAUSE_NS (50 * DIO_MILLISECOND_NS)

/* Shared by all processes. A pass lasts from its first client's start to its last one's end. */
struct track {
    pthread_barrier_t barrier;
    struct lap {
        uint64_t start_ns, end_ns;
    } laps[]; /* by rank */
};

struct process {
    const struct job *job;
    struct track *track;
    uint8_t *source, *copy;
    struct plate plate;
    struct footprint before_joining;
};

struct runner {
    struct client client;
    struct process *process;
    uint64_t rank;
    pthread_t thread;
};

static void put(struct client *client, uint64_t file, const uint8_t *bytes)
{
    client->job->contender->put(client, file, bytes);
    client->undelivered++;
}

static void drain(struct client *client)
{
    if (client->job->contender->drain && client->undelivered > 0)
        client->job->contender->drain(client);
    client->undelivered = 0;
}

/* A virtual machine may give free memory back to its host. To get it again makes a write() into the
 * page cache four times as costly, which no real node would. */
static void warm_free_memory(const struct job *job, uint64_t files)
{
    uint64_t size_bytes = (files + 1) * job->file_bytes;
    if (job->directory)
        dio_payload_unmap(warm_memory(size_bytes), size_bytes);
}

/* The source is rewritten before each of the two, so both find the caches in the same state. */
static void step_beside_memcpy(struct runner *runner, uint64_t file)
{
    const struct process *process = runner->process;
    uint64_t size_bytes = process->job->file_bytes;
    warm_free_memory(process->job, 1);
    payload_fill(process->source, file, size_bytes);
    uint64_t start_ns = dio_now_ns();
    memcpy(process->copy, process->source, size_bytes);
    report_time("memcpy_s", dio_now_ns() - start_ns);

    payload_fill(process->source, file, size_bytes);
    start_ns = dio_now_ns();
    put(&runner->client, file, process->source);
    report_time("blocked_s", dio_now_ns() - start_ns);
    drain(&runner->client); /* or the transfer would slow the next memcpy, and flatter the ratio */
}

/* The same work twice. Only neighbours in time compare: a shared machine's speed drifts by more
 * than a checkpoint costs. */
static void step_beside_computation(struct runner *runner, uint64_t file)
{
    struct process *process = runner->process;
    const struct job *job = process->job;
    warm_free_memory(job, 1);
    uint64_t start_ns = dio_now_ns();
    payload_fill(process->source, file, job->file_bytes);
    plate_sweep(&process->plate, job->sweeps);
    report_time("without_s", dio_now_ns() - start_ns);

    start_ns = dio_now_ns();
    payload_fill(process->source, file, job->file_bytes);
    put(&runner->client, file, process->source);
    plate_sweep(&process->plate, job->sweeps);
    drain(&runner->client);
    report_time("with_s", dio_now_ns() - start_ns);
}

static void step_costed(struct runner *runner, uint64_t file)
{
    const struct process *process = runner->process;
    payload_fill(process->source, file, process->job->file_bytes);
    warm_free_memory(process->job, 1);
    double before_s = processor_time_s(process->job);
    put(&runner->client, file, process->source);
    drain(&runner->client);
    report("processor_s", processor_time_s(process->job) - before_s);
}

/* The pause lets the peer go back to waiting, and anything left of the last step end. */
static void step_followed(struct runner *runner, uint64_t file)
{
    const struct process *process = runner->process;
    struct client *client = &runner->client;
    dio_sleep_until(dio_now_ns() + FOLLOWED_PAUSE_NS);
    warm_free_memory(process->job, 1);
    payload_fill(process->source, file, process->job->file_bytes);
    uint64_t start_ns = dio_now_ns();
    put(client, file, process->source);
    drain(client);
    report_time("since_open_s", client->received_ns - start_ns);
    report_time("since_close_s", client->received_ns - client->closing_ns);
}

static void step(struct runner *runner, uint64_t file)
{
    const struct process *process = runner->process;
    if (process->job->beside_memcpy)
        step_beside_memcpy(runner, file);
    else if (process->job->costed)
        step_costed(runner, file);
    else if (process->job->followed)
        step_followed(runner, file);
    else if (process->job->sweeps > 0)
        step_beside_computation(runner, file);
    else
        put(&runner->client, file, process->source + payload_start(file));
}

static void report_pass(const struct process *process)
{
    struct lap whole = {DIO_NEVER, 0};
    for (uint64_t rank = 0; rank < process->job->clients; rank++) {
        whole.start_ns = dio_min(whole.start_ns, process->track->laps[rank].start_ns);
        whole.end_ns = dio_max(whole.end_ns, process->track->laps[rank].end_ns);
    }
    report_time("pass_s", whole.end_ns - whole.start_ns);
}

static void run_pass(struct runner *runner, uint64_t pass)
{
    const struct job *job = runner->client.job;
    struct track *track = runner->process->track;
    uint64_t first_file = (pass * job->clients + runner->rank) * job->steps;
    if (runner->rank == 0 && job->clients > 1)
        warm_free_memory(job, job->clients * job->steps);
    pthread_barrier_wait(&track->barrier);
    track->laps[runner->rank].start_ns = dio_now_ns();
    for (uint64_t file = first_file; file < first_file + job->steps; file++)
        step(runner, file);
    drain(&runner->client);
    track->laps[runner->rank].end_ns = dio_now_ns();
    pthread_barrier_wait(&track->barrier);
    if (runner->rank == 0)
        report_pass(runner->process);
}

static void *run_client(void *argument)
{
    struct runner *runner = argument;
    const struct job *job = runner->client.job;
    uint64_t start_ns = dio_now_ns();
    if (job->contender->join)
        job->contender->join(&runner->client);
    if (job->clients == 1)
        report_time("join_s", dio_now_ns() - start_ns);
    for (uint64_t pass = 0; pass < job->passes; pass++)
        run_pass(runner, pass);
    if (job->idle_ns > 0)
        report_idle_load(job);
    if (job->clients == 1)
        report_growth_since(runner->process->before_joining);
    if (job->contender->leave)
        job->contender->leave(&runner->client);
    return NULL;
}

/* Threads that a contender starts inherit this. */
static void confine_to(uint64_t cpu)
{
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    require(sched_setaffinity(0, sizeof only, &only) == 0, "--cpu");
}

static void prepare(struct process *process)
{
    const struct job *job = process->job;
    if (job->cpu < CPU_SETSIZE)
        confine_to(job->cpu);
    process->source = warm_memory(payload_span_bytes(job));
    payload_fill(process->source, 0, payload_span_bytes(job));
    if (job->beside_memcpy)
        process->copy = memcpy(warm_memory(job->file_bytes), process->source, job->file_bytes);
    if (job->sweeps > 0)
        process->plate = plate_create(job->file_bytes);
    process->before_joining = footprint_now();
}

/* The first client has the main thread: stdio is quicker in a process that has no other. */
static void run_process(struct process *process, uint64_t index, int link)
{
    uint64_t count = process->job->clients / process->job->processes;
    struct runner *runners = dio_must_allocate(count * sizeof *runners);
    prepare(process);
    for (uint64_t i = 0; i < count; i++) {
        runners[i] = (struct runner){{process->job, link}, process, index * count + i};
        if (i > 0 && dio_thread_start(&runners[i].thread, "client", run_client, &runners[i]) != 0)
            dio_die(1);
    }
    run_client(&runners[0]);
    for (uint64_t i = 1; i < count; i++)
        pthread_join(runners[i].thread, NULL);
    free(runners);
}

static struct track *create_track(uint64_t clients)
{
    struct track *track = mmap(NULL, sizeof *track + clients * sizeof(struct lap),
                               PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(track != MAP_FAILED, "mmap");
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&track->barrier, &shared, (unsigned)clients);
    return track;
}

void application_run(const struct job *job)
{
    struct process process = {job, create_track(job->clients)};
    int link[2];
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, link) == 0, "socketpair");
    if (job->contender->peer && fork_dependant() == 0) {
        job->contender->peer(job, link[1]);
        exit(0);
    }
    for (uint64_t index = 0; index < job->processes; index++) {
        if (fork_dependant() == 0) {
            run_process(&process, index, link[0]);
            exit(0);
        }
    }
    await_children();
    if (job->directory && job->contender->verify && !job->unverified)
        job->contender->verify(job);
}
