/*
 * A reserved range of addresses, handed out in runs of equal units.
 *
 * A free run is warm (resident, so reuse costs no page fault) or cold (given back to the kernel).
 * Knowing which is what lets the pool bound RSS exactly. The pool's lock guards every heap.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    HUGE_PAGE = 2 << 20,
    HEAP_BINS = 256
};

enum run_state {
    RUN_WARM,
    RUN_COLD,
    RUN_TAKEN
};

struct heap {
    char *base;
    struct run *runs; /* by unit; valid at the first and last unit of each run */
    unsigned unit_shift;
    uint32_t units;
    uint32_t frontier;                   /* units from here on were never used */
    size_t free_bytes[RUN_TAKEN];        /* by state */
    uint32_t bins[RUN_TAKEN][HEAP_BINS]; /* free runs by state and length; 0 ends a list */
};

/* Zeroed addresses that take no memory until touched. NULL on failure. */
void *address_space_reserve(size_t size);
void address_space_release(void *start, size_t size);
/* Frees the memory behind whole pages and keeps their addresses. */
void address_space_discard(void *start, size_t size);

bool heap_init(struct heap *heap, size_t size, unsigned unit_shift);
void heap_destroy(struct heap *heap);

/* Sizes are multiples of the unit. NULL if no run in that state is long enough. */
void *heap_take(struct heap *heap, size_t size, enum run_state state);
void heap_give(struct heap *heap, void *start, size_t size);
/* Turns one warm run, or `size` bytes of it, cold. Returns the bytes released. */
size_t heap_trim(struct heap *heap, size_t size);

/* False if the heap is too small or too sparse for a huge page. */
bool heap_has_huge(const struct heap *heap);
/* Takes an aligned HUGE_PAGE of cold memory. */
void *heap_take_huge(struct heap *heap);
/* Makes that memory resident, as one page if the kernel agrees. Needs no lock. */
void heap_fault_huge(void *start);
