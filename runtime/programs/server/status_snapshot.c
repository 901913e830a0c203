#include "server/status_snapshot.h"

#include "base/clock.h"

#define SAMPLE_INTERVAL_NS DIO_SECOND_NS

void status_snapshot_init(struct status_snapshot *snapshot)
{
    pthread_mutex_init(&snapshot->lock, NULL);
    snapshot->started_ns = snapshot->older.time_ns = snapshot->newer.time_ns = dio_now_ns();
}

void status_snapshot_post(struct status_snapshot *snapshot, const struct dio_status *status,
                          uint64_t now_ns)
{
    struct status_snapshot_sample sample = {now_ns, status->stats.bytes_pulled,
                                            status->stats.bytes_delivered};
    pthread_mutex_lock(&snapshot->lock);
    snapshot->status = *status;
    uint64_t age_ns = now_ns - snapshot->newer.time_ns;
    if (age_ns >= SAMPLE_INTERVAL_NS) {
        /* Main posts whenever anything happens, so a long gap was idle and says nothing of now. */
        snapshot->older = age_ns < 2 * SAMPLE_INTERVAL_NS ? snapshot->newer : sample;
        snapshot->newer = sample;
    }
    pthread_mutex_unlock(&snapshot->lock);
}

static uint64_t per_second(uint64_t bytes, uint64_t duration_ns)
{
    return (uint64_t)((double)bytes * 1e9 / (double)dio_max(duration_ns, 1));
}

struct dio_status status_snapshot_read(struct status_snapshot *snapshot)
{
    pthread_mutex_lock(&snapshot->lock);
    struct dio_status status = snapshot->status;
    struct status_snapshot_sample since = snapshot->older;
    pthread_mutex_unlock(&snapshot->lock);

    uint64_t now_ns = dio_now_ns();
    status.uptime_ns = now_ns - snapshot->started_ns;
    status.master = snapshot->master;
    status.settled = snapshot->settled;
    status.refusals += snapshot->refusals;
    status.pull_bytes_per_s =
        per_second(status.stats.bytes_pulled - since.bytes_pulled, now_ns - since.time_ns);
    status.delivery_bytes_per_s =
        per_second(status.stats.bytes_delivered - since.bytes_delivered, now_ns - since.time_ns);
    return status;
}
