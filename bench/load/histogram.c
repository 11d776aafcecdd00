#include "bench/load/histogram.h"

#include <math.h>

enum {
    PER_DOUBLING = 1 << HISTOGRAM_PRECISION_BITS,
};

static unsigned bucket_of(uint64_t value)
{
    unsigned shift = 63 - __builtin_clzll(value | PER_DOUBLING) - HISTOGRAM_PRECISION_BITS;
    return shift * PER_DOUBLING + (unsigned)(value >> shift);
}

static uint64_t top_of(unsigned bucket)
{
    unsigned shift = bucket < PER_DOUBLING ? 0 : bucket / PER_DOUBLING - 1;
    return ((uint64_t)(bucket - shift * PER_DOUBLING + 1) << shift) - 1;
}

void histogram_record(struct histogram *histogram, uint64_t value)
{
    histogram->buckets[bucket_of(value)]++;
    histogram->count++;
    histogram->sum += value;
    if (value > histogram->max) {
        histogram->max = value;
    }
}

void histogram_merge(struct histogram *total, const struct histogram *part)
{
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
        total->buckets[i] += part->buckets[i];
    }
    total->count += part->count;
    total->sum += part->sum;
    if (part->max > total->max) {
        total->max = part->max;
    }
}

uint64_t histogram_percentile(const struct histogram *histogram, double percent)
{
    uint64_t wanted = (uint64_t)fmax(1, ceil((double)histogram->count * percent / 100));
    uint64_t seen = 0;
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
        seen += histogram->buckets[i];
        if (seen >= wanted) {
            return top_of(i) < histogram->max ? top_of(i) : histogram->max;
        }
    }
    return histogram->max;
}
