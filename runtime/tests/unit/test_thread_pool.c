#include "base/thread_pool.h"
#include "unit.h"

#include <pthread.h>
#include <stdatomic.h>

static struct task {
    struct dio_list in_pool;
    int runs, result;
} tasks[100];

static void run_all(struct dio_thread_pool *pool, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        tasks[i] = (struct task){0};
        dio_list_init(&tasks[i].in_pool);
        dio_thread_pool_submit(pool, &tasks[i].in_pool);
    }
    dio_thread_pool_wait(pool);
}

static void take_a_number(void *counter, struct dio_list *node)
{
    struct task *task = DIO_CONTAINER(node, struct task, in_pool);
    task->runs++;
    task->result = atomic_fetch_add((atomic_int *)counter, 1);
}

TEST(each_task_runs_once_and_a_pool_of_one_keeps_their_order)
{
    uint64_t seed = 1;
    for (size_t threads = 1; threads <= 16; threads *= 4) {
        atomic_int counter;
        struct dio_thread_pool *pool =
            dio_thread_pool_create("test", threads, take_a_number, &counter);
        for (int round = 0; round < 100; round++) {
            size_t count = random_below(&seed, DIO_COUNT(tasks));
            counter = 0;
            run_all(pool, count);
            for (size_t i = 0; i < count; i++) {
                assert_int_equal(tasks[i].runs, 1);
                assert_true(threads > 1 || tasks[i].result == (int)i);
            }
        }
        dio_thread_pool_destroy(pool);
    }
}

static void meet_the_others(void *barrier, struct dio_list *node)
{
    DIO_CONTAINER(node, struct task, in_pool)->result = pthread_barrier_wait(barrier) != 0;
}

TEST(tasks_run_side_by_side)
{
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 8);
    struct dio_thread_pool *pool = dio_thread_pool_create("test", 8, meet_the_others, &barrier);
    for (int round = 0; round < 20; round++) {
        run_all(pool, 8);
        int last_to_come = 0;
        for (size_t i = 0; i < 8; i++)
            last_to_come += tasks[i].result;
        assert_int_equal(last_to_come, 1);
    }
    dio_thread_pool_destroy(pool);
}

static void set_stack_bytes(size_t bytes)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, bytes);
    assert_int_equal(pthread_setattr_default_np(&attributes), 0);
    pthread_attr_destroy(&attributes);
}

TEST(without_further_threads_a_pool_goes_on_and_a_new_one_is_refused)
{
    atomic_int counter = 0;
    struct dio_thread_pool *pool = dio_thread_pool_create("test", 8, take_a_number, &counter);
    set_stack_bytes(SIZE_MAX / 4);
    run_all(pool, 50);
    struct dio_thread_pool *second = dio_thread_pool_create("test", 8, take_a_number, &counter);
    set_stack_bytes(8 * DIO_MIB);
    assert_int_equal(counter, 50);
    assert_null(second);
    dio_thread_pool_destroy(pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_task_runs_once_and_a_pool_of_one_keeps_their_order),
        cmocka_unit_test(tasks_run_side_by_side),
        cmocka_unit_test(without_further_threads_a_pool_goes_on_and_a_new_one_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
