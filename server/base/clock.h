/*
 * The server's clock: Unix seconds that advance steadily from start-up, whatever is done to the
 * wall clock. Any thread may call these.
 */
#pragma once

#include <stdatomic.h>

#include "core/item.h"

enum {
    NS_PER_US = 1000,
    NS_PER_MS = 1000 * 1000,
    NS_PER_SECOND = 1000 * 1000 * 1000,
};

struct clock {
    int64_t epoch_ns; /* the wall time at which steady_ns() was 0 */
    cache_time started;
    _Atomic uint32_t skipped;   /* seconds added by tests */
    _Atomic uint64_t paused_ns; /* where tests have stopped it, or 0 */
};

/* Nanoseconds from an arbitrary start, time spent suspended included. */
uint64_t steady_ns(void);

void clock_init(struct clock *clock);
cache_time clock_seconds(const struct clock *clock, uint64_t steady);

/*
 * The seconds by which the wall clock has been set forward since start-up. Clients and files know
 * only wall time, so shift each absolute time by this on its way out.
 */
int64_t clock_wall_step(const struct clock *clock);

/* When an item with this protocol exptime expires. It is expired once `expiry <= now`. */
cache_time clock_expiry(const struct clock *clock, cache_time now, int64_t exptime);

/* For the debugtime command. Workers see the change from their next turn. */
void clock_skip(struct clock *clock, uint32_t seconds);
void clock_pause(struct clock *clock, bool paused);
uint32_t clock_skipped(const struct clock *clock);
