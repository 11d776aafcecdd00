/* memcached's slab classes, which are only labels here. Immutable once built; any thread. */
#pragma once

#include "core/base/arithmetic.h"
#include "core/stats.h"

enum {
    CLASS_ALIGN = 8,
    CLASS_TABLE_LIMIT = 16 * 1024
};

struct classes {
    uint32_t item_overhead;
    uint8_t last;
    uint8_t by_size[CLASS_TABLE_LIMIT / CLASS_ALIGN + 1];
    uint32_t chunk_sizes[CACHE_CLASS_COUNT];
};

void classes_init(struct classes *classes, double factor, unsigned min, size_t item_size_max,
                  bool with_cas);
uint8_t classes_search(const struct classes *classes, size_t nominal_size);

static inline size_t nominal_size_of(const struct classes *classes, size_t key_len,
                                     size_t value_len, uint32_t client_flags)
{
    return classes->item_overhead + key_len + value_len + (client_flags ? sizeof client_flags : 0);
}

static inline uint8_t class_of(const struct classes *classes, size_t nominal_size)
{
    return nominal_size <= CLASS_TABLE_LIMIT
               ? classes->by_size[(nominal_size + CLASS_ALIGN - 1) / CLASS_ALIGN]
               : classes_search(classes, nominal_size);
}

enum {
    SIZE_STEP = 32,
    LINEAR_SIZE_BUCKETS = 512,
    LINEAR_SIZE_SHIFT = 14
};

/* The inverse of cache_size_bucket_limit(). */
static inline unsigned size_bucket_of(size_t nominal_size)
{
    size_t below = nominal_size - 1;
    if (below < LINEAR_SIZE_BUCKETS * SIZE_STEP) {
        return below / SIZE_STEP;
    }
    unsigned shift = log2_floor(below);
    return smaller(LINEAR_SIZE_BUCKETS + (shift - LINEAR_SIZE_SHIFT) * 8 +
                       ((below >> (shift - 3)) & 7),
                   CACHE_SIZE_BUCKETS - 1);
}
