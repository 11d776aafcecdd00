/* Reads one of the kernel's clocks. The cache uses it only to measure its work. */
#pragma once

#include <stdint.h>
#include <time.h>

static inline int64_t time_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 * 1000 * 1000 + now.tv_nsec;
}
