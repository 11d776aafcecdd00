/*
 * A long range of addresses, of which only a front part is usable. The rest counts against no
 * limit on committed or locked memory, so reserving far more than is needed costs nothing.
 */
#pragma once

#include <stddef.h>

enum {
    HUGE_PAGE = 2 << 20
};

struct region {
    char *base; /* aligned to HUGE_PAGE */
    size_t size;
    size_t committed;
};

size_t page_size(void);

bool region_reserve(struct region *region, size_t size);
/* Also for one that is zeroed, or that could not be reserved. */
void region_release(struct region *region);
/* Makes the first `size` bytes usable. New ones are zeroed, and not resident until touched. */
bool region_commit(struct region *region, size_t size);

/* Frees the memory behind the whole pages in a range, which stay usable. */
void pages_discard(void *start, size_t size);
/* Makes an aligned HUGE_PAGE resident, as one page if the kernel agrees. */
void pages_fault_huge(void *start);
