#include "core/logs/segment.h"

#include "core/base/arithmetic.h"

static void reset(struct logs *logs)
{
    for (unsigned log = 0; log < LOG_COUNT; log++) {
        TAILQ_INIT(&logs->queues[log]);
        logs->open[log] = logs->packing_into[log] = nullptr;
        counter_set(&logs->weight[log], 0);
    }
    TAILQ_INIT(&logs->unprobed);
    counter_set(&logs->unprobed_count, 0);
    logs->packing_from = nullptr;
    counter_set(&logs->packed.plain_bytes, 0);
    counter_set(&logs->packed.packed_bytes, 0);
    for (unsigned slot = 0; slot < DICTIONARY_SLOTS; slot++) {
        counter_set(&logs->packed.records[slot], 0);
    }
    logs->items = 0;
    memset(logs->bins, 0, sizeof logs->bins);
    atomic_store_explicit(&logs->bins_in_use, 0, memory_order_relaxed);
    logs->expiry_due = NO_EXPIRY_DUE;
}

void logs_init(struct logs *logs, struct pool *pool, struct heap *heap)
{
    logs->pool = pool;
    logs->heap = heap;
    logs->descriptors = (struct segment *)heap->descriptors.base;
    logs->base = heap->memory.base;
    logs->shift = heap->unit_shift;
    TAILQ_INIT(&logs->flushed);
    reset(logs);
}

static void move_to_bin(struct logs *logs, struct segment *segment, unsigned bin)
{
    uint32_t in_use = atomic_load_explicit(&logs->bins_in_use, memory_order_relaxed);
    if (segment->bin) {
        LIST_REMOVE(segment, in_bin);
        in_use &= ~((uint32_t)LIST_EMPTY(&logs->bins[segment->bin]) << segment->bin);
    }
    if (bin) {
        LIST_INSERT_HEAD(&logs->bins[bin], segment, in_bin);
        in_use |= 1U << bin;
    }
    segment->bin = bin;
    atomic_store_explicit(&logs->bins_in_use, in_use, memory_order_relaxed);
}

void logs_rebin(struct logs *logs, struct segment *segment)
{
    move_to_bin(logs, segment, segment_due_bin(logs, segment));
}

static void mark_unprobed(struct logs *logs, struct segment *segment)
{
    atomic_store_explicit(&segment->stage, SEGMENT_UNPROBED, memory_order_relaxed);
    counter_add(&logs->unprobed_count, 1);
}

void logs_note_probed(struct logs *logs, struct segment *segment)
{
    if (segment_stage(segment) == SEGMENT_UNPROBED) {
        atomic_store_explicit(&segment->stage, SEGMENT_PROBED, memory_order_relaxed);
        TAILQ_REMOVE(&logs->unprobed, segment, in_unprobed);
        counter_add(&logs->unprobed_count, -1);
    }
}

void logs_close_segment(struct logs *logs, enum log_id log)
{
    struct segment *segment = logs->open[log];
    if (segment) {
        logs->open[log] = nullptr;
        segment->closed = logs->admitted;
        logs_rebin(logs, segment);
        mark_unprobed(logs, segment);
        TAILQ_INSERT_TAIL(&logs->unprobed, segment, in_unprobed);
        if (log == LOG_OUTBOUND) {
            logs_note_probed(logs, segment);
        }
    }
}

void logs_probe_all_again(struct logs *logs)
{
    logs->packing_from = nullptr;
    for (unsigned log = 0; log < LOG_COUNT; log++) {
        logs->packing_into[log] = nullptr;
        logs_close_segment(logs, log);
        struct segment *segment;
        TAILQ_FOREACH(segment, &logs->queues[log], in_log)
        {
            if (segment_stage(segment) == SEGMENT_PROBED) {
                mark_unprobed(logs, segment);
                TAILQ_INSERT_HEAD(&logs->unprobed, segment, in_unprobed);
            }
        }
    }
}

/* It is in no queue yet. */
static struct segment *take_segment(struct logs *logs, enum log_id log, int64_t opened,
                                    enum pool_priority priority)
{
    void *bytes = pool_take(logs->pool, logs->heap, segment_size(logs), USE_SEGMENTS, priority);
    if (!bytes) {
        return nullptr;
    }
    struct segment *segment = segment_of(logs, bytes);
    *segment = (struct segment){
        .expiry_due = NO_EXPIRY_DUE,
        .log = log,
        .serial = ++logs->last_serial,
        .bytes = bytes,
        .opened = opened,
        .retired = {.heap = logs->heap, .start = bytes, .size = segment_size(logs)},
    };
    return segment;
}

bool logs_open_segment(struct logs *logs, enum log_id log, enum pool_priority priority)
{
    struct segment *segment = take_segment(logs, log, logs->admitted, priority);
    if (segment) {
        logs_close_segment(logs, log);
        TAILQ_INSERT_TAIL(&logs->queues[log], segment, in_log);
        logs->open[log] = segment;
    }
    return segment;
}

struct segment *logs_space_for_packed(struct logs *logs, uint32_t size)
{
    struct segment *from = logs->packing_from;
    struct segment *into = logs->packing_into[from->log];
    if (!into || into->end + size > segment_size(logs)) {
        into = take_segment(logs, from->log, from->opened, PRIORITY_UPKEEP);
        if (!into) {
            return nullptr;
        }
        atomic_init(&into->stage, SEGMENT_PROBED);
        TAILQ_INSERT_BEFORE(from, into, in_log);
        logs->packing_into[from->log] = into;
    }
    into->closed = larger(into->closed, from->closed);
    return into;
}

struct segment *logs_emptiest(const struct logs *logs)
{
    return LIST_FIRST(&logs->bins[logs_emptiest_bin(logs)]);
}

int64_t logs_lap(const struct logs *logs, enum log_id log)
{
    const struct segment *oldest = TAILQ_FIRST(&logs->queues[log]);
    if (!oldest) {
        return -1;
    }
    /* A segment of records that point to blobs can span much time, so interpolate. */
    int64_t closed = oldest == logs->open[log] ? logs->admitted : oldest->closed;
    int64_t consumed = (closed - oldest->opened) / larger(oldest->end, 1) * oldest->start;
    return logs->admitted - oldest->opened - consumed;
}

void logs_release(struct logs *logs, struct segment *segment)
{
    move_to_bin(logs, segment, 0);
    TAILQ_REMOVE(&logs->queues[segment->log], segment, in_log);
    logs_note_probed(logs, segment);
    struct segment **roles[] = {&logs->open[segment->log], &logs->packing_into[segment->log],
                                &logs->packing_from};
    for (size_t i = 0; i < sizeof roles / sizeof *roles; i++) {
        *roles[i] = *roles[i] == segment ? nullptr : *roles[i];
    }
    pool_retire(logs->pool, &segment->retired, USE_SEGMENTS);
}

void logs_flush(struct logs *logs)
{
    for (unsigned log = 0; log < LOG_COUNT; log++) {
        TAILQ_CONCAT(&logs->flushed, &logs->queues[log], in_log);
    }
    reset(logs);
}

void logs_release_flushed(struct logs *logs)
{
    struct segment *segment = TAILQ_FIRST(&logs->flushed);
    TAILQ_REMOVE(&logs->flushed, segment, in_log);
    pool_retire(logs->pool, &segment->retired, USE_SEGMENTS);
}
