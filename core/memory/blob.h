/*
 * A large value: a run of its own with a reference count. While it is stored, the cache holds one
 * reference, which the pool drops an epoch after the item is removed.
 */
#pragma once

#include "core/cache.h"
#include "core/memory/pool.h"

struct blob {
    struct retired retired; /* says where the blob lies and how much it takes, from the start */
    struct pool *pool;
    _Atomic uint32_t refcount;
    uint32_t len;
    bool was_stored;
    uint8_t use; /* until then: enum pool_use */
    char bytes[];
};

static inline size_t blob_size(const struct blob *blob)
{
    return blob->retired.size;
}

size_t blob_size_for(const struct pool *pool, uint32_t len);
/* nullptr if the pool has no room now. */
struct blob *blob_allocate(struct pool *pool, unsigned thread, uint32_t len);
/* The same for one that is never stored. It may take what the pool keeps for reads. */
struct blob *blob_allocate_for_read(struct pool *pool, uint32_t len);
/* For the holder of its key's partition. A blob is stored once at most. */
void blob_store(struct blob *blob);
void blob_unstore(struct blob *blob);
/* Unstores one that was overwritten, whose memory the thread may soon want again. */
void blob_supersede(struct blob *blob, unsigned thread);

/* Whether anyone but the cache holds a reference, so that eviction would free nothing. */
static inline bool blob_pinned(const struct blob *blob)
{
    return atomic_load_explicit(&blob->refcount, memory_order_relaxed) > 1;
}
