/* The upkeep that each owner does for its partitions when no write does it for them. */
#include "core/base/arithmetic.h"
#include "core/compression/compression.h"
#include "core/engine/cleaner.h"
#include "core/engine/partition.h"
#include "core/engine/room.h"
#include "core/engine/sweep.h"

enum {
    DISCARDS_PER_SLICE = 32
};

static void estimate_age(const struct cache_thread *thread, struct partition *partition)
{
    enum {
        SAMPLE = 16
    };
    int64_t age = 0;
    for (unsigned log = 0; log < LOG_COUNT; log++) {
        const struct segment *oldest = TAILQ_FIRST(&partition->logs.queues[log]);
        uint32_t offset = oldest ? oldest->start : 0;
        for (unsigned i = 0; oldest && offset < oldest->end && i < SAMPLE; i++) {
            const struct record *record = segment_record(oldest, offset);
            offset += record_size(record);
            if (!record_dead(record)) {
                age =
                    larger(age, thread->now - usage_last_access(record_usage(record), thread->now));
            }
        }
    }
    counter_set(&partition->age, age);
}

/* Does at most one slice. False if there was nothing to do. */
static bool maintain_partition(struct cache_thread *thread, struct partition *partition)
{
    if (partition_has_flushed(partition)) {
        for (unsigned i = 0; i < DISCARDS_PER_SLICE && partition_has_flushed(partition); i++) {
            partition_discard_flushed(thread, partition);
        }
        return true;
    }
    estimate_age(thread, partition);
    return sweep_slice(thread, partition) || index_shrink(&partition->index);
}

/* Goes round the thread's partitions until one has work. False once a whole round had none. */
static bool maintain_partitions(struct cache_thread *thread)
{
    const struct cache *cache = thread->cache;
    unsigned threads = cache->config.threads;
    unsigned owned = (partition_count(cache) + threads - 1 - thread->id) / threads;

    for (unsigned i = 0; i < owned; i++) {
        unsigned turn = thread->next_to_maintain++ % owned;
        struct partition *partition = &cache->partitions[thread->id + turn * threads];
        if (partition_take(thread, partition)) {
            bool worked = maintain_partition(thread, partition);
            partition_return(partition);
            if (worked) {
                return true;
            }
        }
    }
    return false;
}

bool cache_maintain(struct cache_thread *thread)
{
    struct cache *cache = thread->cache;
    bool woken = atomic_exchange_explicit(&thread->woken, false, memory_order_relaxed);
    room_review(thread);
    thread_end_views(thread);
    compression_review(thread);
    if (cache->disk) {
        overflow_review(thread);
    }
    /* Expired items go first, so that live ones are not evicted in their place. */
    bool more = pool_maintain(&cache->pool, thread->id) || maintain_partitions(thread);
    /* Writers clean the rest of the way, so a cache that only just fits is left whole. */
    if (!more && (woken || counter_read(&cache->pool.room) < cleaner_least_room(cache))) {
        more = cleaner_make_room(thread, nullptr, cleaner_goal(cache)) && cleaner_is_needed(cache);
    }
    return more;
}
