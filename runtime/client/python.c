#include "client/python.h"

#include "base/clock.h"
#include "client/client.h"

#include <errno.h>

/* How long Ctrl-C may go unnoticed. It counts across waits, for a call may have many short ones. */
#define SIGNALS_PERIOD_NS (100 * DIO_MILLISECOND_NS)

static _Thread_local struct {
    void (*restore)(void *type, void *value, void *traceback);
    void *type, *value, *traceback;
} raised;

static _Thread_local struct dio_suspension *innermost;
static _Thread_local bool is_following;

static uint64_t signals_due_ns(const dart_client *client)
{
    const struct dio_python *python = &client->python;
    return python->calls.check_signals && pthread_equal(python->main_thread, pthread_self())
               ? python->signals_due_ns
               : DIO_NEVER;
}

bool dio_signals_are_due(const dart_client *client)
{
    uint64_t due_ns = signals_due_ns(client);
    return due_ns != DIO_NEVER && dio_now_ns() >= due_ns;
}

/* Returns whether one raised an exception. */
static bool run_handlers(const struct dio_python_calls *calls)
{
    int state = calls->gil_ensure();
    bool has_raised = calls->check_signals() != 0;
    if (has_raised) {
        calls->fetch_error(&raised.type, &raised.value, &raised.traceback);
        raised.restore = calls->restore_error;
    }
    calls->gil_release(state);
    return has_raised;
}

static int suspend(dart_client *client, struct dio_request *requests, size_t count)
{
    struct dio_python *python = &client->python;
    struct dio_suspension self = {innermost, client, requests, count}, *outer = python->suspended;
    innermost = python->suspended = &self;
    dio_leave_with_news(client, 0);
    bool has_raised = run_handlers(&python->calls);
    pthread_mutex_lock(&client->lock);
    innermost = self.outer;
    python->suspended = outer;
    while (self.is_being_served)
        pthread_cond_wait(&client->changed, &client->lock);
    python->signals_due_ns = dio_now_ns() + SIGNALS_PERIOD_NS;
    if (client->fork_generation != dio_fork_generation)
        return dio_fail(-EINTR, "a signal's handler has forked, and the call is the parent's");
    return has_raised ? dio_fail(-EINTR, "a signal's handler raised an exception") : 0;
}

int dio_wait_or_be_interrupted(dart_client *client, struct dio_request *requests, size_t count)
{
    if (is_following && client->python.is_closing)
        return dio_fail(-EINTR, "the client is being closed");
    if (dio_signals_are_due(client))
        return suspend(client, requests, count);
    dio_wait_for_change(client, signals_due_ns(client));
    return 0;
}

int dio_wait_until_or_be_interrupted(dart_client *client, uint64_t deadline_ns)
{
    if (signals_due_ns(client) < deadline_ns)
        return dio_wait_or_be_interrupted(client, NULL, 0);
    return dio_wait_for_change(client, deadline_ns) ? 0 : -ETIMEDOUT;
}

int dart_python_adopt(dart_client *client, const struct dio_python_calls *calls,
                      unsigned long main_thread)
{
    int error = dio_enter(client);
    if (error)
        return error;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): a pthread_t is a pointer in musl */
    client->python = (struct dio_python){*calls, (pthread_t)main_thread};
    return dio_leave(client, 0);
}

void dart_python_raise(void)
{
    void *type = raised.type;
    raised.type = NULL;
    if (type)
        raised.restore(type, raised.value, raised.traceback);
}

int dart_python_is_suspended(const dart_client *client)
{
    for (const struct dio_suspension *call = innermost; call; call = call->outer) {
        if (call->client == client)
            return true;
    }
    return false;
}

int dart_python_next_step(dart_client *client, const char *series, uint64_t after, double seconds,
                          uint64_t *step, uint32_t *writers)
{
    bool was_following = is_following;
    is_following = true;
    int error = dart_next_step(client, series, after, seconds, step, writers);
    is_following = was_following;
    return error;
}

int dart_python_dismiss_followers(dart_client *client)
{
    int error = dio_enter(client);
    if (error)
        return error;
    client->python.is_closing = true;
    pthread_cond_broadcast(&client->changed);
    return dio_leave(client, 0);
}

int dart_python_drain(dart_client *client)
{
    int error = dio_enter(client);
    if (error)
        return error;
    dart_stream *stream;
    while (!error && (stream = dio_list_first(&client->streams, dart_stream, in_client)))
        error = dio_abandon_stream(stream, -EBADFD, "it was still open at dart_finalize");
    while (!error && dio_client_unfinished_streams(client->core) > 0)
        error = dio_wait_or_be_interrupted(client, NULL, 0);
    return dio_leave(client, error);
}

int dart_python_conclude(dart_client *client)
{
    int error = dio_enter(client);
    if (error)
        return error;
    dio_windows_close_all(client);
    error = dio_failures_sum_up(&client->failures);
    dio_list_each (stream, &client->streams, dart_stream, in_client) {
        dio_client_fail(client->core, stream->core, -EBADFD, "it was still open at dart_finalize",
                        dio_now_ns());
        struct dio_outcome outcome = dio_client_outcome(client->core, stream->core);
        if (!error && outcome.error != DIO_ERROR_ABORTED)
            error = dio_explain(client, &outcome);
    }
    return dio_leave(client, error);
}
