/* The product's promises, checked from outside. */
#include "world.h"

#include <fnmatch.h>
#include <string.h>

bool holds(const struct image *image, const struct contents *contents)
{
    return image->size == contents->size &&
           (image->size == 0 || !memcmp(image->bytes, contents->bytes, image->size));
}

void checker_inspect_disk(void)
{
    world.program->inspect_disk();
}

/* A client needs a while to find its way again. */
static bool excuses_timeouts(void)
{
    return world.blackout || world.longest_outage_ns > world.timeout_ns / 4 * 3;
}

/* Partial files are kept for twice the timeout. */
static bool excuses_lost_partials(void)
{
    return world.longest_outage_ns > world.timeout_ns / 4 * 7;
}

/* A run's place among the runs may be used before it is durable, so a power cut may take it too. */
static bool excuses_lost_run(int error)
{
    bool is_lost = ((error == -EBUSY || error == -ENOENT) && world.may_lose_run) ||
                   (error == -EBUSY && world.has_lost_power);
    tally.runs_lost += is_lost;
    return is_lost;
}

void checker_stream_failed(const struct application *application, const struct dio_outcome *outcome)
{
    bool staged = application->config.ack_mode == DIO_ACK_STAGED;
    /* A crash may swallow the news of a failure. The client then finds its partial file gone. */
    bool excused = outcome->error == DIO_ERROR_ABORTED ||
                   (outcome->error == -EIO && disk.has_failed_sync) ||
                   (outcome->error == -ENODATA && staged) ||
                   (outcome->error == -ENOENT &&
                    (staged || disk.has_failed_sync || excuses_lost_partials())) ||

                   (outcome->timed_out && excuses_timeouts()) || excuses_lost_run(outcome->error);
    require(excused, "a stream failed that could have been saved: %s: %s (%s)", outcome->name,
            outcome->reason, strerror(-outcome->error));
    tally.failed += outcome->error != DIO_ERROR_ABORTED;
    tally.timed_out += outcome->timed_out;
}

bool checker_excuses(const struct reader *reader)
{
    return reader->read.timed_out && excuses_timeouts();
}

bool checker_excuses_loss(void)
{
    return excuses_timeouts() || disk.has_failed_sync;
}

static void inspect_claim(const struct application *application)
{
    bool held = false;
    for (const struct uplink *each = world.uplinks; each; each = each->next)
        held |= each->daemon_end && each->claims[application->config.id];
    bool wanted = application->core && dio_client_has_claim(application->core);
    require(held || !wanted, "a live client has lost its claim");
    require(wanted || !held, "a claim outlasts its client");
    tally.claims += held;
}

/* When all is over, nothing may be left behind. */
void checker_inspect_servers(void)
{
    for (size_t i = 0; i < APPLICATIONS; i++) {
        const struct application *application = &world.applications[i];
        require(!application->core ||
                    !dio_client_would_block(application->core, application->config.buffer_bytes),
                "a client's buffer leaks");
        if (!world.blackout)
            inspect_claim(application);
    }
    for (size_t i = 0; i < world.server_count && !world.blackout; i++) {
        struct dio_server_stats stats = dio_server_read_stats(world.stagings[i].core, now_ns);
        require(stats.empty == world.server_config.buffers, "a server's pool leaks");
        require(stats.requests + stats.streams + stats.busy_clients == 0, "a server keeps streams");
    }
    for (const struct connection *each = world.connections; each && !world.blackout;
         each = each->next)
        require(each->server_end || !each->peer, "a lost client is never forgotten");
}

static bool matches_any(const char *name, const char *const *patterns)
{
    while (*patterns && fnmatch(*patterns, name, FNM_PATHNAME | FNM_PERIOD) != 0)
        patterns++;
    return *patterns != NULL;
}

/* What docs/internals/formats.md says is for keeps. Fences go after a month. */
static bool is_lasting(const char *name)
{
    static const char *const patterns[] = {".dartio/identity",
                                           ".dartio/claims/*",
                                           ".dartio/targets/*",
                                           ".dartio/commits/*.log",
                                           ".dartio/fences/raised/*.fence",
                                           "*/.dartio-runs/*.run",
                                           "*/.dartio-runs/*.ended",
                                           "*/.dartio-runs/*.pruned",
                                           NULL};
    return matches_any(name, patterns) || (name[0] != '.' && !strstr(name, "/."));
}

/* Whether a step's directory has a part, or a partial file. */
static bool is_in_use(const struct inode *step)
{
    bool has_parts = world.store_config.keep_steps == 0;
    for (const struct entry *entry = step->entries; entry; entry = entry->next)
        has_parts |= entry->inode && (entry->name[0] != '.' || strstr(entry->name, ".partial"));
    return has_parts;
}

static void inspect_remnant(const char *name, const struct inode *inode)
{
    static const char *const records[] = {"*/*/.dartio-*.manifest", "*/*/.dartio-complete", NULL};
    static const char *const in_steps[] = {"*/[0-9]*/.dartio-*", NULL};
    bool is_second_name = strstr(name, ".dartio/trash/") && inode->status.links > 1;
    if (S_ISDIR(inode->status.mode) || is_lasting(name) || is_second_name ||
        (matches_any(name, records) && is_in_use(inode->parent)))
        return;
    /* The journal of partial files is not synced, as docs/reference/faults.md warns. So on NFS a
     * janitor may also find that of a stopped daemon empty. */
    bool lacks_journal =
        world.has_lost_power || (is_nfs() && world.has_outlasted_lease && world.has_lost_daemon);
    bool is_partial = lacks_journal && strstr(name, ".partial");
    /* Nothing keeps track of files that live for a call or two, and hold nothing of value. */
    bool is_scrap = world.has_lost_daemon &&
                    (strstr(name, ".dartio-sync-") || strstr(name, ".dartio/identity-")) &&
                    (!matches_any(name, in_steps) || is_in_use(inode->parent));
    /* The next daemon that prunes or is followed takes these over. */
    is_scrap |= strstr(name, ".cursor") != NULL && world.lease_lost_ns > 0;
    /* A manifest that was torn as it was written is never thrown away. */
    is_scrap |= world.has_lost_power && strstr(name, ".manifest");
    require(is_partial || is_scrap, "left for ever: %s", name);
    tally.partials_left += is_partial;
    tally.scraps_left += is_scrap;
}

static struct {
    const struct inode *file;
    bool has_name;
} sought;

static void note_if_sought(const char *name, const struct inode *inode)
{
    (void)name;
    sought.has_name |= disk_follow(inode, false) == sought.file;
}

static void inspect_in_target(const char *name, const struct inode *inode)
{
    if (S_ISDIR(inode->status.mode))
        return;
    sought.file = inode;
    sought.has_name = false;
    disk_walk(DESTINATION, note_if_sought);
    bool is_scrap = !sought.has_name && world.has_lost_daemon && inode->cached.size == 0;
    require(sought.has_name || is_scrap, "left for ever: %s, in a target", name);
    tally.scraps_left += is_scrap;
}

void checker_inspect_remains(void)
{
    disk_walk(DESTINATION, inspect_remnant);
    disk_walk(TARGETS, inspect_in_target);
}
