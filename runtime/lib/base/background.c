#include "base/background.h"

#include "base/clock.h"
#include "base/daemon.h"

static void *run(void *argument)
{
    struct dio_background *self = argument;
    struct dio_next_round next = {0};
    for (bool is_last = false; !is_last; next = self->round(self->context, is_last)) {
        pthread_mutex_lock(&self->lock);
        while (!self->finishing &&
               dio_cond_wait_until(&self->changed, &self->lock,
                                   self->woken ? next.if_woken_ns : next.anyway_ns))
            continue;
        self->woken = false;
        is_last = self->finishing;
        pthread_mutex_unlock(&self->lock);
    }
    return NULL;
}

void dio_background_start(struct dio_background *background, const char *name, dio_round *round,
                          void *context)
{
    *background = (struct dio_background){round, context, .lock = PTHREAD_MUTEX_INITIALIZER};
    dio_cond_init(&background->changed);
    background->thread = dio_must_start_thread(name, run, background);
}

static void raise_flag(struct dio_background *background, bool *flag)
{
    pthread_mutex_lock(&background->lock);
    *flag = true;
    pthread_mutex_unlock(&background->lock);
    pthread_cond_signal(&background->changed);
}

void dio_background_wake(struct dio_background *background)
{
    raise_flag(background, &background->woken);
}

void dio_background_finish(struct dio_background *background)
{
    raise_flag(background, &background->finishing);
    pthread_join(background->thread, NULL);
}
