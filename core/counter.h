/* A number with one writer at a time, which any thread may read. It needs no locked instruction. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    CACHE_LINE = 64
};

/* Zeroed. `size` is a multiple of a line. nullptr if there is no memory. */
static inline void *allocate_lines(size_t size)
{
    void *memory = aligned_alloc(CACHE_LINE, size);
    return memory ? memset(memory, 0, size) : nullptr;
}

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

static inline void counters_add(counter *sums, const counter *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        counter_add(&sums[i], counter_read(&numbers[i]));
    }
}

/* For two structs of one type that holds only counters. */
#define COUNTERS_ADD(sums, numbers) \
    counters_add((counter *)&(sums), (const counter *)&(numbers), sizeof(sums) / (sizeof(counter)))
