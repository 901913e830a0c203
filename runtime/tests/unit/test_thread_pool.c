#include "base/thread_pool.h"
#include "unit.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    FILES = 100
};

static struct dio_file *files;

static struct dio_list *first_files(size_t count)
{
    static struct dio_list job;
    dio_list_init(&job);
    for (size_t i = 0; i < count; i++) {
        files[i] = (struct dio_file){.id.serial = i};
        dio_list_init(&files[i].in_job);
        dio_list_move_to_end(&job, &files[i].in_job);
    }
    return &job;
}

static int fail_by_serial(void *context, struct dio_file *file)
{
    (void)context;
    file->written++;
    return -(int)file->id.serial;
}

TEST(each_file_takes_the_step_once_and_keeps_its_own_result)
{
    struct dio_crew *crew = dio_crew_create();
    uint64_t seed = 1;
    for (int job = 0; job < 200; job++) {
        size_t count = random_below(&seed, FILES);
        dio_crew_run(crew, first_files(count), fail_by_serial, NULL);
        for (size_t i = 0; i < count; i++) {
            assert_int_equal(files[i].written, 1);
            assert_int_equal(files[i].job_error, -(int)i);
        }
    }
    dio_crew_destroy(crew);
}

static int meet_the_others(void *barrier, struct dio_file *file)
{
    (void)file;
    return pthread_barrier_wait(barrier) != 0;
}

TEST(steps_run_side_by_side)
{
    struct dio_crew *crew = dio_crew_create();
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 8);
    for (int job = 0; job < 20; job++) {
        dio_crew_run(crew, first_files(8), meet_the_others, &barrier);
        int last_to_come = 0;
        for (size_t i = 0; i < 8; i++)
            last_to_come += files[i].job_error;
        assert_int_equal(last_to_come, 1);
    }
    dio_crew_destroy(crew);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_file_takes_the_step_once_and_keeps_its_own_result),
        cmocka_unit_test(steps_run_side_by_side),
    };
    files = calloc(FILES, sizeof *files);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    free(files);
    return failures;
}
