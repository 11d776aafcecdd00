/*
 * How the process keeps its bound of 1.05 x -m + 16 MiB. What the bound leaves beside the cache is
 * the workers' own; whatever more they need, they borrow from the cache. Any thread may call these.
 */
#pragma once

#include <stdint.h>

#include "server/config/config.h"

/* What a worker takes before it serves anyone: its stack, queues and allocator. */
size_t plan_worker_size(const struct config *config);

/* What the bound leaves for all the workers together, if the cache has this limit. */
int64_t plan_own_memory(const struct config *config, size_t limit);

/* What clients may borrow at the cost of items. */
static inline size_t plan_quarter(size_t limit)
{
    return limit / 4;
}

/* What they may borrow if the alternative is to turn them away. */
size_t plan_utmost(size_t limit);

/* Lowers `threads`, with a warning, to what -m can carry. For the main thread, at start-up. */
void plan_fit_workers(struct config *config);

/* The lowest limit that can carry the workers and the largest item. */
size_t plan_lowest_limit(const struct config *config);
