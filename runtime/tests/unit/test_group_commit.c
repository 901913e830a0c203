#include "store/group_commit.h"
#include "unit.h"

#include <semaphore.h>
#include <stdatomic.h>

enum {
    RIDERS = 8
};

/* The first `stalling` calls are held until the test lets them go. */
static struct {
    struct dio_group_commit group;
    atomic_int stalling;
    atomic_size_t last_held_bytes;
    atomic_int deliveries[RIDERS + 1];
    sem_t stalled, go_on, returned;
} world;

static int deliver(void *context, struct dio_cargo cargo)
{
    (void)context;
    if (--world.stalling >= 0) {
        world.last_held_bytes = cargo.size;
        sem_post(&world.stalled);
        sem_wait(&world.go_on);
    }
    for (size_t i = 0; i < cargo.size; i++)
        world.deliveries[cargo.bytes[i]]++;
    return 7;
}

static void *ride(void *number)
{
    uint8_t mine = *(uint8_t *)number;
    int result = dio_group_commit(&world.group, deliver, NULL, (struct dio_cargo){&mine, 1});
    bool is_served = result == 7 && world.deliveries[mine] > 0;
    sem_post(&world.returned);
    return is_served ? &world : NULL;
}

/* The first call is held, so that the others gather behind it and share one, which is held too. */
TEST(riders_share_a_call_and_leave_one_that_stalls)
{
    dio_group_commit_init(&world.group);
    sem_init(&world.stalled, 0, 0);
    sem_init(&world.go_on, 0, 0);
    sem_init(&world.returned, 0, 0);
    world.stalling = 2;
    pthread_t threads[RIDERS + 1];
    uint8_t numbers[RIDERS + 1];
    for (size_t i = 0; i <= RIDERS; i++) {
        numbers[i] = (uint8_t)i;
        assert_int_equal(pthread_create(&threads[i], NULL, ride, &numbers[i]), 0);
        if (i == 0)
            sem_wait(&world.stalled);
    }
    for (int i = 0; i < RIDERS - 1; i++) /* all but the two that make the stalled calls */
        sem_wait(&world.returned);
    assert_int_equal(world.deliveries[0], 0);
    assert_in_range(world.last_held_bytes, 2, RIDERS);
    sem_post(&world.go_on);
    sem_post(&world.go_on);
    for (size_t i = 0; i <= RIDERS; i++) {
        void *is_served;
        pthread_join(threads[i], &is_served);
        assert_non_null(is_served);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(riders_share_a_call_and_leave_one_that_stalls)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
