#include "store/group_commit.h"

#include "base/clock.h"
#include "base/daemon.h"

#include <stdlib.h>
#include <string.h>

#define PATIENCE_MIN_NS (200 * DIO_MILLISECOND_NS)
#define LINGER_MIN_NS (DIO_MILLISECOND_NS / 4) /* a timer is no use for less */
#define LINGER_MAX_NS (5 * DIO_MILLISECOND_NS)

enum {
    PATIENCE_CALLS = 8,
    DOUBLINGS_MAX = 8,
    LINGERS_PER_CALL = 5,
};

struct dio_shared_round {
    pthread_cond_t ended;
    uint8_t *cargo;
    size_t cargo_bytes, capacity_bytes;
    uint64_t overdue_ns; /* DIO_NEVER until its call begins */
    uint32_t riders;
    bool has_ended;
    int result;
};

void dio_group_commit_init(struct dio_group_commit *group)
{
    *group = (struct dio_group_commit){0};
    pthread_mutex_init(&group->lock, NULL);
    dio_cond_init(&group->call_ended);
}

/* A call may be slow for good reason, so each that is overdue makes the next one's riders wait
 * longer. */
static uint64_t patience_ns(const struct dio_group_commit *group)
{
    return dio_max(PATIENCE_MIN_NS, PATIENCE_CALLS * group->usual_ns)
           << dio_min(group->calls_running, DOUBLINGS_MAX);
}

static void load(struct dio_shared_round *round, struct dio_cargo cargo)
{
    if (cargo.size == 0)
        return;
    if (round->capacity_bytes - round->cargo_bytes < cargo.size) {
        round->capacity_bytes = 2 * round->cargo_bytes + cargo.size;
        round->cargo = dio_must_grow(round->cargo, round->capacity_bytes);
    }
    memcpy(round->cargo + round->cargo_bytes, cargo.bytes, cargo.size);
    round->cargo_bytes += cargo.size;
}

static struct dio_shared_round *board(struct dio_group_commit *group, struct dio_cargo cargo)
{
    if (!group->gathering) {
        group->gathering = dio_must_allocate(sizeof *group->gathering);
        group->gathering->overdue_ns = DIO_NEVER;
        dio_cond_init(&group->gathering->ended);
    }
    group->has_been_shared |= group->running || group->gathering->riders > 0;
    group->gathering->riders++;
    load(group->gathering, cargo);
    return group->gathering;
}

/* Threads that have shared one call reach the next within moments of each other. Where calls are
 * slow, a short wait keeps them together. */
static void await_departure(struct dio_group_commit *group)
{
    while (group->running &&
           dio_cond_wait_until(&group->call_ended, &group->lock, group->running->overdue_ns))
        continue;
    uint64_t linger_ns = dio_min(group->usual_ns / LINGERS_PER_CALL, LINGER_MAX_NS);
    if (group->has_been_shared && linger_ns >= LINGER_MIN_NS)
        dio_cond_wait_until(&group->call_ended, &group->lock, dio_now_ns() + linger_ns);
}

static void lead(struct dio_group_commit *group, struct dio_shared_round *round,
                 dio_shared_call *call, void *context)
{
    await_departure(group);
    uint64_t began_ns = dio_now_ns(), allowed_ns = patience_ns(group);
    round->overdue_ns = began_ns + allowed_ns;
    group->gathering = NULL;
    group->running = round;
    group->calls_running++;
    pthread_mutex_unlock(&group->lock);
    int result = call(context, (struct dio_cargo){round->cargo, round->cargo_bytes});
    pthread_mutex_lock(&group->lock);
    /* One stall must not teach the others to put up with the next. */
    uint64_t took_ns = dio_min(dio_now_ns() - began_ns, allowed_ns);
    group->usual_ns = group->usual_ns ? (3 * group->usual_ns + took_ns) / 4 : took_ns;
    group->calls_running--;
    round->result = result;
    round->has_ended = true;
    if (group->running == round)
        group->running = NULL;
    pthread_cond_broadcast(&round->ended);
    pthread_cond_signal(&group->call_ended);
}

static void ride(struct dio_group_commit *group, struct dio_shared_round *round)
{
    while (!round->has_ended && dio_now_ns() < round->overdue_ns)
        dio_cond_wait_until(&round->ended, &group->lock,
                            dio_min(round->overdue_ns, dio_now_ns() + PATIENCE_MIN_NS));
}

int dio_group_commit(struct dio_group_commit *group, dio_shared_call *call, void *context,
                     struct dio_cargo cargo)
{
    int result = 0;
    pthread_mutex_lock(&group->lock);
    for (bool has_ended = false; !has_ended;) {
        struct dio_shared_round *round = board(group, cargo);
        if (round->riders == 1)
            lead(group, round, call, context);
        else
            ride(group, round);
        has_ended = round->has_ended;
        result = round->result;
        if (--round->riders == 0) {
            free(round->cargo);
            free(round);
        }
    }
    pthread_mutex_unlock(&group->lock);
    return result;
}
