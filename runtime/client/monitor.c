/* How an application's thread enters the client, waits in it, and leaves. */
#include "base/clock.h"
#include "base/system.h"
#include "client/client.h"

#include <errno.h>

/* Long enough for the application to write its next block. */
#define LINGER_NS DIO_MILLISECOND_NS

/* Long enough for it to return. */
#define HANDOVER_NS (DIO_MILLISECOND_NS / 20)

unsigned dio_fork_generation;

static void count_fork(void)
{
    dio_fork_generation++;
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

void dio_monitor_init(dart_client *client)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    client->fork_generation = dio_fork_generation;
    pthread_mutex_init(&client->lock, NULL);
    dio_cond_init(&client->changed);
}

int dio_enter(dart_client *client)
{
    if (!client)
        return dio_fail(-EINVAL, "the client or the stream is NULL");
    if (client->fork_generation != dio_fork_generation)
        return dio_fail(-EPERM, "this client belongs to the process that called dart_init");
    pthread_mutex_lock(&client->lock);
    return 0;
}

enum urgency {
    AT_ONCE,
    PROMPTLY,
    SOON,
    AFTER_THE_LAST_WRITE,
};

/*
 * The progress thread is called by a timer. Waking it directly costs the caller an interrupt, and
 * on a busy node its core for a whole time slice; and once awake, it takes memory bandwidth from
 * the copies that follow.
 */
static void call_progress_thread(dart_client *client, enum urgency urgency)
{
    bool needed = client->stopping || dio_client_has_work(client->core) ||
                  dio_client_deadline_ns(client->core) < client->asleep_until_ns;
    if (client->asleep_until_ns == 0 || !needed)
        return;
    static const uint64_t delays_ns[] = {
        [PROMPTLY] = HANDOVER_NS, [SOON] = LINGER_NS, [AFTER_THE_LAST_WRITE] = LINGER_NS};
    uint64_t now_ns = dio_now_ns(), due_ns = now_ns + delays_ns[urgency];
    client->hurried |= urgency != AFTER_THE_LAST_WRITE;
    bool put_off = !client->hurried && client->alarm_ns < now_ns + LINGER_NS / 2;
    if (due_ns < client->alarm_ns || put_off) {
        client->alarm_ns = due_ns;
        dio_alarm_set(client->alarm, due_ns);
    }
}

static int leave(dart_client *client, enum urgency urgency, int result)
{
    call_progress_thread(client, urgency);
    pthread_mutex_unlock(&client->lock);
    return result;
}

int dio_leave(dart_client *client, int result)
{
    return leave(client, SOON, result);
}

int dio_leave_with_news(dart_client *client, int result)
{
    return leave(client, AT_ONCE, result);
}

int dio_leave_promptly(dart_client *client, int result)
{
    return leave(client, PROMPTLY, result);
}

int dio_leave_for_now(dart_client *client, int result)
{
    return leave(client, dio_client_can_linger(client->core) ? AFTER_THE_LAST_WRITE : SOON, result);
}

bool dio_wait_for_change(dart_client *client, uint64_t deadline_ns)
{
    dio_client_begin_wait(client->core);
    call_progress_thread(client, AT_ONCE);
    bool in_time = dio_cond_wait_until(&client->changed, &client->lock, deadline_ns);
    dio_client_end_wait(client->core);
    return in_time;
}
