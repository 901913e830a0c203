/* One run: a random installation, a random series of faults, and then peace. */
#include "world.h"

#include <stdlib.h>

#define DEFAULT_TIMEOUT_NS (60 * DIO_SECOND_NS)
#define SHORT_TIMEOUT_NS (8 * DIO_SECOND_NS)

enum {
    SEGMENTS_TO_COMPACT = 256 /* however small they are */
};

struct world world;
struct tally tally;

bool is_awake(const struct life *life)
{
    return life->running && now_ns >= life->resumes_ns;
}

struct dio_throttle random_throttle(void)
{
    struct dio_throttle throttle = {.max_pulls = 1 + (uint32_t)random_below(SLOTS_MAX)};
    throttle.phase_aware = one_in(2);
    /* With a local server, each filling of a tiny bounce buffer would wait that long. */
    throttle.max_defer_ns =
        !world.is_local && one_in(4) ? world.timeout_ns + DIO_SECOND_NS : random_ns(200);
    return throttle;
}

void node_boot(struct node *node)
{
    node->boot_id = random_u64();
    node->uptime_ns = random_ns(DAY_MS);
}

static void build_nodes(void)
{
    world.node_count = one_in(4) ? 1 : NODES_MAX;
    uint64_t skew_ms = one_in(3) ? 10 : one_in(2) ? DAY_MS / 4 : 6 * DAY_MS;
    for (int i = 0; i < NODES_MAX; i++) {
        world.nodes[i] = (struct node){i, .unix_time_ns = UNIX_TIME_NS + random_ns(skew_ms)};
        node_boot(&world.nodes[i]);
    }
}

static void build_servers(void)
{
    world.server_count = one_in(6) ? 1 : 2 + random_below(SERVERS_MAX - 1);
    world.has_receiver = world.receiver.running = one_in(4);
    world.is_local = one_in(3);
    world.daemon_count = world.has_receiver ? 1 : world.server_count;
    world.server_config = (struct dio_server_config){.block_bytes = BLOCK_BYTES, .uplinks = 1};
    world.server_config.buffers = 1 + (uint32_t)random_below(SLOTS_MAX);
    world.server_config.link_min_bytes = (uint32_t)random_below(5) * BLOCK_BYTES;
    world.server_config.throttle = random_throttle();
    world.server_config.policy = (enum dio_policy)random_below(DIO_POLICY_COUNT);
    for (size_t i = 0; i < world.server_count; i++) {
        struct staging *staging = &world.stagings[i];
        staging->life.running = true;
        staging->daemon = &world.daemons[world.has_receiver ? 0 : i];
        staging->daemon->life = world.has_receiver ? &world.receiver : &staging->life;
    }
}

static void build_store(bool has_series)
{
    struct dio_store_config *config = &world.store_config;
    *config = (struct dio_store_config){DESTINATION, .targets = {TARGETS "/0", TARGETS "/1"}};
    config->keep_steps = has_series && !one_in(3) ? 1 + random_below(2) : 0;
    /* With targets, commits wait for a dead daemon's lease to lapse. */
    config->target_count = world.timeout_ns == DEFAULT_TIMEOUT_NS && one_in(6) ? 2 : 0;
    config->max_writers = config->target_count > 0 && one_in(3) ? 2 : 0;
    disk_format();
    if (!has_series && one_in(16))
        disk_add_segments(SEGMENTS_TO_COMPACT - random_below(3));
}

static void build(uint64_t seed)
{
    static const char *const kinds[] = {
        [DIO_FS_OTHER] = "POSIX", [DIO_FS_NFS] = "NFS", [DIO_FS_LUSTRE] = "Lustre"};
    static const char *const locks[] = {"global", "local", "no"};
    chance_reset(seed);
    bool has_series = seed % 2;
    world = (struct world){has_series ? &checkpoints : &plain_files};
    /* A relaunch may have to wait for a lease to lapse. */
    world.timeout_ns = has_series || one_in(4) ? DEFAULT_TIMEOUT_NS : SHORT_TIMEOUT_NS;
    build_nodes();
    build_servers();
    build_store(has_series);
    trace("world", "%zu servers, %zu daemons, %zu nodes, %zu targets, --keep %d, %s with %s locks",
          world.server_count, world.daemon_count, world.node_count, world.store_config.target_count,
          (int)world.store_config.keep_steps, kinds[disk.habits.kind], locks[disk.habits.locks]);
    world.program->start();
}

/* Time passes quickly when nothing else does, but no thread oversleeps. */
static void pass_time(uint64_t duration_ns)
{
    uint64_t until_ns = now_ns + duration_ns;
    for (size_t i = 0; i < world.daemon_count; i++) {
        const struct daemon *daemon = &world.daemons[i];
        if (daemon->has_started && is_awake(daemon->life))
            until_ns = dio_min(until_ns, daemon->process.due_ns);
    }
    now_ns = dio_max(until_ns, now_ns + DIO_MILLISECOND_NS);
}

/* Returns whether anything moved. Leases are renewed all the time, so calls alone end no lull. */
static bool step(uint64_t stride_max_ms)
{
    bool moved = false, has_called = false;
    for (size_t i = 0; i < APPLICATIONS; i++)
        moved |= application_step(&world.applications[i]);
    for (size_t i = 0; i < world.server_count; i++)
        moved |= staging_step(&world.stagings[i]);
    for (size_t i = 0; i < world.daemon_count; i++)
        has_called |= daemon_step(&world.daemons[i]);
    world.moved_ns = moved ? now_ns : world.moved_ns;
    if (moved || has_called)
        pass_time(0);
    else
        pass_time(dio_min((now_ns - world.moved_ns) / 4, stride_max_ms * DIO_MILLISECOND_NS));
    return moved || has_called;
}

static void follow_faults(void)
{
    for (size_t i = 0; i < world.daemon_count; i++) {
        if (world.daemons[i].process.is_ambushed)
            fault_ambush(&world.daemons[i]);
        if (world.daemons[i].is_closing)
            fault_note_outage(0);
    }
    if (disk.stalled_until_ns > dio_max(now_ns, world.calm_ns))
        fault_note_outage(disk.stalled_until_ns - now_ns);
}

/* Long outages excuse timeouts, so in most runs the clients get to recover from each. */
static bool is_ready_for_fault(bool may_overlap)
{
    bool is_recovering = world.calm_ns - world.outage_began_ns > world.timeout_ns / 8 &&
                         now_ns <= world.calm_ns + world.timeout_ns / 3;
    return disk.stalls + disk.ambushes == 0 && (may_overlap || !is_recovering);
}

static void run_applications(uint64_t faults, bool ends_in_blackout)
{
    uint64_t steps_per_fault = 10 + random_below(200);
    bool may_overlap = one_in(3);
    world.returned_ns = now_ns;
    while (world.program->step()) {
        require(now_ns < world.returned_ns + 5 * world.timeout_ns, "no hangs: a wait never ends");
        bool moved = step(100);
        follow_faults();
        if (!moved || !is_ready_for_fault(may_overlap) || !one_in(steps_per_fault))
            continue;
        if (faults > 0) {
            faults--;
            tally.faults++;
            fault_strike();
        } else if (ends_in_blackout && !world.blackout) {
            fault_black_out();
        }
    }
}

static void rest(uint64_t duration_ns)
{
    for (uint64_t end_ns = now_ns + duration_ns; now_ns < end_ns;)
        step(400);
}

/* Time for stopped processes to wake, and for what they leave to expire. */
static void make_peace(void)
{
    disk.stalls = disk.ambushes = disk.failed_syncs = 0;
    world.corruptions = world.failed_pulls = world.stalled_pulls = 0;
    rest(4 * world.timeout_ns + 60 * DIO_SECOND_NS);
    world.is_at_peace = true;
    trace("world", "is at peace");
}

static void audit(void)
{
    world.longest_outage_ns = 0;
    disk.has_failed_sync = false;
    world.program->start_audit();
    run_applications(0, false);
    rest(world.timeout_ns);
}

static void close_stores(void)
{
    uint64_t deadline_ns = now_ns + world.timeout_ns;
    for (size_t i = 0; i < world.daemon_count; i++) {
        struct daemon *daemon = &world.daemons[i];
        for (daemon_close(daemon); daemon->has_started; now_ns += DIO_MILLISECOND_NS) {
            require(now_ns < deadline_ns, "no hangs: a store never closes");
            daemon_step(daemon);
        }
    }
}

static void tear_down(void)
{
    for (size_t i = 0; i < APPLICATIONS; i++)
        application_kill(&world.applications[i]);
    for (size_t i = 0; i < world.server_count; i++) {
        staging_kill(&world.stagings[i]);
        daemon_kill(&world.daemons[i]);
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
    for (struct memory *each; (each = world.memories); free(each))
        world.memories = each->next;
    disk_destroy();
}

void world_run(uint64_t seed)
{
    build(seed);
    uint64_t faults = random_below(12);
    run_applications(faults, one_in(25));
    make_peace();
    checker_inspect_disk();
    checker_inspect_servers();
    group_conclude();
    if (!world.blackout) {
        audit();
        close_stores();
        world.program->conclude();
        checker_inspect_remains();
    }
    tear_down();
}
