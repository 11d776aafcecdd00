/*
 * Rewrites closed segments with their values packed. The new segment takes the old one's place in
 * its log, so the order of eviction stays as it was.
 *
 * A slice holds the partition to choose some records, returns it to encode them, and takes it again
 * to move them. It keeps its views meanwhile, so a record that is still alive is still the same.
 */
#include "core/compression/state.h"
#include "core/engine/batch.h"
#include "core/engine/cleaner.h"
#include "core/kernel_clock.h"

enum {
    SHORT_PERCENT = 80, /* of the limit, in live data: what is promised to stay in any case */
    FRESH_SHARE = 128,  /* of the segments, the newest one in this many are left plain */
    FRESH_SECONDS = 2,  /* and so is a record in an older one, for this long */
    HOT_SHARE = 128,    /* of the bytes, the most that are left plain for being hot */
    HOT_CREDIT_MAX = 64 * 1024,

    RECORDS_PROBED = 32,
    WORTHWHILE_SHARE = 16,    /* of a segment: copying the rest costs less than packing this */
    WORTH_TRAINING_SHARE = 8, /* random values never seem to reach this */
    PROBES_PER_SLICE = 8,
    /* With no dictionary, probes wait until there are so many, and a wake-up is worth its cost. */
    PROBES_GATHERED = 16,
};

struct slice {
    const struct dictionary *dictionary; /* may be nullptr */
    unsigned doomed;
    struct segment *segment;
    uint32_t end;
    unsigned count;
    struct change {
        const struct record *record;
        struct item_part value; /* its bytes are nullptr if the record is to stay as it is */
        bool is_packed;
    } changes[BATCH_RECORDS];
};

static bool is_memory_short(const struct cache *cache)
{
    int64_t plenty =
        cache_room(cache).limit / 100 * SHORT_PERCENT - counter_read(&cache->kept_for_training);
    return counter_read(&cache->pool.limit) - counter_read(&cache->pool.room) > plenty &&
           cleaner_live_bytes(cache) > plenty;
}

static int64_t fresh_segments(const struct logs *logs)
{
    return larger((logs_whole_weight(logs) >> logs->shift) / FRESH_SHARE, 1);
}

static unsigned doomed_slot(const struct cache *cache)
{
    return atomic_load_explicit(&cache->compression->doomed, memory_order_relaxed);
}

bool packer_is_wanted(const struct cache *cache)
{
    return doomed_slot(cache) != NO_SLOT || is_memory_short(cache);
}

bool packer_is_due(const struct cache *cache, const struct partition *partition)
{
    const struct compression *compression = cache->compression;
    bool has_use = curator_current(cache) ||
                   atomic_load_explicit(&compression->wants_training, memory_order_relaxed);
    int64_t waiting =
        counter_read(&partition->logs.unprobed_count) - fresh_segments(&partition->logs);
    return waiting >= (has_use ? 1 : PROBES_GATHERED) && is_memory_short(cache);
}

/* ---- Choosing a segment ---- */

static bool is_doomed(const struct record *record, unsigned doomed)
{
    return record_is_packed(record) && packed_slot(record_field(record).bytes) == doomed;
}

static bool holds_doomed(const struct segment *segment, unsigned doomed)
{
    for (uint32_t offset = segment->start; doomed != NO_SLOT && offset < segment->end;) {
        const struct record *record = segment_next(segment, &offset);
        if (!record_dead(record) && is_doomed(record, doomed)) {
            return true;
        }
    }
    return false;
}

/* Estimates, from the first few, how many bytes of live values might shrink. */
static int64_t probe(const struct segment *segment)
{
    int64_t promising = 0;
    uint32_t offset = segment->start;
    for (unsigned live = 0; live < RECORDS_PROBED && offset < segment->end;) {
        const struct record *record = segment_next(segment, &offset);
        if (!record_dead(record)) {
            live++;
            struct item_part value = record_field(record);
            promising += record_is_plain(record) && value_may_shrink(value) ? value.len : 0;
        }
    }
    return promising * (segment->end - segment->start) / larger(offset - segment->start, 1);
}

/* The oldest is the coldest. But once the cache evicts, the oldest would soon be gone. */
static struct segment *next_to_probe(const struct cache *cache, struct logs *logs)
{
    int64_t fresh = fresh_segments(logs);
    if (counter_read(&logs->unprobed_count) <= fresh) {
        return nullptr;
    }
    if (counter_read(&cache->pool.room) > 2 * cleaner_goal(cache)) {
        return TAILQ_FIRST(&logs->unprobed);
    }
    struct segment *segment = TAILQ_LAST(&logs->unprobed, segment_queue);
    while (fresh-- > 0) {
        segment = TAILQ_PREV(segment, segment_queue, in_unprobed);
    }
    return segment;
}

/* With no dictionary. True if the segment should wait for one. */
static bool ask_for_dictionary(struct compression *compression, int64_t promising)
{
    if (counter_read(&compression->offered) < counter_read(&compression->first_training_at)) {
        atomic_fetch_add_explicit(&compression->offered, promising, memory_order_relaxed);
        return false;
    }
    atomic_store_explicit(&compression->wants_training, true, memory_order_relaxed);
    return true;
}

/* False if there is none to look at. Otherwise it may have set `logs->packing_from`. */
static bool choose_segment(const struct cache *cache, struct logs *logs, const struct slice *slice)
{
    struct segment *segment = next_to_probe(cache, logs);
    if (!segment) {
        return false;
    }
    int64_t promising = probe(segment);
    if (!slice->dictionary && promising >= segment_size(logs) / WORTH_TRAINING_SHARE &&
        slice->doomed == NO_SLOT && ask_for_dictionary(cache->compression, promising)) {
        return false;
    }
    logs_note_probed(logs, segment);
    if ((slice->dictionary && promising >= segment_size(logs) / WORTHWHILE_SHARE) ||
        holds_doomed(segment, slice->doomed)) {
        logs->packing_from = segment;
    }
    return true;
}

/* ---- Choosing records ---- */

static bool stays_plain(struct packing *packing, const struct record *record, cache_time now)
{
    uint32_t usage = record_usage(record);
    int64_t size = record_size(record);
    packing->hot_debt = larger(packing->hot_debt - size / HOT_SHARE - 1, 0);
    if (now - usage_last_access(usage, now) >= FRESH_SECONDS) {
        return false;
    }
    bool is_hot = usage_hits(usage) == USAGE_HITS_MAX && packing->hot_debt < HOT_CREDIT_MAX;
    packing->hot_debt += is_hot ? size : 0;
    return is_hot || record_shape(record) & SHAPE_YOUNG;
}

static void choose_records(const struct cache_thread *thread, struct partition *partition,
                           struct slice *slice)
{
    struct segment *segment = slice->segment = partition->logs.packing_from;
    slice->end = segment->start;
    for (uint32_t live = 0, bytes = 0;
         slice->end < segment->end && live < BATCH_RECORDS && bytes < SLICE_BYTES;) {
        const struct record *record = segment_next(segment, &slice->end);
        if (record_dead(record)) {
            continue;
        }
        live++;
        if (is_doomed(record, slice->doomed) ||
            (slice->dictionary && record_is_plain(record) &&
             !stays_plain(&partition->packing, record, thread->now))) {
            slice->changes[slice->count++] = (struct change){.record = record};
            bytes += record_value_len(record);
        }
    }
}

/* False if there is nothing to do. `slice->segment` is nullptr if it did nothing but probe. */
static bool choose(struct cache_thread *thread, struct partition *partition, struct slice *slice)
{
    struct cache *cache = thread->cache;
    struct logs *logs = &partition->logs;
    /* Pairs with doom_least_used(). */
    unsigned dooms = atomic_load_explicit(&cache->compression->dooms, memory_order_acquire);
    slice->doomed = doomed_slot(cache);
    if (partition->packing.dooms != dooms) {
        partition->packing.dooms = dooms;
        logs_probe_all_again(logs);
    }
    bool worked = false;
    for (unsigned i = 0; i < PROBES_PER_SLICE && !logs->packing_from; i++) {
        if (!packer_is_wanted(cache) || !choose_segment(cache, logs, slice)) {
            return worked;
        }
        worked = true;
    }
    if (logs->packing_from) {
        choose_records(thread, partition, slice);
    }
    return true;
}

/* ---- Encoding, without the partition ---- */

static void encode(struct cache_thread *thread, struct workbench *workbench, struct slice *slice)
{
    int64_t offered = 0;
    int64_t kept = 0;
    char *out = workbench ? workbench->values : nullptr;
    for (struct change *change = slice->changes; change < slice->changes + slice->count; change++) {
        bool was_packed = record_is_packed(change->record);
        struct item_part value = {was_packed
                                      ? compression_unpack(thread, record_field(change->record))
                                      : record_field(change->record).bytes,
                                  record_value_len(change->record)};
        bool is_tried = slice->dictionary && value_may_shrink(value);
        uint32_t len =
            is_tried ? encoder_pack(workbench->encoder, slice->dictionary, value, out) : 0;
        change->is_packed = len > 0;
        if (change->is_packed || was_packed) {
            change->value =
                change->is_packed
                    ? (struct item_part){out, len}
                    : (struct item_part){memcpy(out, value.bytes, value.len), value.len};
            out += change->value.len;
        }
        if (is_tried && !was_packed) {
            offered += value.len;
            kept += change->is_packed ? len : value.len;
        }
    }
    struct compression *compression = thread->cache->compression;
    atomic_fetch_add_explicit(&compression->offered, offered, memory_order_relaxed);
    atomic_fetch_add_explicit(&compression->kept, kept, memory_order_relaxed);
}

/* ---- Moving ---- */

/* False if there is nowhere to put it. */
static bool move(struct cache_thread *thread, struct partition *partition,
                 struct batch_entry *entry, const struct change *change)
{
    struct record *old = entry->record;
    struct form form = {record_usage(old), record_field(old)};
    if (change && change->value.bytes) {
        form.field = change->value;
        form.usage = change->is_packed ? form.usage | USAGE_INDIRECT : form.usage & ~USAGE_INDIRECT;
    }
    struct segment *to = logs_space_for_packed(&partition->logs, form_size(old, form));
    if (to) {
        index_seek(&partition->index, entry->hash, old, &entry->probe);
        partition_reform(thread, partition, old, &entry->probe, form, to);
    }
    return to;
}

/* Meanwhile the cleaner may have consumed some, and a writer may have put another in a hole. */
static bool move_all(struct cache_thread *thread, struct partition *partition,
                     const struct slice *slice)
{
    struct segment *segment = slice->segment;
    struct batch batch;
    batch.count = 0;
    uint32_t offset = segment->start;
    while (offset < slice->end && batch.count < BATCH_RECORDS) {
        struct record *record = segment_next(segment, &offset);
        if (!record_dead(record)) {
            batch_add(&batch, &partition->index, record);
        }
    }
    const struct change *change = slice->changes;
    const struct change *end = change + slice->count;
    for (struct batch_entry *entry = batch.entries; entry < batch.entries + batch.count; entry++) {
        while (change < end && change->record < entry->record) {
            change++;
        }
        if (!move(thread, partition, entry,
                  change < end && change->record == entry->record ? change : nullptr)) {
            partition_consume(partition, segment, (char *)entry->record - segment->bytes);
            return false;
        }
    }
    partition_consume(partition, segment, offset);
    return true;
}

/* ---- A slice ---- */

static struct workbench *take_workbench(const struct cache_thread *thread)
{
    struct tools *tools =
        atomic_load_explicit(&thread->cache->compression->tools, memory_order_relaxed);
    for (unsigned i = 0; i < tools->workbench_count; i++) {
        struct workbench *workbench =
            &tools->workbenches[(thread->id + i) % tools->workbench_count];
        /* Pairs with its return, below. */
        if (!atomic_exchange_explicit(&workbench->taken, true, memory_order_acquire)) {
            return workbench;
        }
    }
    return nullptr;
}

static bool pack(struct cache_thread *thread, struct partition *partition, struct slice *slice)
{
    struct workbench *workbench = slice->count > 0 ? take_workbench(thread) : nullptr;
    if (slice->count > 0 && !workbench) {
        return false;
    }
    encode(thread, workbench, slice);
    bool worked = true;
    if (partition_take(thread, partition)) {
        worked =
            partition->logs.packing_from != slice->segment || move_all(thread, partition, slice);
        partition_return(partition);
    }
    if (workbench) {
        atomic_store_explicit(&workbench->taken, false, memory_order_release);
    }
    return worked;
}

bool packer_step(struct cache_thread *thread, struct partition *partition)
{
    atomic_bool *taken = &partition->packing.taken;
    if (!partition_allows(thread, partition) ||
        atomic_exchange_explicit(taken, true, memory_order_relaxed)) {
        return false;
    }
    thread_end_views(thread);
    struct slice slice = {.dictionary = curator_current(thread->cache)};
    bool worked = partition_take(thread, partition);
    if (worked) {
        worked = choose(thread, partition, &slice);
        partition_return(partition);
    }
    if (slice.segment) {
        int64_t start = time_ns(CLOCK_THREAD_CPUTIME_ID);
        worked = pack(thread, partition, &slice);
        counter_add(&compression_thread_of(thread)->encoding_ns,
                    time_ns(CLOCK_THREAD_CPUTIME_ID) - start);
    }
    atomic_store_explicit(taken, false, memory_order_relaxed);
    return worked;
}
