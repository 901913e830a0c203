/* What every part of the fault driver shares: the seed's dice, the clock and the verdict. */
#pragma once

#include "core/base.h"

extern uint64_t now_ns;

void chance_reset(uint64_t seed);
uint64_t random_u64(void);
uint64_t random_below(uint64_t limit);
bool one_in(uint64_t n);

/* Below `limit_ms` milliseconds. */
uint64_t random_ns(uint64_t limit_ms);

/* For small faults that wait for their next occasion. */
bool take_fault(int *pending);

/* A line of the transcript, which a run of one seed prints. */
extern bool tracing;
void trace_line(const char *who, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define trace(...) (tracing ? trace_line(__VA_ARGS__) : (void)0)

/* Prints the seed and exits. */
_Noreturn void violation(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define require(condition, ...) ((condition) ? (void)0 : violation(__VA_ARGS__))
