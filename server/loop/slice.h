/* Long work shares a thread with the rest, by running for one short slice at a time. */
#pragma once

#include "server/base/clock.h"

enum {
    SLICE_NS = 200 * NS_PER_US,
    SLICE_STEP_ITEMS = 64, /* between looks at the clock */
};

static inline uint64_t slice_begin(void)
{
    return steady_ns() + SLICE_NS;
}

static inline bool slice_lasts(uint64_t slice)
{
    return steady_ns() < slice;
}
