#include "core/engine/room.h"

#include "core/base/arithmetic.h"
#include "core/engine/cleaner.h"

/* A demand lapses if its asker stops asking. */
enum {
    DEMAND_SECONDS = 1
};

enum cache_status room_refuse(struct cache_thread *thread, int64_t size, int64_t own)
{
    struct cache *cache = thread->cache;
    const struct pool *pool = &cache->pool;
    int64_t coming = counter_read(&pool->room) + pool_in_transit(pool) -
                     smaller(counter_read(&pool->used[USE_UPLOADS]), own);
    bool hope = coming >= size + counter_read(&pool->reserve) || cleaner_has_plan(cache);
    return hope ? room_retry(thread) : CACHE_NO_MEMORY;
}

/* ---- Large requests ---- */

/* While one waits, every cleaner works toward its size, and smaller ones leave that room alone. */
static enum cache_status check_turn(struct cache_thread *thread, int64_t size, int64_t own)
{
    struct cache *cache = thread->cache;
    const struct pool *pool = &cache->pool;
    if (size + own > counter_read(&pool->limit) - 2 * counter_read(&pool->headroom)) {
        return CACHE_NO_MEMORY;
    }
    int64_t demand = counter_read(&cache->demand);
    bool must_yield = demand > size &&
                      counter_read(&pool->room) < counter_read(&pool->reserve) + demand + size &&
                      cleaner_has_plan(cache);
    return must_yield ? room_retry(thread) : CACHE_OK;
}

static enum cache_status update_demand(struct cache_thread *thread, bool taken, int64_t size,
                                       int64_t own)
{
    struct cache *cache = thread->cache;
    enum cache_status status = taken ? CACHE_OK : room_refuse(thread, size, own);
    int64_t demand = counter_read(&cache->demand);
    if (status == CACHE_RETRY && size >= demand) {
        counter_set(&cache->demand, size);
        counter_set(&cache->demand_until, thread->now + DEMAND_SECONDS);
    } else if (size == demand) {
        counter_set(&cache->demand, 0);
    }
    return status;
}

enum cache_status room_take_blob(struct cache_thread *thread, uint32_t len, int64_t own,
                                 struct blob **blob)
{
    struct pool *pool = &thread->cache->pool;
    int64_t size = blob_size_for(pool, len);
    enum cache_status status = check_turn(thread, size, own);
    if (status != CACHE_OK) {
        return status;
    }
    *blob = blob_allocate(pool, thread->id, len);
    return update_demand(thread, *blob, size, own);
}

enum cache_status room_take_for_read(struct cache_thread *thread, uint32_t len, struct blob **blob)
{
    struct pool *pool = &thread->cache->pool;
    int64_t size = blob_size_for(pool, len);
    room_make(thread, size);
    *blob = blob_allocate_for_read(pool, len);
    return update_demand(thread, *blob, size, 0);
}

void room_make(struct cache_thread *thread, int64_t size)
{
    const struct cache *cache = thread->cache;
    int64_t demand = counter_read(&cache->demand);
    cleaner_make_room(thread, nullptr,
                      counter_read(&cache->pool.headroom) + size + (demand > size ? demand : 0));
}

void room_review(struct cache_thread *thread)
{
    struct cache *cache = thread->cache;
    if (counter_read(&cache->demand_until) < thread->now) {
        if (counter_read(&cache->demand)) {
            counter_set(&cache->demand, 0);
        }
        if (counter_read(&cache->pool.used[USE_DENIED])) {
            pool_recover(&cache->pool, CACHE_LIMIT_MAX, USE_DENIED);
            counter_set(&cache->demand_until, thread->now);
        }
    }
}

/* ---- Without eviction ---- */

void room_keep_for_overwrites(struct cache *cache, int64_t blob_size)
{
    if (!cache->config.evict) {
        int64_t limit = counter_read(&cache->pool.limit);
        int64_t largest = larger(counter_read(&cache->largest_blob), blob_size);
        counter_set(&cache->largest_blob, largest);
        counter_set(&cache->kept_for_overwrites,
                    larger(limit / (HOLE_BINS * 3 / 4), smaller(largest, limit / 8)));
    }
}

enum cache_status room_allow_growth(struct cache_thread *thread, int64_t blob_size)
{
    struct cache *cache = thread->cache;
    if (blob_size > counter_read(&cache->largest_blob)) {
        room_keep_for_overwrites(cache, blob_size);
    }
    /* Other uploads will be judged when they are stored. */
    const struct pool *pool = &cache->pool;
    int64_t room = counter_read(&pool->room) + counter_read(&pool->used[USE_UPLOADS]) - blob_size;
    int64_t for_training = counter_read(&cache->kept_for_training);
    for_training += for_training > 0 ? counter_read(&pool->headroom) : 0; /* a loan leaves that */
    if (room >=
        counter_read(&pool->reserve) + counter_read(&cache->kept_for_overwrites) + for_training) {
        return CACHE_OK;
    }
    return cleaner_has_plan(cache) ? room_retry(thread) : CACHE_NO_MEMORY;
}

/* ---- Lending ---- */

enum cache_status room_borrow(struct cache_thread *thread, size_t size, enum pool_use use)
{
    struct cache *cache = thread->cache;
    stay_count_writes(&cache->stay, 0, stay_outlook_of(cache)); /* earlier loans shorten stays */
    room_make(thread, size);
    enum cache_status status = check_turn(thread, size, 0);
    if (status == CACHE_OK && !cache->config.evict && cache_room(cache).unused < size) {
        status = CACHE_NO_MEMORY;
    }
    return status == CACHE_OK ? update_demand(thread, pool_lend(&cache->pool, size, use), size, 0)
                              : status;
}

enum cache_status cache_borrow(struct cache_thread *thread, size_t size)
{
    return room_borrow(thread, size, USE_LENT);
}

void cache_repay(struct cache *cache, size_t size)
{
    pool_recover(&cache->pool, size, USE_LENT);
}

struct cache_room cache_room(const struct cache *cache)
{
    const struct pool *pool = &cache->pool;
    return (struct cache_room){
        .limit = counter_read(&pool->limit) + counter_read(&pool->withheld),
        .unused = larger(counter_read(&pool->room) - cleaner_goal(cache), 0),
        .lent = counter_read(&pool->used[USE_LENT]),
        .orphans = counter_read(&pool->used[USE_ORPHANS]),
    };
}
