/* Outlines, and the atlas that finds a step's parts by them, against the indexes themselves. */
#include "arrays/atlas.h"
#include "unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    RANKS = 1000,
    EDGE = 100,
};

static struct {
    struct dio_index indexes[RANKS];
    uint8_t outlines[RANKS][DIO_OUTLINE_MAX_BYTES];
} step;

static void put(uint32_t rank, const char *variable, dart_type type, struct dio_box box)
{
    struct dio_entry entry = {DIO_ENTRY_BOX, variable, type, {EDGE, EDGE, EDGE}, box};
    assert_int_equal(dio_index_add(&step.indexes[rank], &entry), 0);
}

static void put_attribute(uint32_t rank, const char *variable, const char *name)
{
    struct dio_entry entry = {DIO_ENTRY_ATTRIBUTE, variable, DART_TEXT, .name = name};
    assert_int_equal(dio_index_add(&step.indexes[rank], &entry), 0);
}

/* Takes the index away. */
static size_t outline(uint32_t rank)
{
    size_t size = dio_outline_make(&step.indexes[rank], step.outlines[rank]);
    free(step.indexes[rank].bytes);
    step.indexes[rank] = (struct dio_index){0};
    return size;
}

static struct dio_atlas *make_atlas(uint32_t rank_without_outline)
{
    struct dio_outlined_part *parts = calloc(RANKS, sizeof *parts);
    for (uint32_t rank = 0; rank < RANKS; rank++)
        parts[rank] = (struct dio_outlined_part){rank + 1, 0, rank != rank_without_outline,
                                                 (uint32_t)outline(rank), step.outlines[rank]};
    return dio_atlas_create(parts, RANKS);
}

struct answer {
    bool listed[RANKS];
    uint32_t count;
    struct dio_locations last_page;
};

/* Through the encodings, and page by page. */
static struct answer ask(struct dio_atlas *atlas, struct dio_query query)
{
    struct answer answer = {0};
    for (struct dio_locations *page = &answer.last_page; query.first_rank < RANKS;
         query.first_rank = page->next_rank) {
        uint8_t question[DIO_QUERY_BYTES], bytes[DIO_LOCATIONS_BYTES];
        struct dio_query heard;
        dio_query_encode(&query, question);
        assert_true(dio_query_decode(question, &heard));
        dio_atlas_locate(atlas, &heard, page);
        dio_locations_encode(page, bytes);
        assert_true(dio_locations_decode(bytes, &query, page));
        for (size_t i = 0; i < page->count; i++, answer.count++) {
            assert_int_equal(page->parts[i].version, page->parts[i].rank + 1);
            answer.listed[page->parts[i].rank] = true;
        }
    }
    return answer;
}

static struct dio_box cube_of(uint32_t rank)
{
    return (struct dio_box){
        3, {rank / 100 * 10, rank / 10 % 10 * 10, rank % 10 * 10}, {10, 10, 10}};
}

static struct dio_box random_box(uint64_t *seed, uint64_t edge_max)
{
    struct dio_box box = {3};
    for (int d = 0; d < box.ndim; d++) {
        box.count[d] = random_below(seed, edge_max + 1);
        box.start[d] = random_below(seed, EDGE - box.count[d] + 1);
    }
    return box;
}

TEST(no_part_with_a_box_in_the_region_is_missed_and_with_few_boxes_no_other_is_listed)
{
    static struct dio_box boxes[RANKS][9];
    uint64_t seed = 1;
    for (uint32_t rank = 0; rank < RANKS; rank++) {
        put(rank, "cubes", DART_INT8, cube_of(rank));
        for (size_t i = 0; i < rank % 10; i++)
            put(rank, "patches", DART_INT8, boxes[rank][i] = random_box(&seed, 6));
    }
    struct dio_atlas *atlas = make_atlas(RANKS);
    for (int round = 0; round < 100; round++) {
        struct dio_box region = random_box(&seed, EDGE);
        struct answer cubes = ask(atlas, dio_query_boxes("cubes", &region));
        struct answer patches = ask(atlas, dio_query_boxes("patches", &region));
        for (uint32_t rank = 0; rank < RANKS; rank++) {
            struct dio_box cube = cube_of(rank);
            assert_int_equal(cubes.listed[rank], dio_box_intersect(&cube, &region, NULL));
            bool touches = false;
            for (size_t i = 0; i < rank % 10; i++)
                touches |= dio_box_intersect(&boxes[rank][i], &region, NULL);
            assert_true(rank % 10 > 1 ? patches.listed[rank] >= touches
                                      : patches.listed[rank] == touches);
        }
    }
    assert_int_equal(ask(atlas, dio_query_boxes("patches", NULL)).count, RANKS - RANKS / 10);
    assert_int_equal(ask(atlas, dio_query_boxes("absent", NULL)).count, 0);
    dio_atlas_destroy(atlas);
}

TEST(attributes_dissenters_and_parts_without_an_outline_are_found_among_many)
{
    for (uint32_t rank = 5; rank < RANKS; rank++)
        put(rank, "a", rank < 900 ? DART_INT8 : DART_UINT8, cube_of(rank));
    put_attribute(700, "a", "units");
    struct dio_atlas *atlas = make_atlas(300);
    struct dio_box cube = cube_of(950);
    struct answer answer = ask(atlas, dio_query_boxes("a", &cube));
    assert_true(answer.count == 2 && answer.listed[300] && answer.listed[950]);
    assert_int_equal(answer.last_page.dissenter_count, 2);
    assert_int_equal(answer.last_page.dissenters[0].rank, 5);
    assert_int_equal(answer.last_page.dissenters[1].rank, 900);
    assert_true(ask(atlas, dio_query_attribute("a", "units")).listed[700]);
    assert_int_equal(ask(atlas, dio_query_attribute("a", NULL)).count, 2);
    assert_int_equal(ask(atlas, dio_query_attribute("", "units")).count, 1);
    assert_int_equal(ask(atlas, (struct dio_query){DIO_QUERY_ANYTHING}).count, RANKS - 5);
    dio_atlas_destroy(atlas);
}

static bool may_hold(size_t size, struct dio_query query)
{
    return dio_outline_match(step.outlines[0], size, &query).may_hold;
}

static size_t outline_many(unsigned variables, unsigned attributes)
{
    for (unsigned i = 0; i < variables || i < attributes; i++) {
        char name[16];
        snprintf(name, sizeof name, "%u", i);
        if (i < variables)
            put(0, name, DART_FLOAT64, cube_of(1));
        if (i < attributes)
            put_attribute(0, "", name);
    }
    return outline(0);
}

TEST(an_outline_takes_four_bytes_a_variable_and_grows_vague_rather_than_large)
{
    struct dio_box here = cube_of(1), elsewhere = cube_of(2);
    assert_int_equal(outline_many(0, 0), 0);
    assert_int_equal(outline_many(1000, 0), 15 + 4 * 1000);
    const struct {
        unsigned variables, attributes;
        bool knows_boxes, knows_attributes;
    } cases[] = {{500, 500, true, true}, {1000, 500, true}, {1, 5000, true}, {1024, 1}, {5000, 1}};
    for (size_t i = 0; i < DIO_COUNT(cases); i++) {
        size_t size = outline_many(cases[i].variables, cases[i].attributes);
        assert_true(may_hold(size, dio_query_boxes("0", &here)));
        assert_true(may_hold(size, dio_query_attribute("", "0")));
        assert_int_equal(may_hold(size, dio_query_boxes("0", &elsewhere)), !cases[i].knows_boxes);
        assert_int_equal(may_hold(size, dio_query_attribute("", "x")), !cases[i].knows_attributes);
    }
}

TEST(a_malformed_outline_may_hold_anything)
{
    size_t size = outline_many(3, 0);
    for (size_t cut = 2; cut <= size; cut++)
        assert_int_equal(may_hold(cut, dio_query_boxes("absent", NULL)), cut < size);
    const size_t lists = 0, bound_count = 5, ndim = 6, places[] = {lists, bound_count, ndim};
    for (size_t i = 0; i < DIO_COUNT(places); i++) {
        step.outlines[0][places[i]] ^= 0x40;
        assert_true(may_hold(size, dio_query_boxes("absent", NULL)));
        step.outlines[0][places[i]] ^= 0x40;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            no_part_with_a_box_in_the_region_is_missed_and_with_few_boxes_no_other_is_listed),
        cmocka_unit_test(attributes_dissenters_and_parts_without_an_outline_are_found_among_many),
        cmocka_unit_test(an_outline_takes_four_bytes_a_variable_and_grows_vague_rather_than_large),
        cmocka_unit_test(a_malformed_outline_may_hold_anything),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
