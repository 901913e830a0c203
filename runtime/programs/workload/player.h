/* One rank of the synthetic application. It knows dartio only through the public API. */
#pragma once

#include "workload/barrier.h"
#include "workload/contents.h"

#include <dartio.h>
#include <stdio.h>

struct player {
    const struct plan *plan;
    const struct contents *contents;
    uint64_t rank;

    dart_client *client; /* NULL if it writes directly */
    dart_ticket *tickets;
    size_t ticket_count;
    bool failed;

    uint64_t compute_ns, communicate_ns, output_ns, drain_ns, restart_ns, bytes_read;
    uint64_t compute_cpu_ns, output_cpu_ns; /* with --spin: the thread's own time in those two */
    double start_s, finish_s;
    dart_stats stats;
};

/* Returns a negative errno, with the words in dio_error_text(). */
int player_join(struct player *player);

/* A failure in these is logged, once for each player, and sets `failed`. */
void player_restart(struct player *player);
void player_step(struct player *player, uint64_t step);
void player_meet(struct player *player, struct barrier *barrier);
void player_leave(struct player *player);

/* Writes the files that the plan's clients restart from, all through one. Returns an exit status.
 */
int player_prepare_restart(const struct plan *plan, const struct contents *contents);

void player_print_header(FILE *csv);
void player_print_row(const struct player *player, FILE *csv);
