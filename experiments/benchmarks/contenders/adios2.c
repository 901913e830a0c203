/* ADIOS2, the peer: SST to a reader, and BP5 with AsyncWrite. A file is a step of one global array.
 */
#include "contender.h"

#if __has_include(<adios2_c.h>) /* linters read this file on machines without ADIOS2 too */

#include "base/clock.h"
#include "base/daemon.h"

#include <adios2_c.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* The best settings found. Preloading is a little faster once warm, and blocks far longer. */
static const struct tuning {
    const char *contender, *engine, *writer, *reader;
} tunings[] = {
    {"sst", "SST", "QueueLimit=1,StatsLevel=0", "SpeculativePreloadMode=OFF"},
    {"sst-preload", "SST", "QueueLimit=2,StatsLevel=0", "SpeculativePreloadMode=ON"},
    {"bp5", "BP5", "AsyncWrite=true,StatsLevel=0", ""},
};

struct series {
    adios2_adios *adios;
    adios2_io *io;
    adios2_engine *engine;
    adios2_variable *variable;
    uint64_t steps_put;
};

static void check(bool succeeded, const char *call)
{
    if (!succeeded)
        fail("%s failed", call);
}

/* SST listens on every interface, and one of its libraries calls an outside host by default. */
static void insist_on_isolation(void)
{
    struct ifaddrs *interfaces;
    require(getifaddrs(&interfaces) == 0, "getifaddrs");
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
        if ((each->ifa_flags & IFF_UP) && !(each->ifa_flags & IFF_LOOPBACK))
            fail("ADIOS2 runs only in a network namespace that has nothing but loopback");
    }
    freeifaddrs(interfaces);
}

static struct series open_series(const struct job *job, adios2_mode mode)
{
    insist_on_isolation();
    const struct tuning *tuning = tunings;
    while (strcmp(tuning->contender, job->contender->name) != 0)
        tuning++;
    const char *parameters = mode == adios2_mode_write ? tuning->writer : tuning->reader;
    struct series series = {adios2_init_serial()};
    series.io = adios2_declare_io(series.adios, "checkpoints");
    check(!adios2_set_engine(series.io, tuning->engine), "adios2_set_engine");
    check(!adios2_set_parameters(series.io, parameters), "adios2_set_parameters");
    series.engine = adios2_open(series.io, file_path(job, 0, "").text, mode);
    check(series.engine, "adios2_open");
    return series;
}

static void close_series(struct series *series)
{
    check(!adios2_close(series->engine) && !adios2_finalize(series->adios), "adios2_close");
}

static void begin_step(struct series *series, adios2_step_mode mode)
{
    adios2_step_status status;
    check(!adios2_begin_step(series->engine, mode, -1, &status) && status == adios2_step_status_ok,
          "adios2_begin_step");
}

static void get(struct series *series, uint8_t *bytes)
{
    begin_step(series, adios2_step_mode_read);
    check(!adios2_get_by_name(series->engine, VARIABLE, bytes, adios2_mode_deferred), "adios2_get");
    check(!adios2_end_step(series->engine), "adios2_end_step");
}

static void join(struct client *client)
{
    struct series *series = client->state = dio_must_allocate(sizeof *series);
    *series = open_series(client->job, adios2_mode_write);
    struct shape shape = payload_shape(client->job);
    const size_t start[3] = {0}, count[] = {shape.sizes[0], shape.sizes[1], shape.sizes[2]};
    series->variable = adios2_define_variable(series->io, VARIABLE, adios2_type_double, 3, count,
                                              start, count, adios2_constant_dims_true);
    check(series->variable, "adios2_define_variable");
}

static void put(struct client *client, uint64_t file, const uint8_t *bytes)
{
    struct series *series = client->state;
    begin_step(series, adios2_step_mode_append);
    /* A deferred put is copied as the step ends, which must not count as time since the close. */
    adios2_mode mode = client->job->followed ? adios2_mode_sync : adios2_mode_deferred;
    check(!adios2_put(series->engine, series->variable, bytes, mode), "adios2_put");
    client->closing_ns = dio_now_ns();
    check(!adios2_end_step(series->engine), "adios2_end_step");
    series->steps_put = file + 1;
}

static void leave(struct client *client)
{
    close_series(client->state);
    free(client->state);
}

static void read_sst(const struct job *job, int link)
{
    uint8_t *bytes = warm_memory(job->file_bytes);
    struct series series = open_series(job, adios2_mode_read);
    for (uint64_t file = 0; file < job_files(job); file++) {
        get(&series, bytes);
        payload_spot_check(bytes, file, 0, job->file_bytes);
        send_receipt(link);
    }
    close_series(&series);
}

/* Until the kernel has the data. BP5 has no call for that short of closing, and never syncs. */
static void drain_bp5(struct client *client)
{
    const struct series *series = client->state;
    struct path data = file_path(client->job, 0, "/data.0");
    for (struct stat status;
         stat(data.text, &status) != 0 ||
         (uint64_t)status.st_size < series->steps_put * client->job->file_bytes;)
        dio_sleep_until(dio_now_ns() + DIO_MILLISECOND_NS);
}

static void verify_bp5(const struct job *job)
{
    uint8_t *bytes = warm_memory(job->file_bytes);
    struct series series = open_series(job, adios2_mode_read);
    for (uint64_t file = 0; file < job_files(job); file++) {
        get(&series, bytes);
        payload_check(bytes, file, 0, job->file_bytes);
    }
    close_series(&series);
}

const struct contender contenders[] = {
    {"sst", read_sst, join, put, await_receipts, leave},
    {"sst-preload", read_sst, join, put, await_receipts, leave},
    {"bp5", NULL, join, put, drain_bp5, leave, verify_bp5},
    {0},
};

#endif
