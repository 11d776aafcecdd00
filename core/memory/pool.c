#include "core/memory/pool.h"

#include <errno.h>
#include <stdlib.h>

#include "core/base/arithmetic.h"

/* Bounds on the work done in one call. */
enum {
    TRIM_BYTES_MAX = 2 << 20,
    TRIM_CALLS_MAX = 32,
    RECLAIM_MAX = 512
};

/* Our libraries and workers take more than memcached's, yet the same -m must fit the same pod. */
enum {
    LIMIT_PER_READ_BYTE = 8,
    WITHHELD_MAX = 2 << 20,
    WITHHELD_PER_THREAD = 512 * 1024,
    SMALL_LIMIT = 8 << 20, /* which has nothing to spare for threads */
};

/* At most a ninth of the smallest blob is padding, and the heap's own entries take under 1%. */
enum {
    BLOB_UNIT_SHIFT = 11
};

static void count(struct pool *pool, enum pool_use use, int64_t size)
{
    atomic_fetch_add_explicit(&pool->used[use], size, memory_order_relaxed);
}

static void add_room(struct pool *pool, int64_t size)
{
    atomic_fetch_add_explicit(&pool->room, size, memory_order_relaxed);
}

static void charge(struct pool *pool, enum pool_use use, int64_t size)
{
    pool->taken += size;
    count(pool, use, size);
    if (use != USE_RETIRED) {
        add_room(pool, -size);
    }
}

void pool_transfer(struct pool *pool, size_t size, enum pool_use from, enum pool_use to)
{
    count(pool, to, size);
    count(pool, from, -(int64_t)size);
    if (from == USE_RETIRED || to == USE_RETIRED) {
        add_room(pool, to == USE_RETIRED ? (int64_t)size : -(int64_t)size);
    }
}

/* Brings `spare` and the slivers up to date after a change to any heap. */
static void recount(struct pool *pool, int64_t change_in_warm)
{
    int64_t new_slivers =
        (int64_t)pool->heaps[HEAP_BLOBS].sliver_bytes - counter_read(&pool->used[USE_SLIVERS]);
    if (new_slivers != 0) {
        charge(pool, USE_SLIVERS, new_slivers);
    }
    counter_add(&pool->spare, change_in_warm - new_slivers);
}

static void give(struct pool *pool, struct heap *heap, void *start, size_t size)
{
    heap_give(heap, start, size);
    recount(pool, size);
}

bool pool_init(struct pool *pool, const struct pool_layout *layout)
{
    pthread_mutex_init(&pool->lock, nullptr);
    pthread_cond_init(&pool->running_low, nullptr);
    pool->min_reserve = (int64_t)(1 + layout->partitions / 4) << layout->segment_shift;
    pool->epochs.readers = aligned_alloc(CACHE_LINE, layout->threads * sizeof(struct epoch_reader));
    pool->heaps = calloc(HEAP_SEGMENTS + layout->segment_heaps, sizeof *pool->heaps);
    pool->shelves = aligned_alloc(CACHE_LINE, layout->threads * sizeof *pool->shelves);
    if (!pool->epochs.readers || !pool->heaps || !pool->shelves) {
        return false;
    }
    pool->epochs.reader_count = layout->threads;
    for (unsigned i = 0; i < layout->threads; i++) {
        atomic_init(&pool->epochs.readers[i].seen, EPOCH_OUTSIDE);
        pool->shelves[i] = (struct shelf){.newest = nullptr};
    }
    pool->heap_count = HEAP_SEGMENTS + layout->segment_heaps;
    size_t span = layout->segment_heaps * SEGMENT_HEAP_SIZE;
    /* Twice the addresses, so that gaps between blobs never leave a new one without a place. */
    bool mapped = heap_init(pool_pages(pool), span, log2_floor(page_size()), 0) &&
                  heap_init(&pool->heaps[HEAP_BLOBS], 2 * span, BLOB_UNIT_SHIFT, 0);
    for (unsigned i = HEAP_SEGMENTS; mapped && i < pool->heap_count; i++) {
        mapped = heap_init(&pool->heaps[i], SEGMENT_HEAP_SIZE, layout->segment_shift,
                           layout->descriptor_size);
    }
    pool_set_limit(pool, layout->limit);
    return mapped;
}

void pool_destroy(struct pool *pool)
{
    pool_stop_prefaulting(pool);
    for (unsigned i = 0; i < pool->heap_count; i++) {
        heap_destroy(&pool->heaps[i]);
    }
    free(pool->heaps);
    free(pool->shelves);
    free(pool->epochs.readers);
    pthread_cond_destroy(&pool->running_low);
    pthread_mutex_destroy(&pool->lock);
}

size_t pool_largest_limit(const struct pool *pool)
{
    return (pool->heap_count - HEAP_SEGMENTS) * (SEGMENT_HEAP_SIZE / 8 * 7);
}

void pool_set_limit(struct pool *pool, size_t limit)
{
    int64_t for_threads = (int64_t)(pool->epochs.reader_count - 1) * WITHHELD_PER_THREAD;
    int64_t withheld = smaller(limit / 32, WITHHELD_MAX) +
                       smaller(larger((int64_t)limit - SMALL_LIMIT, 0) / 16, for_threads);
    limit -= withheld;
    int64_t segment = (int64_t)1 << pool->heaps[HEAP_SEGMENTS].unit_shift;
    int64_t reserve = smaller(pool->min_reserve + limit / 1024, limit / 8);

    pthread_mutex_lock(&pool->lock);
    add_room(pool, (int64_t)limit - counter_read(&pool->limit));
    counter_set(&pool->limit, limit);
    counter_set(&pool->withheld, withheld);
    int64_t for_reads = smaller(counter_read(&pool->for_reads), limit / LIMIT_PER_READ_BYTE);
    counter_set(&pool->for_reads, for_reads);
    counter_set(&pool->reserve, reserve + for_reads);
    counter_set(&pool->headroom, 2 * reserve + segment + for_reads);
    pool->ceiling = larger(pool->ceiling, limit);
    pthread_mutex_unlock(&pool->lock);
}

void pool_keep_for_reads(struct pool *pool, int64_t size)
{
    size = smaller(size, counter_read(&pool->limit) / LIMIT_PER_READ_BYTE);
    if (size > counter_read(&pool->for_reads)) {
        pthread_mutex_lock(&pool->lock);
        int64_t more = larger(size - counter_read(&pool->for_reads), 0);
        counter_add(&pool->for_reads, more);
        counter_add(&pool->reserve, more);
        counter_add(&pool->headroom, more);
        pthread_mutex_unlock(&pool->lock);
    }
}

size_t pool_descriptor_bytes(struct pool *pool)
{
    size_t bytes = 0;
    pthread_mutex_lock(&pool->lock);
    for (unsigned i = HEAP_SEGMENTS; i < pool->heap_count; i++) {
        bytes += pool->heaps[i].frontier * pool->heaps[i].descriptor_size;
    }
    pthread_mutex_unlock(&pool->lock);
    return bytes;
}

/* ---- Freeing ---- */

static void enqueue(struct pool *pool, struct retired *list)
{
    *(pool->oldest_retired ? &pool->newest_retired->next : &pool->oldest_retired) = list;
    for (; list; list = list->next) {
        pool->newest_retired = list;
    }
}

static void clear_shelves(struct pool *pool)
{
    for (unsigned i = 0; i < pool->epochs.reader_count; i++) {
        enqueue(pool, shelf_clear(&pool->shelves[i]));
    }
}

static void reclaim(struct pool *pool)
{
    uint64_t oldest = pool->oldest_retired ? epoch_oldest(&pool->epochs) : 0;
    for (unsigned i = 0; i < RECLAIM_MAX; i++) {
        if (!pool->oldest_retired || pool->oldest_retired->epoch > oldest) {
            return;
        }
        struct retired retired = *pool->oldest_retired;
        pool->oldest_retired = retired.next;
        charge(pool, USE_RETIRED, -(int64_t)retired.size);
        /* Pairs with blob_release(). */
        if (retired.refcount &&
            atomic_fetch_sub_explicit(retired.refcount, 1, memory_order_acq_rel) > 1) {
            charge(pool, USE_ORPHANS, retired.size);
        } else {
            give(pool, retired.heap, retired.start, retired.size);
        }
    }
}

/* Gives about `size` spare bytes to the kernel, without the lock meanwhile. Returns how many. */
static int64_t release(struct pool *pool, struct heap *heap, size_t size)
{
    struct heap_trim trim = heap_begin_trim(heap, size);
    if (trim.bytes > 0) {
        recount(pool, -(int64_t)trim.bytes);
        pthread_mutex_unlock(&pool->lock);
        heap_discard(heap, &trim);
        pthread_mutex_lock(&pool->lock);
        heap_end_trim(heap, &trim);
    }
    return trim.bytes;
}

/* Releases spare memory until all that is taken could be resident. False if not there yet. */
static bool trim(struct pool *pool)
{
    int64_t allowance = TRIM_BYTES_MAX;
    for (unsigned calls = 0;; calls++) {
        int64_t spare = counter_read(&pool->spare);
        int64_t excess = smaller(pool->taken + spare - pool->ceiling, spare);
        if (excess <= 0 || allowance <= 0 || calls == TRIM_CALLS_MAX) {
            return excess <= 0;
        }
        struct heap *richest = pool->heaps;
        for (unsigned i = 1; i < pool->heap_count; i++) {
            if (heap_trimmable_bytes(&pool->heaps[i]) > heap_trimmable_bytes(richest)) {
                richest = &pool->heaps[i];
            }
        }
        allowance -= release(pool, richest, smaller(excess, allowance));
    }
}

/* The size counts as taken meanwhile, so that no other thread uses the room that is made for it. */
static bool trim_for(struct pool *pool, int64_t size)
{
    pool->taken += size;
    pool->promised += size;
    bool trimmed = trim(pool);
    pool->promised -= size;
    pool->taken -= size;
    return trimmed;
}

/* ---- Huge pages ---- */

/* Near the limit, a huge page would soon be split again. */
static bool is_plentiful(const struct pool *pool)
{
    return pool->taken + counter_read(&pool->spare) + 2 * HUGE_PAGE <= pool->ceiling;
}

static bool may_add_huge_page(const struct pool *pool, const struct heap *heap)
{
    return is_plentiful(pool) && heap_suits_huge(heap);
}

/* False if the kernel will commit no more. */
static bool add_huge_page(struct pool *pool, struct heap *heap)
{
    void *start = heap_take_huge(heap);
    if (start) {
        charge(pool, USE_SEGMENTS, HUGE_PAGE);
        pthread_mutex_unlock(&pool->lock);
        pages_fault_huge(start);
        pthread_mutex_lock(&pool->lock);
        charge(pool, USE_SEGMENTS, -HUGE_PAGE);
        give(pool, heap, start, HUGE_PAGE);
    }
    return start;
}

void pool_preallocate(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    /* All for segments: other uses take their share from these by trimming. */
    unsigned heaps = pool->heap_count - HEAP_SEGMENTS;
    for (unsigned i = 0;
         is_plentiful(pool) && add_huge_page(pool, &pool->heaps[HEAP_SEGMENTS + i % heaps]); i++) {
    }
    pthread_mutex_unlock(&pool->lock);
}

static bool is_running_low(const struct pool *pool, const struct heap *heap)
{
    return heap->free_bytes[RUN_WARM] < 2 * HUGE_PAGE && may_add_huge_page(pool, heap);
}

static struct heap *find_low_heap(const struct pool *pool)
{
    for (unsigned i = 0; i < pool->heap_count; i++) {
        if (is_running_low(pool, &pool->heaps[i])) {
            return &pool->heaps[i];
        }
    }
    return nullptr;
}

static void *prefault(void *argument)
{
    struct pool *pool = argument;
    pthread_setname_np(pthread_self(), "prefault");
    pthread_mutex_lock(&pool->lock);
    while (pool->prefaults) {
        struct heap *heap = find_low_heap(pool);
        if (!heap || !add_huge_page(pool, heap)) {
            pthread_cond_wait(&pool->running_low, &pool->lock);
        }
    }
    pthread_mutex_unlock(&pool->lock);
    return nullptr;
}

bool pool_start_prefaulting(struct pool *pool)
{
    pool->prefaults = true;
    errno = pthread_create(&pool->prefaulter, nullptr, prefault, pool);
    if (errno != 0) {
        pool->prefaults = false;
    }
    return errno == 0;
}

void pool_stop_prefaulting(struct pool *pool)
{
    if (pool->prefaults) {
        pthread_mutex_lock(&pool->lock);
        pool->prefaults = false;
        pthread_cond_signal(&pool->running_low);
        pthread_mutex_unlock(&pool->lock);
        pthread_join(pool->prefaulter, nullptr);
    }
}

/* ---- Taking and giving ---- */

static bool may_take(struct pool *pool, int64_t size, enum pool_priority priority)
{
    int64_t kept = priority == PRIORITY_CLIENT ? counter_read(&pool->reserve) : 0;
    if (pool->taken + size + kept > pool->ceiling) {
        clear_shelves(pool);
        reclaim(pool);
    }
    return pool->taken + size + kept <= pool->ceiling ||
           (priority == PRIORITY_CLEANER && !pool->oldest_retired);
}

static void *take_warm(struct pool *pool, struct heap *heap, size_t size)
{
    void *start = heap_take_warm(heap, size);
    if (start) {
        recount(pool, -(int64_t)size);
    }
    return start;
}

static void *take_cold(struct pool *pool, struct heap *heap, size_t size)
{
    int64_t warm = heap->free_bytes[RUN_WARM];
    void *start = heap_take_cold(heap, size);
    recount(pool, (int64_t)heap->free_bytes[RUN_WARM] - warm);
    if (!start) {
        /* The cache is as large as the kernel allows, so it must make room as a full one does. */
        charge(pool, USE_DENIED,
               larger(counter_read(&pool->room) - counter_read(&pool->reserve), 0));
    }
    return start;
}

static void *take(struct pool *pool, struct heap *heap, size_t size, enum pool_use use,
                  enum pool_priority priority)
{
    reclaim(pool);
    void *start = may_take(pool, size, priority) ? take_warm(pool, heap, size) : nullptr;
    if (!start && size <= HUGE_PAGE / 2 && may_add_huge_page(pool, heap)) {
        add_huge_page(pool, heap);
    }
    if (!start && may_take(pool, size, priority)) {
        start = take_warm(pool, heap, size);
        if (!start && trim_for(pool, size)) {
            start = take_cold(pool, heap, size);
        }
    }
    if (start) {
        charge(pool, use, size);
    }
    if (is_running_low(pool, heap)) {
        pthread_cond_signal(&pool->running_low);
    }
    return start;
}

void *pool_take(struct pool *pool, struct heap *heap, size_t size, enum pool_use use,
                enum pool_priority priority)
{
    pthread_mutex_lock(&pool->lock);
    void *start = take(pool, heap, size, use, priority);
    pthread_mutex_unlock(&pool->lock);
    return start;
}

void pool_give(struct pool *pool, struct heap *heap, void *start, size_t size, enum pool_use use)
{
    pthread_mutex_lock(&pool->lock);
    charge(pool, use, -(int64_t)size);
    give(pool, heap, start, size);
    pthread_mutex_unlock(&pool->lock);
}

static void stamp(struct pool *pool, struct retired *retired, enum pool_use use)
{
    retired->next = nullptr;
    retired->epoch = epoch_advance(&pool->epochs);
    pool_transfer(pool, retired->size, use, USE_RETIRED);
}

void pool_retire(struct pool *pool, struct retired *retired, enum pool_use use)
{
    pthread_mutex_lock(&pool->lock);
    stamp(pool, retired, use);
    enqueue(pool, retired);
    pthread_mutex_unlock(&pool->lock);
}

void pool_shelve_blob(struct pool *pool, unsigned thread, struct retired *retired)
{
    stamp(pool, retired, USE_BLOBS);
    shelf_put(&pool->shelves[thread], retired);
}

void *pool_take_blob(struct pool *pool, unsigned thread, size_t size)
{
    struct retired *unwanted = nullptr;
    struct retired *reused =
        counter_read(&pool->room) >= (int64_t)size + counter_read(&pool->reserve)
            ? shelf_take(&pool->shelves[thread], &pool->epochs, size, &unwanted)
            : nullptr;
    if (reused) {
        pool_transfer(pool, size, USE_RETIRED, USE_UPLOADS);
        return reused->start;
    }
    pthread_mutex_lock(&pool->lock);
    enqueue(pool, unwanted);
    void *start = take(pool, &pool->heaps[HEAP_BLOBS], size, USE_UPLOADS, PRIORITY_CLIENT);
    pthread_mutex_unlock(&pool->lock);
    return start;
}

bool pool_lend(struct pool *pool, size_t size, enum pool_use use)
{
    pthread_mutex_lock(&pool->lock);
    reclaim(pool);
    bool lent = may_take(pool, size, PRIORITY_CLIENT) && trim_for(pool, size);
    if (lent) {
        charge(pool, use, size);
    }
    pthread_mutex_unlock(&pool->lock);
    return lent;
}

void pool_recover(struct pool *pool, size_t size, enum pool_use use)
{
    pthread_mutex_lock(&pool->lock);
    charge(pool, use, -smaller(size, counter_read(&pool->used[use])));
    pthread_mutex_unlock(&pool->lock);
}

bool pool_maintain(struct pool *pool, unsigned thread)
{
    pthread_mutex_lock(&pool->lock);
    enqueue(pool, shelf_clear(&pool->shelves[thread]));
    reclaim(pool);
    bool shrinking = counter_read(&pool->room) < counter_read(&pool->reserve);
    int64_t needed = shrinking ? pool->taken + 2 * counter_read(&pool->headroom) : 0;
    pool->ceiling = larger(counter_read(&pool->limit), smaller(pool->ceiling, needed));
    bool more = !trim(pool) || (pool->oldest_retired &&
                                pool->oldest_retired->epoch <= epoch_oldest(&pool->epochs));
    pthread_mutex_unlock(&pool->lock);
    return more;
}

void pool_release_spare(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    clear_shelves(pool);
    reclaim(pool);
    for (struct heap *heap = pool->heaps; heap < pool->heaps + pool->heap_count; heap++) {
        while (heap_trimmable_bytes(heap)) {
            release(pool, heap, heap_trimmable_bytes(heap));
        }
    }
    pthread_mutex_unlock(&pool->lock);
}
