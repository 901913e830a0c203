#include "server/status_snapshot.h"

#include "base/clock.h"

#define SAMPLE_INTERVAL_NS DIO_SECOND_NS

void board_init(struct board *board)
{
    pthread_mutex_init(&board->lock, NULL);
    board->started_ns = board->older.time_ns = board->newer.time_ns = dio_now_ns();
}

void board_post(struct board *board, const struct dio_status *status, uint64_t now_ns)
{
    struct board_sample sample = {now_ns, status->stats.bytes_pulled,
                                  status->stats.bytes_delivered};
    pthread_mutex_lock(&board->lock);
    board->status = *status;
    uint64_t age_ns = now_ns - board->newer.time_ns;
    if (age_ns >= SAMPLE_INTERVAL_NS) {
        /* Main posts whenever anything happens, so a long gap was idle and says nothing of now. */
        board->older = age_ns < 2 * SAMPLE_INTERVAL_NS ? board->newer : sample;
        board->newer = sample;
    }
    pthread_mutex_unlock(&board->lock);
}

static uint64_t per_second(uint64_t bytes, uint64_t duration_ns)
{
    return (uint64_t)((double)bytes * 1e9 / (double)dio_max(duration_ns, 1));
}

struct dio_status board_read(struct board *board)
{
    pthread_mutex_lock(&board->lock);
    struct dio_status status = board->status;
    struct board_sample since = board->older;
    pthread_mutex_unlock(&board->lock);

    uint64_t now_ns = dio_now_ns();
    status.uptime_ns = now_ns - board->started_ns;
    status.master = board->master;
    status.settled = board->settled;
    status.refusals += board->refusals;
    status.pull_bytes_per_s =
        per_second(status.stats.bytes_pulled - since.bytes_pulled, now_ns - since.time_ns);
    status.delivery_bytes_per_s =
        per_second(status.stats.bytes_delivered - since.bytes_delivered, now_ns - since.time_ns);
    return status;
}
