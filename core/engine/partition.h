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

/* Whoever its owner is: for the flash tier, which is no partition's. */
static inline bool partition_seize(struct cache_thread *thread, struct partition *partition)
{
    /* Pairs with partition_return(). */
    if (atomic_exchange_explicit(&partition->held, true, memory_order_acquire) &&
        !partition_take_contended(partition)) {
        return false;
    }
    if (partition_is_flushed(thread->cache, partition)) {
        partition_apply_flush(thread->cache, partition);
    }
    return true;
}

static inline bool partition_take(struct cache_thread *thread, struct partition *partition)
{
    return partition_allows(thread, partition) && partition_seize(thread, partition);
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

void partition_count_place(struct cache *cache, const struct record *record, int sign);

/* Counts what a record that has come, or gone, needs outside itself: a dictionary or a page. */
static inline void partition_count_needs(struct cache *cache, struct partition *partition,
                                         const struct record *record, int sign)
{
    if (!record_is_plain(record)) {
        logs_count_packed(&partition->logs, record, sign);
        partition_count_place(cache, record, sign);
    }
}

/* The same item with another field, or with the one that it has. */
struct form {
    uint32_t usage; /* says whether the field is indirect */
    struct item_part field;
};

static inline uint32_t form_size(const struct record *record, struct form form)
{
    return record_size_of(form.usage, shape_with_field_len(record_shape(record), form.field.len));
}

/* Replaces the record whose slot is `at` by one in `to`, which has room. */
void partition_reform(struct cache_thread *thread, struct partition *partition,
                      struct record *record, const struct probe *at, struct form form,
                      struct segment *to);
/* The same at the end of a log. False if there is no room for it now. */
bool partition_move(struct cache_thread *thread, struct partition *partition, struct record *record,
                    const struct probe *at, struct form form, enum log_id log);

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
