/* The cache's layout, lifetime and whole-cache operations. */
#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

#include "core/base/arithmetic.h"
#include "core/compression/compression.h"
#include "core/engine/room.h"

enum {
    MIB = 1 << 20,
    LIMIT_MIN = MIB
};

/*
 * Small segments waste more at their ends: at 128 KiB, up to a ninth. Large ones waste more while
 * they are open. Only whole pages can be given back, so none is less than a page.
 */
static unsigned segment_shift_for(size_t limit)
{
    unsigned shift = limit < 4 * MIB ? 15 : limit < 8 * MIB ? 16 : limit < 512 * MIB ? 17 : 18;
    return larger(shift, log2_floor(page_size()));
}

static struct pool_layout layout_for(const struct cache_config *config, unsigned thread_count)
{
    enum {
        SEGMENTS_PER_PARTITION_MIN = 96,
        PARTITIONS_PER_THREAD = 4
    };
    size_t limit = config->memory_limit;
    unsigned shift = segment_shift_for(limit);
    /* Heaps start at most half full, which leaves room to raise the limit. */
    unsigned heap_bits = log2_ceiling((limit - 1) / (SEGMENT_HEAP_SIZE / 2) + 1);
    unsigned wanted =
        config->threads > 1 ? log2_ceiling(config->threads * PARTITIONS_PER_THREAD) : 0;
    unsigned affordable = log2_floor((limit >> shift) / SEGMENTS_PER_PARTITION_MIN | 1);
    return (struct pool_layout){
        .limit = limit,
        .threads = thread_count,
        .segment_heaps = 1U << heap_bits,
        .segment_shift = shift,
        .descriptor_size = sizeof(struct segment),
        .partitions = 1U << larger(heap_bits, smaller(wanted, affordable)),
    };
}

static bool choose_secret(struct cache *cache)
{
    if (cache->config.hash_seed) {
        XXH3_generateSecret_fromSeed(cache->secret.bytes, cache->config.hash_seed);
        return true;
    }
    return getrandom(&cache->secret, sizeof cache->secret, 0) == sizeof cache->secret;
}

static bool build(struct cache *cache)
{
    const struct cache_config *config = &cache->config;
    /* One more reclaims the disk's pages. */
    cache->thread_count = config->threads + config->flash_writers + (config->flash_writers > 0);
    struct pool_layout layout = layout_for(config, cache->thread_count);
    if (!pool_init(&cache->pool, &layout) || !choose_secret(cache)) {
        return false;
    }
    cache->partition_bits = log2_floor(layout.partitions);
    cache->partitions = allocate_lines(layout.partitions * sizeof *cache->partitions);
    cache->threads = allocate_lines(cache->thread_count * sizeof *cache->threads);
    if (!cache->partitions || !cache->threads) {
        return false;
    }
    cache->token_mask = config->issue_cas ? UINT64_MAX : 0;
    room_keep_for_overwrites(cache, 0);
    classes_init(&cache->classes, config->class_factor, config->class_min, config->item_size_max,
                 config->issue_cas);

    for (unsigned i = 0; i < layout.partitions; i++) {
        struct partition *partition = &cache->partitions[i];
        unsigned heap = i % layout.segment_heaps;
        partition->owner = i % config->threads;
        logs_init(&partition->logs, &cache->pool, &cache->pool.heaps[HEAP_SEGMENTS + heap]);
        partition->index.records = partition->logs.base;
        partition->index.secret = &cache->secret;
        partition->index.pool = &cache->pool;
        partition->index.partition_bits = cache->partition_bits;
        size_t misses = config->threads > layout.partitions / 4 ? MISSES_MAX : MISSES_MAX / 4;
        partition->misses = (struct misses){allocate_lines(misses * sizeof(uint64_t)), misses - 1};
        if (!partition->misses.entries || !holes_init(&partition->holes, config->threads)) {
            return false;
        }
    }
    for (unsigned i = 0; i < cache->thread_count; i++) {
        struct cache_thread *thread = &cache->threads[i];
        thread->cache = cache;
        thread->reader = &cache->pool.epochs.readers[i];
        thread->id = i;
        thread->now = config->now;
    }
    if (config->preallocate) {
        pool_preallocate(&cache->pool);
    }
    return compression_init(cache) &&
           (!config->helper_threads || pool_start_prefaulting(&cache->pool));
}

struct cache *cache_create(const struct cache_config *config)
{
    if (config->memory_limit < LIMIT_MIN || config->memory_limit > CACHE_LIMIT_MAX ||
        config->threads == 0 || !(config->class_factor > 1)) {
        errno = EINVAL;
        return nullptr;
    }
    struct cache *cache = allocate_lines(sizeof *cache);
    if (!cache) {
        return nullptr;
    }
    cache->config = *config;
    pthread_mutex_init(&cache->stay.lock, nullptr);
    if (!build(cache)) {
        int error = errno;
        cache_destroy(cache);
        errno = error;
        return nullptr;
    }
    return cache;
}

void cache_destroy(struct cache *cache)
{
    if (cache) {
        compression_destroy(cache);
        pool_destroy(&cache->pool);
        for (unsigned i = 0; cache->partitions && i < partition_count(cache); i++) {
            holes_destroy(&cache->partitions[i].holes);
            free(cache->partitions[i].misses.entries);
        }
        free(cache->partitions);
        free(cache->threads);
        free(cache);
    }
}

struct cache_thread *cache_thread(struct cache *cache, unsigned index)
{
    return &cache->threads[index];
}

/* Starts a new generation if the pending flush is due, and replaces that flush with `next`. */
static void advance_flush(struct cache *cache, cache_time now, const cache_time *next)
{
    uint64_t state = atomic_load_explicit(&cache->flush, memory_order_relaxed);
    uint64_t advanced;
    do {
        cache_time pending = state >> 32;
        bool due = has_expired(pending, now) || (next && *next <= now);
        if (!due && !next) {
            return;
        }
        pending = next && *next > now ? *next : 0;
        advanced = (uint64_t)pending << 32 | (uint32_t)(state + due);
        /* Pairs with partition_is_flushed(). */
    } while (!atomic_compare_exchange_weak(&cache->flush, &state, advanced));
}

void cache_enter(struct cache_thread *thread, cache_time now)
{
    thread->now = now;
    if (!thread->keeps_views) {
        epoch_enter(&thread->cache->pool.epochs, thread->reader);
    }
    advance_flush(thread->cache, now, nullptr);
}

void cache_leave(struct cache_thread *thread)
{
    epoch_leave(thread->reader);
}

void cache_keep_views(struct cache_thread *thread, bool keep)
{
    thread->keeps_views = keep;
}

void cache_flush(struct cache_thread *thread, cache_time when)
{
    advance_flush(thread->cache, thread->now, &when);
}

/* The lowest limit that all the items would fit under, which is at most the present one. */
static int64_t room_for_items(const struct cache *cache)
{
    int64_t weight = counter_read(&cache->pool.used[USE_INDEX]);
    for (unsigned i = 0; i < partition_count(cache); i++) {
        weight += logs_whole_weight(&cache->partitions[i].logs);
    }
    return smaller(weight + weight / 4, cache_room(cache).limit);
}

struct cache_limits cache_limits(struct cache *cache)
{
    /* What does not shrink with the limit may waste a 32nd of it, and this much more. */
    enum {
        TOLERATED = 512 * 1024
    };
    int64_t open = (int64_t)partition_count(cache) * segment_size(&cache->partitions->logs);
    int64_t fixed = larger(open, pool_descriptor_bytes(&cache->pool));
    int64_t for_flash = smaller(4 * counter_read(&cache->pool.used[USE_FLASH]),
                                cache_room(cache).limit - LIMIT_MIN);
    return (struct cache_limits){
        .lowest = larger(larger(32 * (fixed - TOLERATED), LIMIT_MIN + for_flash),
                         cache->config.evict ? 0 : room_for_items(cache)),
        .highest = pool_largest_limit(&cache->pool),
    };
}

void cache_set_limit(struct cache *cache, size_t memory_limit)
{
    pool_set_limit(&cache->pool, memory_limit);
    stay_count_writes(&cache->stay, 0, stay_outlook_of(cache));
    room_keep_for_overwrites(cache, 0);
}

size_t cache_nominal_size(const struct cache *cache, size_t key_len, size_t value_len,
                          uint32_t client_flags)
{
    return nominal_size_of(&cache->classes, key_len, value_len, client_flags);
}

uint8_t cache_class_of(const struct cache *cache, size_t nominal_size)
{
    return class_of(&cache->classes, nominal_size);
}
