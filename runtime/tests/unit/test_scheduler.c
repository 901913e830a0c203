#include "core/scheduler.h"
#include "unit.h"

#include <string.h>

enum {
    BLOCK_BYTES = 1 << 20
};

struct stream {
    char letter;
    uint64_t ready_ns;
    uint32_t blocks, block_bytes;
    struct dio_candidate candidate;
    uint32_t served;
    bool is_open;
};

static void bid(struct dio_scheduler *scheduler, struct stream *stream)
{
    if (stream->served < stream->blocks)
        dio_scheduler_enter(scheduler, &stream->candidate,
                            (struct dio_bid){stream->ready_ns,
                                             (uint64_t)stream->blocks * stream->block_bytes,
                                             stream->block_bytes, !stream->is_open});
}

static struct stream *serve(struct dio_scheduler *scheduler)
{
    struct stream *stream = DIO_CONTAINER(dio_scheduler_pick(scheduler), struct stream, candidate);
    stream->served++;
    bid(scheduler, stream);
    return stream;
}

/* A large old stream, a middling one and a small young one. */
static void expect_order(enum dio_policy policy, const char *expected)
{
    struct stream streams[] = {
        {'L', 1, 4, BLOCK_BYTES}, {'m', 2, 2, BLOCK_BYTES}, {'s', 3, 1, 100}};
    struct dio_scheduler scheduler;
    dio_scheduler_init(&scheduler, policy, BLOCK_BYTES);
    for (size_t i = 0; i < DIO_COUNT(streams); i++)
        bid(&scheduler, &streams[i]);
    char order[16] = "";
    while (!dio_scheduler_idle(&scheduler))
        order[strlen(order)] = serve(&scheduler)->letter;
    assert_string_equal(order, expected);
}

TEST(each_policy_has_its_order)
{
    expect_order(DIO_POLICY_FIFO, "LLLLmms");
    expect_order(DIO_POLICY_ROUND_ROBIN, "LmsLmLL");
    expect_order(DIO_POLICY_PRIORITY, "smmLLLL");
}

static uint64_t overtakers_per_block(uint32_t small_bytes)
{
    struct dio_scheduler scheduler;
    dio_scheduler_init(&scheduler, DIO_POLICY_PRIORITY, BLOCK_BYTES);
    struct stream large = {'L', 0, 10, BLOCK_BYTES}, small = {0};
    bid(&scheduler, &large);
    uint64_t overtakers = 0;
    while (large.served < large.blocks && overtakers < 1000000) {
        if (small.served == small.blocks) {
            small = (struct stream){'s', 1, 1, small_bytes};
            bid(&scheduler, &small);
        }
        overtakers += serve(&scheduler) == &small;
    }
    return overtakers / large.blocks;
}

TEST(an_endless_flood_of_small_streams_starves_nobody)
{
    assert_int_equal(overtakers_per_block(BLOCK_BYTES), 7);
    assert_int_equal(overtakers_per_block(BLOCK_BYTES / 4), 7 * 4);
    assert_int_equal(overtakers_per_block(1), 7 * 64);
}

TEST(a_stream_overtakes_only_once_it_is_known_to_be_much_smaller)
{
    struct dio_scheduler scheduler;
    dio_scheduler_init(&scheduler, DIO_POLICY_PRIORITY, BLOCK_BYTES);
    struct stream old = {'o', 1, 16, BLOCK_BYTES}, alike = {'a', 2, 9, BLOCK_BYTES};
    struct stream young = {'y', 3, 1, BLOCK_BYTES, .is_open = true};
    bid(&scheduler, &old);
    bid(&scheduler, &alike);
    bid(&scheduler, &young);
    assert_ptr_equal(serve(&scheduler), &old);
    young.is_open = false;
    bid(&scheduler, &young);
    assert_ptr_equal(serve(&scheduler), &young);
}

TEST(the_heap_agrees_with_a_linear_search)
{
    struct dio_heap heap = {0};
    struct dio_heap_node nodes[200];
    bool inside[200] = {false};
    uint64_t seed = 1;
    for (int step = 0; step < 50000; step++) {
        size_t index = random_below(&seed, DIO_COUNT(nodes));
        if (heap.least && random_below(&seed, 4) == 0)
            index = (size_t)(heap.least - nodes);
        if (inside[index])
            dio_heap_remove(&heap, &nodes[index]);
        else
            dio_heap_insert(&heap, &nodes[index], random_below(&seed, 50), index);
        inside[index] = !inside[index];

        const struct dio_heap_node *least = NULL;
        for (size_t i = 0; i < DIO_COUNT(nodes); i++) {
            if (inside[i] && (!least || nodes[i].key < least->key))
                least = &nodes[i];
        }
        assert_ptr_equal(heap.least, least);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_policy_has_its_order),
        cmocka_unit_test(an_endless_flood_of_small_streams_starves_nobody),
        cmocka_unit_test(a_stream_overtakes_only_once_it_is_known_to_be_much_smaller),
        cmocka_unit_test(the_heap_agrees_with_a_linear_search),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
