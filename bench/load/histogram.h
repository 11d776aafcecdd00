/* Counts of nanosecond latencies in buckets less than 1% wide. One thread each. */
#pragma once

#include <stdint.h>

enum {
    HISTOGRAM_PRECISION_BITS = 7,
    HISTOGRAM_BUCKETS = (65 - HISTOGRAM_PRECISION_BITS) << HISTOGRAM_PRECISION_BITS,
};

struct histogram {
    uint64_t count, sum, max;
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_record(struct histogram *histogram, uint64_t value);
void histogram_merge(struct histogram *total, const struct histogram *part);

/* A value that at least `percent` of the records do not exceed; 0 if there are none. */
uint64_t histogram_percentile(const struct histogram *histogram, double percent);
