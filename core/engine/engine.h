/* The state behind cache.h, shared by this folder, operations/ and snapshot/. */
#pragma once

#include "core/cache.h"
#include "core/disk/disk.h"
#include "core/engine/classes.h"
#include "core/engine/overflow.h"
#include "core/eviction/policy.h"
#include "core/eviction/stay.h"
#include "core/index/index.h"
#include "core/logs/holes.h"
#include "core/logs/segment.h"

/* What the cleaner is doing in a partition, between its steps. */
struct cleaning {
    struct segment *segment; /* nullptr if nothing */
    bool evicting;           /* else every live record is kept */
    bool ends_stays;         /* there is nothing else left to evict */
    enum admission admission;
    int64_t allowance; /* weight left to judge before the policy chooses a log again */
};

/* A pass over the segments that may hold expired records. */
struct sweep {
    struct segment *segment; /* nullptr between passes */
    uint32_t offset;         /* 0 until the segment is begun */
    int64_t vain_checks;     /* of records not yet due; they delay the next pass */
    cache_time not_before;
};

/* What compression keeps for each partition. */
struct packing {
    atomic_bool taken; /* by a thread that is in mid-slice, and may not hold the partition */
    unsigned dooms;    /* of dictionaries, that it has heard of */
    int64_t hot_debt;  /* bytes left plain for being hot, beyond their share */
};

struct partition {
    /* Read by every lookup, and seldom written. */
    alignas(CACHE_LINE) struct index index;
    _Atomic uint32_t generation; /* if behind the cache's, all that is here was flushed */
    unsigned owner;
    struct misses misses;

    /* The rest belongs to the holder. */
    alignas(CACHE_LINE) atomic_bool held;
    struct logs logs;
    struct holes holes;
    struct cleaning cleaning;
    struct sweep sweep;
    struct packing packing;
    struct policy policy;
    int64_t staying;         /* weight of blind items in a row whose stay has saved them */
    counter all_stay_in;     /* 1 + the stay's revision in which all were found to be so */
    atomic_bool has_flushed; /* flushed segments or tables remain; any thread may read it */
    counter age;             /* seconds since the oldest item was used */
};

#define EVENT_INDEX(name) (offsetof(struct cache_events, name) / sizeof(uint64_t))
enum {
    EVENT_COUNT = sizeof(struct cache_events) / sizeof(uint64_t)
};

/* One thread's share of the statistics. A share of a gauge may be negative. */
struct tally {
    counter live_bytes, total_items, bytes_appended, get_expired, get_flushed, retries;
    counter bytes_relocated, items_relocated, items_checked, segments_cleaned, ghost_hits;
    struct class_tally {
        counter items, bytes;
        counter last_eviction; /* when << 32 | how long the victim had gone unused */
        counter events[EVENT_COUNT];
    } classes[CACHE_CLASS_COUNT];
    counter sizes[CACHE_SIZE_BUCKETS];
};

struct transaction {
    struct partition *partition;
    const struct key *key;
    struct record *record; /* the live item, or nullptr */
    struct probe probe;    /* its slot */
    struct item view;
};

struct cache_thread {
    alignas(CACHE_LINE) struct cache *cache;
    struct epoch_reader *reader;
    unsigned id;
    cache_time now;
    bool keeps_views;
    uint32_t last_value_len;  /* read; a guess at the next ones */
    int64_t uncounted_writes; /* bytes that the stay has not heard of */
    struct transaction transaction;
    struct partition *helping; /* where this thread last began to clean */
    unsigned next_to_maintain; /* counts through its own partitions */
    atomic_bool woken;
    struct tally tally;
};

struct cache {
    /* Read by every request, and seldom written. */
    struct partition *partitions;
    unsigned partition_bits;
    _Atomic uint64_t flush; /* the time of a pending flush, or 0, << 32 | the generation */
    uint64_t token_mask;    /* 0 if clients are to see no tokens */
    counter demand;         /* the size of a blob or a loan that is waiting for room */
    counter demand_until;
    counter kept_for_overwrites; /* room, if the cache may not evict */
    counter kept_for_training;   /* likewise */
    counter largest_blob;        /* likewise */
    struct cache_config config;
    struct cache_thread *threads; /* the workers', and then the flash tier's */
    unsigned thread_count;
    struct compression *compression;
    struct disk *disk; /* these two are nullptr without a flash tier */
    struct flash *flash;
    struct hash_secret secret;
    struct classes classes;
    atomic_uint failing_allocations;

    struct overflow overflow;
    struct pool pool;
    alignas(CACHE_LINE) struct stay stay;
    alignas(CACHE_LINE) _Atomic uint64_t last_cas;
};

static inline unsigned partition_count(const struct cache *cache)
{
    return 1U << cache->partition_bits;
}

static inline struct partition *partition_of(const struct cache *cache, uint64_t hash)
{
    return &cache->partitions[top_bits(hash, cache->partition_bits)];
}

static inline struct stay_outlook stay_outlook_of(const struct cache *cache)
{
    const struct pool *pool = &cache->pool;
    return (struct stay_outlook){
        .capacity = counter_read(&pool->limit) - counter_read(&pool->used[USE_INDEX]) -
                    counter_read(&pool->used[USE_LENT]) -
                    counter_read(&pool->used[USE_COMPRESSION]) -
                    counter_read(&pool->used[USE_FLASH]),
        .last_token = atomic_load_explicit(&cache->last_cas, memory_order_relaxed),
    };
}

/* Ends the thread's views, so that what it has itself retired can be reused. */
static inline void thread_end_views(struct cache_thread *thread)
{
    if (!thread->keeps_views) {
        epoch_refresh(&thread->cache->pool.epochs, thread->reader);
    }
}

static inline size_t item_nominal_size(const struct cache *cache, const struct item *item)
{
    return nominal_size_of(&cache->classes, item->key_len, item->counted_len, item->client_flags);
}

static inline void thread_view(const struct cache_thread *thread, const struct record *record,
                               struct item *item)
{
    record_view(record, thread->now, item);
    item->cas &= thread->cache->token_mask;
    item->class_id = class_of(&thread->cache->classes, item_nominal_size(thread->cache, item));
}
