/* What a process costs besides time: memory, and the processor. */
#include "application.h"

#include "base/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void report(const char *name, double value)
{
    printf("%s %.9g\n", name, value);
}

void report_time(const char *name, uint64_t time_ns)
{
    report(name, (double)time_ns / 1e9);
}

static uint64_t status_bytes(const char *key)
{
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    require(status != NULL, "/proc/self/status");
    do {
        if (!fgets(line, sizeof line, status))
            fail("/proc/self/status has no %s", key);
    } while (strncmp(line, key, strlen(key)) != 0);
    fclose(status);
    return strtoull(line + strlen(key), NULL, 10) * DIO_KIB;
}

struct footprint footprint_now(void)
{
    return (struct footprint){status_bytes("RssAnon:") + status_bytes("RssShmem:"),
                              status_bytes("VmHWM:")};
}

void report_growth_since(struct footprint before)
{
    struct footprint now = footprint_now();
    report("private_bytes", (double)now.private_bytes - (double)before.private_bytes);
    report("peak_bytes", (double)now.peak_bytes - (double)before.peak_bytes);
}

static double cpu_s(uint64_t pid)
{
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid((pid_t)pid, &clock) != 0 || clock_gettime(clock, &used) != 0)
        fail("cannot read the processor time of process %d", (int)pid);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

double processor_time_s(const struct job *job)
{
    return cpu_s(0) + (job->server_pid ? cpu_s(job->server_pid) : 0);
}

void report_idle_load(const struct job *job)
{
    dio_sleep_until(dio_now_ns() + job->idle_ns / 4); /* the last transfer is not idleness */
    double client_s = cpu_s(0), server_s = cpu_s(job->server_pid);
    uint64_t start_ns = dio_now_ns();
    dio_sleep_until(start_ns + job->idle_ns);
    double idle_s = (double)(dio_now_ns() - start_ns) / 1e9;
    report("client_load", (cpu_s(0) - client_s) / idle_s);
    report("server_load", (cpu_s(job->server_pid) - server_s) / idle_s);
}
