/* The calls of dartio.h that concern a whole client. */
#include "base/clock.h"
#include "base/system.h"
#include "base/units.h"
#include "client/client.h"
#include "client/deadline.h"
#include "client/series.h"
#include "client/step.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static void destroy(dart_client *client)
{
    dio_step_free(client->kept_step);
    dio_known_series_free(client);
    dio_chain_free(client->annotators.chain);
    dio_client_destroy(client->core);
    dio_failures_free(&client->failures);
    dio_memory_unmap(&client->memory);
    dio_close(&client->alarm);
    pthread_cond_destroy(&client->changed);
    pthread_mutex_destroy(&client->lock);
    free(client->settings.contact_path);
    free(client->settings.follow_while_path);
    free(client);
}

static int allocate(dart_client *client, const char *options)
{
    int error = dio_settings_parse(options, &client->settings);
    error = error ? error : dio_payload_check_size(client->settings.core.buffer_bytes);
    error = error ? error : dio_annotators_load(&client->annotators, client->settings.operators);
    if (error)
        return error;
    client->core = dio_client_create(&client->settings.core);
    if (!client->core)
        return dio_fail(-ENOMEM, "out of memory");
    client->memory = (struct dio_client_memory){client->settings.core.buffer_bytes,
                                                dio_client_landing_bytes(client->core)};
    dio_session_init(&client->session, &client->settings, &client->memory);
    client->alarm = dio_alarm_open();
    return client->alarm < 0 ? client->alarm : 0;
}

static int await_first_join(dart_client *client)
{
    pthread_mutex_lock(&client->lock);
    while (!client->joined_once && !client->join_error)
        pthread_cond_wait(&client->changed, &client->lock);
    int error = client->join_error;
    pthread_mutex_unlock(&client->lock);
    if (!error)
        return 0;
    pthread_join(client->thread, NULL);
    if (error != -ETIMEDOUT)
        return dio_fail(error, "%s", client->join_failure);
    return dio_fail(
        error, "no server within %s: %s",
        dio_format_quantity(client->settings.core.timeout_ns, DIO_QUANTITY_NANOSECONDS).text,
        client->join_failure);
}

int dart_init(const char *options, dart_client **created)
{
    if (!created)
        return dio_fail(-EINVAL, "there is nowhere to put the client");
    uint64_t init_ns = dio_now_ns();
    dart_client *client = *created = calloc(1, sizeof *client);
    if (!client)
        return dio_fail(-ENOMEM, "out of memory");
    client->alarm = -1;
    dio_monitor_init(client);
    dio_list_init(&client->streams);
    dio_list_init(&client->known_series);

    int error = allocate(client, options);
    error = error ? error : dio_thread_start(&client->thread, "dartio", dio_progress_run, client);
    error = error ? error : await_first_join(client);
    if (error) {
        destroy(client);
        *created = NULL;
        return error;
    }
    client->trace = dio_trace_start(&client->settings, init_ns);
    return 0;
}

static int await_result(dart_client *client, dart_ticket ticket, double seconds)
{
    if (ticket == 0 || ticket > client->last_ticket)
        return dio_fail(-EINVAL, "%" PRIu64 " is not one of this client's tickets", ticket);
    uint64_t deadline_ns;
    int error = dio_deadline_in(seconds, &deadline_ns);
    if (error)
        return error;
    for (bool in_time = seconds != 0; in_time && dio_client_is_pending(client->core, ticket);)
        in_time = dio_wait_for_change(client, deadline_ns);
    if (dio_client_is_pending(client->core, ticket))
        return dio_fail(-EAGAIN, "the stream is still on its way");
    return dio_failures_look_up(&client->failures, ticket);
}

int dart_wait(dart_client *client, dart_ticket ticket, double seconds)
{
    struct dio_call call = dio_trace_enter(client);
    int error = dio_enter(client);
    error = error ? error : dio_leave(client, await_result(client, ticket, seconds));
    dio_trace_leave_waited(call);
    return error;
}

int dart_would_block(dart_client *client, size_t size)
{
    int error = dio_enter(client);
    if (error)
        return error;
    dio_windows_close_all(client);
    return dio_leave(client, dio_client_would_block(client->core, size));
}

int dart_phase(dart_client *client, dart_phase_kind phase)
{
    if (phase != DART_COMPUTE && phase != DART_COMMUNICATE)
        return dio_fail(-EINVAL, "the phase is neither DART_COMPUTE nor DART_COMMUNICATE");
    int error = dio_enter(client);
    if (error)
        return error;
    dio_client_set_phase(client->core, phase == DART_COMMUNICATE);
    dio_leave_with_news(client, 0);
    dio_trace_phase(client->trace, phase == DART_COMMUNICATE);
    return 0;
}

int dart_get_stats(dart_client *client, dart_stats *stats, size_t stats_size)
{
    if (!stats)
        return dio_fail(-EINVAL, "there is nowhere to put the figures");
    int error = dio_enter(client);
    if (error)
        return error;
    dio_windows_close_all(client);
    memset(stats, 0, stats_size);
    memcpy(stats, &client->stats, dio_min(stats_size, sizeof client->stats));
    return dio_leave(client, 0);
}

int dart_get_rank(dart_client *client, uint32_t *rank, uint32_t *ranks)
{
    if (!client)
        return dio_enter(NULL);
    if (rank)
        *rank = client->settings.core.rank;
    if (ranks)
        *ranks = client->settings.core.ranks;
    return 0;
}

int dart_mark_failed(dart_client *client)
{
    int error = dio_enter(client);
    if (error)
        return error;
    client->has_failed = true;
    return dio_leave(client, 0);
}

int dart_finalize(dart_client *client)
{
    struct dio_call call = dio_trace_enter(client);
    int error = dio_enter(client);
    if (error)
        return error;
    dio_list_each (stream, &client->streams, dart_stream, in_client)
        dio_abandon_stream(stream, -EBADFD, "it was still open at dart_finalize");
    while (dio_client_unfinished_streams(client->core) > 0)
        dio_wait_for_change(client, DIO_NEVER);
    if (!client->has_failed)
        dio_end_runs(client);
    client->stopping = true;
    dio_leave_with_news(client, 0);
    pthread_join(client->thread, NULL);
    dio_trace_finish(call, &client->stats);
    error = dio_failures_sum_up(&client->failures);
    destroy(client);
    return error;
}

const char *dart_last_error(void)
{
    return dio_error_text();
}
