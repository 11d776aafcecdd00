/*
 * A partition's map from keys to records: a directory of small tables, chosen by hash prefix.
 *
 * A table that fills is rebuilt a little larger, or split in two, and swapped in with one store,
 * so growth never pauses anyone. Lookups and walks are for any thread inside an epoch; all else
 * is for the partition's holder.
 */
#pragma once

#include "core/index/hash.h"
#include "core/index/table.h"

/*
 * Directories and tables are page-aligned, so a link to one carries its dimensions in the low
 * bits. A lookup then reads neither header.
 */
enum {
    LINK_FIELD_BITS = 6,
    LINK_FIELD = (1 << LINK_FIELD_BITS) - 1,
    INDEX_BLOCK = 4096
};

struct directory {
    struct retired retired;
    struct directory *next_dropped;
    uint32_t depth;
    uint32_t cursor;           /* the next link to visit, when shrinking or dismantling */
    _Atomic uintptr_t links[]; /* table | blocks << LINK_FIELD_BITS | prefix bits */
};

struct index {
    _Atomic uintptr_t root; /* directory | depth, or 0 while empty */
    char *records;          /* what references are relative to */
    const struct hash_secret *secret;
    struct pool *pool;
    unsigned partition_bits;
    struct directory *dropped;
    counter rebuilds;
};

static inline struct record *index_record(const struct index *index, uint32_t reference)
{
    return (struct record *)(index->records + (size_t)reference * RECORD_ALIGN);
}

static inline uint32_t index_reference(const struct index *index, const struct record *record)
{
    return ((const char *)record - index->records) / RECORD_ALIGN;
}

static inline void *link_target(uintptr_t link)
{
    return (void *)(link & -(uintptr_t)INDEX_BLOCK);
}

/* The top `bits` bits, which may be none. */
static inline uint64_t top_bits(uint64_t value, unsigned bits)
{
    return (value >> 1) >> (63 - bits);
}

/* Sets `probe` to the key's home bucket. False if the index is empty. */
static inline bool index_home(const struct index *index, uint64_t hash, struct probe *probe)
{
    /* Both loads pair with the stores that publish in index.c. */
    uintptr_t root = atomic_load_explicit(&index->root, memory_order_acquire);
    if (!root) {
        return false;
    }
    struct directory *directory = link_target(root);
    uint64_t position = top_bits(hash << index->partition_bits, root & LINK_FIELD);
    uintptr_t link = atomic_load_explicit(&directory->links[position], memory_order_acquire);

    probe->table = link_target(link);
    probe->bucket_count = ((link >> LINK_FIELD_BITS) & LINK_FIELD) * (INDEX_BLOCK / CACHE_LINE) - 1;
    probe->bucket =
        &probe->table->buckets[table_home(hash, link & LINK_FIELD, probe->bucket_count)];
    return true;
}

/* Returns the key's record, expired or not, and leaves `probe` at its slot. */
static inline struct record *index_find(const struct index *index, const struct key *key,
                                        struct probe *probe)
{
    if (!index_home(index, key->hash, probe)) {
        return nullptr;
    }
    for (uint32_t left = probe->bucket_count; left; left--) {
        for (uint64_t slots = bucket_match(probe->bucket, tag_of(key->hash)); slots;
             slots &= slots - 1) {
            probe->slot = first_slot(slots);
            struct record *record =
                index_record(index, bucket_reference(probe->bucket, probe->slot));
            if (record_key_len(record) == key->len &&
                memcmp(record_key(record), key->bytes, key->len) == 0) {
                return record;
            }
        }
        if (!bucket_overflowed(probe->bucket, key->hash)) {
            break;
        }
        probe_advance(probe);
    }
    return nullptr;
}

/* Moves `probe` from the home bucket to the slot of a record that is in the index. */
static inline void index_seek(const struct index *index, uint64_t hash, const struct record *record,
                              struct probe *probe)
{
    uint32_t reference = index_reference(index, record);
    for (;; probe_advance(probe)) {
        for (uint64_t slots = bucket_match(probe->bucket, tag_of(hash)); slots;
             slots &= slots - 1) {
            probe->slot = first_slot(slots);
            if (bucket_reference(probe->bucket, probe->slot) == reference) {
                return;
            }
        }
    }
}

/* Gives an empty index room for `entries`. False if that needs unavailable memory. */
bool index_start(struct index *index, int64_t entries);

/* Readies the key's table for table_insert() at `probe`. False if that needs unavailable memory. */
bool index_prepare_insert(struct index *index, uint64_t hash, struct probe *probe);

/* Looks at a few tables and rebuilds the first that is too sparse. True if it found one. */
bool index_shrink(struct index *index);

/* Empties the index at once. index_dismantle() frees the old tables, a few in each call. */
void index_drop(struct index *index);
void index_dismantle(struct index *index);

struct index_walk {
    uint64_t next;  /* the lowest hash not yet covered; wraps to 0 at the very end */
    int64_t wanted; /* entries still wanted */
    int64_t effort; /* buckets that may still be read */
    void (*visit)(void *context, struct record *record, uint64_t hash, const struct probe *at);
    void *context;
};

/* Visits the keys in a range of hashes that starts at `walk->next` and lies within one table. */
void index_walk(const struct index *index, struct index_walk *walk);
