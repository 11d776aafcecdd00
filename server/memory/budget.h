/*
 * The memory that one worker has allocated for its clients. Past its own share, the worker borrows
 * from the cache, a little ahead of need. As buffers fill, each connection is allowed less, and in
 * the end must wait: see throttle.h. Only the worker's thread may call these.
 */
#pragma once

#include <sys/param.h>

#include "core/cache.h"
#include "core/counter.h"
#include "server/config/config.h"

enum {
    ALLOWANCE_MIN = 2 * 1024,
    ALLOWANCE_MAX = 256 * 1024,
    RATION_MIN = 1024,
    /* This much of each kind is allowed whatever else is held, so that work always goes on. */
    ALWAYS_ALLOWED = 128 * 1024,
};

/* In bytes: what one connection holds, or all of them. */
struct holding {
    size_t input;      /* requests that are not served yet */
    size_t output;     /* replies, and what long commands have gathered for theirs */
    size_t ciphers;    /* TLS sessions */
    size_t unfinished; /* of those, the ones in mid-handshake or mid-record */
    size_t set_aside;  /* what has a limit of its own: long lines, and watchers' lines */
};

struct budget {
    struct holding held;
    size_t fixed; /* the worker itself, its receive buffers and its idle connections */

    /* These follow the cache's limit and its other borrowers. */
    int64_t own;
    size_t calm;         /* up to here buffers are generous, since they cost no item */
    size_t limit;        /* for buffers and ciphers */
    size_t roomy_limit;  /* the same with whatever the cache is not using */
    size_t utmost_limit; /* see plan_utmost() */
    size_t slack_max;    /* what the allocator is taken to hold beyond the buffers */

    size_t loan;
    size_t peak_need; /* since a loan was last repaid */
    bool refused;     /* by the cache, in this tick */

    /* For other threads, as of the last turn. */
    counter shown_held;
    counter shown_limit;
    atomic_bool overdrawn;
};

static inline void budget_charge(struct budget *budget, struct holding *charged, struct holding now)
{
    budget->held.input += now.input - charged->input;
    budget->held.output += now.output - charged->output;
    budget->held.ciphers += now.ciphers - charged->ciphers;
    budget->held.unfinished += now.unfinished - charged->unfinished;
    budget->held.set_aside += now.set_aside - charged->set_aside;
    *charged = now;
}

static inline size_t budget_buffers(const struct budget *budget)
{
    return budget->held.input + budget->held.output;
}

static inline bool budget_is_short(const struct budget *budget)
{
    return budget_buffers(budget) > budget->calm;
}

/* Whether input has piled up, so that each receive must be limited to budget_ration(). */
static inline bool budget_rations_input(const struct budget *budget)
{
    return budget->held.input > budget->calm / 2;
}

/* So little that every connection could keep as much. */
static inline size_t budget_ration(const struct budget *budget, unsigned connections)
{
    return MAX(budget->limit / 4 / MAX(connections, 1), RATION_MIN);
}

static inline size_t budget_spare(const struct budget *budget)
{
    return budget_is_short(budget) ? 0 : budget->calm - budget_buffers(budget);
}

/* How much one connection may keep of its replies. */
static inline size_t budget_allowance(const struct budget *budget)
{
    return MIN(MAX(budget_spare(budget) / 8, ALLOWANCE_MIN), ALLOWANCE_MAX);
}

/* The same once the budget is short, for one whose client should take them at once. */
size_t budget_short_allowance(const struct budget *budget);

/* How much of a request that is not whole yet. Even the least budget holds one of 64 KiB. */
static inline size_t budget_hold_max(const struct budget *budget)
{
    return MAX(budget_spare(budget) / 3, ALLOWANCE_MIN);
}

/* Whether `more` bytes could be allocated within the worker's own share and its loan. */
bool budget_covers(const struct budget *budget, size_t more);
/* Whether another reply may be begun; and one that its client may be slow to take. */
bool budget_admits_replies(const struct budget *budget);
bool budget_admits_leftovers(const struct budget *budget);

/* At first and each tick. `uploading` is what values that are arriving take of the quarter. */
void budget_review(struct budget *budget, const struct config *config, struct cache_room room,
                   size_t uploading);

/* Each turn, inside the cache's epoch. True if the cache must be cleaned to lend what is needed. */
bool budget_borrow(struct budget *budget, const struct cache *cache, struct cache_thread *thread);

/* Each second: repays what was not needed since the last call. */
void budget_repay(struct budget *budget, struct cache *cache);
