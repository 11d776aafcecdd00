/*
 * A partition's recent misses, which tell a fill from a blind write. All threads share it, since a
 * pool of connections sends the fill to any worker. An entry that is lost costs a little accuracy.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum {
    MISS_INDEX_SHIFT = 44, /* past the bits that the ghost uses */
    MISSES_MAX = 4096,
};
/* An entry is a hash, but its place implies this bit. Set, the policy has heard of the miss. */
#define MISS_HEARD ((uint64_t)1 << MISS_INDEX_SHIFT)

struct misses {
    _Atomic uint64_t *entries;
    unsigned mask;
};

static inline _Atomic uint64_t *misses_entry(const struct misses *misses, uint64_t hash)
{
    return &misses->entries[hash >> MISS_INDEX_SHIFT & misses->mask];
}

/* Any thread. A key that keeps missing leaves the cache line clean. */
static inline void misses_add(const struct misses *misses, uint64_t hash)
{
    _Atomic uint64_t *entry = misses_entry(misses, hash);
    if ((atomic_load_explicit(entry, memory_order_relaxed) | MISS_HEARD) != (hash | MISS_HEARD)) {
        atomic_store_explicit(entry, hash & ~MISS_HEARD, memory_order_relaxed);
    }
}

/* The rest are for the holder. A miss asks for one fill. */
static inline bool misses_take(const struct misses *misses, uint64_t hash, bool *was_heard)
{
    _Atomic uint64_t *entry = misses_entry(misses, hash);
    uint64_t found = atomic_load_explicit(entry, memory_order_relaxed);
    if ((found | MISS_HEARD) != (hash | MISS_HEARD)) {
        return false;
    }
    atomic_store_explicit(entry, 0, memory_order_relaxed);
    *was_heard = found & MISS_HEARD;
    return true;
}

/* The hash, as far as the ghost needs it, of a miss at that place that was not heard yet; or 0. */
static inline uint64_t misses_hear(const struct misses *misses, unsigned place)
{
    _Atomic uint64_t *entry = &misses->entries[place & misses->mask];
    uint64_t found = atomic_load_explicit(entry, memory_order_relaxed);
    if (found == 0 || found & MISS_HEARD) {
        return 0;
    }
    atomic_store_explicit(entry, found | MISS_HEARD, memory_order_relaxed);
    return found;
}
