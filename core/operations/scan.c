/* Walks in hash order, whose cursor is the lowest hash not yet covered. */
#include "core/base/arithmetic.h"
#include "core/engine/partition.h"

/* What one slice may do. */
enum {
    SLICE_ITEMS = 1024,
    SLICE_BUCKETS = 1024
};

struct scan {
    struct cache_thread *thread;
    void (*visit)(void *context, const struct item *item);
    void *context;
};

static void show(void *context, struct record *record, [[maybe_unused]] uint64_t hash,
                 [[maybe_unused]] const struct probe *at)
{
    const struct scan *scan = context;
    struct item item;
    thread_view(scan->thread, record, &item);
    if (!has_expired(item.expiry, scan->thread->now)) {
        scan->visit(scan->context, &item);
    }
}

uint64_t cache_scan(struct cache_thread *thread, uint64_t cursor, unsigned count,
                    void (*visit)(void *context, const struct item *item), void *context)
{
    const struct cache *cache = thread->cache;
    struct scan scan = {thread, visit, context};
    struct index_walk walk = {cursor, smaller(larger(count, 1), SLICE_ITEMS), SLICE_BUCKETS, show,
                              &scan};
    thread_end_views(thread);
    do {
        const struct partition *partition = partition_of(cache, walk.next);
        if (partition_is_flushed(cache, partition)) {
            walk.next = (walk.next | UINT64_MAX >> cache->partition_bits) + 1;
        } else {
            index_walk(&partition->index, &walk);
        }
    } while (walk.next && walk.wanted > 0 && walk.effort > 0);
    return walk.next;
}

struct prune {
    struct cache_thread *thread;
    struct partition *partition;
    struct item_part prefix;
    uint64_t removed;
};

static void remove_if_matching(void *context, struct record *record, uint64_t hash,
                               const struct probe *at)
{
    struct prune *prune = context;
    if (record_key_len(record) >= prune->prefix.len &&
        memcmp(record_key(record), prune->prefix.bytes, prune->prefix.len) == 0) {
        bool expired = has_expired(record_expiry(record), prune->thread->now);
        partition_remove(prune->thread, prune->partition, record, hash, at,
                         expired ? DEPART_EXPIRED : DEPART_DELETED);
        prune->removed += !expired;
    }
}

enum cache_status cache_prune(struct cache_thread *thread, uint64_t *cursor,
                              struct item_part prefix, uint64_t *removed)
{
    struct prune prune = {thread, partition_of(thread->cache, *cursor), prefix, 0};
    if (!partition_take(thread, prune.partition)) {
        counter_add(&thread->tally.retries, 1);
        return CACHE_RETRY;
    }
    thread_end_views(thread);
    struct index_walk walk = {*cursor, SLICE_ITEMS, SLICE_BUCKETS, remove_if_matching, &prune};
    index_walk(&prune.partition->index, &walk);
    partition_return(prune.partition);
    *cursor = walk.next;
    *removed += prune.removed;
    return CACHE_OK;
}
