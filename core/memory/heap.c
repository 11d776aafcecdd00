#include "core/memory/heap.h"

#include <sanitizer/asan_interface.h>

#include "core/base/arithmetic.h"

struct run {
    uint32_t len;
    uint32_t prev;
    uint32_t next;
    enum run_state state;
};

static size_t bytes_in(const struct heap *heap, uint32_t units)
{
    return (size_t)units << heap->unit_shift;
}

static char *address_of(const struct heap *heap, uint32_t unit)
{
    return heap->memory.base + bytes_in(heap, unit);
}

static struct run *run_at(const struct heap *heap, uint32_t unit)
{
    return (struct run *)heap->runs.base + unit;
}

static uint32_t round_to_page(const struct heap *heap, uint32_t units)
{
    return (units + heap->page_units - 1) & -heap->page_units;
}

static bool advance_frontier(struct heap *heap, uint64_t frontier)
{
    if (frontier > heap->units || !region_commit(&heap->memory, bytes_in(heap, frontier)) ||
        !region_commit(&heap->runs, frontier * sizeof(struct run)) ||
        !region_commit(&heap->descriptors, frontier * heap->descriptor_size)) {
        return false;
    }
    heap->frontier = frontier;
    return true;
}

bool heap_init(struct heap *heap, size_t size, unsigned unit_shift, size_t descriptor_size)
{
    *heap = (struct heap){
        .descriptor_size = descriptor_size,
        .unit_shift = unit_shift,
        .page_units = larger(page_size() >> unit_shift, 1),
        .units = size >> unit_shift,
    };
    /* The first page stays unused, so that unit 0 can mean none. */
    return region_reserve(&heap->memory, size) &&
           region_reserve(&heap->runs, heap->units * sizeof(struct run)) &&
           (!descriptor_size ||
            region_reserve(&heap->descriptors, heap->units * descriptor_size)) &&
           advance_frontier(heap, heap->page_units);
}

void heap_destroy(struct heap *heap)
{
    ASAN_UNPOISON_MEMORY_REGION(heap->memory.base, heap->memory.committed);
    region_release(&heap->memory);
    region_release(&heap->runs);
    region_release(&heap->descriptors);
}

/* ---- Lists of free runs ---- */

/* Exact up to 16 units, then eight bins to a doubling. */
static unsigned bin_of(uint32_t len)
{
    unsigned shift = len < 16 ? 0 : log2_floor(len) - 3;
    return shift * 8 + (len >> shift);
}

/* A run this long holds a whole page wherever it lies. Shorter ones are all sliver. */
static uint32_t shortest_trimmable(const struct heap *heap)
{
    return heap->page_units == 1 ? 1 : 2 * heap->page_units;
}

static size_t slivers_of(const struct heap *heap, uint32_t first, struct run run)
{
    uint32_t ends =
        round_to_page(heap, first) - first + ((first + run.len) & (heap->page_units - 1));
    return run.state != RUN_WARM
               ? 0
               : bytes_in(heap, run.len < shortest_trimmable(heap) ? run.len : ends);
}

static void mark(struct heap *heap, uint32_t first, uint32_t len, enum run_state state)
{
    *run_at(heap, first) = *run_at(heap, first + len - 1) =
        (struct run){.len = len, .state = state};
}

static void list(struct heap *heap, uint32_t first, uint32_t len, enum run_state state)
{
    uint32_t *head = &heap->bins[state][bin_of(len)];
    mark(heap, first, len, state);
    run_at(heap, first)->next = *head;
    run_at(heap, *head)->prev = first;
    *head = first;
    heap->free_bytes[state] += bytes_in(heap, len);
    heap->sliver_bytes += slivers_of(heap, first, *run_at(heap, first));
}

static uint32_t unlist(struct heap *heap, uint32_t first)
{
    struct run run = *run_at(heap, first);
    *(run.prev ? &run_at(heap, run.prev)->next : &heap->bins[run.state][bin_of(run.len)]) =
        run.next;
    run_at(heap, run.next)->prev = run.prev;
    heap->free_bytes[run.state] -= bytes_in(heap, run.len);
    heap->sliver_bytes -= slivers_of(heap, first, run);
    return run.len;
}

/* Returns the first unit of the merged run. */
static uint32_t merge_and_list(struct heap *heap, uint32_t first, uint32_t len,
                               enum run_state state)
{
    if (first + len < heap->frontier && run_at(heap, first + len)->state == state) {
        len += unlist(heap, first + len);
    }
    if (first > heap->page_units && run_at(heap, first - 1)->state == state) {
        first -= run_at(heap, first - 1)->len;
        len += unlist(heap, first);
    }
    list(heap, first, len, state);
    return first;
}

static uint32_t find_fit(const struct heap *heap, uint32_t len, enum run_state state)
{
    enum {
        TRIES_PER_BIN = 8
    };
    if (heap->free_bytes[state] < bytes_in(heap, len)) {
        return 0;
    }
    for (unsigned bin = bin_of(len); bin < HEAP_BINS; bin++) {
        uint32_t first = heap->bins[state][bin];
        for (unsigned tries = 0; first && tries < TRIES_PER_BIN; tries++) {
            if (run_at(heap, first)->len >= len) {
                return first;
            }
            first = run_at(heap, first)->next;
        }
    }
    return 0;
}

/* Takes `len` units out of a free run, after its first `lead`. */
static void cut(struct heap *heap, uint32_t first, uint32_t lead, uint32_t len)
{
    enum run_state state = run_at(heap, first)->state;
    uint32_t rest = unlist(heap, first) - lead - len;
    if (lead) {
        list(heap, first, lead, state);
    }
    if (rest) {
        list(heap, first + lead + len, rest, state);
    }
}

/* ---- Taking and giving ---- */

static void *mark_taken(struct heap *heap, uint32_t first, uint32_t len)
{
    mark(heap, first, len, RUN_TAKEN);
    ASAN_UNPOISON_MEMORY_REGION(address_of(heap, first), bytes_in(heap, len));
    return address_of(heap, first);
}

void *heap_take_warm(struct heap *heap, size_t size)
{
    uint32_t len = size >> heap->unit_shift;
    uint32_t first = find_fit(heap, len, RUN_WARM);
    if (!first) {
        return nullptr;
    }
    cut(heap, first, 0, len);
    return mark_taken(heap, first, len);
}

void *heap_take_cold(struct heap *heap, size_t size)
{
    uint32_t len = size >> heap->unit_shift;
    uint32_t whole = round_to_page(heap, len);
    uint32_t first = find_fit(heap, whole, RUN_COLD);
    if (first) {
        cut(heap, first, 0, whole);
    } else if (advance_frontier(heap, (uint64_t)heap->frontier + whole)) {
        first = heap->frontier - whole;
    } else {
        return nullptr;
    }
    /* Starting in what the last one left over keeps a series of them free of slivers. */
    first = merge_and_list(heap, first, whole, RUN_WARM);
    cut(heap, first, 0, len);
    return mark_taken(heap, first, len);
}

void heap_give(struct heap *heap, void *start, size_t size)
{
    ASAN_POISON_MEMORY_REGION(start, size);
    merge_and_list(heap, ((char *)start - heap->memory.base) >> heap->unit_shift,
                   size >> heap->unit_shift, RUN_WARM);
}

/* ---- Trimming ---- */

struct heap_trim heap_begin_trim(struct heap *heap, size_t size)
{
    /* The shortest run is the least likely to be of use. */
    uint32_t run = find_fit(heap, shortest_trimmable(heap), RUN_WARM);
    if (!run) {
        return (struct heap_trim){};
    }
    uint32_t first = round_to_page(heap, run);
    uint32_t len = smaller((run + run_at(heap, run)->len - first) & -heap->page_units,
                           round_to_page(heap, heap_round(heap, size) >> heap->unit_shift));
    cut(heap, run, first - run, len);

    /* Enough cold units around them are taken too that whole pages of their entries can go. */
    uint32_t cold = merge_and_list(heap, first, len, RUN_COLD);
    int64_t margin = page_size() / sizeof(struct run);
    uint32_t from = larger(first - margin, cold);
    uint32_t to = smaller(first + len + margin, cold + run_at(heap, cold)->len);
    cut(heap, cold, from - cold, to - from);
    mark(heap, from, to - from, RUN_TAKEN);
    return (struct heap_trim){address_of(heap, first), bytes_in(heap, len), from, to - from};
}

void heap_discard(const struct heap *heap, const struct heap_trim *trim)
{
    pages_discard(trim->start, trim->bytes);
    /* Only a run's ends are ever read. */
    pages_discard(run_at(heap, trim->first_taken + 1),
                  larger((int64_t)trim->units_taken - 2, 0) * sizeof(struct run));
}

void heap_end_trim(struct heap *heap, const struct heap_trim *trim)
{
    merge_and_list(heap, trim->first_taken, trim->units_taken, RUN_COLD);
}

/* ---- Huge pages ---- */

bool heap_suits_huge(const struct heap *heap)
{
    return bytes_in(heap, heap->frontier) >= HUGE_PAGE * 7 / 8 &&
           heap->free_bytes[RUN_COLD] <= bytes_in(heap, heap->frontier) / 4;
}

void *heap_take_huge(struct heap *heap)
{
    uint32_t len = HUGE_PAGE >> heap->unit_shift;
    uint32_t gap_start = heap->frontier;
    uint32_t first = (gap_start + len - 1) & -len;
    if (!advance_frontier(heap, (uint64_t)first + len)) {
        return nullptr;
    }
    void *start = mark_taken(heap, first, len);
    if (first > gap_start) {
        merge_and_list(heap, gap_start, first - gap_start, RUN_COLD);
    }
    return start;
}
