/* runtime/lib/arrays, on files in memory. array_cases.py has the same through a server. */
#include "arrays/gather.h"
#include "arrays/totals.h"
#include "base/error.h"
#include "base/half.h"
#include "unit.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    RANKS = 4,
    CELLS_MAX = 4 * 4 * 4 * 4 * 4,
    FILE_MAX_BYTES = 64 << 10,
};

struct file {
    uint8_t bytes[FILE_MAX_BYTES];
    size_t size;
    struct dio_index index; /* being written */
};

static int read_file(void *context, void *data, size_t size, uint64_t offset)
{
    const struct file *file = context;
    assert_true(offset <= file->size && size <= file->size - offset);
    memcpy(data, file->bytes + offset, size);
    return 0;
}

static void append(struct file *file, const void *data, size_t size)
{
    assert_true(size <= FILE_MAX_BYTES - file->size);
    memcpy(file->bytes + file->size, data, size);
    file->size += size;
}

static void finish(struct file *file)
{
    assert_int_equal(dio_index_seal(&file->index), 0);
    append(file, file->index.bytes, file->index.size);
    free(file->index.bytes);
}

static int load(struct file *file, struct dio_index *index)
{
    return dio_index_load((struct dio_source){read_file, file}, file->size, index);
}

static struct dio_box random_box(uint64_t *seed, const struct dio_box *whole)
{
    struct dio_box box = *whole;
    for (int d = 0; d < box.ndim; d++) {
        if (random_below(seed, 2) == 0)
            continue;
        box.start[d] = random_below(seed, whole->count[d]);
        box.count[d] = random_below(seed, whole->count[d] - box.start[d] + 1);
    }
    return box;
}

/* Where a box's element lies in the whole array. */
static uint64_t cell_of(const struct dio_box *box, uint64_t element, const struct dio_box *whole)
{
    uint64_t cell = 0, stride = 1;
    for (int d = box->ndim - 1; d >= 0; d--) {
        cell += (box->start[d] + element % box->count[d]) * stride;
        element /= box->count[d];
        stride *= whole->count[d];
    }
    return cell;
}

struct step {
    struct dio_box whole, wanted;
    struct file files[RANKS];
    uint32_t expected[CELLS_MAX], got[CELLS_MAX]; /* 0 where nobody wrote */
    uint64_t visited;
    struct dio_tile_part parts[CELLS_MAX];
    size_t part_count;
};

static void write_rank(struct step *step, struct file *file, uint64_t *seed)
{
    for (uint64_t boxes = 1 + random_below(seed, 3); boxes > 0; boxes--) {
        struct dio_entry entry = {DIO_ENTRY_BOX, "a", DART_UINT32,
                                  .box = random_box(seed, &step->whole), file->size};
        memcpy(entry.shape, step->whole.count, sizeof entry.shape);
        assert_int_equal(dio_entry_check(&entry), 0);
        assert_int_equal(dio_index_add(&file->index, &entry), 0);
        for (uint64_t i = 0; i < dio_box_volume(&entry.box); i++) {
            uint32_t value = 1 + (uint32_t)random_below(seed, INT32_MAX);
            step->expected[cell_of(&entry.box, i, &step->whole)] = value;
            append(file, &value, sizeof value);
        }
    }
    finish(file);
}

static int add_part(void *context, const struct dio_tile *tile, const struct dio_box *part)
{
    struct step *step = context;
    step->visited += dio_box_volume(part);
    if (tile)
        step->parts[step->part_count++] = (struct dio_tile_part){tile, *part};
    return 0;
}

static int read_ranks(void *context, const struct dio_rank_read *reads, size_t count)
{
    struct step *step = context;
    for (size_t i = 0; i < count; i++)
        read_file(&step->files[reads[i].rank], reads[i].data, reads[i].size, reads[i].offset);
    return 0;
}

static void check_random_step(struct step *step, uint64_t seed)
{
    step->whole.ndim = (int)(seed % 6);
    for (int d = 0; d < step->whole.ndim; d++)
        step->whole.count[d] = 1 + random_below(&seed, 4);
    step->wanted = random_box(&seed, &step->whole);
    struct dio_variable variable = {"a"};
    for (uint32_t rank = RANKS; rank-- > 0;) { /* the lowest rank's word is the last */
        write_rank(step, &step->files[rank], &seed);
        struct dio_index index;
        assert_int_equal(load(&step->files[rank], &index), 0);
        assert_int_equal(dio_variable_add(&variable, rank, &index, &step->wanted), 0);
        free(index.bytes);
    }
    assert_int_equal(dio_variable_each_part(&variable, &step->wanted, add_part, step), 0);
    assert_int_equal(
        dio_gather_all((struct dio_rank_files){read_ranks, step}, step->parts, step->part_count,
                       (struct dio_target){&step->wanted, sizeof(uint32_t), step->got}),
        0);
    assert_int_equal(step->visited, dio_box_volume(&step->wanted));
    for (uint64_t i = 0; i < step->visited; i++)
        assert_int_equal(step->got[i], step->expected[cell_of(&step->wanted, i, &step->whole)]);
    free(variable.tiles);
}

TEST(each_element_comes_once_and_from_the_right_box)
{
    for (uint64_t seed = 0; seed < 600; seed++) {
        struct step *step = calloc(1, sizeof *step);
        check_random_step(step, seed);
        free(step);
    }
}

/* Files whose every element is its rank and its own place, and a count of what is asked of them. */
struct requests {
    uint64_t batches, reads, bytes, largest_batch_bytes;
};

static int count_reads(void *context, const struct dio_rank_read *reads, size_t count)
{
    struct requests *requests = context;
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0; k < reads[i].size / 8; k++)
            ((uint64_t *)reads[i].data)[k] =
                (uint64_t)reads[i].rank << 32 | (reads[i].offset / 8 + k);
        bytes += reads[i].size;
    }
    *requests =
        (struct requests){requests->batches + 1, requests->reads + count, requests->bytes + bytes,
                          dio_max(requests->largest_batch_bytes, bytes)};
    return 0;
}

/* Gets a vector whose boxes are dealt out to the ranks, and lie `pitch` elements apart in a file.
 */
static struct requests gather_dealt(uint32_t boxes, uint64_t length, uint32_t ranks, uint64_t pitch)
{
    struct dio_tile *tiles = calloc(boxes, sizeof *tiles);
    struct dio_tile_part *parts = calloc(boxes, sizeof *parts);
    uint64_t *data = calloc(boxes * length, 8);
    for (uint32_t i = 0; i < boxes; i++) {
        tiles[i] = (struct dio_tile){{1, {i * length}, {length}}, i % ranks, i / ranks * pitch * 8};
        parts[boxes - 1 - i] = (struct dio_tile_part){&tiles[i], tiles[i].box};
    }
    struct requests requests = {0};
    struct dio_target target = {&(struct dio_box){1, {0}, {boxes * length}}, 8, data};
    assert_int_equal(
        dio_gather_all((struct dio_rank_files){count_reads, &requests}, parts, boxes, target), 0);
    for (uint64_t i = 0; i < boxes * length; i++) {
        const struct dio_tile *tile = &tiles[i / length];
        assert_int_equal(data[i], (uint64_t)tile->rank << 32 | (tile->offset / 8 + i % length));
    }
    free(data);
    free(parts);
    free(tiles);
    return requests;
}

TEST(boxes_that_lie_close_together_share_a_read_and_files_are_read_side_by_side)
{
    assert_int_equal(gather_dealt(4096, 64, 1, 64).reads, 1);
    struct requests requests = gather_dealt(4096, 64, 32, 100);
    assert_int_equal(requests.reads, 32);
    assert_int_equal(requests.batches, 1);
}

TEST(wide_gaps_are_not_read_and_narrow_ones_take_bounded_memory)
{
    struct requests requests = gather_dealt(128, 64, 1, DIO_MIB);
    assert_int_equal(requests.bytes, 128 * 64 * 8);
    assert_int_equal(requests.batches, 128 / DIO_GATHER_READS_MAX);
    requests = gather_dealt(4096, 1, 2, DIO_KIB);
    assert_in_range(requests.largest_batch_bytes, 7 * DIO_MIB, 8 * DIO_MIB + 8);
    assert_in_range(requests.reads, 4, 6);
}

static void write_sample(struct file *file)
{
    append(file, "elements", 8);
    struct dio_entry entries[] = {
        {DIO_ENTRY_BOX, "a", DART_INT16, {3, 2}, {2, {1, 0}, {2, 2}}},
        {DIO_ENTRY_NOTE, "a", DART_INT8, .name = "n", "xy", 2},
        {DIO_ENTRY_ATTRIBUTE, "", DART_TEXT, .name = "units", "metres", 6},
    };
    for (size_t i = 0; i < DIO_COUNT(entries); i++)
        assert_int_equal(dio_index_add(&file->index, &entries[i]), 0);
}

TEST(a_changed_bit_of_the_index_or_trailer_never_gives_entries)
{
    static struct file file;
    write_sample(&file);
    finish(&file);
    for (size_t bit = 8 * 8; bit < 8 * file.size; bit++) {
        file.bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
        size_t from_end = file.size - bit / 8;
        struct dio_index index;
        assert_int_equal(load(&file, &index), from_end <= 8    ? 0 /* plain bytes */
                                              : from_end <= 12 ? -EPROTONOSUPPORT
                                                               : -EBADMSG);
        assert_int_equal(index.size, 0);
        file.bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
    }
}

/* Any client can write such a file as bytes, and daemons parse it. */
TEST(nonsense_under_a_good_checksum_is_refused_or_lies_within_the_file)
{
    static struct file file;
    unsigned refused = 0, accepted = 0;
    for (uint64_t round = 0, seed = 1; round < 5000; round++) {
        file.size = 0;
        file.index = (struct dio_index){0};
        write_sample(&file);
        file.index.bytes[random_below(&seed, file.index.size)] = (uint8_t)random_below(&seed, 256);
        file.index.size -= random_below(&seed, 8) == 0 ? random_below(&seed, file.index.size) : 0;
        finish(&file);
        struct dio_index index;
        refused += load(&file, &index) == -EBADMSG;
        size_t position = 0;
        for (struct dio_entry entry; dio_index_next(&index, &position, &entry); accepted++) {
            if (entry.kind != DIO_ENTRY_BOX)
                continue;
            assert_int_equal(dio_box_overhang(&entry.box, entry.shape), -1);
            assert_true(entry.offset + dio_box_volume(&entry.box) * dio_type_bytes(entry.type) <=
                        8);
        }
        free(index.bytes);
    }
    assert_true(refused > 1000 && accepted > 1000);
}

TEST(sizes_that_wrap_around_are_refused)
{
    const uint64_t two_32 = UINT64_C(1) << 32, two_60 = UINT64_C(1) << 60;
    const struct {
        struct dio_entry entry;
        int error;
    } cases[] = {
        {{DIO_ENTRY_BOX, "a", DART_INT8, {two_32, two_32}, {2}}, -EOVERFLOW},
        {{DIO_ENTRY_BOX, "a", DART_FLOAT64, {two_60}, {1}}, -EOVERFLOW},
        {{DIO_ENTRY_BOX, "a", DART_FLOAT64, {two_60 - 1}, {1}}, 0},
        {{DIO_ENTRY_BOX, "a", DART_INT8, {UINT64_MAX, 0}, {2}}, -EOVERFLOW},
        {{DIO_ENTRY_BOX, "a", DART_INT8, {4}, {1, {UINT64_MAX}, {2}}}, -EINVAL},
        {{DIO_ENTRY_BOX, "a", DART_INT8, {4}, {1, {2}, {UINT64_MAX}}}, -EINVAL},
        {{DIO_ENTRY_BOX, "a", DART_INT8, {4}, {1, {4}, {0}}}, 0},
        {{DIO_ENTRY_ATTRIBUTE, "", DART_COMPLEX128, .name = "n", "", two_60}, -E2BIG},
    };
    for (size_t i = 0; i < DIO_COUNT(cases); i++)
        assert_int_equal(dio_entry_check(&cases[i].entry), cases[i].error);
}

struct notebook {
    dart_notebook public;
    struct dio_index index;
};

static int take_note(dart_notebook *notebook, const char *name, dart_type type, size_t count,
                     const void *values)
{
    struct dio_entry note = {DIO_ENTRY_NOTE, "a", type, .name = name, values, count};
    return dio_index_add(&((struct notebook *)notebook)->index, &note);
}

TEST(a_summary_of_integers_is_exact_through_its_notes)
{
    static int64_t values[10000];
    for (size_t i = 0; i < DIO_COUNT(values); i++)
        values[i] = INT64_MIN + (i == 9999);
    struct notebook notebook = {{take_note}};
    dart_box box = {"a", {DART_INT64, 1}, .count = {DIO_COUNT(values)}};
    assert_int_equal(dio_summary_operator.annotate(NULL, &box, values, &notebook.public, NULL), 0);
    struct dio_totals totals = {DART_INT64}, as_reals = {DART_FLOAT64};
    assert_true(dio_totals_read(&notebook.index, 0, &totals));
    assert_false(dio_totals_read(&notebook.index, 0, &as_reals));
    dart_summary summary = dio_totals_summary(&totals);
    assert_true(summary.exact_min == INT64_MIN && summary.exact_max == INT64_MIN + 1);
    assert_true(summary.exact_sum_high == -5000 && summary.exact_sum_low == 1);
    free(notebook.index.bytes);
}

/* Counts up through the numbers. Their spacing doubles with each exponent after the first. */
static void check_every_half(double (*widen)(uint16_t), unsigned per_exponent, double spacing,
                             double greatest)
{
    unsigned bits = 0;
    double expected = 0;
    for (; expected <= greatest; bits++) {
        double found[] = {widen((uint16_t)bits), widen((uint16_t)(bits | 0x8000))};
        assert_memory_equal(found, ((double[]){expected, -expected}), sizeof found);
        spacing *= bits > per_exponent && bits % per_exponent == 0 ? 2 : 1;
        expected += spacing;
    }
    assert_true(widen((uint16_t)bits) == INFINITY && widen((uint16_t)(bits | 0x8000)) == -INFINITY);
    while (++bits < 0x8000)
        assert_true(isnan(widen((uint16_t)bits)) && isnan(widen((uint16_t)(bits | 0x8000))));
}

TEST(every_real_of_16_bits_widens_to_the_double_that_equals_it)
{
    check_every_half(dio_widen_float16, 1024, 0x1p-24, 65504);
    check_every_half(dio_widen_bfloat16, 128, 0x1p-133, 0x1.fep127);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_element_comes_once_and_from_the_right_box),
        cmocka_unit_test(
            boxes_that_lie_close_together_share_a_read_and_files_are_read_side_by_side),
        cmocka_unit_test(wide_gaps_are_not_read_and_narrow_ones_take_bounded_memory),
        cmocka_unit_test(a_changed_bit_of_the_index_or_trailer_never_gives_entries),
        cmocka_unit_test(nonsense_under_a_good_checksum_is_refused_or_lies_within_the_file),
        cmocka_unit_test(sizes_that_wrap_around_are_refused),
        cmocka_unit_test(a_summary_of_integers_is_exact_through_its_notes),
        cmocka_unit_test(every_real_of_16_bits_widens_to_the_double_that_equals_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
