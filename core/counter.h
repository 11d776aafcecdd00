/* A number with one writer at a time, which any thread may read. It needs no locked instruction. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum {
    CACHE_LINE = 64
};

typedef _Atomic int64_t shared_count;

static inline int64_t count_of(const shared_count *count)
{
    return atomic_load_explicit(count, memory_order_relaxed);
}

static inline void count_set(shared_count *count, int64_t value)
{
    atomic_store_explicit(count, value, memory_order_relaxed);
}

static inline void count_add(shared_count *count, int64_t delta)
{
    count_set(count, count_of(count) + delta);
}

static inline int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* `value` is not 0. */
static inline unsigned log2_floor(uint64_t value)
{
    return 63 - __builtin_clzll(value);
}
