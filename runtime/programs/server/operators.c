#include "server/operators.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "core/server.h"
#include "net/channel.h"

#include <stdio.h>
#include <stdlib.h>

/* How long --set waits to hear what the destinations make of a chain. */
#define VERDICT_NS (10 * DIO_SECOND_NS)

struct subscriber {
    struct dio_queue *orders;
    bool settled; /* it has reported on the current chain */
    struct dio_chain_text trouble;
};

struct operators {
    const struct server_options *options;
    struct dio_queue requests;
    pthread_t thread;
    atomic_uint_fast64_t bytes_before, bytes_after, failures, troubled;

    pthread_mutex_t lock;
    pthread_cond_t reported;
    struct dio_pipeline *pipeline;
    struct subscriber uplinks[DIO_UPLINKS_MAX];
};

static void note_idle_encoders(const struct server_options *options,
                               const struct dio_pipeline *pipeline)
{
    if (pipeline->encoders && !options->receiver_contact_path && !options->uplink_bytes_per_s)
        dio_log("blocks are not encoded: without --to or --uplink there is nothing to gain");
}

static bool all_have_reported(const struct operators *operators)
{
    for (size_t i = 0; i < DIO_UPLINKS_MAX; i++) {
        if (operators->uplinks[i].orders && !operators->uplinks[i].settled)
            return false;
    }
    return true;
}

/* Returns the chain that it replaces. Each uplink has its envelope before the caller hears of the
 * change, and so before any stream that is opened afterwards. */
static struct dio_pipeline *adopt(struct operators *operators, struct dio_pipeline *pipeline)
{
    dio_log("the operators are now: %s", pipeline->chain->count ? pipeline->written.text : "none");
    note_idle_encoders(operators->options, pipeline);
    pthread_mutex_lock(&operators->lock);
    struct dio_pipeline *former = operators->pipeline;
    operators->pipeline = pipeline;
    operators->troubled = 0;
    for (size_t i = 0; i < DIO_UPLINKS_MAX; i++) {
        struct subscriber *uplink = &operators->uplinks[i];
        *uplink = (struct subscriber){uplink->orders};
        if (uplink->orders)
            mailbox_post(uplink->orders, (struct envelope){.kind = ENVELOPE_OPERATORS});
    }
    uint64_t deadline_ns = dio_now_ns() + VERDICT_NS;
    while (!all_have_reported(operators) &&
           dio_cond_wait_until(&operators->reported, &operators->lock, deadline_ns))
        continue;
    pthread_mutex_unlock(&operators->lock);
    return former;
}

/* The answer has an error if nothing was changed, and only a text if the change has met trouble. */
static void answer(struct operators *operators, const struct envelope *request)
{
    struct dio_pipeline *pipeline;
    struct dio_chain_text chain, trouble = {""};
    int error = dio_pipeline_load(request->message.text, server_placement(operators->options, true),
                                  &pipeline);
    if (!error && request->message.operators.intent == DIO_OPERATORS_USE) {
        pipeline = adopt(operators, pipeline);
        operators_describe(operators, &chain, &trouble);
    }
    dio_pipeline_release(pipeline);

    struct dio_message verdict = {DIO_VERDICT, .text = error ? dio_error_text() : trouble.text,
                                  .verdict.failure.error = error};
    struct dio_channel channel;
    dio_channel_init(&channel, request->socket);
    dio_channel_send(&channel, &verdict, dio_now_ns() + DIO_SECOND_NS);
    dio_channel_close(&channel);
}

static void *run(void *argument)
{
    struct operators *operators = argument;
    for (bool stopping = false; !stopping;) {
        struct dio_list queue;
        dio_list_init(&queue);
        dio_await(operators->requests.event, POLLIN, DIO_NEVER);
        mailbox_collect(&operators->requests, &queue);
        dio_list_each (request, &queue, struct envelope, in_queue) {
            stopping |= request->kind == ENVELOPE_STOP;
            if (!stopping)
                answer(operators, request);
        }
        envelopes_discard(&queue);
    }
    return NULL;
}

struct operators *operators_start(const struct server_options *options)
{
    struct operators *operators = dio_must_allocate(sizeof *operators);
    operators->options = options;
    if (dio_pipeline_load(options->operators.text, server_placement(options, false),
                          &operators->pipeline) != 0)
        dio_die(2);
    note_idle_encoders(options, operators->pipeline);
    mailbox_init(&operators->requests);
    pthread_mutex_init(&operators->lock, NULL);
    dio_cond_init(&operators->reported);
    operators->thread = dio_must_start_thread("operators", run, operators);
    return operators;
}

void operators_stop(struct operators *operators)
{
    mailbox_post(&operators->requests, (struct envelope){.kind = ENVELOPE_STOP});
    pthread_join(operators->thread, NULL);
}

void operators_free(struct operators *operators)
{
    mailbox_destroy(&operators->requests);
    dio_pipeline_release(operators->pipeline);
    free(operators);
}

void operators_request(struct operators *operators, int socket, const struct dio_message *request)
{
    mailbox_post(
        &operators->requests,
        (struct envelope){.kind = ENVELOPE_OPERATORS, .socket = socket, .message = *request});
}

struct dio_operator_stats operators_read_stats(struct operators *operators)
{
    return (struct dio_operator_stats){operators->bytes_before, operators->bytes_after,
                                       operators->failures, operators->troubled};
}

void operators_describe(struct operators *operators, struct dio_chain_text *chain,
                        struct dio_chain_text *trouble)
{
    pthread_mutex_lock(&operators->lock);
    *chain = operators->pipeline->written;
    *trouble = operators->uplinks[operators->uplinks[0].trouble.text[0] ? 0 : 1].trouble;
    pthread_mutex_unlock(&operators->lock);
}

void operators_subscribe(struct operators *operators, uint32_t uplink, struct dio_queue *orders)
{
    pthread_mutex_lock(&operators->lock);
    operators->uplinks[uplink].orders = orders;
    pthread_mutex_unlock(&operators->lock);
}

struct dio_pipeline *operators_current(struct operators *operators)
{
    pthread_mutex_lock(&operators->lock);
    struct dio_pipeline *pipeline = dio_pipeline_hold(operators->pipeline);
    pthread_mutex_unlock(&operators->lock);
    return pipeline;
}

void operators_report(struct operators *operators, uint32_t uplink,
                      const struct dio_pipeline *pipeline, const char *trouble)
{
    struct subscriber *reporter = &operators->uplinks[uplink];
    pthread_mutex_lock(&operators->lock);
    if (pipeline == operators->pipeline) {
        operators->troubled -= reporter->trouble.text[0] != '\0';
        operators->troubled += trouble[0] != '\0';
        snprintf(reporter->trouble.text, sizeof reporter->trouble.text, "%s", trouble);
        reporter->settled = true;
        pthread_cond_signal(&operators->reported);
    }
    pthread_mutex_unlock(&operators->lock);
}

void operators_count_block(struct operators *operators, uint32_t length, uint32_t encoded_length)
{
    operators->bytes_before += length;
    operators->bytes_after += encoded_length;
}

void operators_count_failure(struct operators *operators)
{
    operators->failures++;
}
