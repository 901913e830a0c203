/* An MPI program that computes, and checkpoints through parallel HDF5. It knows nothing of dartio.
 * Its files are shaped like those of the FLASH I/O benchmark: tables that describe a mesh of
 * blocks, and a dataset for each variable. */
#include "application.h"

#if __has_include(<hdf5.h>) && __has_include(<mpi.h>) /* linters read this file everywhere */

#include "base/clock.h"
#include "base/options.h"
#include "base/system.h"

#include <hdf5.h>
#include <inttypes.h>
#include <mpi.h>
#include <stdio.h>

#define BLOCK_CELLS 4096 /* 16 x 16 x 16 */

static const struct table {
    const char *name;
    uint64_t columns;
} tables[] = {{"refine level", 1}, {"node type", 1},  {"gid", 15},
              {"coordinates", 3},  {"block size", 3}, {"bounding box", 6}};

static const char *const attributes[] = {"minimum", "maximum"};

struct mesh {
    struct job job;
    uint64_t rank, variables, blocks; /* of each rank */
    uint8_t *state;
};

/* A row for each block. `offset` is where this rank's rows lie in its state. */
struct dataset {
    char name[32];
    uint64_t columns, offset, size_bytes;
    bool is_variable;
};

static hid_t check(hid_t result)
{
    if (result < 0)
        fail("HDF5 failed");
    return result;
}

static size_t dataset_count(const struct mesh *mesh)
{
    return DIO_COUNT(tables) + mesh->variables;
}

static struct dataset dataset_at(const struct mesh *mesh, size_t index)
{
    struct dataset set = {.is_variable = index >= DIO_COUNT(tables)};
    for (size_t i = 0; i <= index; i++) {
        set.offset += set.size_bytes;
        set.columns = i < DIO_COUNT(tables) ? tables[i].columns : BLOCK_CELLS;
        set.size_bytes = mesh->blocks * set.columns * sizeof(double);
    }
    if (set.is_variable)
        snprintf(set.name, sizeof set.name, "variable %zu", index - DIO_COUNT(tables));
    else
        snprintf(set.name, sizeof set.name, "%s", tables[index].name);
    return set;
}

static uint64_t state_bytes(const struct mesh *mesh)
{
    return dataset_at(mesh, dataset_count(mesh)).offset;
}

static uint64_t payload_number(const struct mesh *mesh, uint64_t step)
{
    return step * mesh->job.processes + mesh->rank;
}

static double attribute_value(uint64_t step, const struct dataset *set, size_t index)
{
    uint64_t value = set->offset + step * DIO_COUNT(attributes) + index;
    return (double)value;
}

/* This rank's rows, in the file and in memory. */
struct slab {
    hid_t file, memory;
};

static struct slab slab_create(const struct mesh *mesh, const struct dataset *set)
{
    const hsize_t all[] = {mesh->job.processes * mesh->blocks, set->columns};
    const hsize_t start[] = {mesh->rank * mesh->blocks, 0}, own[] = {mesh->blocks, set->columns};
    struct slab slab = {check(H5Screate_simple(2, all, NULL)),
                        check(H5Screate_simple(2, own, NULL))};
    check(H5Sselect_hyperslab(slab.file, H5S_SELECT_SET, start, NULL, own, NULL));
    return slab;
}

static void slab_close(struct slab slab)
{
    check(H5Sclose(slab.file));
    check(H5Sclose(slab.memory));
}

static void write_attribute(hid_t owner, const char *name, double value)
{
    hid_t space = check(H5Screate(H5S_SCALAR));
    hid_t out = check(H5Acreate2(owner, name, H5T_NATIVE_DOUBLE, space, H5P_DEFAULT, H5P_DEFAULT));
    check(H5Awrite(out, H5T_NATIVE_DOUBLE, &value));
    check(H5Aclose(out));
    check(H5Sclose(space));
}

static void write_dataset(const struct mesh *mesh, hid_t file, uint64_t step, struct dataset set)
{
    struct slab slab = slab_create(mesh, &set);
    hid_t transfer = check(H5Pcreate(H5P_DATASET_XFER));
    check(H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE));
    hid_t out = check(H5Dcreate2(file, set.name, H5T_NATIVE_DOUBLE, slab.file, H5P_DEFAULT,
                                 H5P_DEFAULT, H5P_DEFAULT));
    for (size_t i = 0; set.is_variable && i < DIO_COUNT(attributes); i++)
        write_attribute(out, attributes[i], attribute_value(step, &set, i));
    check(H5Dwrite(out, H5T_NATIVE_DOUBLE, slab.memory, slab.file, transfer,
                   mesh->state + set.offset));
    check(H5Dclose(out));
    check(H5Pclose(transfer));
    slab_close(slab);
}

static void checkpoint(const struct mesh *mesh, uint64_t step)
{
    hid_t access = check(H5Pcreate(H5P_FILE_ACCESS));
    check(H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL));
    struct path path = file_path(&mesh->job, step, ".h5");
    hid_t file = check(H5Fcreate(path.text, H5F_ACC_TRUNC, H5P_DEFAULT, access));
    for (size_t i = 0; i < dataset_count(mesh); i++)
        write_dataset(mesh, file, step, dataset_at(mesh, i));
    check(H5Fclose(file));
    check(H5Pclose(access));
}

/* Freed memory is touched first, for the reason given in application.c. */
static void compute(struct mesh *mesh, struct plate *plate, uint64_t step)
{
    plate_sweep(plate, mesh->job.sweeps);
    payload_fill(mesh->state, payload_number(mesh, step), state_bytes(mesh));
    dio_payload_unmap(warm_memory(2 * state_bytes(mesh)), 2 * state_bytes(mesh));
}

/* Rank 0 tells the time when all have come this far. */
static void mark(const struct mesh *mesh, const char *name)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (mesh->rank == 0)
        printf("%s %" PRIu64 "\n", name, dio_now_ns());
}

static void simulate(struct mesh *mesh)
{
    int rank, ranks;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if ((uint64_t)ranks != mesh->job.processes)
        fail("--ranks is not what mpirun started");
    mesh->rank = (uint64_t)rank;
    struct plate plate = plate_create(state_bytes(mesh));
    check(H5open());
    mark(mesh, "started_ns");
    for (uint64_t step = 0; step < mesh->job.steps; step++) {
        compute(mesh, &plate, step);
        mark(mesh, "opening_ns");
        checkpoint(mesh, step);
        mark(mesh, "closed_ns");
    }
    MPI_Finalize();
}

static void verify_attribute(hid_t owner, const char *name, double expected)
{
    double value;
    hid_t in = check(H5Aopen(owner, name, H5P_DEFAULT));
    check(H5Aread(in, H5T_NATIVE_DOUBLE, &value));
    if (value != expected)
        fail("an attribute was delivered wrong");
    check(H5Aclose(in));
}

static void verify_dataset(const struct mesh *mesh, hid_t file, uint64_t step, struct dataset set)
{
    struct slab slab = slab_create(mesh, &set);
    hid_t in = check(H5Dopen2(file, set.name, H5P_DEFAULT));
    check(H5Dread(in, H5T_NATIVE_DOUBLE, slab.memory, slab.file, H5P_DEFAULT, mesh->state));
    payload_check(mesh->state, payload_number(mesh, step), set.offset, set.size_bytes);
    for (size_t i = 0; set.is_variable && i < DIO_COUNT(attributes); i++)
        verify_attribute(in, attributes[i], attribute_value(step, &set, i));
    check(H5Dclose(in));
    slab_close(slab);
}

static void verify(struct mesh *mesh)
{
    for (uint64_t step = 0; step < mesh->job.steps; step++) {
        struct path path = file_path(&mesh->job, step, ".h5");
        hid_t file = check(H5Fopen(path.text, H5F_ACC_RDONLY, H5P_DEFAULT));
        for (mesh->rank = 0; mesh->rank < mesh->job.processes; mesh->rank++) {
            for (size_t i = 0; i < dataset_count(mesh); i++)
                verify_dataset(mesh, file, step, dataset_at(mesh, i));
        }
        check(H5Fclose(file));
    }
}

int main(int argc, char **argv)
{
    struct mesh mesh = {.job = {.directory = ".", .processes = 1, .steps = 1}, .variables = 1};
    struct job *job = &mesh.job;
    bool verifies = false;
    const uint64_t many = 1000000;
    const struct dio_option options[] = {
        {"dir", "DIR", "where the files go", .text = &job->directory},
        {"ranks", "N", "as for mpirun", .number = &job->processes, .least = 1, .most = many},
        {"steps", "N", "each ends with a new file", .number = &job->steps, .most = many},
        {"sweeps", "N", "of computation in a step", .number = &job->sweeps, .most = many},
        {"variables", "N", "in a file", .number = &mesh.variables, .least = 1, .most = many},
        {"size", "SIZE", "of them all, with at least a block for each rank",
         .number = &job->file_bytes, .quantity = DIO_QUANTITY_BYTES, .most = 64 * DIO_GIB},
        {"verify", NULL, "read the files back instead, without mpirun", .flag = &verifies},
        {0},
    };
    dio_parse_command_line(argc, argv, "One trial of the benchmark. benchmark.py runs it.",
                           options);
    uint64_t layer_bytes = job->processes * mesh.variables * BLOCK_CELLS * sizeof(double);
    mesh.blocks = dio_max(job->file_bytes / layer_bytes, 1);
    mesh.state = warm_memory(state_bytes(&mesh));
    (verifies ? verify : simulate)(&mesh);
    return 0;
}

#endif
