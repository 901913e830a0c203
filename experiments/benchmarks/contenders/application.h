/* The part of the programs that is the same for every contender. Results go to the standard output,
 * as lines of "NAME VALUE". */
#pragma once

#include "contender.h"

/* Runs the job's clients and its contender's peer, and verifies what they stored. */
void application_run(const struct job *job);

/* gauges.c */

void report(const char *name, double value);
void report_time(const char *name, uint64_t time_ns);

/* Of this process: what it alone has, and its peak with the code of its libraries. */
struct footprint {
    uint64_t private_bytes, peak_bytes;
};

struct footprint footprint_now(void);
void report_growth_since(struct footprint before);

/* Sleeps, and reports the share of a core that this process and the server took meanwhile. */
double processor_time_s(const struct job *job); /* of all threads, here and in the server */
void report_idle_load(const struct job *job);

/* heat.c: real computation, which needs both the processor and the memory. */

struct plate {
    double *now, *next;
    uint64_t rows;
};

struct plate plate_create(uint64_t size_bytes);
void plate_sweep(struct plate *plate, uint64_t sweeps);
