/* Taking and returning a partition, and the one way in which an item leaves it. */
#pragma once

#include "core/engine/engine.h"

/* Any thread. Until it is next taken, a flushed partition still holds its items. */
static inline bool partition_is_flushed(const struct cache *cache,
                                        const struct partition *partition)
{
    /* These pair with cache_flush() and partition_apply_flush(). */
    uint32_t applied = atomic_load_explicit(&partition->generation, memory_order_acquire);
    return applied != (uint32_t)atomic_load_explicit(&cache->flush, memory_order_acquire);
}

static inline bool partition_allows(const struct cache_thread *thread,
                                    const struct partition *partition)
{
    return !thread->cache->config.strict_ownership || partition->owner == thread->id;
}

/* Spins for about as long as a write takes, and never for a holder that lost its CPU. */
bool partition_take_contended(struct partition *partition);
void partition_apply_flush(const struct cache *cache, struct partition *partition);

static inline bool partition_take(struct cache_thread *thread, struct partition *partition)
{
    /* Pairs with partition_return(). */
    if (!partition_allows(thread, partition) ||
        (atomic_exchange_explicit(&partition->held, true, memory_order_acquire) &&
         !partition_take_contended(partition))) {
        return false;
    }
    if (partition_is_flushed(thread->cache, partition)) {
        partition_apply_flush(thread->cache, partition);
    }
    return true;
}

static inline void partition_return(struct partition *partition)
{
    atomic_store_explicit(&partition->held, false, memory_order_release);
}

/* Adds an item to the gauges, or with a `sign` of -1 takes it out. */
static inline void tally_item(struct cache_thread *thread, const struct item *item,
                              uint32_t record_size, int sign)
{
    int64_t nominal = item_nominal_size(thread->cache, item);
    struct tally *tally = &thread->tally;
    counter_add(&tally->live_bytes, sign * (int64_t)record_size);
    counter_add(&tally->classes[item->class_id].items, sign);
    counter_add(&tally->classes[item->class_id].bytes, sign * nominal);
    counter_add(&tally->sizes[size_bucket_of(nominal)], sign);
}

enum departure {
    DEPART_DELETED,
    DEPART_EXPIRED,
    DEPART_EVICTED
};

/* Removes the record whose slot is `at`. */
void partition_remove(struct cache_thread *thread, struct partition *partition,
                      struct record *record, uint64_t hash, const struct probe *at,
                      enum departure why);

/* Retires a segment that holds nothing live, and moves the cleaner and the sweep off it. */
void partition_release_segment(struct partition *partition, struct segment *segment);

/* For a segment with nothing live before `offset`. True if that was all, and it is released. */
bool partition_consume(struct partition *partition, struct segment *segment, uint32_t offset);

/* Frees a little of what a flush left behind. */
void partition_discard_flushed(struct cache_thread *thread, struct partition *partition);

static inline bool partition_has_flushed(const struct partition *partition)
{
    return atomic_load_explicit(&partition->has_flushed, memory_order_relaxed);
}
