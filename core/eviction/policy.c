#include "core/eviction/policy.h"

#include "core/base/arithmetic.h"

/*
 * The numbers were fitted by replaying traces. Sizes of logs are shares of the cache, and times are
 * in turnovers. Each comment ends with what a higher number gains, and then what it loses.
 */

/* ---- Which log gives up memory ---- */

/* The filled log's least size. Fills have longer to be read; a scan displaces more. */
#define FILLED_SHARE_MIN 0.08F
/* What it may grow to. Loads that read back late hit more; proven items may be left less room. */
#define FILLED_SHARE_MAX 0.8F
/* A smaller main log is passed over. Fewer laps that free nothing; new items leave sooner. */
#define MAIN_SHARE_MIN 0.1F
/* The blind log's lap. Writes that are read late hit more; the other logs have less room. */
#define BLIND_LAP 0.6F
/* Its lap while the main log is little read. The same trade, when the room is worth less. */
#define BLIND_LAP_LONG 0.85F
/* The share read, below which that is so. More long laps; they squeeze a busier main log. */
#define MAIN_LITTLE_READ 0.5F
/* The longest lap of the filled and main logs. Less copying; forgotten items linger. */
#define LAP_MAX 2.5F

/* ---- How far a turnover's worth of each event moves the filled log's size ---- */

/* Up, as an unread victim returns. Late readers are served sooner; the main log yields more. */
#define UNREAD_RETURN_STEP 3.0F
/* Down, as a read one returns. Proven items regain room sooner; late readers miss more. */
#define READ_RETURN_STEP 6.0F
/* Down, as an unread item is evicted. Scans hold less room; late readers must keep earning it. */
#define UNREAD_EVICTION_STEP 0.02F
/* A floor on the unread share of victims. Steadier when they are rare; slower to grow then. */
#define UNREAD_SHARE_MIN 0.1F
/* A cap on it. Quicker to shrink when read victims are rare; a few of them sway the size more. */
#define UNREAD_SHARE_MAX 0.9F

/* ---- Victims that return ---- */

/* The ghost's size, which binds for small items only. More are remembered; fewer are stored. */
#define GHOST_SHARE_MAX 0.015F
/*
 * When this share of fills are returns, the cache is keeping the wrong items. Fewer false alarms
 * crowd the blind log; new large items take longer to displace small dead ones.
 */
#define THRASHING 0.9F

/* ---- What an item of the mean weight is worth ---- */

/* Unread. Larger fills get a second chance; more of a scan is copied into the main log. */
#define UNREAD_WORTH 0.7F
/* Read at all. Items that were read once last longer; those read often stand out less. */
#define READ_WORTH 0.35F
/* For each hit. Popular items outlast longer pauses; they also linger once forgotten. */
#define WORTH_PER_HIT 0.75F
/* With so many, and one in its last lap, size is ignored. More small items; hot large ones miss. */
#define HOT_HITS 4
/* The price of a lap, by idle level. Room is freed sooner; items read at long intervals miss. */
static const float worth_needed[USAGE_IDLE_MAX] = {1, 2.6F, 4.6F, 7, 9.5F, 12, 15};
/* Below this, a level takes one lap. Idle items leave sooner; those read at long intervals miss. */
#define SLOW_IDLE_LEVEL 3
/* The laps that each later level takes. Long pauses are survived; forgotten items linger. */
#define LAPS_PER_SLOW_LEVEL 1.5F
/* The share of hits lost in a turnover. Old fame fades sooner; so does that of steady items. */
#define HITS_FORGOTTEN 0.15F

/* ---- How fast the moving averages move ---- */

/* The fills over which returns are averaged. Fewer false alarms; thrashing is noticed later. */
#define RETURNS_AVERAGED 32
/* For the unread share, by turnover evicted. Follows a change of load sooner; is noisier. */
#define UNREAD_SHARE_RATE 4
/* For the main log's read share and the mean weight, by turnover judged. The same trade. */
#define JUDGED_RATE 16
/* One item's least pull on the mean weight. Quicker in a large cache; noisier there. */
#define MEAN_WEIGHT_PULL_MIN 0x1p-8F
/* Its greatest. Quicker when items are huge for the cache; one of them throws the mean further. */
#define MEAN_WEIGHT_PULL_MAX 0.25F
/* The most of a turnover that one item counts as. Huge ones count in full; each sways more. */
#define ITEM_SHARE_MAX 0.02F

/* ---- How long writers may be kept waiting by copying, all in bytes ---- */

enum {
    /* The debt at which worth is ignored. Longer runs of popular items survive; writers wait. */
    COPY_DEBT_MAX = 16 << 20,
    /* What an evicted byte pays off. Fewer popular items are lost; a write may copy more. */
    COPIES_PER_EVICTION = 8,
    /* An overdue main log waits above this. Its lap is on time; popular items may pay for it. */
    OVERDUE_DEBT_MAX = COPY_DEBT_MAX / 2,
    /* The debt for moving a blob's record. Shorter waits; popular large items are lost sooner. */
    BLOB_COPY_COST = 256,
};

/* ---- Arithmetic ---- */

static float clamp(float value, float low, float high)
{
    return value < low ? low : value > high ? high : value;
}

/* In [0, 1), from a linear congruential generator. */
static float random_fraction(struct policy *policy)
{
    policy->random = policy->random * 1664525 + 1013904223;
    return (float)(policy->random >> 8) * 0x1p-24F;
}

static float share_of(const struct policy *policy, float weight)
{
    return clamp(weight / policy->turnover, 0, ITEM_SHARE_MAX);
}

static void resize_filled_log(struct policy *policy, float step, float weight)
{
    policy->extra_filled_share = clamp(policy->extra_filled_share + step * share_of(policy, weight),
                                       0, FILLED_SHARE_MAX - FILLED_SHARE_MIN);
}

/* ---- Admitting ---- */

/* Each kind of victim pulls by how often it is missed for each byte evicted. */
static void note_missed_victim(struct policy *policy, int hits)
{
    float unread = clamp(policy->unread_share, UNREAD_SHARE_MIN, UNREAD_SHARE_MAX);
    resize_filled_log(policy, hits ? -READ_RETURN_STEP / (1 - unread) : UNREAD_RETURN_STEP / unread,
                      policy->mean_weight);
}

/* A client that reads an item once need not store it again when that read misses. */
static void look_for_unfilled_miss(struct policy *policy, const struct misses *misses)
{
    uint64_t hash = misses_hear(misses, policy->next_miss++);
    int hits = hash ? ghost_find(&policy->ghost, hash) : -1;
    if (hits >= 0) {
        note_missed_victim(policy, hits);
    }
}

struct placement policy_place(struct policy *policy, const struct misses *misses, uint64_t hash)
{
    bool was_heard;
    if (!misses_take(misses, hash, &was_heard)) {
        return (struct placement){.log = LOG_BLIND};
    }
    look_for_unfilled_miss(policy, misses);
    int hits = ghost_take(&policy->ghost, hash);
    policy->returned_share += ((float)(hits >= 0) - policy->returned_share) / RETURNS_AVERAGED;
    if (hits < 0) {
        return (struct placement){.log = LOG_FILLED, .is_fill = true};
    }
    if (!was_heard) {
        note_missed_victim(policy, hits);
    }

    /* A new set of large items would otherwise keep losing to small ones that nobody reads. */
    bool thrashing = hits > 0 && policy->returned_share > THRASHING;
    return (struct placement){thrashing ? LOG_BLIND : LOG_MAIN, smaller(hits + 1, USAGE_HITS_MAX),
                              .is_fill = true, .remembered = true};
}

/* ---- Choosing a log ---- */

/* Negative if the log is empty. */
static float lap_of(const struct logs *logs, enum log_id log)
{
    return (float)logs_lap(logs, log) / (float)logs_plain_weight(logs); /* as they were admitted */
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
    if (lap_of(logs, LOG_MAIN) > LAP_MAX && policy->copy_debt < OVERDUE_DEBT_MAX) {
        return LOG_MAIN;
    }
    if (lap_of(logs, LOG_FILLED) > LAP_MAX) {
        return LOG_FILLED;
    }
    float blind_lap = policy->main_read_share < MAIN_LITTLE_READ ? BLIND_LAP_LONG : BLIND_LAP;
    if (lap_of(logs, LOG_BLIND) > blind_lap) {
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
    policy->lap = lap_of(logs, log);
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
    unsigned hits = usage_hits(usage);
    float worth = hits ? READ_WORTH + WORTH_PER_HIT * (float)hits : UNREAD_WORTH;
    if (usage_idle(usage) == 0 && hits >= HOT_HITS) {
        return true; /* hits saturate, so it may be worth any number of small items */
    }
    return usage_idle(usage) < USAGE_IDLE_MAX &&
           worth * policy->mean_weight >= worth_needed[usage_idle(usage)] * weight;
}

/* Rounds at random, so that fractions add up. A slow lap counts as several. */
static uint32_t one_lap_older(struct policy *policy, uint32_t usage)
{
    unsigned hits = usage_hits(usage);
    hits -= hits > 1 && random_fraction(policy) < HITS_FORGOTTEN * policy->lap * (float)hits;
    float laps = clamp(policy->lap, 1, USAGE_IDLE_MAX);
    float levels = usage_idle(usage) < SLOW_IDLE_LEVEL ? laps : laps / LAPS_PER_SLOW_LEVEL;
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
        resize_filled_log(policy, -UNREAD_EVICTION_STEP, weight);
    }
    policy->unread_share +=
        UNREAD_SHARE_RATE * share_of(policy, weight) * ((float)!hits - policy->unread_share);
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
    float pull = JUDGED_RATE * share_of(policy, (float)weight);
    if (log == LOG_MAIN) {
        policy->main_read_share += ((float)!usage_idle(*usage) - policy->main_read_share) * pull;
    } else {
        policy->mean_weight += ((float)weight - policy->mean_weight) *
                               clamp(pull, MEAN_WEIGHT_PULL_MIN, MEAN_WEIGHT_PULL_MAX);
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
