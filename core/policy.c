#include "core/policy.h"

#include <math.h>

/* Shares of the cache, and times in turnovers. */
#define FILLED_SHARE 0.1F
#define BLIND_PROBATION 0.6F
#define MAIN_LAP_MAX 2.0F
#define IDLE_UNIT 0.0625F /* idle level n stands for IDLE_UNIT * 2^n */
#define IDLE_MAX 8.0F

/* worth = (hits + PRIOR_HITS) / idle time ^ IDLE_EXPONENT */
#define PRIOR_HITS 1.5F
#define IDLE_EXPONENT 0.8F
#define HITS_FORGOTTEN 0.2F      /* as a share, per turnover */
#define SIZE_ADVANTAGE_MAX 16.0F /* over an item of the mean weight */

/* The bar settles where this share of the main log survives a lap, which bounds the copying. */
#define MAIN_SURVIVAL 0.7F
#define LOG_BAR_START 12.0F
#define LOG_BAR_MAX 32.0F
#define LOG_PATIENCE_MIN (-1.5F)
#define LOG_PATIENCE_MAX 3.0F
/* How fast each adapts, in doublings per turnover. */
#define BAR_GAIN 20.0F
#define BAR_DRIFT 8.0F
#define PATIENCE_GAIN 8.0F

#define GHOSTS_PER_ITEM 2.0F
#define GHOST_SHARE_MAX 0.015F

static float clamp(float value, float low, float high)
{
    return value < low ? low : value > high ? high : value;
}

static float random_fraction(struct policy *policy)
{
    policy->random = policy->random * 1664525 + 1013904223;
    return (float)(policy->random >> 8) * 0x1p-24F;
}

/* One huge item must not throw a control far. */
static float share_of(const struct policy *policy, float weight)
{
    return clamp(weight / policy->turnover, 0, 0.02F);
}

struct placement policy_place_fill(struct policy *policy, uint64_t hash)
{
    int hits = ghost_take(&policy->ghost, hash);
    if (hits < 0) {
        return (struct placement){LOG_FILLED, 0, false};
    }
    /* Patience settles where unread and read victims are missed equally often per byte evicted. */
    float step = PATIENCE_GAIN * share_of(policy, policy->mean_weight);
    float unread_share = clamp(policy->unread_share, 0.1F, 0.9F);
    step /= hits ? unread_share - 1 : unread_share;
    policy->log_patience = clamp(policy->log_patience + step, LOG_PATIENCE_MIN, LOG_PATIENCE_MAX);
    return (struct placement){LOG_MAIN, smaller(hits + 1, USAGE_HITS_MAX), true};
}

/* Negative if the log is empty. */
static float lap_of(const struct policy *policy, const struct logs *logs, enum log_id log)
{
    return (float)logs_age(logs, log) / policy->turnover;
}

static enum log_id choose(const struct policy *policy, const struct logs *logs)
{
    if (lap_of(policy, logs, LOG_MAIN) > MAIN_LAP_MAX) {
        return LOG_MAIN;
    }
    if (lap_of(policy, logs, LOG_BLIND) > BLIND_PROBATION) {
        return LOG_BLIND;
    }
    if ((float)count_of(&logs->weight[LOG_FILLED]) > policy->turnover * FILLED_SHARE) {
        return LOG_FILLED;
    }
    if (count_of(&logs->weight[LOG_MAIN]) > 0) {
        return LOG_MAIN;
    }
    return count_of(&logs->weight[LOG_BLIND]) > 0 ? LOG_BLIND : LOG_FILLED;
}

/* Level 0 means used since it was appended: halfway through the lap, on average. */
static float idle_time(const struct policy *policy, unsigned level)
{
    return level ? IDLE_UNIT * (float)(1 << level) + policy->lap : policy->lap / 2;
}

/* Rounds at random, so that many short laps add up. */
static unsigned idle_level(struct policy *policy, float time)
{
    unsigned level = smaller(log2_floor((uint64_t)(time / IDLE_UNIT) | 2), USAGE_IDLE_MAX);
    float excess = time / (IDLE_UNIT * (float)(1 << level)) - 1;
    return level + (level < USAGE_IDLE_MAX && random_fraction(policy) < excess);
}

enum log_id policy_choose_log(struct policy *policy, const struct logs *logs)
{
    policy->turnover = (float)logs_weight(logs);
    enum log_id log = choose(policy, logs);
    policy->lap = lap_of(policy, logs, log);
    policy->patience = exp2f(policy->log_patience);

    /* A survivor stays for a lap of the main log, so it is judged as of halfway through that. */
    float ahead = clamp(lap_of(policy, logs, LOG_MAIN), 0.04F, 1) / 2;
    float bar = exp2f(LOG_BAR_START + policy->log_bar);
    for (unsigned level = 0; level <= USAGE_IDLE_MAX; level++) {
        float idle = idle_time(policy, level);
        policy->allowed[level] = idle < IDLE_MAX ? bar * powf(idle + ahead, -IDLE_EXPONENT) : 0;
    }
    if (log != LOG_BLIND && policy->mean_weight > 0) {
        float entries = policy->turnover * GHOSTS_PER_ITEM / policy->mean_weight;
        ghost_fit(&policy->ghost, logs->pool,
                  (size_t)clamp(entries, 0, policy->turnover * GHOST_SHARE_MAX / sizeof(uint16_t)));
    }
    return log;
}

static void adapt(struct policy *policy, enum log_id log, float weight, unsigned hits, bool kept)
{
    float share = share_of(policy, weight);
    float step = 0;
    if (log == LOG_MAIN) {
        step = BAR_GAIN * (MAIN_SURVIVAL - (float)kept);
    } else if (!kept) {
        /* Without this, a high bar would keep the main log still, and so keep itself. */
        step = BAR_DRIFT;
    }
    policy->log_bar =
        clamp(policy->log_bar + share * step, -LOG_BAR_START, LOG_BAR_MAX - LOG_BAR_START);
    if (!kept) {
        policy->unread_share += 4 * share * ((float)!hits - policy->unread_share);
    }
}

bool policy_keeps(struct policy *policy, enum log_id log, uint64_t hash, int64_t weight,
                  uint32_t *usage)
{
    unsigned hits = usage_hits(*usage);
    if (log == LOG_BLIND && !hits) {
        return false;
    }
    float size = (float)weight;
    if (log != LOG_MAIN || policy->mean_weight == 0) {
        float pull =
            policy->mean_weight > 0 ? clamp(16 * size / policy->turnover, 0x1p-8F, 0.25F) : 1;
        policy->mean_weight += (size - policy->mean_weight) * pull;
    }
    unsigned level = usage_idle(*usage);
    float worth = hits ? (float)hits + PRIOR_HITS : PRIOR_HITS * policy->patience;
    float least = policy->mean_weight / SIZE_ADVANTAGE_MAX;
    bool kept = (size > least ? size : least) < worth * policy->allowed[level];
    adapt(policy, log, size, hits, kept);
    if (!kept) {
        ghost_add(&policy->ghost, hash, hits);
        return false;
    }
    hits -= hits > 1 && random_fraction(policy) < HITS_FORGOTTEN * policy->lap * (float)hits;
    *usage = usage_with(*usage, hits, idle_level(policy, idle_time(policy, level)));
    return true;
}
