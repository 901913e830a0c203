/* The client's operators, which look at each box within dart_put and attach notes to it. */
#pragma once

#include "arrays/index.h"
#include "pipeline/chain.h"

#include <stdatomic.h>

/* Its owner frees the chain. */
struct dio_annotators {
    struct dio_chain *chain;
    atomic_bool warned[DIO_CHAIN_OPERATORS_MAX];
};

/* Fails with a message unless every operator of `text` can run on a client. */
int dio_annotators_load(struct dio_annotators *annotators, const char *text);

/* Appends notes to `index`, which ends in `box`. An operator that fails leaves none, and a warning.
 * Hooks take as long as they like, so do not hold the client's lock. */
void dio_annotate(struct dio_annotators *annotators, const struct dio_entry *box,
                  const void *elements, struct dio_index *index);
