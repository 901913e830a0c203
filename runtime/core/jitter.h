/* How long a compute phase lasts. The model includes this too, so that a simulated client and a
 * real one draw the very same phases. */
#pragma once

#include <stdint.h>

/* Folds `value` into `hash` with SplitMix64's finalizer: every input bit moves every output bit. */
static inline uint64_t dio_mix(uint64_t hash, uint64_t value)
{
    hash += (value + 1) * 0x9e3779b97f4a7c15U;
    hash = (hash ^ (hash >> 30)) * 0xbf58476d1ce4e5b9U;
    hash = (hash ^ (hash >> 27)) * 0x94d049bb133111ebU;
    return hash ^ (hash >> 31);
}

static inline uint64_t dio_hash_step(uint64_t seed, uint64_t rank, uint64_t step)
{
    return dio_mix(dio_mix(dio_mix(0, seed), rank), step);
}

/* Uniform within `jitter_ppm`, at most a million, either side of `mean_ns`. */
static inline uint64_t dio_jittered_ns(uint64_t mean_ns, uint64_t jitter_ppm, uint64_t seed,
                                       uint64_t rank, uint64_t step)
{
    const uint64_t million = 1000000;
    uint64_t reach_ns = mean_ns / million * jitter_ppm + mean_ns % million * jitter_ppm / million;
    return mean_ns - reach_ns + dio_hash_step(seed, rank, step) % (2 * reach_ns + 1);
}
