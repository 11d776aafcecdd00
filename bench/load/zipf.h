/* Zipf-distributed ranks in constant time and memory. Read-only once made, so any thread. */
#pragma once

#include <stdint.h>

/* Below the prime that zipf_scatter multiplies by. */
#define ZIPF_MAX_COUNT 2000000000

struct zipf {
    uint32_t count;
    double exponent;
    double area_low, area_high, always_accepted;
};

/* Rank r, from 0, is drawn in proportion to (r + 1) ^ -exponent. Exponent 0 is uniform. */
struct zipf zipf_make(uint32_t count, double exponent);
uint32_t zipf_rank(const struct zipf *zipf, uint64_t *random);

/* Permutes the ranks, so that popular keys are not stored next to each other. */
uint32_t zipf_scatter(const struct zipf *zipf, uint32_t rank);
