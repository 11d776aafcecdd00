/*
 * A reserved range of addresses, handed out in runs of equal units.
 *
 * A free run is warm (resident, so reuse costs no page fault) or cold (given back to the kernel).
 * Knowing which is what lets the pool bound RSS exactly. Cold runs are whole pages, so where a unit
 * is less than a page, the ends of a warm run cannot turn cold: those are its slivers. The pool's
 * lock guards every heap.
 */
#pragma once

#include <stdint.h>

#include "core/memory/region.h"

enum {
    HEAP_BINS = 256
};

enum run_state {
    RUN_WARM,
    RUN_COLD,
    RUN_TAKEN
};

struct heap {
    struct region memory;
    struct region runs;        /* by unit; valid at the first and last unit of each run */
    struct region descriptors; /* by unit, for the heap's user */
    size_t descriptor_size;
    unsigned unit_shift;
    uint32_t page_units; /* at least 1 */
    uint32_t units;
    uint32_t frontier;                   /* units from here on were never used */
    size_t free_bytes[RUN_TAKEN];        /* by state */
    size_t sliver_bytes;                 /* of the warm ones */
    uint32_t bins[RUN_TAKEN][HEAP_BINS]; /* free runs by state and length; 0 ends a list */
};

bool heap_init(struct heap *heap, size_t size, unsigned unit_shift, size_t descriptor_size);
void heap_destroy(struct heap *heap);

static inline size_t heap_round(const struct heap *heap, size_t size)
{
    size_t unit = (size_t)1 << heap->unit_shift;
    return (size + unit - 1) & -unit;
}

static inline size_t heap_trimmable_bytes(const struct heap *heap)
{
    return heap->free_bytes[RUN_WARM] - heap->sliver_bytes;
}

/* Sizes are multiples of the unit. nullptr if no warm run is long enough. */
void *heap_take_warm(struct heap *heap, size_t size);
/* Up to a page more turns warm. nullptr if the kernel will commit no more. */
void *heap_take_cold(struct heap *heap, size_t size);
void heap_give(struct heap *heap, void *start, size_t size);

/* Pages on their way from warm to cold. Until then they are taken, with some around them. */
struct heap_trim {
    void *start;
    size_t bytes;
    uint32_t first_taken;
    uint32_t units_taken;
};

/* Chooses the pages of one warm run, or about `size` bytes of them. If any, the other two follow.
 */
struct heap_trim heap_begin_trim(struct heap *heap, size_t size);
/* The slow step, and the one that needs no lock. */
void heap_discard(const struct heap *heap, const struct heap_trim *trim);
void heap_end_trim(struct heap *heap, const struct heap_trim *trim);

/* False if the heap is too small or too sparse to be worth a huge page. */
bool heap_suits_huge(const struct heap *heap);
/* Takes an aligned HUGE_PAGE of cold memory, or returns nullptr. */
void *heap_take_huge(struct heap *heap);
