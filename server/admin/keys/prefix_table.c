#include "server/admin/keys/prefix_table.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* A row lies within this many slots of its hash. Slots never empty, so a gap ends a search. */
    NEIGHBOURHOOD = 32
};

bool prefix_of(struct span key, char delimiter, struct span *prefix)
{
    const char *end = memchr(key.bytes, delimiter, key.len);
    *prefix = (struct span){key.bytes, end ? end - key.bytes : 0};
    return end != nullptr;
}

static struct prefix_row *fill_slot(struct prefix_table *table, struct prefix_row **slot,
                                    uint64_t hash, struct span name, uint64_t *displaced)
{
    struct prefix_row *row = malloc(sizeof *row + name.len);
    if (!row) {
        return nullptr;
    }
    *row = (struct prefix_row){.hash = hash, .len = name.len};
    memcpy(row->name, name.bytes, name.len);
    table->row_bytes += sizeof *row + row->len;
    if (*slot) {
        prefix_counts_add(displaced, (*slot)->counts);
        table->row_bytes -= sizeof *row + (*slot)->len;
        free(*slot);
    }
    *slot = row;
    return row;
}

struct prefix_row *prefix_table_row(struct prefix_table *table, const struct cache_thread *hasher,
                                    struct span name, uint64_t displaced[PREFIX_COUNTS])
{
    uint64_t hash = cache_hash(hasher, name.bytes, name.len);
    struct prefix_row **lightest = &table->slots[hash % PREFIX_SLOTS];
    for (unsigned i = 0; i < NEIGHBOURHOOD; i++) {
        struct prefix_row **slot = &table->slots[(hash + i) % PREFIX_SLOTS];
        struct prefix_row *row = *slot;
        if (!row) {
            return fill_slot(table, slot, hash, name, displaced);
        }
        if (row->hash == hash && row->len == name.len &&
            memcmp(row->name, name.bytes, name.len) == 0) {
            return row;
        }
        if (row->counts[0] < (*lightest)->counts[0]) {
            lightest = slot;
        }
    }
    return displaced ? fill_slot(table, lightest, hash, name, displaced) : nullptr;
}

static int heavier_first(const void *left, const void *right)
{
    uint64_t a = (*(struct prefix_row *const *)left)->counts[0];
    uint64_t b = (*(struct prefix_row *const *)right)->counts[0];
    return (a < b) - (a > b);
}

unsigned prefix_table_sort(struct prefix_table *table)
{
    unsigned count = 0;
    for (unsigned i = 0; i < PREFIX_SLOTS; i++) {
        struct prefix_row *row = table->slots[i];
        if (row) {
            table->slots[i] = nullptr;
            table->slots[count++] = row;
        }
    }
    qsort(table->slots, count, sizeof table->slots / PREFIX_SLOTS, heavier_first);
    return count;
}

void prefix_table_clear(struct prefix_table *table)
{
    for (unsigned i = 0; i < PREFIX_SLOTS; i++) {
        free(table->slots[i]);
    }
    *table = (struct prefix_table){};
}
