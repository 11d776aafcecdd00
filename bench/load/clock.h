/* Time in nanoseconds. Any thread. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NANOSECONDS_PER_SECOND INT64_C(1000000000)

/* 0 if the clock is that of a process that has ended. */
static inline uint64_t clock_read(clockid_t clock)
{
    struct timespec time = {};
    clock_gettime(clock, &time);
    return time.tv_sec * NANOSECONDS_PER_SECOND + time.tv_nsec;
}

static inline uint64_t clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

static inline uint64_t clock_from_seconds(double seconds)
{
    return (uint64_t)(seconds * 1e9);
}

static inline struct timespec clock_to_timespec(uint64_t time)
{
    return (struct timespec){time / NANOSECONDS_PER_SECOND, time % NANOSECONDS_PER_SECOND};
}
