/* A chain as a daemon holds it: checked for its place, and shared between threads. */
#pragma once

#include "pipeline/codecs.h"

#include <stdatomic.h>

struct dio_chain_text {
    char text[DIO_CHAIN_MAX_BYTES + 1];
};

/* For the option --operator, with a dio_chain_text as its context. */
int dio_chain_text_add(void *chain_text, const char *operator_text);

/* Where a chain is to be used. */
struct dio_placement {
    bool names_only; /* as in dio_chain_rules */
    bool sends;      /* a server, which may encode */
    bool has_files;  /* they are kept here or further on */
};

/* In a set of operators, bit i stands for the chain's operator i. */
struct dio_pipeline {
    atomic_uint holders;
    struct dio_chain *chain;
    struct dio_codecs codecs;
    uint8_t encoders, derivers;
    struct dio_chain_text written; /* with the names as they were given, paths included */
    struct dio_chain_text named;   /* with each operator's own name, for another host */
};

/* Fails with a message. The caller holds the result. */
int dio_pipeline_load(const char *text, struct dio_placement placement,
                      struct dio_pipeline **pipeline);

/* Both take NULL. */
struct dio_pipeline *dio_pipeline_hold(struct dio_pipeline *pipeline);
void dio_pipeline_release(struct dio_pipeline *pipeline);
