#include "server/timeline.h"

#include "base/clock.h"
#include "base/error.h"

#include <inttypes.h>

int timeline_open(struct timeline *timeline, const char *path, uint64_t interval_ns)
{
    *timeline = (struct timeline){.interval_ns = interval_ns, .next_ns = DIO_NEVER};
    if (!path)
        return 0;
    timeline->file = fopen(path, "we");
    if (!timeline->file)
        return dio_fail_errno("cannot write the timeline %s", path);
    fputs("time_s,clients,requests,empty,pending,full,bytes_pulled,bytes_sent,bytes_delivered,"
          "streams_committed,streams_failed,pull_busy_s,uplink_busy_s\n",
          timeline->file);
    timeline->next_ns = 0;
    return 0;
}

static void write_row(FILE *file, const struct dio_server_stats *stats)
{
    const uint64_t counts[] = {stats->clients,
                               stats->requests,
                               stats->empty,
                               stats->pending,
                               stats->full,
                               stats->bytes_pulled,
                               stats->bytes_sent,
                               stats->bytes_delivered,
                               stats->streams_committed,
                               stats->streams_failed};
    fprintf(file, "%.6f", dio_unix_time_s());
    for (size_t i = 0; i < DIO_COUNT(counts); i++)
        fprintf(file, ",%" PRIu64, counts[i]);
    fprintf(file, ",%.6f,%.6f\n", (double)stats->pull_busy_ns / 1e9,
            (double)stats->uplink_busy_ns / 1e9);
    fflush(file);
}

void timeline_sample(struct timeline *timeline, const struct dio_server_stats *stats,
                     uint64_t now_ns)
{
    if (now_ns < timeline->next_ns)
        return;
    write_row(timeline->file, stats);
    timeline->next_ns = now_ns + timeline->interval_ns - now_ns % timeline->interval_ns;
}

void timeline_close(struct timeline *timeline, const struct dio_server_stats *stats)
{
    if (!timeline->file)
        return;
    write_row(timeline->file, stats);
    bool failed = ferror(timeline->file);
    if (fclose(timeline->file) != 0 || failed)
        dio_log("the timeline is incomplete: writing it failed");
}
