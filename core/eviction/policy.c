#include "core/eviction/policy.h"

#include "core/base/arithmetic.h"

/* Shares of the cache, and times in turnovers. The numbers were fitted by replaying traces. */
#define FILLED_SHARE_MIN 0.08F
#define FILLED_SHARE_MAX 0.8F
#define MAIN_SHARE_MIN 0.1F
#define GHOST_SHARE_MAX 0.015F
#define BLIND_LAP 0.6F
#define BLIND_LAP_LONG 0.85F /* while most of the main log goes unread */
#define LAP_MAX 2.5F
#define HITS_FORGOTTEN 0.15F /* as a share, in each turnover */

/* How far a turnover's worth of each event moves the filled log's share. */
#define UNREAD_RETURN_STEP 3.0F
#define READ_RETURN_STEP (-6.0F)
#define UNREAD_EVICTION_STEP (-0.02F)

/* When this share of fills was evicted only lately, the cache is keeping the wrong items. */
#define THRASHING 0.9F

enum {
    COPIES_PER_EVICTION = 8, /* in bytes for each byte */
    COPY_DEBT_MAX = 16 << 20,
    BLOB_COPY_COST = 256, /* only its record moves */
    SLOW_IDLE_LEVEL = 3,  /* from here on a level takes a lap and a half */
};

static float clamp(float value, float low, float high)
{
    return value < low ? low : value > high ? high : value;
}

static float random_fraction(struct policy *policy)
{
    policy->random = policy->random * 1664525 + 1013904223;
    return (float)(policy->random >> 8) * 0x1p-24F;
}

/* Capped, so that one huge item cannot throw an average far. */
static float share_of(const struct policy *policy, float weight)
{
    return clamp(weight / policy->turnover, 0, 0.02F);
}

static void resize_filled_log(struct policy *policy, float step, float weight)
{
    policy->extra_filled_share = clamp(policy->extra_filled_share + step * share_of(policy, weight),
                                       0, FILLED_SHARE_MAX - FILLED_SHARE_MIN);
}

/* ---- Admitting ---- */

struct placement policy_place_fill(struct policy *policy, uint64_t hash)
{
    int hits = ghost_take(&policy->ghost, hash);
    policy->returned_share += ((float)(hits >= 0) - policy->returned_share) / 32;
    if (hits < 0) {
        return (struct placement){LOG_FILLED, 0, false};
    }
    /* Each kind of victim pulls by how often it is missed for each byte evicted. */
    float unread = clamp(policy->unread_share, 0.1F, 0.9F);
    resize_filled_log(policy, hits ? READ_RETURN_STEP / (1 - unread) : UNREAD_RETURN_STEP / unread,
                      policy->mean_weight);

    /* A new set of large items would otherwise keep losing to small ones that nobody reads. */
    bool thrashing = hits > 0 && policy->returned_share > THRASHING;
    return (struct placement){thrashing ? LOG_BLIND : LOG_MAIN, smaller(hits + 1, USAGE_HITS_MAX),
                              true};
}

/* ---- Choosing a log ---- */

/* Negative if the log is empty. */
static float lap_of(const struct policy *policy, const struct logs *logs, enum log_id log)
{
    return (float)logs_lap(logs, log) / policy->turnover;
}

static float share_in(const struct policy *policy, const struct logs *logs, enum log_id log)
{
    return (float)counter_read(&logs->weight[log]) / policy->turnover;
}

static enum log_id choose(const struct policy *policy, const struct logs *logs)
{
    if (policy->loading && share_in(policy, logs, LOG_BLIND) > 0) {
        return LOG_BLIND;
    }
    if (lap_of(policy, logs, LOG_MAIN) > LAP_MAX && policy->copy_debt < COPY_DEBT_MAX / 2) {
        return LOG_MAIN;
    }
    if (lap_of(policy, logs, LOG_FILLED) > LAP_MAX) {
        return LOG_FILLED;
    }
    float blind_stay = policy->main_read_share < 0.5F ? BLIND_LAP_LONG : BLIND_LAP;
    if (lap_of(policy, logs, LOG_BLIND) > blind_stay) {
        return LOG_BLIND;
    }
    if (share_in(policy, logs, LOG_FILLED) > FILLED_SHARE_MIN + policy->extra_filled_share) {
        return LOG_FILLED;
    }
    /* A main log of a few items, all worth keeping, would go round for ever and free nothing. */
    if (share_in(policy, logs, LOG_MAIN) > MAIN_SHARE_MIN) {
        return LOG_MAIN;
    }
    return share_in(policy, logs, LOG_FILLED) > FILLED_SHARE_MIN ? LOG_FILLED : LOG_BLIND;
}

enum log_id policy_choose_log(struct policy *policy, const struct logs *logs, bool skip_blind)
{
    policy->turnover = (float)logs_weight(logs);
    enum log_id log = choose(policy, logs);
    if (log == LOG_BLIND && skip_blind) {
        bool filled = share_in(policy, logs, LOG_FILLED) > share_in(policy, logs, LOG_MAIN);
        log = filled ? LOG_FILLED : LOG_MAIN;
    }
    policy->lap = lap_of(policy, logs, log);
    if (policy->mean_weight == 0) {
        policy->mean_weight = policy->turnover / (float)logs->items;
    }
    if (log != LOG_BLIND) {
        float most = policy->turnover * GHOST_SHARE_MAX / sizeof(uint16_t);
        ghost_fit(&policy->ghost, logs->pool, smaller(logs->items, (int64_t)most));
    }
    return log;
}

/* ---- Judging an item ---- */

/* The more hits for its size, the more laps an item may go unread. */
static bool has_earned_a_lap(const struct policy *policy, uint32_t usage, float weight)
{
    static const float worth_needed[USAGE_IDLE_MAX] = {1, 2.6F, 4.6F, 7, 9.5F, 12, 15};
    unsigned hits = usage_hits(usage);
    float worth = hits ? 0.35F + 0.75F * (float)hits : 0.7F;
    return usage_idle(usage) < USAGE_IDLE_MAX &&
           worth * policy->mean_weight >= worth_needed[usage_idle(usage)] * weight;
}

/* Rounds at random, so that fractions add up. A slow lap counts as several. */
static uint32_t one_lap_older(struct policy *policy, uint32_t usage)
{
    unsigned hits = usage_hits(usage);
    hits -= hits > 1 && random_fraction(policy) < HITS_FORGOTTEN * policy->lap * (float)hits;
    float laps = clamp(policy->lap, 1, USAGE_IDLE_MAX);
    float levels = usage_idle(usage) < SLOW_IDLE_LEVEL ? laps : laps / 1.5F;
    unsigned idle = usage_idle(usage) + (unsigned)(levels + random_fraction(policy));
    return usage_with(usage, hits, smaller(idle, USAGE_IDLE_MAX));
}

static void pay_debt(struct policy *policy, int64_t weight)
{
    policy->copy_debt = larger(policy->copy_debt - COPIES_PER_EVICTION * weight, 0);
}

static void remember_victim(struct policy *policy, uint64_t hash, float weight, unsigned hits)
{
    if (!hits) {
        resize_filled_log(policy, UNREAD_EVICTION_STEP, weight);
    }
    policy->unread_share += 4 * share_of(policy, weight) * ((float)!hits - policy->unread_share);
    ghost_add(&policy->ghost, hash, hits);
}

bool policy_keeps(struct policy *policy, enum log_id log, uint64_t hash, int64_t weight,
                  uint32_t *usage)
{
    unsigned hits = usage_hits(*usage);
    if (log == LOG_BLIND && !hits) {
        pay_debt(policy, weight);
        return false;
    }
    float pull = 16 * share_of(policy, (float)weight);
    if (log == LOG_MAIN) {
        policy->main_read_share += ((float)!usage_idle(*usage) - policy->main_read_share) * pull;
    } else {
        policy->mean_weight += ((float)weight - policy->mean_weight) * clamp(pull, 0x1p-8F, 0.25F);
    }
    /* The debt bounds how long writes wait while a run of popular items is copied. */
    if (policy->copy_debt >= COPY_DEBT_MAX || !has_earned_a_lap(policy, *usage, (float)weight)) {
        pay_debt(policy, weight);
        remember_victim(policy, hash, (float)weight, hits);
        return false;
    }
    policy->copy_debt += weight < CACHE_BLOB_MIN ? weight : BLOB_COPY_COST;
    *usage = one_lap_older(policy, *usage);
    return true;
}
