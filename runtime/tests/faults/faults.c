/* What can go wrong. */
#include "world.h"

#include "core/lease.h"

static struct staging *server_of(const struct daemon *daemon)
{
    return &world.stagings[daemon - world.daemons];
}

static void kill_destination(struct daemon *daemon)
{
    if (!world.has_receiver) {
        staging_kill(server_of(daemon));
        return;
    }
    daemon_kill(daemon);
    world.receiver.resumes_ns = now_ns + random_ns(200);
}

static void kill_destinations(void)
{
    for (size_t i = 0; i < world.daemon_count; i++)
        kill_destination(&world.daemons[i]);
}

static void crash_node(struct node *node)
{
    trace("fault", "node %d crashes", node->index);
    disk_lose_node(node);
    for (size_t i = 0; i < world.daemon_count; i++) {
        if (world.daemons[i].process.node == node)
            kill_destination(&world.daemons[i]);
    }
    node_boot(node);
    world.has_lost_power = true;
}

static void cut_power(void)
{
    for (size_t i = 0; i < world.node_count; i++)
        crash_node(&world.nodes[i]);
    trace("fault", "the file system loses power");
    disk_lose_power();
    checker_inspect_disk();
}

/* Outages that follow each other closely add up, for a client may see no progress in between. */
void fault_note_outage(uint64_t duration_ns)
{
    if (now_ns > world.calm_ns + world.timeout_ns / 3)
        world.outage_began_ns = now_ns;
    world.calm_ns = dio_max(world.calm_ns, now_ns + duration_ns);
    world.longest_outage_ns =
        dio_max(world.longest_outage_ns, world.calm_ns - world.outage_began_ns);
    world.returned_ns = now_ns;
}

/* Long enough for the others to give up on the process, and mostly too short for a timeout. */
static void stop(struct life *life, const char *name)
{
    uint64_t duration_ns =
        one_in(4) ? world.timeout_ns + random_ns(2000)
                  : world.timeout_ns / 2 + (one_in(2) ? 1500 : 1100) * DIO_MILLISECOND_NS;
    trace("fault", "%s is stopped for %.1f s", name, (double)duration_ns / 1e9);
    life->resumes_ns = now_ns + duration_ns;
    if (duration_ns > DIO_LEASE_LIFE_NS) {
        world.has_outlasted_lease = true;
        world.lease_lost_ns = now_ns;
    }
    fault_note_outage(duration_ns);
}

static void stall_a_call(void)
{
    bool outlasts_lease = world.timeout_ns > 2 * DIO_LEASE_LIFE_NS && one_in(3);
    disk.stalls = 1;
    disk.stall_ns = outlasts_lease ? DIO_LEASE_LIFE_NS + random_ns(8000) : random_ns(3000);
}

static void upset_client(struct application *application)
{
    if (one_in(world.is_local ? 2 : 10)) {
        world.program->crash(application);
    } else if (application->connection) {
        trace("fault", "%s loses its connection", application->name);
        application->connection->broken = true;
        pipe_clear(one_in(2) ? &application->connection->up : &application->connection->down);
    }
}

static void upset_server(struct staging *staging)
{
    trace("fault", "server %td is upset", staging - world.stagings);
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
        dio_server_drain(staging->core, now_ns);
    }
}

static void upset_uplink(struct uplink *uplink)
{
    trace("fault", "an uplink ends");
    if (world.has_receiver && one_in(3))
        pipe_push(&uplink->up, &(struct dio_message){DIO_LEAVE, .leave.closing = true});
    else if (world.has_receiver && one_in(3))
        daemon_close(uplink->daemon);
    else
        uplink->broken = true;
}

static struct application *random_application(void)
{
    size_t index = random_below(APPLICATIONS);
    for (size_t tries = APPLICATIONS; tries > 0 && !world.applications[index].core; tries--)
        index = (index + 1) % APPLICATIONS;
    return &world.applications[index];
}

void fault_strike(void)
{
    struct staging *staging = &world.stagings[random_below(world.server_count)];
    struct application *application = random_application();
    disk.aim = one_in(3) ? PUBLISHING_CALL : (enum call_kind)random_below(CALL_KINDS);
    switch (random_below(18)) {
    case 0:
    case 1:
        upset_server(staging);
        break;
    case 2:
        one_in(2) ? kill_destinations() : crash_node(&world.nodes[random_below(world.node_count)]);
        break;
    case 3:
        cut_power();
        break;
    case 4:
        upset_client(application);
        break;
    case 5:
        if (staging->uplink)
            upset_uplink(staging->uplink);
        break;
    case 6:
        ++*(one_in(2) ? &world.corruptions : one_in(3) ? &disk.failed_syncs : &world.failed_pulls);
        break;
    case 7:
        world.stalled_pulls = 1;
        fault_note_outage(2 * DIO_SECOND_NS);
        break;
    case 8:
        one_in(2) ? stop(&application->life, application->name)
                  : stop(staging->daemon->life, staging->daemon->process.name);
        break;
    case 9:
        stop(&staging->life, "a server");
        break;
    case 10:
    case 11:
    case 12:
        stall_a_call();
        break;
    default:
        disk.ambushes = 1;
    }
    fault_note_outage(0);
}

void fault_ambush(struct daemon *daemon)
{
    daemon->process.is_ambushed = false;
    if (one_in(2))
        stop(daemon->life, daemon->process.name);
    else if (one_in(2))
        kill_destination(daemon);
    else
        cut_power();
    if (world.program == &checkpoints && one_in(2)) /* as when a job's own node goes */
        world.program->crash(random_application());
    fault_note_outage(0);
}

/* The destination, or the servers too, go down for good: every wait must end all the same. */
void fault_black_out(void)
{
    trace("fault", "the destination is gone for good");
    world.blackout = true;
    bool hung = one_in(2);
    if (!hung)
        kill_destinations();
    for (size_t i = 0; i < world.daemon_count; i++)
        world.daemons[i].life->running = false;
}
