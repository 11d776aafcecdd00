#include "core/engine/partition.h"

#include "core/engine/sweep.h"

static void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

bool partition_take_contended(struct partition *partition)
{
    enum {
        SPINS = 80
    };
    for (unsigned i = 0; i < SPINS; i++) {
        cpu_relax();
        /* Pairs with partition_return(). */
        if (!atomic_load_explicit(&partition->held, memory_order_relaxed) &&
            !atomic_exchange_explicit(&partition->held, true, memory_order_acquire)) {
            return true;
        }
    }
    return false;
}

static void note_flushed(struct partition *partition)
{
    bool remains = partition->index.dropped || !TAILQ_EMPTY(&partition->logs.flushed);
    atomic_store_explicit(&partition->has_flushed, remains, memory_order_relaxed);
}

void partition_apply_flush(const struct cache *cache, struct partition *partition)
{
    uint32_t generation = atomic_load_explicit(&cache->flush, memory_order_relaxed);
    index_drop(&partition->index);
    logs_flush(&partition->logs);
    holes_forget(&partition->holes, 0, UINT32_MAX);
    partition->cleaning.segment = nullptr;
    partition->sweep = (struct sweep){};
    note_flushed(partition);
    /* Pairs with partition_is_flushed(): who sees the generation sees the index gone. */
    atomic_store_explicit(&partition->generation, generation, memory_order_release);
}

static void count_departure(struct cache_thread *thread, const struct item *item, uint32_t usage,
                            enum departure why)
{
    struct class_tally *class = &thread->tally.classes[item->class_id];
    bool unfetched = !(item->marks & ITEM_FETCHED);
    if (why == DEPART_EXPIRED) {
        counter_add(&class->events[EVENT_INDEX(reclaimed)], 1);
        counter_add(&class->events[EVENT_INDEX(expired_unfetched)], unfetched);
    } else if (why == DEPART_EVICTED) {
        counter_add(&class->events[EVENT_INDEX(evicted)], 1);
        counter_add(&class->events[EVENT_INDEX(evicted_nonzero)], item->expiry != EXPIRY_NEVER);
        counter_add(&class->events[EVENT_INDEX(evicted_unfetched)], unfetched);
        counter_add(&class->events[EVENT_INDEX(evicted_active)], !unfetched && !usage_idle(usage));
        counter_set(&class->last_eviction,
                    (int64_t)((uint64_t)thread->now << 32 | (thread->now - item->last_access)));

        const struct cache_config *config = &thread->cache->config;
        if (config->evicted && thread->id < config->threads) {
            config->evicted(config->context, thread->id, item);
        }
    }
}

void partition_count_place(struct cache *cache, const struct record *record, int sign)
{
    uint64_t place = record_place(record);
    if (!place) {
        return;
    }
    disk_count_item(cache->disk, place, record_key_len(record), sign);
    if (place_value_len(place) >= CACHE_BLOB_MIN) {
        pool_keep_for_reads(&cache->pool, place_value_len(place) + READ_BUFFER_EXCESS);
    }
}

void partition_remove(struct cache_thread *thread, struct partition *partition,
                      struct record *record, uint64_t hash, const struct probe *at,
                      enum departure why)
{
    struct item item;
    thread_view(thread, record, &item);
    table_remove(at, hash);
    logs_kill(&partition->logs, record);
    partition_count_needs(thread->cache, partition, record, -1);
    partition->logs.items--;
    tally_item(thread, &item, record_size(record), -1);
    count_departure(thread, &item, record_usage(record), why);
    struct blob *blob = record_blob(record);
    if (blob) {
        blob_unstore(blob);
    }
}

static void tally_record(struct cache_thread *thread, const struct record *record, int sign)
{
    struct item item;
    thread_view(thread, record, &item);
    tally_item(thread, &item, record_size(record), sign);
}

void partition_reform(struct cache_thread *thread, struct partition *partition,
                      struct record *record, const struct probe *at, struct form form,
                      struct segment *to)
{
    struct logs *logs = &partition->logs;
    uint32_t size = form_size(record, form);
    struct record *copy = logs_append(logs, to, size, 0, record_expiry(record));
    record_copy_as(copy, record, form.usage,
                   shape_with_field_len(record_shape(record), form.field.len), form.field.bytes);
    counter_add(&logs->weight[to->log], record_weight(copy));
    tally_record(thread, record, -1);
    tally_record(thread, copy, 1);
    struct blob *old_blob = record_blob(record);
    struct blob *blob = record_blob(copy);
    if (blob && blob != old_blob) {
        blob_store(blob);
    }
    partition_count_needs(thread->cache, partition, copy, 1);
    probe_set_reference(at, index_reference(&partition->index, copy));
    partition_count_needs(thread->cache, partition, record, -1);
    logs_kill(logs, record);
    if (old_blob && blob != old_blob) {
        blob_unstore(old_blob);
    }
}

bool partition_move(struct cache_thread *thread, struct partition *partition, struct record *record,
                    const struct probe *at, struct form form, enum log_id log)
{
    struct logs *logs = &partition->logs;
    bool is_growth = form_size(record, form) > record_size(record);
    if (!logs_ensure_space(logs, log, form_size(record, form),
                           is_growth ? PRIORITY_CLIENT : PRIORITY_CLEANER)) {
        return false;
    }
    /* It is no longer in a hole, so its place in the log tells its age. */
    atomic_store_explicit(&record->shape, record_shape(record) & ~SHAPE_YOUNG,
                          memory_order_relaxed);
    partition_reform(thread, partition, record, at, form, logs->open[log]);
    return true;
}

void partition_release_segment(struct partition *partition, struct segment *segment)
{
    if (partition->cleaning.segment == segment) {
        partition->cleaning.segment = nullptr;
    }
    if (partition->sweep.segment == segment) {
        sweep_next_segment(partition);
    }
    holes_forget(&partition->holes, index_reference(&partition->index, segment_record(segment, 0)),
                 segment_size(&partition->logs) / RECORD_ALIGN);
    logs_release(&partition->logs, segment);
}

bool partition_consume(struct partition *partition, struct segment *segment, uint32_t offset)
{
    segment->holes -= offset - segment->start;
    segment->start = offset;
    bool is_empty = segment->start == segment->end;
    if (is_empty) {
        partition_release_segment(partition, segment);
    } else {
        logs_rebin(&partition->logs, segment);
    }
    return is_empty;
}

static void discard_records(struct cache_thread *thread, struct segment *segment)
{
    enum {
        EFFORT = 128,
        BLOB_EFFORT = 8
    };
    for (int effort = EFFORT; effort > 0 && segment->start < segment->end; effort--) {
        const struct record *record = segment_record(segment, segment->start);
        segment->start += record_size(record);
        if (!record_dead(record)) {
            struct item item;
            thread_view(thread, record, &item);
            tally_item(thread, &item, record_size(record), -1);
            count_departure(thread, &item, record_usage(record), DEPART_EXPIRED);
            partition_count_place(thread->cache, record, -1);
            struct blob *blob = record_blob(record);
            if (blob) {
                blob_unstore(blob);
                effort -= BLOB_EFFORT;
            }
        }
    }
}

void partition_discard_flushed(struct cache_thread *thread, struct partition *partition)
{
    struct segment *segment = TAILQ_FIRST(&partition->logs.flushed);
    if (partition->index.dropped) {
        index_dismantle(&partition->index);
    }
    if (segment) {
        discard_records(thread, segment);
        if (segment->start == segment->end) {
            logs_release_flushed(&partition->logs);
        }
    }
    note_flushed(partition);
}
