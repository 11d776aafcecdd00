/*
 * The memory that one worker's connections may hold in buffers. As it fills, each connection is
 * allowed less before it must wait for its client; see shed.h for when that is not enough.
 * Only the worker's thread may call these; any thread may read `held`.
 */
#pragma once

#include <stdbool.h>
#include <sys/param.h>

#include "server/base/list.h"
#include "server/config/config.h"
#include "server/worker/counters.h"

enum {
    ALLOWANCE_MIN = 4 * 1024,
    ALLOWANCE_MAX = 256 * 1024,
};

struct budget {
    size_t limit;
    counter held;
    struct list holders; /* the connections that are in mid-request or mid-reply */
};

static inline void budget_init(struct budget *budget, const struct config *config)
{
    const size_t shared = (6 << 20) + config->memory_limit / 50;
    const size_t usual_connections = 1024;
    size_t further = MAX(config->max_connections, usual_connections) - usual_connections;
    budget->limit = MAX((shared + further * ALLOWANCE_MIN) / config->threads, 3 << 20);
    list_init(&budget->holders);
}

static inline bool budget_is_short(const struct budget *budget)
{
    return counter_read(&budget->held) > budget->limit / 2;
}

static inline bool budget_is_exceeded(const struct budget *budget)
{
    return counter_read(&budget->held) > budget->limit;
}

/* How much one connection may buffer in each direction. */
static inline size_t budget_allowance(const struct budget *budget)
{
    size_t spare = budget_is_short(budget) ? 0 : budget->limit / 2 - counter_read(&budget->held);
    return MIN(MAX(spare / 8, ALLOWANCE_MIN), ALLOWANCE_MAX);
}
