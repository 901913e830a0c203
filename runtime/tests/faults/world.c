/* One run: a random installation, a random series of faults, and then peace. */
#include "world.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct world world;
struct tally tally;
bool tracing;

void trace(const char *where, const char *what, struct dio_stream_id stream, int64_t detail)
{
    if (tracing)
        printf("%8.3f %-8s %-14s %" PRIu64 ".%" PRIu64 " epoch %u (%" PRId64 ")\n",
               (double)world.now_ns / 1e9, where, what, stream.client, stream.serial + 3,
               stream.epoch, detail);
}

void violation(const char *what)
{
    printf("seed %" PRIu64 ", at %.3f s: %s\nrun it alone with: fault-driver 1 %" PRIu64 "\n",
           world.seed, (double)world.now_ns / 1e9, what, world.seed);
    fflush(stdout);
    _Exit(1);
}

uint64_t random_below(uint64_t limit)
{
    uint64_t splitmix = world.random_state += 0x9e3779b97f4a7c15U;
    splitmix = (splitmix ^ (splitmix >> 30)) * 0xbf58476d1ce4e5b9U;
    splitmix = (splitmix ^ (splitmix >> 27)) * 0x94d049bb133111ebU;
    return ((splitmix ^ (splitmix >> 31)) >> 32) * limit >> 32;
}

bool one_in(uint64_t n)
{
    return random_below(n) == 0;
}

bool take_fault(int *pending)
{
    bool strikes = *pending > 0;
    *pending -= strikes;
    return strikes;
}

bool is_awake(const struct life *life)
{
    return life->running && world.now_ns >= life->resumes_ns;
}

static struct dio_throttle random_throttle(void)
{
    struct dio_throttle throttle = {.max_pulls = 1 + (uint32_t)random_below(SLOTS_MAX)};
    throttle.phase_aware = one_in(2);
    throttle.max_defer_ns =
        one_in(4) ? TIMEOUT_NS + DIO_SECOND_NS : random_below(200) * DIO_MILLISECOND_NS;
    return throttle;
}

static void build(uint64_t seed)
{
    world = (struct world){.seed = seed, .random_state = seed * 0x2545f4914f6cdd1dU};
    world.client_count = 1 + random_below(CLIENTS_MAX);
    world.server_count = 1 + random_below(SERVERS_MAX);
    world.has_receiver = world.receiver.running = one_in(2);
    world.server_config = (struct dio_server_config){.block_bytes = BLOCK_BYTES, .uplinks = 1};
    world.server_config.buffers = 1 + (uint32_t)random_below(SLOTS_MAX);
    world.server_config.link_min_bytes = (uint32_t)random_below(5) * BLOCK_BYTES;
    world.server_config.throttle = random_throttle();
    world.server_config.policy = (enum dio_policy)random_below(DIO_POLICY_COUNT);
    for (size_t i = 0; i < world.server_count; i++) {
        struct staging *staging = &world.stagings[i];
        staging->life.running = true;
        staging->storage = &world.storages[world.has_receiver ? 0 : i];
        staging->storage->life = world.has_receiver ? &world.receiver : &staging->life;
    }
    for (size_t i = 0; i < world.client_count; i++)
        application_start(&world.applications[i], (int)i);
    disk_format();
    checker_reset();
}

static void kill_destinations(void)
{
    if (world.has_receiver) {
        storage_kill(&world.storages[0]);
        world.receiver.resumes_ns = world.now_ns + random_below(200) * DIO_MILLISECOND_NS;
    }
    for (size_t i = 0; i < world.server_count && !world.has_receiver; i++)
        staging_kill(&world.stagings[i]);
}

/* Long enough for the others to give up on the process, and mostly too short for a timeout. */
static uint64_t stop(struct life *life)
{
    if (one_in(4)) {
        world.long_outage = true;
        life->resumes_ns = world.now_ns + TIMEOUT_NS + random_below(2000) * DIO_MILLISECOND_NS;
        return 2 * TIMEOUT_NS;
    }
    life->resumes_ns =
        world.now_ns + TIMEOUT_NS / 2 + (one_in(2) ? 1500 : 1100) * DIO_MILLISECOND_NS;
    return TIMEOUT_NS;
}

static void upset_client(struct application *application)
{
    if (one_in(10)) {
        application_kill(application);
    } else if (application->connection) {
        application->connection->broken = true;
        pipe_clear(one_in(2) ? &application->connection->up : &application->connection->down);
    }
}

static void upset_server(struct staging *staging)
{
    if (one_in(2) || !staging->core) {
        staging_kill(staging);
    } else if (one_in(4)) {
        dio_server_set_throttle(staging->core, random_throttle());
    } else if (one_in(2)) {
        dio_server_shed(staging->core, 1,
                        (char[]){(char)('0' + random_below(world.server_count)), 0});
    } else {
        staging->draining = true;
        contact_remove(staging);
        dio_server_drain(staging->core, world.now_ns);
    }
}

/* Returns how long the next fault should wait at least. */
static uint64_t strike(void)
{
    struct staging *staging = &world.stagings[random_below(world.server_count)];
    struct application *application = &world.applications[random_below(world.client_count)];
    switch (random_below(12)) {
    case 0:
    case 1:
        upset_server(staging);
        break;
    case 2:
        kill_destinations();
        break;
    case 3:
    case 4:
        kill_destinations();
        disk_lose_power();
        checker_inspect_disk();
        break;
    case 5:
        upset_client(application);
        break;
    case 6:
        if (staging->uplink && world.has_receiver && one_in(3))
            pipe_push(&staging->uplink->up,
                      &(struct dio_message){DIO_LEAVE, .leave.closing = true});
        else if (staging->uplink)
            staging->uplink->broken = true;
        break;
    case 7:
        ++*(one_in(2) ? &world.corruptions : one_in(6) ? &world.failed_syncs : &world.failed_pulls);
        break;
    case 8:
        world.stalled_pulls = 1;
        return 2 * DIO_SECOND_NS;
    case 9:
        return stop(one_in(2) ? &application->life : staging->storage->life);
    default:
        return stop(&staging->life);
    }
    return 0;
}

static bool applications_are_done(void)
{
    for (size_t i = 0; i < world.client_count; i++) {
        if (!application_is_done(&world.applications[i]))
            return false;
    }
    return true;
}

/* Time passes quickly when nothing else does. Returns whether anything moved. */
static bool step(void)
{
    bool moved = false;
    for (size_t i = 0; i < world.client_count; i++)
        moved |= application_step(&world.applications[i]);
    for (size_t i = 0; i < world.server_count; i++) {
        moved |= staging_step(&world.stagings[i]);
        if (world.storages[i].life)
            moved |= storage_step(&world.storages[i]);
    }
    world.now_ns += (moved ? 1 : 15) * DIO_MILLISECOND_NS;
    return moved;
}

/* The destination, or the servers too, go down for good: every wait must end all the same. */
static void black_out(void)
{
    world.blackout = true;
    bool hung = one_in(2);
    if (!hung)
        kill_destinations();
    world.storage_crashed = true;
    for (size_t i = 0; i < world.server_count; i++)
        world.stagings[i].storage->life->running = false;
}

static void run_applications(void)
{
    uint64_t faults_left = random_below(12), steps_per_fault = 10 + random_below(120);
    bool ends_in_blackout = one_in(25);
    uint64_t calm_until_ns = 0;
    while (!applications_are_done()) {
        require(world.now_ns < world.returned_ns + 5 * TIMEOUT_NS, "no hangs: a wait never ends");
        if (!step() || world.now_ns < calm_until_ns || !one_in(steps_per_fault))
            continue;
        if (faults_left > 0) {
            faults_left--;
            tally.faults++;
            world.returned_ns = world.now_ns;
            calm_until_ns = world.now_ns + strike();
        } else if (ends_in_blackout && !world.blackout) {
            black_out();
        }
    }
}

static void tear_down(void)
{
    for (size_t i = 0; i < world.client_count; i++)
        application_kill(&world.applications[i]);
    for (size_t i = 0; i < world.server_count; i++) {
        staging_kill(&world.stagings[i]);
        storage_kill(&world.storages[i]);
    }
    for (struct connection *each; (each = world.connections); free(each)) {
        world.connections = each->next;
        pipe_clear(&each->down);
        pipe_clear(&each->up);
    }
    for (struct uplink *each; (each = world.uplinks); free(each)) {
        world.uplinks = each->next;
        pipe_clear(&each->unsent);
        pipe_clear(&each->down);
        pipe_clear(&each->up);
    }
}

void world_run(uint64_t seed)
{
    build(seed);
    run_applications();
    /* Time for stopped processes to wake, and for what they leave to expire. */
    for (uint64_t end_ns = world.now_ns + 5 * TIMEOUT_NS; world.now_ns < end_ns;) {
        if (!step())
            world.now_ns += 80 * DIO_MILLISECOND_NS;
    }
    checker_conclude();
    group_conclude();
    tear_down();
}
