#include "core/heap.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include "core/counter.h"

struct run {
    uint32_t len;
    uint32_t prev;
    uint32_t next;
    enum run_state state;
};

void *address_space_reserve(size_t size)
{
    size_t padded = size + HUGE_PAGE;
    char *start = mmap(NULL, padded, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) {
        return NULL;
    }
    size_t lead = -(uintptr_t)start % HUGE_PAGE;
    munmap(start, lead);
    munmap(start + lead + size, HUGE_PAGE - lead);
    /* Left to itself, khugepaged would fill the holes that trimming makes. */
    madvise(start + lead, size, MADV_NOHUGEPAGE);
    return start + lead;
}

void address_space_release(void *start, size_t size)
{
    if (start) {
        munmap(start, size);
    }
}

void address_space_discard(void *start, size_t size)
{
    /* MADV_DONTNEED refuses memory that is locked, as it is under -k. */
    if (madvise(start, size, MADV_DONTNEED) != 0) {
        munlock(start, size);
        madvise(start, size, MADV_DONTNEED);
        mlock2(start, size, MLOCK_ONFAULT);
    }
}

static size_t bytes_in(const struct heap *heap, uint32_t units)
{
    return (size_t)units << heap->unit_shift;
}

bool heap_init(struct heap *heap, size_t size, unsigned unit_shift)
{
    *heap = (struct heap){.unit_shift = unit_shift, .units = size >> unit_shift, .frontier = 1};
    heap->base = address_space_reserve(size);
    heap->runs = address_space_reserve(heap->units * sizeof(struct run));
    return heap->base && heap->runs;
}

void heap_destroy(struct heap *heap)
{
    ASAN_UNPOISON_MEMORY_REGION(heap->base, heap->base ? bytes_in(heap, heap->frontier) : 0);
    address_space_release(heap->base, bytes_in(heap, heap->units));
    address_space_release(heap->runs, heap->units * sizeof(struct run));
}

/* Exact up to 16 units, then eight bins to a doubling. */
static unsigned bin_of(uint32_t len)
{
    unsigned shift = len < 16 ? 0 : log2_floor(len) - 3;
    return shift * 8 + (len >> shift);
}

static void mark(struct heap *heap, uint32_t first, uint32_t len, enum run_state state)
{
    heap->runs[first] = heap->runs[first + len - 1] = (struct run){.len = len, .state = state};
}

static void list(struct heap *heap, uint32_t first, uint32_t len, enum run_state state)
{
    uint32_t *head = &heap->bins[state][bin_of(len)];
    mark(heap, first, len, state);
    heap->runs[first].next = *head;
    heap->runs[*head].prev = first;
    *head = first;
    heap->free_bytes[state] += bytes_in(heap, len);
}

static uint32_t unlist(struct heap *heap, uint32_t first)
{
    struct run run = heap->runs[first];
    *(run.prev ? &heap->runs[run.prev].next : &heap->bins[run.state][bin_of(run.len)]) = run.next;
    heap->runs[run.next].prev = run.prev;
    heap->free_bytes[run.state] -= bytes_in(heap, run.len);
    return run.len;
}

static void merge_and_list(struct heap *heap, uint32_t first, uint32_t len, enum run_state state)
{
    if (first + len < heap->frontier && heap->runs[first + len].state == state) {
        len += unlist(heap, first + len);
    }
    if (first > 1 && heap->runs[first - 1].state == state) {
        first -= heap->runs[first - 1].len;
        len += unlist(heap, first);
    }
    list(heap, first, len, state);
}

static uint32_t find_fit(const struct heap *heap, uint32_t len, enum run_state state)
{
    enum {
        TRIES_PER_BIN = 8
    };
    for (unsigned bin = bin_of(len); bin < HEAP_BINS; bin++) {
        uint32_t first = heap->bins[state][bin];
        for (unsigned tries = 0; first && tries < TRIES_PER_BIN; tries++) {
            if (heap->runs[first].len >= len) {
                return first;
            }
            first = heap->runs[first].next;
        }
    }
    return 0;
}

static void *claim(struct heap *heap, uint32_t first, uint32_t len)
{
    char *start = heap->base + bytes_in(heap, first);
    mark(heap, first, len, RUN_TAKEN);
    ASAN_UNPOISON_MEMORY_REGION(start, bytes_in(heap, len));
    return start;
}

static void *cut(struct heap *heap, uint32_t first, uint32_t len)
{
    enum run_state state = heap->runs[first].state;
    uint32_t rest = unlist(heap, first) - len;
    if (rest) {
        list(heap, first + len, rest, state);
    }
    return claim(heap, first, len);
}

void *heap_take(struct heap *heap, size_t size, enum run_state state)
{
    uint32_t len = size >> heap->unit_shift;
    uint32_t first = heap->free_bytes[state] >= size ? find_fit(heap, len, state) : 0;
    if (first) {
        return cut(heap, first, len);
    }
    if (state == RUN_WARM || len > heap->units - heap->frontier) {
        return NULL;
    }
    heap->frontier += len;
    return claim(heap, heap->frontier - len, len);
}

void heap_give(struct heap *heap, void *start, size_t size)
{
    ASAN_POISON_MEMORY_REGION(start, size);
    merge_and_list(heap, ((char *)start - heap->base) >> heap->unit_shift, size >> heap->unit_shift,
                   RUN_WARM);
}

size_t heap_trim(struct heap *heap, size_t size)
{
    /* The shortest run is the least likely to be of use. */
    uint32_t first = find_fit(heap, 1, RUN_WARM);
    if (!first) {
        return 0;
    }
    uint32_t len = smaller(heap->runs[first].len, ((size - 1) >> heap->unit_shift) + 1);
    void *start = cut(heap, first, len);
    size = bytes_in(heap, len);
    address_space_discard(start, size);
    ASAN_POISON_MEMORY_REGION(start, size);
    merge_and_list(heap, first, len, RUN_COLD);
    return size;
}

bool heap_has_huge(const struct heap *heap)
{
    uint32_t len = HUGE_PAGE >> heap->unit_shift;
    return heap->frontier >= len * 7 / 8 && heap->frontier + 2 * len <= heap->units &&
           heap->free_bytes[RUN_COLD] <= bytes_in(heap, heap->frontier) / 4;
}

void *heap_take_huge(struct heap *heap)
{
    uint32_t len = HUGE_PAGE >> heap->unit_shift;
    uint32_t gap_start = heap->frontier;
    uint32_t first = (gap_start + len - 1) & -len;
    heap->frontier = first + len;
    void *start = claim(heap, first, len);
    if (first > gap_start) {
        merge_and_list(heap, gap_start, first - gap_start, RUN_COLD);
    }
    return start;
}

void heap_fault_huge(void *start)
{
    /* The page stays huge after the advice is withdrawn, and the mapping merges into one again. */
    madvise(start, HUGE_PAGE, MADV_HUGEPAGE);
    *(volatile char *)start = 0;
    madvise(start, HUGE_PAGE, MADV_NOHUGEPAGE);
}
