/* Distributions of sizes, lifetimes and operations. Read-only once parsed, so any thread. */
#pragma once

#include "bench/load/quantity.h"

#include <stdint.h>

enum {
    DISTRIBUTION_MAX_CHOICES = 16,
};

struct distribution {
    /* Weighted ranges, of which a constant and a uniform range are special cases. */
    struct choice {
        uint32_t low, high;
        double weight_so_far;
    } choices[DISTRIBUTION_MAX_CHOICES];
    unsigned count;
    /* If sigma is above 0: log-normal, clamped to the first range. */
    double mu, sigma;
};

/* Accepts N, LOW-HIGH, a list of those with weights (10:3,20-30:1), or lognormal:MEAN:SIGMA[:MAX].
 * Fails if the text is none of these, or names a value outside [lowest, highest]. */
bool distribution_parse(struct distribution *distribution, const char *text, enum unit unit,
                        uint32_t lowest, uint32_t highest);

/* Adds a range. Fails when there are too many. */
bool distribution_add(struct distribution *distribution, uint32_t low, uint32_t high,
                      double weight);

/* The same bits always give the same value. */
uint32_t distribution_sample(const struct distribution *distribution, uint64_t bits);

bool distribution_includes(const struct distribution *distribution, uint32_t value);
uint32_t distribution_highest(const struct distribution *distribution);
