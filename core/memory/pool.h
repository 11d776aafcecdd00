/*
 * The one budget that all partitions draw on. Any thread may call. A mutex guards the heaps. It is
 * not held while memory is faulted in or given back to the kernel, and an overwrite can do without.
 *
 *   0                                              limit - headroom   limit - reserve   limit
 *   |------------------ in use ------------------------|-- cleaning runs --|-- upkeep only --|
 */
#pragma once

#include <pthread.h>

#include "core/memory/heap.h"
#include "core/memory/shelf.h"

enum pool_use {
    USE_SEGMENTS,
    USE_INDEX,
    USE_GHOST,
    USE_BLOBS,
    USE_SLIVERS,     /* free, between blobs, but too short to give back: see heap.h */
    USE_UPLOADS,     /* blobs that are not stored yet */
    USE_ORPHANS,     /* blobs that were removed while a reply held them */
    USE_FETCHED,     /* blobs that hold a value read from disk */
    USE_LENT,        /* left unused, for the cache's user to allocate elsewhere */
    USE_COMPRESSION, /* likewise, for dictionaries and what works with them */
    USE_FLASH,       /* likewise, for the flash tier's buffers */
    USE_DENIED,      /* the kernel would not commit it */
    USE_RETIRED,     /* waiting for readers to move on */
    USE_COUNT,
};

enum pool_priority {
    PRIORITY_CLIENT, /* leaves the reserve alone */
    PRIORITY_UPKEEP,
    PRIORITY_CLEANER, /* may pass the limit, if waiting would free nothing */
};

enum heap_id {
    HEAP_PAGES, /* for tables and ghosts */
    HEAP_BLOBS,
    HEAP_SEGMENTS, /* the first of several */
};

struct pool {
    struct epochs epochs;
    struct shelf *shelves; /* by thread */

    /* Read by every write. `room` and `used` may change without the lock. */
    alignas(CACHE_LINE) counter room; /* the limit, less all that is neither free nor retired */
    counter limit;
    counter reserve;
    counter headroom;
    counter for_reads; /* a part of both */

    alignas(CACHE_LINE) pthread_mutex_t lock;
    counter used[USE_COUNT];
    int64_t taken;    /* all that is not free, or that a trim is making room for */
    int64_t promised; /* the latter */
    counter spare;
    counter withheld;    /* of the limit that was asked for; `limit` is the rest */
    int64_t ceiling;     /* the limit in force: it follows a lowered limit as memory is freed */
    int64_t min_reserve; /* the least reserve, which depends on the size and number of segments */
    struct retired *oldest_retired;
    struct retired *newest_retired;
    struct heap *heaps; /* by enum heap_id */
    unsigned heap_count;

    bool prefaults;
    pthread_t prefaulter;
    pthread_cond_t running_low;
};

/* All that a 32-bit reference can reach. A build may ask for less, where addresses are dear. */
#ifndef SEGMENT_HEAP_MIB
#define SEGMENT_HEAP_MIB (16 * 1024)
#endif
#define SEGMENT_HEAP_SIZE ((size_t)SEGMENT_HEAP_MIB << 20)

struct pool_layout {
    size_t limit;
    unsigned threads;
    unsigned segment_heaps;
    unsigned segment_shift;
    size_t descriptor_size; /* of a segment */
    unsigned partitions;
};

/* On failure too, pool_destroy() must follow. */
bool pool_init(struct pool *pool, const struct pool_layout *layout);
void pool_destroy(struct pool *pool);

size_t pool_largest_limit(const struct pool *pool);
void pool_set_limit(struct pool *pool, size_t limit);
/* Makes the reserve hold a value of this size from disk too, up to an eighth of the limit. */
void pool_keep_for_reads(struct pool *pool, int64_t size);
/* Memory that describes segments, and that stays resident whatever the limit. */
size_t pool_descriptor_bytes(struct pool *pool);

/*
 * Has a thread make memory resident a few MiB ahead of need. In a virtual machine the first touch
 * of a huge page can take milliseconds, which a writer should not spend. For the creator's thread.
 */
bool pool_start_prefaulting(struct pool *pool);
void pool_stop_prefaulting(struct pool *pool);

/* Makes nearly all of the limit resident now, in huge pages. */
void pool_preallocate(struct pool *pool);

/* Blobs that no item holds, and that are freed in time. */
static inline int64_t pool_in_transit(const struct pool *pool)
{
    return counter_read(&pool->used[USE_UPLOADS]) + counter_read(&pool->used[USE_ORPHANS]) +
           counter_read(&pool->used[USE_FETCHED]);
}

static inline struct heap *pool_pages(const struct pool *pool)
{
    return &pool->heaps[HEAP_PAGES];
}

static inline size_t pool_round_to_pages(const struct pool *pool, size_t size)
{
    return heap_round(pool_pages(pool), size);
}

/* Returns memory with any contents, or nullptr if there is none to be had now. */
void *pool_take(struct pool *pool, struct heap *heap, size_t size, enum pool_use use,
                enum pool_priority priority);
/* For memory that no reader can see. */
void pool_give(struct pool *pool, struct heap *heap, void *start, size_t size, enum pool_use use);
/* For memory that was just unlinked. The caller fills in what to free. */
void pool_retire(struct pool *pool, struct retired *retired, enum pool_use use);
/* Takes no lock. */
void pool_transfer(struct pool *pool, size_t size, enum pool_use from, enum pool_use to);

/* As pool_take() for an upload, but tries the thread's shelf first. */
void *pool_take_blob(struct pool *pool, unsigned thread, size_t size);
/* As pool_retire() for a stored blob, but takes no lock. */
void pool_shelve_blob(struct pool *pool, unsigned thread, struct retired *retired);

/* Leaves `size` bytes of the limit unused and not resident. False if they are not free now. */
bool pool_lend(struct pool *pool, size_t size, enum pool_use use);
/* Takes back what was lent, or what the kernel once denied. */
void pool_recover(struct pool *pool, size_t size, enum pool_use use);

/* Frees what readers have left and trims toward a lowered limit. True if there is more to trim. */
bool pool_maintain(struct pool *pool, unsigned thread);
/* Hands all free memory back to the kernel, however long that takes. */
void pool_release_spare(struct pool *pool);
