#include "core/memory/region.h"

#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "core/cache.h"

enum {
    COMMIT_STEP = 256 * 1024,
};

static atomic_bool locks_commits;

void cache_lock_commits(void)
{
    atomic_store_explicit(&locks_commits, true, memory_order_relaxed);
}

size_t page_size(void)
{
    return sysconf(_SC_PAGESIZE);
}

bool region_reserve(struct region *region, size_t size)
{
    size = roundup(size, HUGE_PAGE);
    char *start = mmap(nullptr, size + HUGE_PAGE, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) {
        return false;
    }
    size_t lead = -(uintptr_t)start % HUGE_PAGE;
    munmap(start, lead);
    munmap(start + lead + size, HUGE_PAGE - lead);
    /* Left to itself, khugepaged would fill the holes that discarding makes. */
    madvise(start + lead, size, MADV_NOHUGEPAGE);
    *region = (struct region){.base = start + lead, .size = size};
    return true;
}

void region_release(struct region *region)
{
    if (region->base) {
        munmap(region->base, region->size);
    }
}

bool region_commit(struct region *region, size_t size)
{
    if (size <= region->committed) {
        return true;
    }
    char *start = region->base + region->committed;
    size_t len = roundup(size, COMMIT_STEP) - region->committed;
    if (mprotect(start, len, PROT_READ | PROT_WRITE) != 0) {
        return false;
    }
    if (atomic_load_explicit(&locks_commits, memory_order_relaxed)) {
        mlock2(start, len, MLOCK_ONFAULT);
    }
    region->committed += len;
    return true;
}

void pages_discard(void *start, size_t size)
{
    size_t lead = -(uintptr_t)start % page_size();
    if (size < lead + page_size()) {
        return;
    }
    start = (char *)start + lead;
    size = (size - lead) & -page_size();
    /* MADV_DONTNEED refuses memory that is locked, as it is under -k. */
    if (madvise(start, size, MADV_DONTNEED) != 0) {
        munlock(start, size);
        madvise(start, size, MADV_DONTNEED);
        mlock2(start, size, MLOCK_ONFAULT);
    }
}

void pages_fault_huge(void *start)
{
    /* The page stays huge after the advice is withdrawn, and the mapping merges into one again. */
    madvise(start, HUGE_PAGE, MADV_HUGEPAGE);
    *(volatile char *)start = 0;
    madvise(start, HUGE_PAGE, MADV_NOHUGEPAGE);
}
