/*
 * What the cache holds and what it has done. Any thread may ask at any time: that sums per-thread
 * counters and walks no items. Each field is a gauge or a counter that only rises.
 */
#pragma once

#include "core/item.h"

struct cache;

/* Events, counted per class. Every field is a uint64_t counter. */
struct cache_events {
    uint64_t evicted;
    uint64_t evicted_nonzero;   /* had an expiry time */
    uint64_t evicted_unfetched; /* never read */
    uint64_t evicted_active;    /* read since the cleaner last passed it */
    uint64_t expired_unfetched;
    uint64_t reclaimed; /* expired items whose memory was taken back */
    uint64_t outofmemory;
};

struct cache_class_stats {
    uint64_t items;        /* gauge */
    uint64_t bytes;        /* gauge: the sum of nominal sizes */
    uint32_t chunk_size;   /* the largest nominal size in the class; 0 if there is no such class */
    uint32_t age;          /* gauge: estimated seconds since the oldest item was used */
    uint32_t evicted_time; /* gauge: seconds that the latest victim had gone unused */
    struct cache_events events;
};

/* Gauges, in bytes. `used` is what counts against the limit. */
struct cache_memory_stats {
    uint64_t limit;
    uint64_t used;     /* the sum of the fields below */
    uint64_t segments; /* logs of records, live and dead */
    uint64_t index;    /* hash tables */
    uint64_t ghost;    /* fingerprints of evicted keys */
    uint64_t blobs;    /* stored large values, and the slivers between them */
    uint64_t uploads;  /* large values that are arriving, or being sent and not in RAM otherwise */
    uint64_t lent;     /* see cache_borrow() */
    uint64_t compression;    /* dictionaries, contexts and samples */
    uint64_t flash;          /* the flash tier's buffers */
    uint64_t awaiting_epoch; /* unlinked, but a reader may still be looking */
    uint64_t spare;          /* free, and kept resident for reuse */
};

struct cache_compression_stats {
    uint64_t items;        /* gauge */
    uint64_t plain_bytes;  /* gauge: their values, as clients see them */
    uint64_t packed_bytes; /* gauge: and as they are stored */
    uint64_t dictionaries; /* gauge */
    uint64_t trainings;
    uint64_t decodes;
    uint64_t training_ns;
    uint64_t encoding_ns;
    uint64_t decoding_ns; /* from a sample */
};

struct cache_stats {
    uint64_t items;         /* gauge */
    uint64_t bytes;         /* gauge: what live records and their blobs take */
    uint64_t nominal_bytes; /* gauge: the sum of nominal sizes */
    uint64_t live_bytes;    /* gauge: what live records really take in the logs */
    uint64_t total_items;
    uint64_t get_expired; /* lookups that found an expired item */
    uint64_t get_flushed; /* lookups that found a flushed item */
    struct cache_events events;

    uint64_t bytes_appended;  /* written to the logs for clients */
    uint64_t bytes_relocated; /* copied forward by the cleaner */
    uint64_t items_relocated;
    uint64_t items_checked; /* visited by expiry sweeps */
    uint64_t segments_cleaned;
    uint64_t ghost_hits;
    uint64_t index_rebuilds;
    uint64_t retries; /* answers of CACHE_RETRY */
    uint32_t partitions;
    uint32_t segment_size;

    struct cache_memory_stats memory;
    struct cache_compression_stats compression;
    struct cache_class_stats classes[CACHE_CLASS_COUNT]; /* by class id; entry 0 is unused */
};

void cache_stats(const struct cache *cache, struct cache_stats *out);

/* Nominal sizes in 32-byte steps up to 16 KiB, then in eight steps per doubling. */
enum {
    CACHE_SIZE_BUCKETS = 512 + 8 * 18
};

/* Fills `counts` with the number of items in each bucket. */
void cache_size_histogram(const struct cache *cache, uint64_t counts[CACHE_SIZE_BUCKETS]);
/* The largest nominal size in a bucket. */
uint64_t cache_size_bucket_limit(unsigned bucket);

#if RINGCACHE_TEST_HOOKS
/* Makes the next `count` calls of cache_put() or cache_blob_create() answer CACHE_NO_MEMORY. */
void cache_fail_allocations(struct cache *cache, unsigned count);
#endif
