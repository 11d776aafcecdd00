#include "core/engine/overflow.h"

#include "core/engine/engine.h"
#include "core/kernel_clock.h"

enum {
    VALUE_MIN = 16, /* a shorter one would free next to nothing */
    LIMIT_PER_BACKLOG = 32,
    BACKLOG_MAX = 32 << 20,
    KEYS_PER_COLD_BYTE = 3,       /* a key keeps an item in less memory than a small item takes */
    SMALL_PER_OUTBOUND_BYTE = 16, /* more than this makes a drought, once it has lasted a cache */
    STUCK_SECONDS = 2,
    /* In sixteenths, the least that the policy's logs keep of the items' memory. */
    WARM_SHARE = 1,
    WARM_SHARE_WITHOUT_DISK = 10,
    WITHOUT_DISK_SECONDS = 60, /* a shorter stall should not cost the keys of disk items */
};

int64_t overflow_weight(const struct cache *cache, enum log_id log)
{
    int64_t weight = 0;
    for (unsigned i = 0; i < partition_count(cache); i++) {
        weight += counter_read(&cache->partitions[i].logs.weight[log]);
    }
    return weight;
}

int64_t overflow_warm_weight(const struct cache *cache)
{
    return overflow_weight(cache, LOG_FILLED) + overflow_weight(cache, LOG_BLIND) +
           overflow_weight(cache, LOG_MAIN);
}

/* ---- The writers ---- */

void overflow_note_health(struct overflow *overflow, enum disk_health health)
{
    int64_t now_ns = time_ns(CLOCK_MONOTONIC);
    counter_set(&overflow->moved_ns, now_ns);
    atomic_store_explicit(&overflow->is_down, health == DISK_FAILED, memory_order_relaxed);
    if (health == DISK_WROTE) {
        counter_set(&overflow->failing_since_ns, 0);
    } else if (health == DISK_FAILED && counter_read(&overflow->failing_since_ns) == 0) {
        counter_set(&overflow->failing_since_ns, now_ns);
    }
}

void overflow_review(struct cache_thread *thread)
{
    struct cache *cache = thread->cache;
    struct overflow *overflow = &cache->overflow;
    if (counter_read(&overflow->now) < thread->now) {
        counter_set(&overflow->now, thread->now);
    }
    int64_t share = counter_read(&cache->pool.limit) / LIMIT_PER_BACKLOG;
    int64_t backlog = smaller(larger(share, 2 * overflow->batch_min), BACKLOG_MAX);
    if (counter_read(&overflow->backlog) != backlog) {
        counter_set(&overflow->backlog, backlog);
    }
    int64_t still_ns = time_ns(CLOCK_MONOTONIC) - counter_read(&overflow->moved_ns);
    if (still_ns > STUCK_SECONDS * SECOND_NS && !overflow_is_down(overflow) &&
        overflow_weight(cache, LOG_OUTBOUND) > 0) {
        overflow_note_health(overflow, DISK_FAILED);
        disk_warn(cache->disk, "ext_path has taken nothing for %d s: its disk is %s", STUCK_SECONDS,
                  cache->config.evict ? "stuck or slow" : "stuck, or full under -M");
    }
}

bool overflow_is_due(const struct cache *cache)
{
    const struct pool *pool = &cache->pool;
    bool is_awaited = counter_read(&pool->room) < counter_read(&pool->headroom) +
                                                      counter_read(&cache->demand) +
                                                      counter_read(&cache->kept_for_overwrites);
    return overflow_weight(cache, LOG_OUTBOUND) >= (is_awaited ? 1 : cache->overflow.batch_min);
}

void overflow_wake_writer(struct cache *cache)
{
    atomic_bool *is_asked = &cache->overflow.is_asked;
    if (!atomic_load_explicit(is_asked, memory_order_relaxed) && overflow_is_due(cache) &&
        !atomic_exchange_explicit(is_asked, true, memory_order_relaxed)) {
        sem_post(&cache->overflow.wanted);
    }
}

/* ---- Where victims go ---- */

enum admission overflow_admission(const struct cache *cache)
{
    const struct overflow *overflow = &cache->overflow;
    int64_t credit = counter_read(&overflow->credit) - overflow_weight(cache, LOG_OUTBOUND);
    if (overflow_is_down(overflow) || credit < overflow->batch_min) {
        return ADMIT_NONE;
    }
    return credit > overflow->for_read ? ADMIT_ALL : ADMIT_READ;
}

/* Whether it is in RAM, and of a size to go to disk. */
static bool suits_disk(const struct cache *cache, const struct record *record)
{
    int64_t len = record_value_len(record);
    return len >= VALUE_MIN && len <= cache->overflow.len_max && !record_place(record) &&
           (int64_t)nominal_size_of(&cache->classes, record_key_len(record), len, 0) >=
               counter_read(&cache->overflow.size_min);
}

static bool is_drought(const struct cache *cache)
{
    return cache->config.evict &&
           counter_read(&cache->overflow.drought) > counter_read(&cache->pool.limit);
}

void overflow_note_victim(struct cache *cache, const struct record *record, enum log_id log)
{
    int64_t change = record_weight(record) * (log == LOG_OUTBOUND ? -SMALL_PER_OUTBOUND_BYTE : 1);
    int64_t before = counter_read(&cache->overflow.drought);
    int64_t after = smaller(larger(before + change, 0), 2 * counter_read(&cache->pool.limit));
    if (after != before && (log != LOG_NONE || !suits_disk(cache, record))) {
        counter_set(&cache->overflow.drought, after);
    }
}

enum log_id overflow_log_for(const struct cache *cache, const struct record *record,
                             enum admission admission)
{
    bool was_read = record_usage(record) & USAGE_FETCHED;
    bool suits = suits_disk(cache, record);
    if (suits && admission >= (was_read ? ADMIT_READ : ADMIT_ALL)) {
        return LOG_OUTBOUND;
    }
    if (record_place(record)) {
        return LOG_ON_DISK;
    }
    /* A value that the disk did not take would displace the keys of many that it did. */
    bool is_heavy = suits || record_has_blob(record);
    return (is_heavy && cache->config.evict) || is_drought(cache) ? LOG_NONE : LOG_COLD;
}

static int warm_share(const struct overflow *overflow)
{
    int64_t since_ns = counter_read(&overflow->failing_since_ns);
    return since_ns && time_ns(CLOCK_MONOTONIC) - since_ns > WITHOUT_DISK_SECONDS * SECOND_NS
               ? WARM_SHARE_WITHOUT_DISK
               : WARM_SHARE;
}

static struct overflow_plan plan_with_eviction(const struct cache *cache, int64_t warm)
{
    const struct pool *pool = &cache->pool;
    int64_t cold = overflow_weight(cache, LOG_COLD);
    int64_t keys = overflow_weight(cache, LOG_ON_DISK);
    if (is_drought(cache)) {
        bool keys_yield = 16 * (warm + cold) < WARM_SHARE_WITHOUT_DISK * (warm + cold + keys) &&
                          16 * keys > counter_read(&pool->limit);
        return (struct overflow_plan){keys_yield || cold > 0 ? OVERFLOW_EVICT : OVERFLOW_JUDGE,
                                      keys_yield ? LOG_ON_DISK : LOG_COLD};
    }
    bool is_cramped = 16 * warm < warm_share(&cache->overflow) * (warm + cold + keys);
    /* Values in transit may have cramped it, and a few keys would not make room for those. */
    bool is_futile = 16 * (cold + keys) < counter_read(&pool->limit) && pool_in_transit(pool) > 0;
    return (struct overflow_plan){is_cramped && !is_futile ? OVERFLOW_EVICT : OVERFLOW_JUDGE,
                                  keys > KEYS_PER_COLD_BYTE * cold ? LOG_ON_DISK : LOG_COLD};
}

struct overflow_plan overflow_plan(const struct cache *cache, int64_t deficit)
{
    int64_t outbound = overflow_weight(cache, LOG_OUTBOUND);
    int64_t warm = overflow_warm_weight(cache);
    bool is_down = overflow_is_down(&cache->overflow);
    if (outbound > 0 && !is_down && (outbound >= deficit || warm == 0)) {
        return (struct overflow_plan){OVERFLOW_AWAIT, LOG_NONE};
    }
    if (!cache->config.evict) {
        bool can_move = warm > 0 && overflow_admission(cache) != ADMIT_NONE;
        return (struct overflow_plan){can_move ? OVERFLOW_JUDGE : OVERFLOW_NOTHING, LOG_NONE};
    }
    if (outbound > 0 && is_down) {
        return (struct overflow_plan){OVERFLOW_EVICT, LOG_OUTBOUND};
    }
    return plan_with_eviction(cache, warm + outbound);
}
