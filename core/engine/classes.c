#include "core/engine/classes.h"

#include "core/base/arithmetic.h"

/* What memcached adds to a key and a value, and its largest chunk. */
enum {
    STOCK_HEADER = 48,
    STOCK_TERMINATORS = 3,
    STOCK_CHUNK_MAX = 512 * 1024
};

void classes_init(struct classes *classes, double factor, unsigned min, size_t item_size_max,
                  bool with_cas)
{
    uint32_t largest = smaller(STOCK_CHUNK_MAX, item_size_max);
    classes->item_overhead = STOCK_HEADER + STOCK_TERMINATORS + (with_cas ? sizeof(uint64_t) : 0);

    unsigned id = 1;
    for (uint64_t size = STOCK_HEADER + (uint64_t)min;
         id < CACHE_CLASS_COUNT - 1 && (double)size < largest / factor; id++) {
        size = (size + CLASS_ALIGN - 1) & -CLASS_ALIGN;
        classes->chunk_sizes[id] = size;
        size = (uint64_t)((double)size * factor);
    }
    classes->chunk_sizes[id] = largest;
    classes->last = id;

    for (size_t i = 0; i < sizeof classes->by_size; i++) {
        classes->by_size[i] = classes_search(classes, i * CLASS_ALIGN);
    }
}

uint8_t classes_search(const struct classes *classes, size_t nominal_size)
{
    uint8_t id = classes->last;
    while (id > 1 && classes->chunk_sizes[id - 1] >= nominal_size) {
        id--;
    }
    return id;
}

uint64_t cache_size_bucket_limit(unsigned bucket)
{
    if (bucket < LINEAR_SIZE_BUCKETS) {
        return (bucket + 1) * SIZE_STEP;
    }
    unsigned step = bucket - LINEAR_SIZE_BUCKETS;
    return (uint64_t)(9 + step % 8) << (LINEAR_SIZE_SHIFT - 3 + step / 8);
}
