/*
 * Operators, loaded and in order. As text a chain is "NAME[:KEY=VALUE,...]" for each, with ';'
 * between them. NAME stands for libdartio-NAME.so, wherever the dynamic linker finds that, and a
 * NAME with a slash is a path.
 *
 * This runs in applications too. Functions fail with a negative errno and a message.
 */
#pragma once

#include "core/limits.h"

#include <dartio_operator.h>

enum {
    DIO_CHAIN_OPERATORS_MAX = 8,
    DIO_CHAIN_MAX_BYTES = DIO_NAME_MAX_BYTES, /* it travels as a message's text */
    DIO_PARAMETERS_MAX = 16,
    DIO_SUFFIX_MAX_BYTES = 100,
};

struct dio_operator {
    const dart_operator *hooks;
    void *state;
    const char *name; /* as it was written */
    dart_parameter parameters[DIO_PARAMETERS_MAX];
    size_t parameter_count;
    size_t own_parameter_count; /* the first ones; the rest are the host's */

    /* If it derives or combines, it has an output, and the host takes `as` and `time_limit`. */
    char suffix[DIO_SUFFIX_MAX_BYTES + 1]; /* of SERIES/STEP.SUFFIX; or empty */
    uint64_t time_limit_ns;
};

struct dio_chain {
    struct dio_operator operators[DIO_CHAIN_OPERATORS_MAX];
    size_t count;
    char words[DIO_CHAIN_MAX_BYTES + 1]; /* the text, cut up */
};

struct dio_chain_rules {
    bool names_only;               /* for text from a peer, which must not pick any file it likes */
    const dart_operator *built_in; /* or NULL */
};

/* Empty text is an empty chain. */
int dio_chain_load(const char *text, struct dio_chain_rules rules, struct dio_chain **chain);

/* The libraries stay loaded: they may have threads and exit handlers of their own. */
void dio_chain_free(struct dio_chain *chain);

/* Turns what a hook returned into this library's kind of result, with the operator's name. */
int dio_operator_result(const struct dio_operator *which, int result, dart_complaint *complaint);
