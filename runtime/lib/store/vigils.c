#include "store/vigils.h"

#include "base/clock.h"
#include "base/error.h"
#include "core/follow.h"
#include "core/name.h"
#include "store/next_step.h"
#include "store/store_private.h"

enum {
    LOOKS_AT_ONCE = 16
};

struct vigil {
    struct dio_list in_all, in_pool;
    struct dio_next_question question;
    struct dio_list waiters;   /* who came before the last look began */
    struct dio_list newcomers; /* and who must not be answered from it */
    uint64_t since_ns;
    uint64_t due_ns, rested_ns; /* of the next look: when it is wanted, and allowed */
    bool is_looking;
    char series[];
};

struct dio_vigils {
    struct dio_store *store;
    dio_waiter_answered *answered;
    struct dio_list all;
    atomic_uint count;
    struct dio_thread_pool *lookers; /* or NULL, and then there is no timer either */
    struct dio_background timer;
    uint64_t timer_due_ns;
};

/* Scheduling. Hold the lock. */

static uint64_t look_due_ns(const struct vigil *vigil)
{
    return vigil->is_looking ? DIO_NEVER : dio_max(vigil->due_ns, vigil->rested_ns);
}

static void start_look(struct dio_vigils *vigils, struct vigil *vigil)
{
    vigil->is_looking = true;
    dio_thread_pool_submit(vigils->lookers, &vigil->in_pool);
}

static void look_by(struct dio_vigils *vigils, struct vigil *vigil, uint64_t due_ns)
{
    vigil->due_ns = dio_min(vigil->due_ns, due_ns);
    if (look_due_ns(vigil) <= dio_now_ns()) {
        start_look(vigils, vigil);
    } else if (look_due_ns(vigil) < vigils->timer_due_ns) {
        vigils->timer_due_ns = look_due_ns(vigil);
        dio_background_wake(&vigils->timer);
    }
}

static struct dio_next_round start_due_looks(void *context, bool is_last)
{
    struct dio_vigils *vigils = context;
    uint64_t next_ns = DIO_NEVER;
    pthread_mutex_lock(&vigils->store->lock);
    dio_list_each (vigil, &vigils->all, struct vigil, in_all) {
        if (look_due_ns(vigil) <= (is_last ? DIO_NEVER - 1 : dio_now_ns()))
            start_look(vigils, vigil);
        next_ns = dio_min(next_ns, look_due_ns(vigil));
    }
    vigils->timer_due_ns = next_ns;
    pthread_mutex_unlock(&vigils->store->lock);
    return (struct dio_next_round){0, next_ns};
}

/* Looking. */

static uint64_t first_until_ns(const struct vigil *vigil)
{
    uint64_t until_ns = DIO_NEVER;
    dio_list_each (waiter, &vigil->waiters, struct dio_waiter, in_vigil)
        until_ns = dio_min(until_ns, waiter->until_ns);
    return until_ns;
}

static void look(struct dio_store *store, const struct dio_next_question *question,
                 struct dio_fetched *answer)
{
    struct dio_generation *generation;
    int error = dio_store_follow(store, false, &generation);
    error = error ? error : dio_look_for_next_step(&generation->directory, question, answer);
    dio_generation_leave(generation);
    answer->failure.error = error;
}

static void answer_waiters(struct dio_vigils *vigils, struct vigil *vigil,
                           const struct dio_fetched *answer, uint64_t began_ns)
{
    dio_list_each (waiter, &vigil->waiters, struct dio_waiter, in_vigil) {
        if (answer->next == DIO_NEXT_PENDING && waiter->until_ns > began_ns)
            continue;
        waiter->answer = *answer;
        waiter->reason = answer->failure.error ? dio_text_copy(dio_error_text()) : NULL;
        dio_list_remove(&waiter->in_vigil);
        vigils->answered(vigils->store, waiter);
    }
}

static void end(struct dio_vigils *vigils, struct vigil *vigil)
{
    dio_list_remove(&vigil->in_all);
    vigils->count--;
    free(vigil);
}

/* The rest keeps the parts of a large step, as they pour in, from causing one look after another.
 */
static void schedule_next_look(struct dio_vigils *vigils, struct vigil *vigil, uint64_t began_ns)
{
    uint64_t now_ns = dio_now_ns(), look_ns = now_ns - began_ns;
    uint64_t pause_ns = dio_follow_pause_ns(now_ns - vigil->since_ns, look_ns);
    vigil->is_looking = false;
    vigil->rested_ns = now_ns + dio_follow_rest_ns(look_ns);
    bool is_owed = dio_list_empty(&vigil->waiters); /* to those who have come meanwhile */
    look_by(vigils, vigil, is_owed ? 0 : dio_min(now_ns + pause_ns, first_until_ns(vigil)));
}

static void keep_vigil(void *context, struct dio_list *in_pool)
{
    struct dio_vigils *vigils = context;
    struct vigil *vigil = DIO_CONTAINER(in_pool, struct vigil, in_pool);
    pthread_mutex_lock(&vigils->store->lock);
    uint64_t began_ns = dio_now_ns();
    dio_list_move_all(&vigil->waiters, &vigil->newcomers);
    vigil->due_ns = DIO_NEVER;
    struct dio_next_question question = vigil->question;
    question.asks_for_holds = first_until_ns(vigil) <= began_ns;
    if (!dio_list_empty(&vigil->waiters)) {
        pthread_mutex_unlock(&vigils->store->lock);
        struct dio_fetched answer = {0};
        look(vigils->store, &question, &answer);
        pthread_mutex_lock(&vigils->store->lock);
        answer_waiters(vigils, vigil, &answer, began_ns);
    }
    if (dio_list_empty(&vigil->waiters) && dio_list_empty(&vigil->newcomers))
        end(vigils, vigil);
    else
        schedule_next_look(vigils, vigil, began_ns);
    pthread_mutex_unlock(&vigils->store->lock);
}

/* Coming and going. */

static struct vigil *find(const struct dio_vigils *vigils, const struct dio_next_question *question)
{
    dio_list_each (vigil, &vigils->all, struct vigil, in_all) {
        const struct dio_next_question *own = &vigil->question;
        if (own->cursor == question->cursor && own->writers == question->writers &&
            own->presumes_dead == question->presumes_dead &&
            strcmp(own->series, question->series) == 0)
            return vigil;
    }
    return NULL;
}

static struct vigil *begin(struct dio_vigils *vigils, struct dio_next_question question,
                           uint64_t since_ns)
{
    if (!vigils->lookers) {
        vigils->lookers = dio_must_create_thread_pool("vigil", LOOKS_AT_ONCE, keep_vigil, vigils);
        dio_background_start(&vigils->timer, "vigil timer", start_due_looks, vigils);
    }
    struct vigil *vigil = dio_must_allocate(sizeof *vigil + strlen(question.series) + 1);
    *vigil = (struct vigil){.question = question, .since_ns = since_ns};
    vigil->question.series = memcpy(vigil->series, question.series, strlen(question.series) + 1);
    struct dio_list *lists[] = {&vigil->in_all, &vigil->in_pool, &vigil->waiters,
                                &vigil->newcomers};
    for (size_t i = 0; i < DIO_COUNT(lists); i++)
        dio_list_init(lists[i]);
    dio_list_move_to_end(&vigils->all, &vigil->in_all);
    vigils->count++;
    return vigil;
}

void dio_vigils_join(struct dio_vigils *vigils, struct dio_waiter *waiter)
{
    const struct dio_follow *follow = &waiter->asked->follow;
    struct dio_next_question question = {waiter->series, dio_cursor_after(waiter->asked->at_most),
                                         follow->writers, follow->presumes_dead};
    uint64_t now_ns = dio_now_ns();
    struct vigil *vigil = find(vigils, &question);
    if (!vigil)
        vigil = begin(vigils, question, now_ns - dio_min(now_ns, follow->waited_ns));
    waiter->until_ns = now_ns + dio_min(follow->wait_ns, DIO_FOLLOW_SLICE_NS);
    dio_list_init(&waiter->in_vigil);
    dio_list_move_to_end(&vigil->newcomers, &waiter->in_vigil);
    look_by(vigils, vigil, waiter->until_ns);
}

void dio_vigils_leave(struct dio_waiter *waiter)
{
    dio_list_remove(&waiter->in_vigil);
}

void dio_vigils_wake(struct dio_vigils *vigils, const char *series, uint64_t step)
{
    if (vigils->count == 0)
        return;
    pthread_mutex_lock(&vigils->store->lock);
    dio_list_each (vigil, &vigils->all, struct vigil, in_all) {
        if (step < vigil->question.cursor || strcmp(vigil->series, series) != 0)
            continue;
        vigil->question.guess_end = step + 1;
        look_by(vigils, vigil, 0);
    }
    pthread_mutex_unlock(&vigils->store->lock);
}

struct dio_vigils *dio_vigils_create(struct dio_store *store, dio_waiter_answered *answered)
{
    struct dio_vigils *vigils = dio_must_allocate(sizeof *vigils);
    *vigils = (struct dio_vigils){store, answered, .timer_due_ns = DIO_NEVER};
    dio_list_init(&vigils->all);
    return vigils;
}

/* Nobody waits any more, so each vigil ends with its next look, which the timer's last round
 * starts. */
void dio_vigils_destroy(struct dio_vigils *vigils)
{
    if (vigils->lookers) {
        dio_background_finish(&vigils->timer);
        dio_thread_pool_destroy(vigils->lookers);
    }
    free(vigils);
}
