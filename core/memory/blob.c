#include "core/memory/blob.h"

size_t blob_size_for(const struct pool *pool, uint32_t len)
{
    return heap_round(&pool->heaps[HEAP_BLOBS], offsetof(struct blob, bytes) + len);
}

static struct blob *set_up(struct blob *blob, struct pool *pool, uint32_t len, enum pool_use use)
{
    if (blob) {
        *blob = (struct blob){.pool = pool, .refcount = 1, .len = len, .use = use};
        blob->retired = (struct retired){.heap = &pool->heaps[HEAP_BLOBS],
                                         .start = blob,
                                         .size = blob_size_for(pool, len),
                                         .refcount = &blob->refcount};
    }
    return blob;
}

struct blob *blob_allocate(struct pool *pool, unsigned thread, uint32_t len)
{
    return set_up(pool_take_blob(pool, thread, blob_size_for(pool, len)), pool, len, USE_UPLOADS);
}

struct blob *blob_allocate_for_read(struct pool *pool, uint32_t len)
{
    size_t size = blob_size_for(pool, len);
    bool is_reserved =
        counter_read(&pool->used[USE_FETCHED]) + (int64_t)size <= counter_read(&pool->for_reads);
    return set_up(pool_take(pool, &pool->heaps[HEAP_BLOBS], size, USE_FETCHED,
                            is_reserved ? PRIORITY_UPKEEP : PRIORITY_CLIENT),
                  pool, len, USE_FETCHED);
}

char *blob_bytes(struct blob *blob)
{
    return blob->bytes;
}

void blob_retain(struct blob *blob)
{
    atomic_fetch_add_explicit(&blob->refcount, 1, memory_order_relaxed);
}

void blob_release(struct blob *blob)
{
    /* Pairs with other releases, and with the pool dropping the cache's reference. */
    if (atomic_fetch_sub_explicit(&blob->refcount, 1, memory_order_acq_rel) == 1) {
        pool_give(blob->pool, blob->retired.heap, blob, blob_size(blob),
                  blob->was_stored ? USE_ORPHANS : blob->use);
    }
}

void blob_store(struct blob *blob)
{
    blob->was_stored = true;
    blob_retain(blob);
    pool_transfer(blob->pool, blob_size(blob), USE_UPLOADS, USE_BLOBS);
}

void blob_unstore(struct blob *blob)
{
    pool_retire(blob->pool, &blob->retired, USE_BLOBS);
}

void blob_supersede(struct blob *blob, unsigned thread)
{
    pool_shelve_blob(blob->pool, thread, &blob->retired);
}
