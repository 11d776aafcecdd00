/* What happened in one phase. Each client thread keeps its own, and the main thread adds them. */
#pragma once

#include "bench/load/histogram.h"

enum count {
    COUNT_REQUESTS,
    COUNT_KEYS,
    COUNT_HITS,
    COUNT_MISSES,
    COUNT_FIRST_TIME_MISSES, /* those of the misses that no cache could avoid */
    COUNT_NOT_APPLIED,       /* other commands that found no key, or for add found one */
    COUNT_SERVER_ERRORS,
    COUNT_WRONG_VALUES,
    COUNT_STALE_VALUES,
    COUNT_LOST,   /* UDP requests without a whole reply */
    COUNT_UNSENT, /* due in an open loop, but the server never caught up */
    COUNT_BYTES_SENT,
    COUNT_BYTES_RECEIVED,
    COUNT_KINDS,
};

struct tally {
    uint64_t counts[COUNT_KINDS];
    struct histogram latency;
    struct histogram send_delay; /* the part of an open loop's latency spent before sending */
};
