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
    ALLOWANCE_MIN = 2 * 1024,
    ALLOWANCE_MAX = 256 * 1024,
    RATION_MIN = 1024,
    BUDGET_MIN = 2 << 20,
    BUDGET_PER_FURTHER_CONNECTION = 4 * 1024,
};

struct budget {
    size_t limit;
    counter held;
    size_t input;        /* the part of `held` that is requests not yet served */
    struct list holders; /* the connections that are in mid-request or mid-reply */
};

static inline void budget_init(struct budget *budget, const struct config *config)
{
    const size_t shared = 2 * (size_t)BUDGET_MIN + config->memory_limit / 40;
    const size_t usual_connections = 1024;
    size_t further = MAX(config->max_connections, usual_connections) - usual_connections;
    budget->limit =
        MAX((shared + further * BUDGET_PER_FURTHER_CONNECTION) / config->threads, BUDGET_MIN);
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

/* Whether input has piled up, so that each receive must be limited to budget_ration(). */
static inline bool budget_rations_input(const struct budget *budget)
{
    return budget->input > budget->limit / 8;
}

/* So little that every connection could keep as much. */
static inline size_t budget_ration(const struct budget *budget, unsigned connections)
{
    return MAX(budget->limit / 4 / MAX(connections, 1), RATION_MIN);
}

/* How much one connection may keep of its replies, or of a request that is not whole yet. */
static inline size_t budget_allowance(const struct budget *budget)
{
    size_t spare = budget_is_short(budget) ? 0 : budget->limit / 2 - counter_read(&budget->held);
    return MIN(MAX(spare / 8, ALLOWANCE_MIN), ALLOWANCE_MAX);
}
