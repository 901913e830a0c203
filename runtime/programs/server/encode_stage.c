#include "server/encode_stage.h"

#include "base/error.h"
#include "base/system.h"

/* Each worker needs blocks of its own in the link, beyond those that keep the wire busy. */
static void set_encoding(struct transit *transit, bool encoding)
{
    if (encoding && !transit->encoder)
        transit->encoder = encoder_start(transit->buffers, transit->bell);
    if (transit->encoder)
        encoder_rest(transit->encoder);
    if (encoding != transit->encoding)
        mailbox_post(transit->sink->main,
                     (struct letter){.kind = LETTER_ENCODERS,
                                     .route = transit->sink->route,
                                     .workers = encoding ? encoder_workers(transit->encoder) : 0});
    transit->encoding = encoding;
}

static void report(struct transit *transit, const char *trouble)
{
    if (trouble[0])
        dio_log("OPERATORS FAIL, though files still arrive: %s", trouble);
    operators_report(transit->operators, transit->sink->route, transit->lineup, trouble);
}

static void announce(struct transit *transit)
{
    const struct dio_lineup *lineup = transit->lineup;
    const struct sink *sink = transit->sink;
    struct dio_message message = {
        DIO_OPERATORS, .text = sink->is_remote ? lineup->named.text : lineup->written.text,
        .operators = {.intent = DIO_OPERATORS_USE,
                      .encoders = transit->may_encode ? lineup->encoders : 0,
                      .derivers = sink->discards ? 0 : lineup->derivers,
                      .serial = ++transit->serial}};
    struct letter *order = letter_copy((struct letter){.kind = LETTER_FORWARD, .message = message});
    dio_list_move_to_end(transit->pile, &order->in_pile);
    set_encoding(transit, message.operators.encoders != 0);
}

static void take_current(struct transit *transit)
{
    dio_lineup_release(transit->lineup);
    transit->lineup = operators_current(transit->operators);
}

void transit_link_up(struct transit *transit)
{
    transit->link_is_up = true;
    take_current(transit);
    if (transit->lineup->chain->count > 0)
        announce(transit);
}

void transit_change(struct transit *transit)
{
    take_current(transit);
    if (transit->link_is_up)
        announce(transit);
    else
        report(transit, "");
}

void transit_link_down(struct transit *transit)
{
    transit->link_is_up = false;
    transit->serial++;
    set_encoding(transit, false);
    report(transit, "");
    dio_list_each (order, transit->pile, struct letter, in_pile) {
        for (uint64_t until_ns; order->encoding;) {
            dio_bell_silence(transit->bell);
            if ((until_ns = encoder_busy_until_ns(transit->encoder, order)) == 0)
                break;
            dio_await(transit->bell, POLLIN, until_ns);
        }
    }
    if (transit->encoder)
        dio_bell_ring(transit->bell); /* it may have rung for letters too */
}

void transit_close(struct transit *transit)
{
    if (transit->encoder)
        encoder_stop(transit->encoder);
    dio_lineup_release(transit->lineup);
}

/* The thread's error text says why. */
static void fall_back(struct transit *transit)
{
    dio_fail(0, "%s; blocks go plain", dio_error_text());
    set_encoding(transit, false);
    operators_count_failure(transit->operators);
    report(transit, dio_error_text());
}

void transit_hear(struct transit *transit, const struct dio_message *message)
{
    const struct dio_verdict *verdict = &message->verdict;
    if (verdict->serial != transit->serial || !transit->link_is_up)
        return;
    dio_fail(0, "at %s: %s", transit->sink->name, message->text);
    if (transit->encoding && !verdict->decodes) {
        fall_back(transit);
        return;
    }
    if (transit->encoding)
        encoder_use(transit->encoder, transit->lineup);
    report(transit, verdict->failure.error ? dio_error_text() : "");
}

void transit_tend(struct transit *transit)
{
    if (transit->encoding && encoder_take_failure(transit->encoder))
        fall_back(transit);
}

void transit_admit(struct transit *transit, struct letter *order)
{
    order->encoding = transit->encoding && order->message.type == DIO_EXTENT;
    if (order->encoding)
        encoder_submit(transit->encoder, order);
}

uint64_t transit_busy_until_ns(struct transit *transit, struct letter *order)
{
    if (!order->encoding)
        return 0;
    uint64_t until_ns = encoder_busy_until_ns(transit->encoder, order);
    order->encoding = until_ns != 0;
    if (!order->encoding)
        operators_count_block(transit->operators, order->message.extent.length,
                              order->message.extent.encoded_length);
    return until_ns;
}
