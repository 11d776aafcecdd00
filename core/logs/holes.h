/*
 * Lets a new version of an item take the place of a recently replaced record of the same size.
 *
 * Appending every overwrite would touch ever more memory and leave the cleaner to copy all that
 * lies between the holes. Most overwrites keep their size, so they can reuse each other's holes:
 *
 *   replaced ──► limbo, until no reader can see it ──► shelf, by size ──► reused
 *
 * Both are small, and a hole that drops out of either is simply left to the cleaner. Only the
 * partition's holder may call.
 */
#pragma once

#include "core/logs/record.h"
#include "core/memory/epoch.h"

/* A reference, as in the index, and the record's size. A size of 0 means none. */
struct hole {
    uint32_t reference;
    uint32_t size;
};

enum {
    SHELF_ROW_BITS = 6,
    SHELF_ROW_LEN = CACHE_LINE / sizeof(struct hole),
};

struct holes {
    unsigned next; /* limbo is a ring of two halves: one fills while the other waits */
    unsigned half;
    bool draining; /* the half that is being filled again is out of every reader's sight */
    uint64_t waits_for[2];
    struct hole *limbo;
    struct hole (*shelf)[SHELF_ROW_LEN];
};

bool holes_init(struct holes *holes, unsigned threads);
void holes_destroy(struct holes *holes);

/* For a record that has just left the index. */
void holes_add(struct holes *holes, struct epochs *epochs, struct hole hole);

/* Forgets the holes whose references lie in [first, first + count). */
void holes_forget(struct holes *holes, uint32_t first, uint32_t count);

static inline struct hole *shelf_row(const struct holes *holes, uint32_t size)
{
    return holes->shelf[size / RECORD_ALIGN % (1 << SHELF_ROW_BITS)];
}

/* nullptr if there is no hole of this size. Setting its size to 0 takes it. */
static inline struct hole *holes_find(const struct holes *holes, uint32_t size)
{
    struct hole *row = shelf_row(holes, size);
    for (unsigned i = 0; i < SHELF_ROW_LEN; i++) {
        if (row[i].size == size) {
            return &row[i];
        }
    }
    return nullptr;
}
