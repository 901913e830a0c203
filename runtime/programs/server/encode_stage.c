#include "server/encode_stage.h"

#include "base/error.h"
#include "base/system.h"
#include "server/client_memory.h"

#include <string.h>

/* Each worker needs blocks of its own in the link, beyond those that keep the wire busy. */
static void set_encoding(struct encode_stage *stage, bool encoding)
{
    if (encoding && !stage->encoder)
        stage->encoder = encoder_start(stage->event);
    if (stage->encoder)
        encoder_rest(stage->encoder);
    if (encoding != stage->encoding)
        mailbox_post(stage->sink->main,
                     (struct envelope){.kind = ENVELOPE_ENCODERS,
                                       .uplink = stage->sink->uplink,
                                       .workers = encoding ? encoder_workers(stage->encoder) : 0});
    stage->encoding = encoding;
}

static void report(struct encode_stage *stage, const char *trouble)
{
    if (trouble[0])
        dio_log("OPERATORS FAIL, though files still arrive: %s", trouble);
    operators_report(stage->operators, stage->sink->uplink, stage->pipeline, trouble);
}

static void announce(struct encode_stage *stage)
{
    const struct dio_pipeline *pipeline = stage->pipeline;
    const struct sink *sink = stage->sink;
    struct dio_message message = {
        DIO_OPERATORS, .text = sink->is_remote ? pipeline->named.text : pipeline->written.text,
        .operators = {.intent = DIO_OPERATORS_USE,
                      .encoders = stage->may_encode ? pipeline->encoders : 0,
                      .derivers = sink->discards ? 0 : pipeline->derivers,
                      .serial = ++stage->serial}};
    struct envelope *order =
        envelope_copy((struct envelope){.kind = ENVELOPE_FORWARD, .message = message});
    dio_list_move_to_end(stage->queue, &order->in_queue);
    set_encoding(stage, message.operators.encoders != 0);
}

static void take_current(struct encode_stage *stage)
{
    dio_pipeline_release(stage->pipeline);
    stage->pipeline = operators_current(stage->operators);
}

void encode_stage_link_up(struct encode_stage *stage)
{
    stage->link_is_up = true;
    take_current(stage);
    if (stage->pipeline->chain->count > 0)
        announce(stage);
}

void encode_stage_change(struct encode_stage *stage)
{
    take_current(stage);
    if (stage->link_is_up)
        announce(stage);
    else
        report(stage, "");
}

void encode_stage_link_down(struct encode_stage *stage)
{
    stage->link_is_up = false;
    stage->serial++;
    set_encoding(stage, false);
    report(stage, "");
    dio_list_each (order, stage->queue, struct envelope, in_queue) {
        for (uint64_t until_ns; order->encoding;) {
            dio_event_clear(stage->event);
            if ((until_ns = encoder_busy_until_ns(stage->encoder, order)) == 0)
                break;
            dio_await(stage->event, POLLIN, until_ns);
        }
    }
    if (stage->encoder)
        dio_event_signal(stage->event); /* it may have been signalled for envelopes too */
}

void encode_stage_close(struct encode_stage *stage)
{
    if (stage->encoder)
        encoder_stop(stage->encoder);
    dio_pipeline_release(stage->pipeline);
}

/* The thread's error text says why. */
static void fall_back(struct encode_stage *stage)
{
    dio_fail(0, "%s; blocks go plain", dio_error_text());
    set_encoding(stage, false);
    operators_count_failure(stage->operators);
    report(stage, dio_error_text());
}

void encode_stage_hear(struct encode_stage *stage, const struct dio_message *message)
{
    const struct dio_verdict *verdict = &message->verdict;
    if (verdict->serial != stage->serial || !stage->link_is_up)
        return;
    dio_fail(0, "at %s: %s", stage->sink->name, message->text);
    if (stage->encoding && !verdict->decodes) {
        fall_back(stage);
        return;
    }
    if (stage->encoding)
        encoder_use(stage->encoder, stage->pipeline);
    report(stage, verdict->failure.error ? dio_error_text() : "");
}

void encode_stage_tend(struct encode_stage *stage)
{
    if (stage->encoding && encoder_take_failure(stage->encoder))
        fall_back(stage);
}

/* A codec trusts its input not to change, and its output takes the input's place. */
static void move_to_pool(const struct encode_stage *stage, struct envelope *order)
{
    order->payload = memcpy(buffer_of(stage->buffers, order->slot), order->payload,
                            order->message.extent.length);
    client_memory_release(order->client_memory);
    order->client_memory = NULL;
}

void encode_stage_admit(struct encode_stage *stage, struct envelope *order)
{
    order->encoding = stage->encoding && order->message.type == DIO_EXTENT;
    if (order->encoding && order->client_memory)
        move_to_pool(stage, order);
    if (order->encoding)
        encoder_submit(stage->encoder, order);
}

uint64_t encode_stage_busy_until_ns(struct encode_stage *stage, struct envelope *order)
{
    if (!order->encoding)
        return 0;
    uint64_t until_ns = encoder_busy_until_ns(stage->encoder, order);
    order->encoding = until_ns != 0;
    if (!order->encoding)
        operators_count_block(stage->operators, order->message.extent.length,
                              order->message.extent.encoded_length);
    return until_ns;
}
