/* The command line of every contender's program. */
#include "application.h"

#include "base/options.h"

#include <string.h>

static const struct contender *find_contender(const char *name)
{
    for (const struct contender *contender = contenders; contender->name; contender++) {
        if (strcmp(contender->name, name) == 0)
            return contender;
    }
    dio_exit_usage("this program has no contender '%s'", name);
}

static void choose_field(const char *name)
{
    if (strcmp(name, "blast") == 0)
        payload_use_field(field_blast);
    else if (strcmp(name, "waves") == 0)
        payload_use_field(field_waves);
    else if (strcmp(name, "noise") != 0)
        dio_exit_usage("there is no field '%s'", name);
}

static void check(const struct job *job)
{
    if (job->file_bytes % sizeof(uint64_t) != 0)
        dio_exit_usage("--size must be a multiple of 8 bytes");
    if (job->clients % job->processes != 0)
        dio_exit_usage("--clients must be a multiple of --processes");
    if (job->clients > 1 && (job->contender->peer || job->beside_memcpy || job->costed ||
                             job->sweeps > 0 || job->idle_ns > 0))
        dio_exit_usage("a peer, --beside-memcpy, --costed, --sweeps and --idle are for one client");
}

int main(int argc, char **argv)
{
    struct job job = {.processes = 1, .clients = 1, .passes = 1, .steps = 1, .cpu = UINT64_MAX};
    job.file_bytes = job.write_bytes = 64 * DIO_MIB;
    const char *name = contenders[0].name, *field = "noise";
    const uint64_t many = 1000000;
    const struct dio_option options[] = {
        {"via", "NAME", "the contender", .text = &name},
        {"dir", "DIR", "where the files end up; they are verified there", .text = &job.directory},
        {"unverified", NULL, "leave that to a run with --via=verify", .flag = &job.unverified},
        {"field", "NAME", "what they hold: noise, waves or blast", .text = &field},
        {"clients", "N", "in all", .number = &job.clients, .least = 1, .most = many},
        {"processes", "N", "that hold them", .number = &job.processes, .least = 1, .most = many},
        {"passes", "N", "each timed until delivery", .number = &job.passes, .least = 1,
         .most = many},
        {"steps", "N", "files per client and pass", .number = &job.steps, .least = 1, .most = many},
        {"size", "SIZE", "of a file", .number = &job.file_bytes, .quantity = DIO_QUANTITY_BYTES,
         .least = 8, .most = 64 * DIO_GIB},
        {"write-size", "SIZE", "of a call that writes", .number = &job.write_bytes,
         .quantity = DIO_QUANTITY_BYTES, .least = 1, .most = DIO_GIB},
        {"beside-memcpy", NULL, "time each file, and a memcpy of it", .flag = &job.beside_memcpy},
        {"costed", NULL, "measure each file's processor time", .flag = &job.costed},
        {"followed", NULL, "time each file until the peer has it", .flag = &job.followed},
        {"sweeps", "N", "time computation, with a file and without", .number = &job.sweeps,
         .most = many},
        {"cpu", "N", "confine the clients, but not the peer", .number = &job.cpu, .most = 1023},
        {"idle", "DURATION", "then measure the load for this long", .number = &job.idle_ns,
         .quantity = DIO_QUANTITY_NANOSECONDS, .most = 3600 * DIO_SECOND_NS},
        {"server-pid", "PID", "for --idle and --costed", .number = &job.server_pid,
         .most = INT_MAX},
        {0},
    };
    dio_parse_command_line(argc, argv, "One trial of the benchmark. benchmark.py runs it.",
                           options);
    job.contender = find_contender(name);
    choose_field(field);
    check(&job);
    application_run(&job);
    return 0;
}
