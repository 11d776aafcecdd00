#include "core/memory/blob.h"

size_t blob_size_for(const struct pool *pool, uint32_t len)
{
    return heap_round(&pool->heaps[HEAP_BLOBS], offsetof(struct blob, bytes) + len);
}

struct blob *blob_allocate(struct pool *pool, unsigned thread, uint32_t len)
{
    size_t size = blob_size_for(pool, len);
    struct heap *heap = &pool->heaps[HEAP_BLOBS];
    struct blob *blob = pool_take_blob(pool, thread, size);
    if (blob) {
        *blob = (struct blob){.pool = pool, .refcount = 1, .len = len};
        blob->retired = (struct retired){
            .heap = heap, .start = blob, .size = size, .refcount = &blob->refcount};
    }
    return blob;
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
                  blob->was_stored ? USE_ORPHANS : USE_UPLOADS);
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
