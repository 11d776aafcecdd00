#include "server/base/clock.h"

#include <stdlib.h>

#include "core/kernel_clock.h"

enum {
    RELATIVE_EXPTIME_MAX = 30 * 24 * 60 * 60, /* anything larger is a Unix time */
    LONG_AGO = 1,
};

uint64_t steady_ns(void)
{
    return time_ns(CLOCK_BOOTTIME);
}

static int64_t current_epoch_ns(void)
{
    return time_ns(CLOCK_REALTIME) - (int64_t)steady_ns();
}

void clock_init(struct clock *clock)
{
    *clock = (struct clock){.epoch_ns = current_epoch_ns()};
    clock->started = clock_seconds(clock, steady_ns());
}

cache_time clock_seconds(const struct clock *clock, uint64_t steady)
{
    uint64_t paused = atomic_load_explicit(&clock->paused_ns, memory_order_relaxed);
    return (cache_time)((clock->epoch_ns + (paused ? paused : steady)) / NS_PER_SECOND) +
           clock_skipped(clock);
}

int64_t clock_wall_step(const struct clock *clock)
{
    /* To the nearest second: the two clocks are not read at one instant. */
    int64_t step_ns = current_epoch_ns() - clock->epoch_ns;
    return (step_ns + (step_ns < 0 ? -NS_PER_SECOND : NS_PER_SECOND) / 2) / NS_PER_SECOND;
}

cache_time clock_expiry(const struct clock *clock, cache_time now, int64_t exptime)
{
    if (exptime <= 0) {
        return exptime == 0 ? EXPIRY_NEVER : LONG_AGO;
    }
    if (exptime <= RELATIVE_EXPTIME_MAX) {
        return now + (cache_time)exptime;
    }
    cache_time expiry = cache_time_shift((cache_time)exptime, -clock_wall_step(clock));
    return expiry > now ? expiry : LONG_AGO;
}

void clock_skip(struct clock *clock, uint32_t seconds)
{
    atomic_fetch_add_explicit(&clock->skipped, seconds, memory_order_relaxed);
}

void clock_pause(struct clock *clock, bool paused)
{
    atomic_store_explicit(&clock->paused_ns, paused ? steady_ns() : 0, memory_order_relaxed);
}

uint32_t clock_skipped(const struct clock *clock)
{
    return atomic_load_explicit(&clock->skipped, memory_order_relaxed);
}
