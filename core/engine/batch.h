/*
 * A run of records from one segment, with the live ones hashed and their buckets on the way from
 * memory, so that the cache misses of cleaning and sweeping overlap. For the partition's holder.
 */
#pragma once

#include "core/engine/engine.h"

enum {
    BATCH_RECORDS = 24,
    BATCH_BYTES = 16 * 1024
};

struct batch {
    unsigned count;
    struct batch_entry {
        struct record *record;
        uint64_t hash;
        struct probe probe; /* at its home bucket */
    } entries[BATCH_RECORDS];
};

static inline void batch_add(struct batch *batch, const struct index *index, struct record *record)
{
    struct batch_entry *entry = &batch->entries[batch->count];
    entry->record = record;
    entry->hash = hash_record(index->secret, record);
    if (index_home(index, entry->hash, &entry->probe)) {
        __builtin_prefetch(entry->probe.bucket, 1);
        __builtin_prefetch(entry->probe.bucket + 1, 1);
        batch->count++;
    }
}

/* Returns the record at `*offset` and steps past it. */
static inline struct record *segment_next(const struct segment *segment, uint32_t *offset)
{
    struct record *record = segment_record(segment, *offset);
    uint32_t size = record_size(record);
    *offset += size;
    /* Neighbours are often the same size. */
    __builtin_prefetch((char *)record + 16 * size);
    __builtin_prefetch((char *)record + 16 * size + CACHE_LINE - 1);
    return record;
}
