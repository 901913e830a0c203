/*
 * A global array as a dataset, written in the order of the file, however the ranks divided it.
 *
 * One that the ranks covered is contiguous. One with holes is chunked, so that a hole reads as the
 * fill value, and takes neither time nor space where it spans whole chunks.
 */
#include "hdf5/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    CHUNK_MAX_BYTES = 1 << 20 /* what a reader's chunk cache holds by default */
};

struct dataset {
    hid_t id, type;
    struct file *file;
    dart_job *job;
    const dart_variable *variable;
    int ndim;
    uint64_t chunk[DART_MAX_DIMS];
};

struct region {
    uint64_t start[DART_MAX_DIMS], count[DART_MAX_DIMS];
};

/* Before HDF5 1.14, hsize_t and uint64_t are different types. */
struct dims {
    hsize_t of[DART_MAX_DIMS];
};

static struct dims dims(int ndim, const uint64_t *values)
{
    struct dims result = {{0}};
    for (int d = 0; d < ndim; d++)
        result.of[d] = values[d];
    return result;
}

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t divide_up(uint64_t a, uint64_t b)
{
    return (a + b - 1) / b;
}

static uint64_t volume(int ndim, const uint64_t *count)
{
    uint64_t elements = 1;
    for (int d = 0; d < ndim; d++)
        elements *= count[d];
    return elements;
}

static uint64_t count_unwritten(const dart_variable *variable)
{
    uint64_t elements = volume(variable->info.ndim, variable->info.shape);
    for (size_t i = 0; i < variable->part_count; i++)
        elements -= volume(variable->info.ndim, variable->parts[i].count);
    return elements;
}

static int write_piece(void *context, const dart_variable *variable, const dart_piece *piece)
{
    const struct dataset *dataset = context;
    int ndim = variable->info.ndim;
    struct dims start = dims(ndim, piece->start), count = dims(ndim, piece->count);
    hid_t in_memory = H5Screate_simple(ndim, count.of, NULL), in_file = H5Dget_space(dataset->id);
    if (ndim > 0)
        H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start.of, NULL, count.of, NULL);
    H5Dwrite(dataset->id, dataset->type, in_memory, in_file, H5P_DEFAULT, piece->elements);
    H5Sclose(in_file);
    H5Sclose(in_memory);
    return dataset->file->error;
}

static void write_box(struct dataset *dataset, const uint64_t *start, const uint64_t *count)
{
    dart_job *job = dataset->job;
    if (!dataset->file->error)
        dataset->file->error =
            job->walk(job, dataset->variable, start, count, write_piece, dataset);
}

/* Whole along the fastest dimensions, and evenly divided, for the last chunk is stored in full. */
static void choose_chunk(struct dataset *dataset)
{
    uint64_t room = CHUNK_MAX_BYTES / dataset->variable->element_bytes;
    for (int d = dataset->ndim - 1; d >= 0; d--) {
        uint64_t size = dataset->variable->info.shape[d];
        dataset->chunk[d] = divide_up(size, divide_up(size, room));
        room /= dataset->chunk[d];
    }
}

static bool overlap(int ndim, const dart_part *part, const struct region *region,
                    struct region *common)
{
    for (int d = 0; d < ndim; d++) {
        uint64_t start = part->start[d] > region->start[d] ? part->start[d] : region->start[d];
        uint64_t end = least(part->start[d] + part->count[d], region->start[d] + region->count[d]);
        if (start >= end)
            return false;
        common->start[d] = start;
        common->count[d] = end - start;
    }
    return true;
}

/* Moves the parts that touch the region to the front, and counts them. */
static size_t sift(int ndim, const dart_part **parts, size_t count, const struct region *region)
{
    size_t touching = 0;
    struct region common;
    for (size_t i = 0; i < count; i++) {
        const dart_part *part = parts[i];
        if (overlap(ndim, part, region, &common)) {
            parts[i] = parts[touching];
            parts[touching++] = part;
        }
    }
    return touching;
}

/* Cuts between chunks, across the slowest dimension that has several. False for a single chunk. */
static bool halve(const struct dataset *dataset, struct region *first, struct region *second)
{
    *second = *first;
    for (int d = 0; d < dataset->ndim; d++) {
        uint64_t cut = divide_up(first->count[d], dataset->chunk[d]) / 2 * dataset->chunk[d];
        if (cut > 0) {
            first->count[d] = cut;
            second->start[d] += cut;
            second->count[d] -= cut;
            return true;
        }
    }
    return false;
}

/* Each chunk is finished before the next is begun, so HDF5's cache writes it once, and whole. */
/* NOLINTNEXTLINE(misc-no-recursion): each level halves the region */
static void write_chunks(struct dataset *dataset, struct region region, const dart_part **parts,
                         size_t count)
{
    struct region rest, common;
    count = sift(dataset->ndim, parts, count, &region);
    if (count == 0 || dataset->file->error)
        return;
    if (halve(dataset, &region, &rest)) {
        write_chunks(dataset, region, parts, count);
        write_chunks(dataset, rest, parts, count);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        if (overlap(dataset->ndim, parts[i], &region, &common))
            write_box(dataset, common.start, common.count);
    }
}

static void write_around_holes(struct dataset *dataset)
{
    const dart_variable *variable = dataset->variable;
    const dart_part **parts = calloc(variable->part_count + 1, sizeof(const dart_part *));
    if (!parts) {
        dataset->file->error = -ENOMEM;
        return;
    }
    for (size_t i = 0; i < variable->part_count; i++)
        parts[i] = &variable->parts[i];
    struct region whole = {{0}};
    memcpy(whole.count, variable->info.shape, sizeof whole.count);
    write_chunks(dataset, whole, parts, variable->part_count);
    free(parts);
}

static void create(struct dataset *dataset, bool has_holes)
{
    const dart_variable *variable = dataset->variable;
    hid_t naming = H5Pcreate(H5P_LINK_CREATE), layout = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_char_encoding(naming, H5T_CSET_UTF8);
    H5Pset_create_intermediate_group(naming, 1);
    dataset->type = type_create(variable->info.type);
    if (has_holes) {
        choose_chunk(dataset);
        H5Pset_chunk(layout, dataset->ndim, dims(dataset->ndim, dataset->chunk).of);
        H5Pset_fill_value(layout, dataset->type, type_filler(variable->info.type));
    }
    hid_t space =
        H5Screate_simple(dataset->ndim, dims(dataset->ndim, variable->info.shape).of, NULL);
    dataset->id = H5Dcreate2(dataset->file->id, variable->name, dataset->type, space, naming,
                             layout, H5P_DEFAULT);
    H5Sclose(space);
    H5Pclose(layout);
    H5Pclose(naming);
}

/* The application's attributes, and then what a reader could not tell from the elements. */
static void describe(const struct dataset *dataset, uint64_t unwritten)
{
    const dart_variable *variable = dataset->variable;
    const dart_attribute holes = {"dartio_unwritten", DART_UINT64, 1, &unwritten};
    const dart_attribute place[] = {
        {"dartio_origin", DART_UINT64, (size_t)dataset->ndim, variable->origin},
        {"dartio_stride", DART_UINT64, (size_t)dataset->ndim, variable->stride},
    };
    bool is_moved = false;
    for (int d = 0; d < dataset->ndim; d++)
        is_moved |= variable->origin[d] != 0 || variable->stride[d] != 1;
    attributes_write(dataset->file, dataset->id, variable->attributes, variable->attribute_count);
    if (unwritten > 0)
        attributes_write(dataset->file, dataset->id, &holes, 1);
    if (is_moved)
        attributes_write(dataset->file, dataset->id, place, 2);
}

void dataset_write(struct file *file, dart_job *job, const dart_variable *variable)
{
    struct dataset dataset = {.file = file, job, variable, variable->info.ndim};
    uint64_t unwritten = count_unwritten(variable);
    file->subject = variable->name;
    create(&dataset, unwritten > 0);
    describe(&dataset, unwritten);
    if (unwritten > 0)
        write_around_holes(&dataset);
    else if (variable->part_count > 0)
        write_box(&dataset, NULL, NULL);
    H5Dclose(dataset.id);
    H5Tclose(dataset.type);
}
