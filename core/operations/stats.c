#include "core/stats.h"

#include "core/base/arithmetic.h"
#include "core/compression/compression.h"
#include "core/engine/engine.h"

/* The sum over all threads of one field of their tallies, given as that field in the first. */
static uint64_t sum(const struct cache *cache, const counter *first)
{
    int64_t total = 0;
    for (unsigned i = 0; i < cache->thread_count; i++) {
        total += counter_read((const counter *)((const char *)first + i * sizeof *cache->threads));
    }
    /* A removal may be seen before the store that it undoes. */
    return larger(total, 0);
}

static void gather_class(const struct cache *cache, unsigned id, struct cache_class_stats *out,
                         uint64_t all_events[EVENT_COUNT])
{
    const struct class_tally *first = &cache->threads[0].tally.classes[id];
    out->items = sum(cache, &first->items);
    out->bytes = sum(cache, &first->bytes);
    out->chunk_size = cache->classes.chunk_sizes[id];

    uint64_t events[EVENT_COUNT];
    for (unsigned event = 0; event < EVENT_COUNT; event++) {
        events[event] = sum(cache, &first->events[event]);
        all_events[event] += events[event];
    }
    memcpy(&out->events, events, sizeof events);

    uint64_t latest = 0;
    for (unsigned i = 0; i < cache->thread_count; i++) {
        uint64_t eviction = counter_read(&cache->threads[i].tally.classes[id].last_eviction);
        latest = eviction > latest ? eviction : latest;
    }
    out->evicted_time = (uint32_t)latest;
}

static struct cache_memory_stats gather_memory(const struct pool *pool)
{
    /* The lock keeps the total exact. A blob that is changing hands may be in two of its parts. */
    pthread_mutex_t *lock = (pthread_mutex_t *)&pool->lock;
    pthread_mutex_lock(lock);
    struct cache_memory_stats memory = {
        .limit = counter_read(&pool->limit) + counter_read(&pool->withheld),
        .segments = counter_read(&pool->used[USE_SEGMENTS]),
        .index = counter_read(&pool->used[USE_INDEX]),
        .ghost = counter_read(&pool->used[USE_GHOST]),
        .blobs = counter_read(&pool->used[USE_BLOBS]) + counter_read(&pool->used[USE_SLIVERS]),
        .uploads = pool_in_transit(pool),
        .lent = counter_read(&pool->used[USE_LENT]),
        .compression = counter_read(&pool->used[USE_COMPRESSION]),
        .flash = counter_read(&pool->used[USE_FLASH]),
        .awaiting_epoch = counter_read(&pool->used[USE_RETIRED]),
        .spare = counter_read(&pool->spare),
    };
    memory.used =
        pool->taken - pool->promised - counter_read(&pool->used[USE_DENIED]) + memory.spare;
    pthread_mutex_unlock(lock);
    return memory;
}

void cache_stats(const struct cache *cache, struct cache_stats *out)
{
    const struct tally *first = &cache->threads[0].tally;
    *out = (struct cache_stats){
        .live_bytes = sum(cache, &first->live_bytes),
        .total_items = sum(cache, &first->total_items),
        .get_expired = sum(cache, &first->get_expired),
        .get_flushed = sum(cache, &first->get_flushed),
        .bytes_appended = sum(cache, &first->bytes_appended),
        .bytes_relocated = sum(cache, &first->bytes_relocated),
        .items_relocated = sum(cache, &first->items_relocated),
        .items_checked = sum(cache, &first->items_checked),
        .segments_cleaned = sum(cache, &first->segments_cleaned),
        .ghost_hits = sum(cache, &first->ghost_hits),
        .retries = sum(cache, &first->retries),
        .partitions = partition_count(cache),
        .segment_size = segment_size(&cache->partitions[0].logs),
        .memory = gather_memory(&cache->pool),
    };
    out->bytes = out->live_bytes + counter_read(&cache->pool.used[USE_BLOBS]);
    compression_stats(cache, &out->compression);
    int64_t age = 0;
    for (unsigned i = 0; i < partition_count(cache); i++) {
        out->index_rebuilds += counter_read(&cache->partitions[i].index.rebuilds);
        age = larger(age, counter_read(&cache->partitions[i].age));
    }
    uint64_t events[EVENT_COUNT] = {};
    for (unsigned id = 1; id <= cache->classes.last; id++) {
        struct cache_class_stats *class = &out->classes[id];
        gather_class(cache, id, class, events);
        class->age = class->items ? age : 0;
        out->items += class->items;
        out->nominal_bytes += class->bytes;
    }
    memcpy(&out->events, events, sizeof events);
}

void cache_size_histogram(const struct cache *cache, uint64_t counts[CACHE_SIZE_BUCKETS])
{
    for (unsigned bucket = 0; bucket < CACHE_SIZE_BUCKETS; bucket++) {
        counts[bucket] = sum(cache, &cache->threads[0].tally.sizes[bucket]);
    }
}
