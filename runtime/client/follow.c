/* dart_next_step. */
#include "base/clock.h"
#include "client/client.h"
#include "client/deadline.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

static bool may_give_up(const dart_client *client, const struct dio_read *read,
                        uint64_t deadline_ns)
{
    uint64_t now_ns = dio_now_ns();
    return now_ns >= deadline_ns && dio_client_may_give_up_asking(client->core, read, now_ns);
}

/* Hold the lock. The destination watches the time. Without one, each attempt to reach it wakes this
 * thread. */
static int ask(dart_client *client, struct dio_read *read, uint64_t deadline_ns)
{
    if (dio_client_ask_next_step(client->core, read, dio_now_ns()) != 0)
        return dio_fail(-ENOMEM, "out of memory");
    int error = 0;
    client->waiting_readers++;
    while (!error && read->stage != DIO_READ_FINISHED && !may_give_up(client, read, deadline_ns))
        error = dio_wait_or_be_interrupted(client, NULL, 0);
    client->waiting_readers--;
    struct dio_outcome outcome = dio_read_outcome(read);
    error = error || !outcome.error ? error : dio_explain(client, &outcome);
    if (read->stage != DIO_READ_FINISHED) {
        dio_client_cancel_read(client->core, read);
        read->answer.next = DIO_NEXT_PENDING;
    }
    free(read->reason);
    /* To the application these are outcomes, whatever a file system meant by them. */
    return error == -ENOENT || error == -EOWNERDEAD || error == -EOVERFLOW ? -EIO : error;
}

/* Before the question, so that the answer is of a time when they had exited. */
static enum dio_writers look_for_writers(const struct dio_settings *settings)
{
    if (!settings->follow_while_path)
        return DIO_WRITERS_UNKNOWN;
    bool is_gone = access(settings->follow_while_path, F_OK) != 0 && errno == ENOENT;
    return is_gone ? DIO_WRITERS_EXITED : DIO_WRITERS_RUNNING;
}

static int await_outcome(dart_client *client, const char *series, uint64_t after,
                         uint64_t deadline_ns, struct dio_fetched *answer)
{
    int error;
    do {
        struct dio_read read = {DIO_FETCH_NEXT_STEP, series, .at_most = after};
        read.follow.writers = (uint8_t)look_for_writers(&client->settings);
        read.follow.wait_ns = deadline_ns - dio_min(deadline_ns, dio_now_ns());
        error = dio_enter(client);
        error = error ? error : dio_leave(client, ask(client, &read, deadline_ns));
        *answer = read.answer;
    } while (!error && answer->next == DIO_NEXT_PENDING && dio_now_ns() < deadline_ns);
    return error;
}

static int explain(const char *series, uint64_t after, const struct dio_fetched *answer)
{
    switch (answer->next) {
    case DIO_NEXT_PENDING:
        return dio_fail(-EAGAIN, "%s: the next step is not complete yet", series);
    case DIO_NEXT_MISSED:
        return dio_fail(-EOVERFLOW,
                        "%s: missed the steps after %" PRIu64 " up to %" PRIu64
                        ": --keep could hold them no longer, or they failed or were removed",
                        series, after, answer->step);
    case DIO_NEXT_FINALIZED:
        return dio_fail(-ENOENT, "%s: its run has finalized, and there is no further step", series);
    case DIO_NEXT_DIED:
        return dio_fail(
            -EOWNERDEAD,
            "%s: its run has died, or has ended with its last step incomplete or with none",
            series);
    default:
        return 0;
    }
}

int dart_next_step(dart_client *client, const char *series, uint64_t after, double seconds,
                   uint64_t *step, uint32_t *writers)
{
    if (!client || !step)
        return dio_fail(-EINVAL, "the client is NULL, or there is nowhere to put the step");
    char normal[DIO_NAME_MAX_BYTES + 1];
    uint64_t deadline_ns;
    struct dio_fetched answer;
    int error = dio_normalize(series, normal);
    error = error ? error : dio_deadline_in(seconds, &deadline_ns);
    error = error ? error : await_outcome(client, normal, after, deadline_ns, &answer);
    if (error)
        return error;
    if (answer.next == DIO_NEXT_FOUND || answer.next == DIO_NEXT_MISSED)
        *step = answer.step;
    if (answer.next == DIO_NEXT_FOUND && writers)
        *writers = answer.writers;
    return explain(normal, after, &answer);
}
