#include "chance.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

uint64_t now_ns;
bool tracing;
static uint64_t current_seed, state;

void chance_reset(uint64_t seed)
{
    current_seed = seed;
    state = seed * 0x2545f4914f6cdd1dU;
    now_ns = 0;
}

uint64_t random_u64(void)
{
    uint64_t splitmix = state += 0x9e3779b97f4a7c15U;
    splitmix = (splitmix ^ (splitmix >> 30)) * 0xbf58476d1ce4e5b9U;
    splitmix = (splitmix ^ (splitmix >> 27)) * 0x94d049bb133111ebU;
    return splitmix ^ (splitmix >> 31);
}

uint64_t random_below(uint64_t limit)
{
    return (random_u64() >> 32) * limit >> 32;
}

bool one_in(uint64_t n)
{
    return random_below(n) == 0;
}

uint64_t random_ns(uint64_t limit_ms)
{
    return random_below(limit_ms) * DIO_MILLISECOND_NS;
}

bool take_fault(int *pending)
{
    bool strikes = *pending > 0;
    *pending -= strikes;
    return strikes;
}

void trace_line(const char *who, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("%8.3f %-9s ", (double)now_ns / 1e9, who);
    vprintf(format, arguments);
    putchar('\n');
    va_end(arguments);
}

void violation(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("seed %" PRIu64 ", at %.3f s: ", current_seed, (double)now_ns / 1e9);
    vprintf(format, arguments);
    va_end(arguments);
    printf("\nrun it alone with: fault-driver 1 %" PRIu64 "\n", current_seed);
    fflush(stdout);
    _Exit(1);
}
