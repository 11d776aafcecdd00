#include "core/engine/sweep.h"

#include "core/base/arithmetic.h"
#include "core/engine/batch.h"
#include "core/engine/partition.h"

enum {
    SLICE_EFFORT = 8192, /* in records looked at */
    REMOVAL_EFFORT = 3,
    /* Bounds the share of a core that passes take when every segment always has something due. */
    VAIN_CHECKS_PER_SECOND = 1 << 20,
};

static struct segment *first_segment_from(const struct logs *logs, unsigned log)
{
    while (log < LOG_COUNT && TAILQ_EMPTY(&logs->queues[log])) {
        log++;
    }
    return log < LOG_COUNT ? TAILQ_FIRST(&logs->queues[log]) : nullptr;
}

void sweep_next_segment(struct partition *partition)
{
    struct sweep *sweep = &partition->sweep;
    struct segment *next = TAILQ_NEXT(sweep->segment, in_log);
    sweep->segment = next ? next : first_segment_from(&partition->logs, sweep->segment->log + 1);
    sweep->offset = 0;
}

/* Removes a batch of expired records, and notes when the others are due. Returns the effort. */
static int sweep_records(struct cache_thread *thread, struct partition *partition)
{
    struct sweep *sweep = &partition->sweep;
    struct segment *segment = sweep->segment;
    struct batch batch;
    batch.count = 0;
    int checked = 0;

    sweep->offset = larger(sweep->offset, segment->start);
    for (; sweep->offset < segment->end && batch.count < BATCH_RECORDS && checked < 256;
         checked++) {
        struct record *record = segment_next(segment, &sweep->offset);
        if (record_dead(record)) {
            continue;
        }
        if (has_expired(record_expiry(record), thread->now)) {
            batch_add(&batch, &partition->index, record);
        } else {
            logs_note_expiry(&partition->logs, segment, record_expiry(record));
        }
    }
    for (struct batch_entry *entry = batch.entries; entry < batch.entries + batch.count; entry++) {
        index_seek(&partition->index, entry->hash, entry->record, &entry->probe);
        partition_remove(thread, partition, entry->record, entry->hash, &entry->probe,
                         DEPART_EXPIRED);
    }
    counter_add(&thread->tally.items_checked, checked);
    sweep->vain_checks += checked - (int)batch.count;
    return 1 + checked + REMOVAL_EFFORT * (int)batch.count;
}

static int sweep_step(struct cache_thread *thread, struct partition *partition)
{
    struct sweep *sweep = &partition->sweep;
    struct segment *segment = sweep->segment;
    if (sweep->offset == 0) {
        if (segment->expiry_due > thread->now) {
            partition->logs.expiry_due = smaller(partition->logs.expiry_due, segment->expiry_due);
            sweep_next_segment(partition);
            return REMOVAL_EFFORT;
        }
        segment->expiry_due = NO_EXPIRY_DUE;
    }
    int effort = sweep_records(thread, partition);
    if (segment->holes == segment->end - segment->start) {
        partition_release_segment(partition, segment);
    } else if (sweep->offset == segment->end) {
        sweep_next_segment(partition);
    }
    return effort;
}

bool sweep_slice(struct cache_thread *thread, struct partition *partition)
{
    struct sweep *sweep = &partition->sweep;
    struct logs *logs = &partition->logs;
    if (!sweep->segment) {
        if (thread->now < logs->expiry_due || thread->now < sweep->not_before) {
            return false;
        }
        /* The pass works it out anew. */
        logs->expiry_due = NO_EXPIRY_DUE;
        *sweep = (struct sweep){.segment = first_segment_from(logs, 0)};
    }
    for (int effort = SLICE_EFFORT; effort > 0 && sweep->segment;) {
        effort -= sweep_step(thread, partition);
    }
    const struct cache *cache = thread->cache;
    int64_t owned = larger(partition_count(cache) / cache->config.threads, 1);
    sweep->not_before = thread->now + sweep->vain_checks * owned / VAIN_CHECKS_PER_SECOND;
    return true;
}
