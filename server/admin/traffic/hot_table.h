/*
 * The keys that weigh most in a stream of samples, in fixed memory. A key that finds its set full
 * wears down the lightest one there, and takes its place if it outweighs it: so one-off keys fight
 * over one entry and leave the heavy ones alone. Start one zeroed; it belongs to one thread.
 */
#pragma once

#include "core/item.h"

enum {
    HOT_WAYS = 8,
    HOT_ENTRIES = 8 * HOT_WAYS,
};

enum hot_measure {
    HOT_REQUESTS,
    HOT_BYTES,
    HOT_MEASURE_COUNT,
};

struct hot_load {
    float of[HOT_MEASURE_COUNT];
};

struct hot_entry {
    struct hot_load load; /* since the key came in; none if the entry is free */
    uint8_t key_len;
    char key[CACHE_KEY_MAX];
};

struct hot_table {
    /* Apart from the entries, so that a search reads two cache lines. */
    uint64_t hashes[HOT_ENTRIES];
    float weights[HOT_ENTRIES];
    struct hot_entry entries[HOT_ENTRIES];
};

/* Adds `load` to a key that is present. One that comes in gets `first_load` instead. */
void hot_table_add(struct hot_table *table, enum hot_measure measure, const struct key *key,
                   struct hot_load load, struct hot_load first_load);

/* Multiplies every load by `factor`, and frees the entries that have all but faded. */
void hot_table_fade(struct hot_table *table, float factor);

static inline struct hot_load hot_load_scaled(struct hot_load load, float factor)
{
    return (struct hot_load){{load.of[HOT_REQUESTS] * factor, load.of[HOT_BYTES] * factor}};
}

static inline struct key hot_table_key(const struct hot_table *table, unsigned index)
{
    const struct hot_entry *entry = &table->entries[index];
    return (struct key){entry->key, table->hashes[index], entry->key_len};
}
