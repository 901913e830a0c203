/*
 * The server's chain of operators, and how it fares. A small thread takes the changes that --set
 * brings, for loading a library may take any time, and Main has none.
 */
#pragma once

#include "pipeline/pipeline.h"
#include "server/mailbox.h"
#include "server/options.h"

struct operators;

/* Exits with 2 and a message if the chain of --operator will not do. */
struct operators *operators_start(const struct server_options *options);

/* No change is made after the first; the second is for when the Streaming threads have ended. */
void operators_stop(struct operators *operators);
void operators_free(struct operators *operators);

/* For Main. */

/* Takes over the socket, answers a DIO_OPERATORS on it, and closes it. */
void operators_request(struct operators *operators, int socket, const struct dio_message *request);
struct dio_operator_stats operators_read_stats(struct operators *operators);
void operators_describe(struct operators *operators, struct dio_chain_text *chain,
                        struct dio_chain_text *trouble);

/* For each uplink's Streaming thread and its workers. */

/* Has an ENVELOPE_OPERATORS posted at each change. */
void operators_subscribe(struct operators *operators, uint32_t uplink, struct dio_queue *orders);

/* The caller holds the result. */
struct dio_pipeline *operators_current(struct operators *operators);

/* The uplink has done what it can about `pipeline`. `trouble` is "" if all is well. */
void operators_report(struct operators *operators, uint32_t uplink,
                      const struct dio_pipeline *pipeline, const char *trouble);
void operators_count_block(struct operators *operators, uint32_t length, uint32_t encoded_length);
void operators_count_failure(struct operators *operators);
