#include "server/operators.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"
#include "core/server.h"
#include "net/channel.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* How long --set waits to hear what the destinations make of a chain. */
#define VERDICT_NS (10 * DIO_SECOND_NS)

struct subscriber {
    struct mailbox *orders;
    bool settled; /* it has reported on the current chain */
    struct dio_chain_text trouble;
};

struct operators {
    const struct server_options *options;
    struct mailbox requests;
    pthread_t thread;
    atomic_uint_fast64_t bytes_before, bytes_after, failures, troubled;

    pthread_mutex_t lock;
    pthread_cond_t reported;
    struct dio_lineup *lineup;
    struct subscriber routes[DIO_ROUTES_MAX];
};

static void note_idle_encoders(const struct server_options *options,
                               const struct dio_lineup *lineup)
{
    if (lineup->encoders && !options->receiver_contact_path && !options->uplink_bytes_per_s)
        dio_log("blocks are not encoded: without --to or --uplink there is nothing to gain");
}

static bool all_have_reported(const struct operators *operators)
{
    for (size_t i = 0; i < DIO_ROUTES_MAX; i++) {
        if (operators->routes[i].orders && !operators->routes[i].settled)
            return false;
    }
    return true;
}

/* Returns the chain that it replaces. Each route has its letter before the caller hears of the
 * change, and so before any stream that is opened afterwards. */
static struct dio_lineup *adopt(struct operators *operators, struct dio_lineup *lineup)
{
    dio_log("the operators are now: %s", lineup->chain->count ? lineup->written.text : "none");
    note_idle_encoders(operators->options, lineup);
    pthread_mutex_lock(&operators->lock);
    struct dio_lineup *former = operators->lineup;
    operators->lineup = lineup;
    operators->troubled = 0;
    for (size_t i = 0; i < DIO_ROUTES_MAX; i++) {
        struct subscriber *route = &operators->routes[i];
        *route = (struct subscriber){route->orders};
        if (route->orders)
            mailbox_post(route->orders, (struct letter){.kind = LETTER_OPERATORS});
    }
    uint64_t deadline_ns = dio_now_ns() + VERDICT_NS;
    while (!all_have_reported(operators) &&
           dio_cond_wait_until(&operators->reported, &operators->lock, deadline_ns))
        continue;
    pthread_mutex_unlock(&operators->lock);
    return former;
}

/* The answer has an error if nothing was changed, and only a text if the change has met trouble. */
static void answer(struct operators *operators, const struct letter *request)
{
    struct dio_lineup *lineup;
    struct dio_chain_text chain, trouble = {""};
    int error =
        dio_lineup_load(request->message.text, server_placement(operators->options, true), &lineup);
    if (!error && request->message.operators.intent == DIO_OPERATORS_USE) {
        lineup = adopt(operators, lineup);
        operators_describe(operators, &chain, &trouble);
    }
    dio_lineup_release(lineup);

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
        struct dio_list pile;
        dio_list_init(&pile);
        dio_await(operators->requests.bell, POLLIN, DIO_NEVER);
        mailbox_collect(&operators->requests, &pile);
        dio_list_each (request, &pile, struct letter, in_pile) {
            stopping |= request->kind == LETTER_STOP;
            if (!stopping)
                answer(operators, request);
        }
        pile_discard(&pile);
    }
    return NULL;
}

struct operators *operators_start(const struct server_options *options)
{
    struct operators *operators = dio_must_allocate(sizeof *operators);
    operators->options = options;
    if (dio_lineup_load(options->operators.text, server_placement(options, false),
                        &operators->lineup) != 0)
        dio_die(2);
    note_idle_encoders(options, operators->lineup);
    mailbox_init(&operators->requests);
    pthread_mutex_init(&operators->lock, NULL);
    dio_cond_init(&operators->reported);
    if (dio_thread_start(&operators->thread, "operators", run, operators) != 0)
        dio_die(1);
    return operators;
}

void operators_stop(struct operators *operators)
{
    mailbox_post(&operators->requests, (struct letter){.kind = LETTER_STOP});
    pthread_join(operators->thread, NULL);
}

void operators_free(struct operators *operators)
{
    mailbox_destroy(&operators->requests);
    dio_lineup_release(operators->lineup);
    free(operators);
}

void operators_request(struct operators *operators, int socket, const struct dio_message *request)
{
    mailbox_post(&operators->requests,
                 (struct letter){.kind = LETTER_OPERATORS, .socket = socket, .message = *request});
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
    *chain = operators->lineup->written;
    *trouble = operators->routes[operators->routes[0].trouble.text[0] ? 0 : 1].trouble;
    pthread_mutex_unlock(&operators->lock);
}

void operators_subscribe(struct operators *operators, uint32_t route, struct mailbox *orders)
{
    pthread_mutex_lock(&operators->lock);
    operators->routes[route].orders = orders;
    pthread_mutex_unlock(&operators->lock);
}

struct dio_lineup *operators_current(struct operators *operators)
{
    pthread_mutex_lock(&operators->lock);
    struct dio_lineup *lineup = dio_lineup_hold(operators->lineup);
    pthread_mutex_unlock(&operators->lock);
    return lineup;
}

void operators_report(struct operators *operators, uint32_t route, const struct dio_lineup *lineup,
                      const char *trouble)
{
    struct subscriber *reporter = &operators->routes[route];
    pthread_mutex_lock(&operators->lock);
    if (lineup == operators->lineup) {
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
