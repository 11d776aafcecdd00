/*
 * Tells when no reader can still see something that was unlinked.
 *
 * A thread inside the cache announces the epoch it last saw. Whoever unlinks memory then advances
 * the epoch, and the memory is free once every announcement has caught up.
 */
#pragma once

#include "core/counter.h"

#define EPOCH_OUTSIDE UINT64_MAX

/* Embedded in whatever readers may still see after it is unlinked. */
struct retired {
    struct retired *next;
    uint64_t epoch;
    struct heap *heap;
    void *start;
    size_t size;
    _Atomic uint32_t *refcount; /* if set, the memory is kept while others hold a reference */
};

/* Written only by its own thread. */
struct epoch_reader {
    alignas(CACHE_LINE) _Atomic uint64_t seen;
};

struct epochs {
    alignas(CACHE_LINE) _Atomic uint64_t current;
    struct epoch_reader *readers;
    unsigned reader_count;
};

/* For a thread that is inside: gives up all that it has seen so far. */
static inline void epoch_refresh(struct epochs *epochs, struct epoch_reader *reader)
{
    /* Acquire pairs with epoch_advance(), release with epoch_oldest(). */
    uint64_t current = atomic_load_explicit(&epochs->current, memory_order_acquire);
    if (current != atomic_load_explicit(&reader->seen, memory_order_relaxed)) {
        atomic_store_explicit(&reader->seen, current, memory_order_release);
    }
}

static inline void epoch_enter(struct epochs *epochs, struct epoch_reader *reader)
{
    /*
     * Sequentially consistent with epoch_advance() and epoch_oldest(): either the reclaimer sees
     * this announcement, or the second load sees its advance and so all that it unlinked.
     */
    atomic_store(&reader->seen, atomic_load(&epochs->current));
    (void)atomic_load(&epochs->current);
}

static inline void epoch_leave(struct epoch_reader *reader)
{
    /* Pairs with epoch_oldest(). */
    atomic_store_explicit(&reader->seen, EPOCH_OUTSIDE, memory_order_release);
}

/* Returns the epoch from which what the caller has unlinked is out of sight. */
static inline uint64_t epoch_advance(struct epochs *epochs)
{
    return atomic_fetch_add(&epochs->current, 1) + 1; /* pairs with epoch_enter() and _refresh() */
}

static inline uint64_t epoch_oldest(const struct epochs *epochs)
{
    uint64_t oldest = EPOCH_OUTSIDE;
    for (unsigned i = 0; i < epochs->reader_count; i++) {
        uint64_t seen = atomic_load(&epochs->readers[i].seen); /* pairs with the stores above */
        oldest = seen < oldest ? seen : oldest;
    }
    return oldest;
}
