/*
 * The destination's end of a link's operators. It stands before the store: it loads the chain that
 * the server announces, answers with a verdict, and decodes blocks. All on the link's thread.
 */
#pragma once

#include "pipeline/pipeline.h"
#include "store/store.h"

struct dio_decode_stage_rules {
    const struct dio_pipeline *own; /* to run after the server's operators; or NULL */
    bool from_peer;                 /* its chain may hold names only */
    bool has_files;
};

struct dio_decode_stage {
    struct dio_store *store;
    struct dio_store_link *link;
    struct dio_decode_stage_rules rules;

    uint32_t serial;
    struct dio_chain *loaded[DIO_CHAIN_OPERATORS_MAX]; /* one operator in each */
    struct dio_codecs codecs;
    struct dio_scratch scratch;
    bool failed_to_decode;
};

/* The link must be attached. */
void dio_decode_stage_open(struct dio_decode_stage *decoder, struct dio_store *store,
                           struct dio_store_link *link, struct dio_decode_stage_rules rules);
void dio_decode_stage_close(struct dio_decode_stage *decoder);

/* As dio_store_submit, but takes DIO_OPERATORS and encoded extents too. The decoded block replaces
 * the encoded one, so the payload must have room for the extent's `length`. */
int dio_decode_stage_submit(struct dio_decode_stage *decoder, const struct dio_message *message,
                            struct dio_payload *payload);
