/*
 * Writes steps with ADIOS2's BP5 engine through two aggregators, and reads them as a restart would.
 *
 *     bp5-steps reused STEPS VALUES    the steps take turns in even.bp and odd.bp
 *     bp5-steps series STEPS VALUES    all steps go into series.bp
 *     bp5-steps read NAME              prints a line for each step, with its runs of equal values
 *
 * Each rank writes VALUES times 100 * step + rank. Then rank 0 puts the step in the file `latest`.
 */
#include <adios2_c.h>
#include <errno.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define REQUIRE(condition) require(condition, #condition)

static void require(bool holds, const char *condition)
{
    if (holds)
        return;
    fprintf(stderr, "failed: %s\n", condition);
    _Exit(1);
}

static bool is_reading;

/* If the index names data that is not there, ADIOS2 sleeps until the writer adds it. Ours is dead.
 */
int nanosleep(const struct timespec *duration, struct timespec *left)
{
    require(!is_reading, "the reader would wait for ever");
    errno = clock_nanosleep(CLOCK_MONOTONIC, 0, duration, left);
    return errno ? -1 : 0;
}

static adios2_io *declare_io(adios2_adios *adios)
{
    adios2_io *io = adios2_declare_io(adios, "steps");
    REQUIRE(io && adios2_set_engine(io, "BP5") == 0);
    return io;
}

static void write_marker(long step)
{
    FILE *marker = fopen("latest", "w");
    REQUIRE(marker && fprintf(marker, "%ld\n", step) > 0 && fclose(marker) == 0);
}

static void put_step(adios2_engine *engine, adios2_variable *field, size_t count, double value)
{
    double *values = malloc(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = value;
    adios2_step_status status;
    REQUIRE(adios2_begin_step(engine, adios2_step_mode_append, -1, &status) == 0);
    REQUIRE(adios2_put(engine, field, values, adios2_mode_sync) == 0);
    REQUIRE(adios2_end_step(engine) == 0);
    free(values);
}

static void write_steps(bool reuses_names, long steps, size_t count)
{
    int rank, ranks;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    adios2_adios *adios = adios2_init_mpi(MPI_COMM_WORLD);
    adios2_io *io = declare_io(adios);
    REQUIRE(adios2_set_parameter(io, "NumAggregators", "2") == 0);
    adios2_variable *field =
        adios2_define_variable(io, "field", adios2_type_double, 1, &(size_t){count * (size_t)ranks},
                               &(size_t){count * (size_t)rank}, &count, adios2_constant_dims_true);

    adios2_engine *engine = NULL;
    for (long step = 1; step <= steps; step++) {
        const char *name = !reuses_names ? "series.bp" : step % 2 ? "odd.bp" : "even.bp";
        if (reuses_names || step == 1)
            engine = adios2_open(io, name, adios2_mode_write);
        REQUIRE(engine != NULL);
        put_step(engine, field, count, (double)(100 * step + rank));
        /* This tells a test how far the program was ahead of its files. */
        printf("wrote %ld %d\n", step, rank);
        fflush(stdout);
        if (reuses_names || step == steps)
            REQUIRE(adios2_close(engine) == 0);
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0)
            write_marker(step);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    adios2_finalize(adios);
}

static void print_runs(const double *values, size_t count)
{
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (++end < count && values[end] == values[start])
            continue;
        printf("%zu*%.17g%c", end - start, values[start], end < count ? ' ' : '\n');
    }
}

static void read_steps(const char *name)
{
    is_reading = true;
    adios2_io *io = declare_io(adios2_init_serial());
    adios2_engine *engine = adios2_open(io, name, adios2_mode_readRandomAccess);
    REQUIRE(engine != NULL);
    adios2_variable *field = adios2_inquire_variable(io, "field");
    size_t steps = 0, count = 0;
    if (!field)
        return;
    REQUIRE(adios2_variable_steps(&steps, field) == 0);
    REQUIRE(adios2_variable_shape(&count, field) == 0 && count > 0);
    for (size_t step = 0; step < steps; step++) {
        double *values = calloc(count, sizeof *values);
        REQUIRE(adios2_set_step_selection(field, step, 1) == 0);
        REQUIRE(adios2_get(engine, field, values, adios2_mode_sync) == 0);
        print_runs(values, count);
        free(values);
    }
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "read") == 0) {
        read_steps(argv[2]);
        return 0;
    }
    REQUIRE(argc == 4);
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    write_steps(strcmp(argv[1], "reused") == 0, strtol(argv[2], NULL, 10),
                strtoul(argv[3], NULL, 10));
    return MPI_Finalize();
}
