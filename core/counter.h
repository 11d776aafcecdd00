/* A number with one writer at a time, which any thread may read. It needs no locked instruction. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum {
    CACHE_LINE = 64
};

typedef _Atomic int64_t counter;

static inline int64_t counter_read(const counter *number)
{
    return atomic_load_explicit(number, memory_order_relaxed);
}

static inline void counter_set(counter *number, int64_t value)
{
    atomic_store_explicit(number, value, memory_order_relaxed);
}

static inline void counter_add(counter *number, int64_t delta)
{
    counter_set(number, counter_read(number) + delta);
}
