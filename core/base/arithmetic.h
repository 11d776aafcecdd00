/* Integer functions that C lacks. */
#pragma once

#include <stdint.h>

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

static inline unsigned log2_ceiling(uint64_t value)
{
    return value <= 1 ? 0 : log2_floor(value - 1) + 1;
}
