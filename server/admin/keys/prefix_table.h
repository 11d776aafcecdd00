/* Counts by key prefix, in bounded memory. Start one zeroed; it belongs to one thread at a time. */
#pragma once

#include "core/cache.h"
#include "proto/request.h"

enum {
    PREFIX_SLOTS = 1024,
    PREFIX_COUNTS = 8,
};

struct prefix_row {
    uint64_t hash;
    uint64_t counts[PREFIX_COUNTS]; /* the user's; the first is the row's weight */
    uint8_t len;
    char name[];
};

struct prefix_table {
    struct prefix_row *slots[PREFIX_SLOTS];
    size_t row_bytes;
};

/* What comes before the first delimiter. False if there is none. */
bool prefix_of(struct span key, char delimiter, struct span *prefix);

/*
 * Finds or adds a row; nullptr if that fails. When there is no room and `displaced` is given, the
 * lightest row nearby makes way and its counts are added there.
 */
struct prefix_row *prefix_table_row(struct prefix_table *table, const struct cache_thread *hasher,
                                    struct span name, uint64_t displaced[PREFIX_COUNTS]);

/* Moves the rows to the front, heaviest first, and returns their number. It ends all lookups. */
unsigned prefix_table_sort(struct prefix_table *table);
void prefix_table_clear(struct prefix_table *table);

static inline void prefix_counts_add(uint64_t *sums, const uint64_t counts[PREFIX_COUNTS])
{
    for (unsigned i = 0; i < PREFIX_COUNTS; i++) {
        sums[i] += counts[i];
    }
}

static inline struct span prefix_name(const struct prefix_row *row)
{
    return (struct span){row->name, row->len};
}
