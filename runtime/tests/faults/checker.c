/* The product's promises, checked from outside. */
#include "world.h"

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

void checker_stream_failed(const struct application *application, const struct dio_outcome *outcome)
{
    bool staged = application->config.ack_mode == DIO_ACK_STAGED;
    /* A crash may swallow the news of a failure. The client then finds its partial file gone. */
    bool excused = outcome->error == DIO_ERROR_ABORTED ||
                   (outcome->error == -EIO && disk.has_failed_sync) ||
                   (outcome->error == -ENODATA && staged) ||
                   (outcome->error == -ENOENT && (staged || disk.has_failed_sync)) ||
                   (outcome->timed_out && (world.long_outage || world.blackout));
    require(excused, "a stream failed that could have been saved: %s: %s (%s)", outcome->name,
            outcome->reason, strerror(-outcome->error));
    tally.failed += outcome->error != DIO_ERROR_ABORTED;
    tally.timed_out += outcome->timed_out;
}

bool checker_excuses(const struct reader *reader)
{
    return reader->read.timed_out && (world.long_outage || world.blackout);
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

static void inspect_remnant(const char *name, const struct inode *inode)
{
    (void)inode;
    trace("disk", "has %s", name);
}

void checker_inspect_remains(void)
{
    disk_walk(inspect_remnant);
}
