/*
 * A partition's logs: queues of fixed-size segments, in which records are appended at one end and
 * cleaned at the other. Only the partition's holder may call.
 */
#pragma once

#include <sys/queue.h>

#include "core/base/arithmetic.h"
#include "core/logs/record.h"

enum log_id {
    LOG_FILLED, /* new items that a miss asked for */
    LOG_BLIND,  /* new items that nobody has asked for yet */
    LOG_MAIN,   /* items that earned their place */
    /* The policy knows only those above. For the rest, see engine/overflow.h. */
    LOG_OUTBOUND, /* items whose values wait to be written to disk; its records stay in place */
    LOG_COLD,     /* victims that are too small for that */
    LOG_ON_DISK,  /* what stays in RAM of a disk item */
    LOG_COUNT,
    LOG_NONE = LOG_COUNT,
};

enum {
    HOLE_BINS = 32,
    APPEND_AHEAD = 512, /* bytes of a log that are prefetched */
};
#define NO_EXPIRY_DUE UINT32_MAX

/* On its way to the packer. */
enum segment_stage {
    SEGMENT_OPEN,
    SEGMENT_UNPROBED,
    SEGMENT_PROBED,
};

/* Descriptors lie in an array beside the heap, so that a record's address leads to its own. */
struct segment {
    uint32_t start; /* the cleaner has consumed all before this offset */
    uint32_t end;
    uint32_t holes;        /* bytes of dead records from `start` on */
    cache_time expiry_due; /* no record expires earlier */
    uint8_t log;
    uint8_t bin;           /* holes, in 32nds of a segment; 0 while it is open */
    _Atomic uint8_t stage; /* any thread that sees one of its records may read this */
    uint32_t claimed;      /* if it is outbound: writers have taken all before this offset */
    uint32_t serial;       /* tells it from earlier segments at the same address */
    char *bytes;
    int64_t opened; /* in bytes admitted */
    int64_t closed;
    TAILQ_ENTRY(segment) in_log;
    TAILQ_ENTRY(segment) in_unprobed;
    LIST_ENTRY(segment) in_bin;
    struct retired retired;
};
TAILQ_HEAD(segment_queue, segment);

/* Of live packed records. Any thread may read these. */
struct packed_totals {
    counter plain_bytes;
    counter packed_bytes;
    counter records[DICTIONARY_SLOTS];
};

struct logs {
    /* What each write touches comes first. */
    int64_t admitted; /* bytes ever stored under new keys: the time that eviction uses */
    int64_t items;
    counter weight[LOG_COUNT]; /* of live items, blobs included */
    struct segment *open[LOG_COUNT];

    struct pool *pool;
    struct heap *heap;
    struct segment *descriptors;
    char *base;
    unsigned shift;
    uint32_t last_serial;
    cache_time expiry_due;
    _Atomic uint32_t bins_in_use; /* one bit for each; any thread may read it */
    struct segment_queue queues[LOG_COUNT];
    struct segment_queue flushed;
    LIST_HEAD(, segment) bins[HOLE_BINS];

    struct segment_queue unprobed; /* closed, and not yet considered for packing; oldest first */
    counter unprobed_count;
    struct segment *packing_from;
    struct segment *packing_into[LOG_COUNT];
    struct packed_totals packed;
};

void logs_init(struct logs *logs, struct pool *pool, struct heap *heap);

static inline uint32_t segment_size(const struct logs *logs)
{
    return 1U << logs->shift;
}

static inline struct segment *segment_of(const struct logs *logs, const struct record *record)
{
    return &logs->descriptors[((const char *)record - logs->base) >> logs->shift];
}

static inline struct record *segment_record(const struct segment *segment, uint32_t offset)
{
    return (struct record *)(segment->bytes + offset);
}

/* Of the policy's three logs. Any thread. */
static inline int64_t logs_weight(const struct logs *logs)
{
    return counter_read(&logs->weight[LOG_FILLED]) + counter_read(&logs->weight[LOG_BLIND]) +
           counter_read(&logs->weight[LOG_MAIN]);
}

static inline int64_t logs_whole_weight(const struct logs *logs)
{
    return logs_weight(logs) + counter_read(&logs->weight[LOG_OUTBOUND]) +
           counter_read(&logs->weight[LOG_COLD]) + counter_read(&logs->weight[LOG_ON_DISK]);
}

bool logs_open_segment(struct logs *logs, enum log_id log, enum pool_priority priority);
/* Nothing more is appended to the log's open segment, if it has one. */
void logs_close_segment(struct logs *logs, enum log_id log);

/* Makes sure that the open segment has room. False if the pool has no segment to give. */
static inline bool logs_ensure_space(struct logs *logs, enum log_id log, uint32_t size,
                                     enum pool_priority priority)
{
    const struct segment *open = logs->open[log];
    return (open && open->end + size <= segment_size(logs)) ||
           logs_open_segment(logs, log, priority);
}

static inline void logs_note_expiry(struct logs *logs, struct segment *segment, cache_time expiry)
{
    if (expiry != EXPIRY_NEVER && expiry < segment->expiry_due) {
        segment->expiry_due = expiry;
        logs->expiry_due = smaller(logs->expiry_due, expiry);
    }
}

static inline struct record *logs_append(struct logs *logs, struct segment *segment, uint32_t size,
                                         int64_t weight, cache_time expiry)
{
    struct record *record = segment_record(segment, segment->end);
    segment->end += size;
    /* Taking a partition waits for all earlier stores, so the next ones must not miss. */
    for (uint32_t at = 0; at < size && at < APPEND_AHEAD; at += CACHE_LINE) {
        __builtin_prefetch(segment->bytes + segment->end + APPEND_AHEAD - at, 1);
    }
    counter_add(&logs->weight[segment->log], weight);
    logs_note_expiry(logs, segment, expiry);
    return record;
}

void logs_rebin(struct logs *logs, struct segment *segment);

static inline unsigned segment_due_bin(const struct logs *logs, const struct segment *segment)
{
    unsigned bin = smaller((segment->holes * HOLE_BINS) >> logs->shift, HOLE_BINS - 1);
    return segment == logs->open[segment->log] || segment->log == LOG_OUTBOUND ? 0 : bin;
}

/* Notes that `size` bytes of the segment died, with their weight; or came alive, if negative. */
static inline void logs_count_hole(struct logs *logs, struct segment *segment, int32_t size,
                                   int64_t weight)
{
    counter_add(&logs->weight[segment->log], -weight);
    segment->holes += size;
    if (segment_due_bin(logs, segment) != segment->bin) {
        logs_rebin(logs, segment);
    }
}

/* Turns a live record into a hole. */
static inline void logs_kill(struct logs *logs, struct record *record)
{
    record_mark(record, SHAPE_DEAD);
    logs_count_hole(logs, segment_of(logs, record), record_size(record), record_weight(record));
}

/* Any thread. 0 if no segment has holes worth counting. */
static inline unsigned logs_emptiest_bin(const struct logs *logs)
{
    return log2_floor(atomic_load_explicit(&logs->bins_in_use, memory_order_relaxed) | 1);
}

/* A segment from the bin with the most holes. One must exist. */
struct segment *logs_emptiest(const struct logs *logs);
/* How long ago, in bytes admitted, the log's oldest record was appended; -1 if none. */
int64_t logs_lap(const struct logs *logs, enum log_id log);
/* Retires a segment that holds nothing live. */
void logs_release(struct logs *logs, struct segment *segment);

/* ---- Packing ---- */

/* Counts a record that has come, or with a `sign` of -1 gone, unless it was merely moved. */
static inline void logs_count_packed(struct logs *logs, const struct record *record, int sign)
{
    if (record_is_packed(record)) {
        struct item_part field = record_field(record);
        counter_add(&logs->packed.plain_bytes, sign * (int64_t)packed_plain_len(field.bytes));
        counter_add(&logs->packed.packed_bytes, sign * (int64_t)field.len);
        counter_add(&logs->packed.records[packed_slot(field.bytes)], sign);
    }
}

/* What the items would weigh if none were packed. */
static inline int64_t logs_plain_weight(const struct logs *logs)
{
    return logs_weight(logs) + counter_read(&logs->packed.plain_bytes) -
           counter_read(&logs->packed.packed_bytes);
}

static inline enum segment_stage segment_stage(const struct segment *segment)
{
    return atomic_load_explicit(&segment->stage, memory_order_relaxed);
}

void logs_note_probed(struct logs *logs, struct segment *segment);
void logs_probe_all_again(struct logs *logs);
/* A segment with room, near `packing_from` in its log. nullptr if the pool has none to give. */
struct segment *logs_space_for_packed(struct logs *logs, uint32_t size);

/* ---- Flushing ---- */

/* Moves every segment to `flushed` at once, from where they are released in order. */
void logs_flush(struct logs *logs);
void logs_release_flushed(struct logs *logs);
