/*
 * Loads what a batch of lookups will read. A prefetch that misses the TLB holds up the processor
 * until its page is found, and only those close together overlap. So addresses are worked out
 * first, and then asked for in loops that do nothing else.
 */
#include "core/base/arithmetic.h"
#include "core/engine/engine.h"

enum {
    BUCKETS_AHEAD = 3, /* few keys lie further from home */
    RECORDS_MAX = 2 * CACHE_PREFETCH_MAX,
    RECORD_BYTES_MAX = 1024, /* beyond this, the processor's own prefetcher does as well */
};

/* Adds the records whose tags match to `records`, up to `end`. */
static const char **find_candidates(const struct index *index, uint64_t hash, struct probe probe,
                                    const char **records, const char **end)
{
    for (unsigned ahead = 0; ahead < BUCKETS_AHEAD; ahead++) {
        for (uint64_t slots = bucket_match(probe.bucket, tag_of(hash)); slots && records < end;
             slots &= slots - 1) {
            uint32_t reference = bucket_reference(probe.bucket, first_slot(slots));
            *records++ = (const char *)index_record(index, reference);
        }
        if (!bucket_overflowed(probe.bucket, hash)) {
            break;
        }
        probe_advance(&probe);
    }
    return records;
}

void cache_prefetch(const struct cache_thread *thread, const uint64_t *hashes, unsigned count)
{
    const struct cache *cache = thread->cache;
    struct probe probes[CACHE_PREFETCH_MAX];
    for (unsigned i = 0; i < count; i++) {
        if (!index_home(&partition_of(cache, hashes[i])->index, hashes[i], &probes[i])) {
            return; /* a cache so empty has nothing to wait for */
        }
    }
    for (unsigned i = 0; i < count; i++) {
        __builtin_prefetch(probes[i].bucket);
        __builtin_prefetch(probes[i].bucket + 1);
    }

    const char *records[RECORDS_MAX];
    const char **end = records;
    for (unsigned i = 0; i < count; i++) {
        const char **first = end;
        end = find_candidates(&partition_of(cache, hashes[i])->index, hashes[i], probes[i], end,
                              records + RECORDS_MAX);
        if (end == first) {
            __builtin_prefetch(probes[i].table); /* an insert counts itself there */
            __builtin_prefetch(misses_entry(&partition_of(cache, hashes[i])->misses, hashes[i]));
        }
    }
    for (const char **record = records; record < end; record++) {
        __builtin_prefetch(*record);
    }
    for (const char **record = records; record < end; record++) {
        __builtin_prefetch(*record + CACHE_LINE);
        __builtin_prefetch(*record + 2 * CACHE_LINE);
    }
    /* Reading the sizes means waiting for the records, which small ones do not repay. */
    if (thread->last_value_len < 4 * CACHE_LINE) {
        return;
    }
    for (const char **record = records; record < end; record++) {
        unsigned size = smaller(record_size((const struct record *)*record), RECORD_BYTES_MAX);
        for (unsigned at = 3 * CACHE_LINE; at < size; at += CACHE_LINE) {
            __builtin_prefetch(*record + at);
        }
    }
}
