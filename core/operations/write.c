/* Transactions, and the blobs that they store. */
#include "core/base/arithmetic.h"
#include "core/compression/compression.h"
#include "core/engine/cleaner.h"
#include "core/engine/partition.h"
#include "core/engine/room.h"

/* Counts a refusal in the class of the item that was refused. */
static enum cache_status count_refusal(struct cache_thread *thread, enum cache_status status,
                                       size_t key_len, uint32_t len, uint32_t client_flags)
{
    if (status == CACHE_NO_MEMORY) {
        const struct classes *classes = &thread->cache->classes;
        uint8_t id = class_of(classes, nominal_size_of(classes, key_len, len, client_flags));
        counter_add(&thread->tally.classes[id].events[EVENT_INDEX(outofmemory)], 1);
    }
    return status;
}

#if RINGCACHE_TEST_HOOKS
void cache_fail_allocations(struct cache *cache, unsigned count)
{
    atomic_store_explicit(&cache->failing_allocations, count, memory_order_relaxed);
}
#endif

static bool failure_is_injected(struct cache *cache)
{
    unsigned left = RINGCACHE_TEST_HOOKS
                        ? atomic_load_explicit(&cache->failing_allocations, memory_order_relaxed)
                        : 0;
    while (left &&
           !atomic_compare_exchange_weak_explicit(&cache->failing_allocations, &left, left - 1,
                                                  memory_order_relaxed, memory_order_relaxed)) {
    }
    return left;
}

enum cache_status cache_blob_create(struct cache_thread *thread, uint32_t len, struct blob **blob)
{
    enum cache_status status = CACHE_NO_MEMORY;
    if (!failure_is_injected(thread->cache)) {
        room_make(thread, blob_size_for(&thread->cache->pool, len));
        status = room_take_blob(thread, len, 0, blob);
    }
    return count_refusal(thread, status, 0, len, 0);
}

/* ---- Transactions ---- */

/* An overwrite would otherwise wait for each of these in turn. */
static void prefetch_overwrite(const struct partition *partition, const struct record *old)
{
    __builtin_prefetch(segment_of(&partition->logs, old), 1);
    const struct hole *hole = holes_find(&partition->holes, record_size(old));
    if (hole) {
        const struct record *place = index_record(&partition->index, hole->reference);
        __builtin_prefetch(segment_of(&partition->logs, place), 1);
    }
}

enum cache_status cache_begin(struct cache_thread *thread, const struct key *key,
                              const struct item **current)
{
    struct partition *partition = partition_of(thread->cache, key->hash);
    if (!partition_take(thread, partition)) {
        return room_retry(thread);
    }
    if (cleaner_is_needed(thread->cache) || cleaner_has_easy_work(partition)) {
        cleaner_keep_pace(thread, partition);
    }
    thread_end_views(thread);

    struct transaction *transaction = &thread->transaction;
    struct record *record = index_find(&partition->index, key, &transaction->probe);
    if (record && has_expired(record_expiry(record), thread->now)) {
        counter_add(&thread->tally.get_expired, 1);
        partition_remove(thread, partition, record, key->hash, &transaction->probe, DEPART_EXPIRED);
        record = nullptr;
    }
    transaction->partition = partition;
    transaction->key = key;
    transaction->record = record;
    if (record) {
        prefetch_overwrite(partition, record);
        thread_view(thread, record, &transaction->view);
    }
    *current = record ? &transaction->view : nullptr;
    return CACHE_OK;
}

void cache_end(struct cache_thread *thread)
{
    partition_return(thread->transaction.partition);
}

void cache_remove(struct cache_thread *thread)
{
    struct transaction *transaction = &thread->transaction;
    partition_remove(thread, transaction->partition, transaction->record, transaction->key->hash,
                     &transaction->probe, DEPART_DELETED);
    transaction->record = nullptr;
}

void cache_set_expiry(struct cache_thread *thread, cache_time expiry)
{
    struct transaction *transaction = &thread->transaction;
    struct logs *logs = &transaction->partition->logs;
    atomic_store_explicit(&transaction->record->expiry, expiry, memory_order_relaxed);
    logs_note_expiry(logs, segment_of(logs, transaction->record), expiry);
    transaction->view.expiry = expiry;
}

void cache_mark_won(struct cache_thread *thread)
{
    record_mark(thread->transaction.record, SHAPE_WON);
    thread->transaction.view.marks |= ITEM_WON;
}

void cache_count_access(struct cache_thread *thread)
{
    record_count_access(thread->transaction.record, thread->now);
    thread->transaction.view.marks |= ITEM_FETCHED;
    thread->transaction.view.last_access = thread->now;
}

static void copy_parts(char *to, const struct item_part parts[2])
{
    if (parts[0].len) {
        memcpy(to, parts[0].bytes, parts[0].len);
    }
    if (parts[1].len) {
        memcpy(to + parts[0].len, parts[1].bytes, parts[1].len);
    }
}

static struct placement place(struct cache_thread *thread, const struct item_draft *draft)
{
    const struct transaction *transaction = &thread->transaction;
    if (draft->place) {
        return (struct placement){.log = LOG_ON_DISK};
    }
    if (transaction->record) {
        return (struct placement){.log = LOG_BLIND,
                                  .hits = usage_hits(record_usage(transaction->record))};
    }
    struct partition *partition = transaction->partition;
    struct placement placement =
        policy_place(&partition->policy, &partition->misses, transaction->key->hash);
    placement.log = draft->is_claim ? LOG_BLIND : placement.log;
    return placement;
}

/* What a record holds in place of the draft's value, or 0. */
static uint64_t link_of(const struct item_draft *draft)
{
    return draft->place | (uintptr_t)draft->blob;
}

/* The header's words for a draft whose value is small, in a blob or on disk. */
struct header {
    uint32_t usage;
    uint32_t shape;
};

static struct header header_for(const struct cache_thread *thread, const struct item_draft *draft,
                                unsigned hits)
{
    uint32_t value_len =
        link_of(draft) ? sizeof(uint64_t) : draft->parts[0].len + draft->parts[1].len;
    return (struct header){
        .usage = usage_with(thread->now << USAGE_TIME_SHIFT, hits, 0) |
                 (draft->marks & ITEM_FETCHED ? USAGE_FETCHED : 0) |
                 (draft->client_flags ? USAGE_HAS_FLAGS : 0) |
                 (link_of(draft) || draft->is_packed ? USAGE_INDIRECT : 0),
        .shape = thread->transaction.key->len | value_len << SHAPE_FIELD_SHIFT |
                 (draft->marks & ITEM_STALE ? SHAPE_STALE : 0) |
                 (draft->marks & ITEM_WON ? SHAPE_WON : 0),
    };
}

static void write_record(struct record *record, struct header header, const struct key *key,
                         const struct item_draft *draft, uint64_t cas)
{
    uint32_t *extension = record->extensions;
    if (header.usage & USAGE_HAS_FLAGS) {
        *extension++ = draft->client_flags;
    }
    if (header.usage & USAGE_WIDE_CAS) {
        *extension++ = cas >> 32;
    } else {
        header.shape |= (uint32_t)(cas >> 32) << SHAPE_CAS_SHIFT;
    }
    atomic_init(&record->usage, header.usage);
    atomic_init(&record->expiry, draft->expiry);
    atomic_init(&record->shape, header.shape);
    record->cas_low = (uint32_t)cas;

    char *value = mempcpy(extension, key->bytes, key->len);
    uint64_t link = link_of(draft);
    if (link) {
        memcpy(value, &link, sizeof link);
    } else {
        copy_parts(value, draft->parts);
    }
}

/* Threads report in batches, so that they do not all write one more cache line. */
static void count_toward_stays(struct cache_thread *thread, int64_t weight)
{
    struct cache *cache = thread->cache;
    const struct pool *pool = &cache->pool;
    thread->uncounted_writes += weight;
    if (thread->uncounted_writes >= counter_read(&pool->limit) >> 12) {
        stay_count_writes(&cache->stay, thread->uncounted_writes, stay_outlook_of(cache));
        thread->uncounted_writes = 0;
        compression_note_writes(thread, thread->transaction.partition);
    }
}

/* Tokens are drawn even if clients are to see none, since they tell a record's age. */
static uint64_t token_for(struct cache_thread *thread, const struct item_draft *draft,
                          struct header *header)
{
    struct cache *cache = thread->cache;
    uint64_t cas = draft->cas;
    if (!cas) {
        cas = atomic_fetch_add_explicit(&cache->last_cas, 1, memory_order_relaxed) + 1;
    } else if (!thread->transaction.partition->policy.loading) {
        header->usage |= USAGE_WIDE_CAS;
        header->shape |= stay_stamp(&cache->stay) << SHAPE_CAS_SHIFT;
    }
    header->usage |= cas >> NARROW_CAS_BITS ? USAGE_WIDE_CAS : 0;
    return cas;
}

/* Makes `record` the key's item, in place of any current one. */
static void install(struct cache_thread *thread, struct record *record, uint32_t size,
                    struct blob *blob)
{
    struct transaction *transaction = &thread->transaction;
    struct partition *partition = transaction->partition;
    struct record *old = transaction->record;
    struct blob *old_blob = old ? record_blob(old) : nullptr;
    uint32_t reference = index_reference(&partition->index, record);

    if (blob && blob != old_blob) {
        blob_store(blob);
    }
    partition_count_needs(thread->cache, partition, record, 1);
    if (old) {
        struct hole hole = {index_reference(&partition->index, old), record_size(old)};
        probe_set_reference(&transaction->probe, reference);
        logs_kill(&partition->logs, old);
        partition_count_needs(thread->cache, partition, old, -1);
        holes_add(&partition->holes, &thread->cache->pool.epochs, hole);
        tally_item(thread, &transaction->view, hole.size, -1);
    } else {
        table_insert(&transaction->probe, transaction->key->hash, reference);
        partition->logs.admitted += record_plain_weight(record);
        partition->logs.items++;
    }
    if (old_blob && blob != old_blob) {
        blob_supersede(old_blob, thread->id);
    }
    transaction->record = record;
    thread_view(thread, record, &transaction->view);
    tally_item(thread, &transaction->view, size, 1);
    counter_add(&thread->tally.total_items, 1);
    counter_add(&thread->tally.bytes_appended, size);
}

/* Returns nullptr if no hole fits. */
static struct record *reuse_hole(struct partition *partition, uint32_t size, int64_t weight,
                                 cache_time expiry)
{
    struct hole *hole = holes_find(&partition->holes, size);
    if (!hole) {
        return nullptr;
    }
    hole->size = 0;
    struct record *record = index_record(&partition->index, hole->reference);
    struct segment *segment = segment_of(&partition->logs, record);
    if (record < segment_record(segment, segment->start) || segment->log >= LOG_OUTBOUND) {
        return nullptr; /* the cleaner has passed it, or the policy would never see it there */
    }
    logs_count_hole(&partition->logs, segment, -(int32_t)size, -weight);
    logs_note_expiry(&partition->logs, segment, expiry);
    return record;
}

/* Enough for a counter to gain digits, or for an item to gain flags. */
static bool is_growth(const struct transaction *transaction, int64_t weight)
{
    const struct record *old = transaction->record;
    const int64_t counter_len_max = 20;
    const int64_t extensions_max = 2 * sizeof(uint32_t);
    return !old || weight > record_plain_weight(old) + extensions_max +
                                larger(counter_len_max - transaction->view.value_len, 0);
}

static enum cache_status make_space(struct cache_thread *thread, const struct item_draft *draft,
                                    enum log_id log, uint32_t size)
{
    struct transaction *transaction = &thread->transaction;
    struct partition *partition = transaction->partition;
    int64_t own = draft->blob && !draft->blob->was_stored ? blob_size(draft->blob) : 0;
    if (!thread->cache->config.evict && is_growth(transaction, size + own)) {
        enum cache_status status = room_allow_growth(thread, own);
        if (status != CACHE_OK) {
            return status;
        }
    }
    bool placed =
        logs_ensure_space(&partition->logs, log, size, PRIORITY_CLIENT) &&
        (transaction->record ||
         index_prepare_insert(&partition->index, transaction->key->hash, &transaction->probe));
    return placed ? CACHE_OK
                  : room_refuse(thread, segment_size(&partition->logs), own + draft->held);
}

static enum cache_status store(struct cache_thread *thread, const struct item_draft *draft)
{
    struct transaction *transaction = &thread->transaction;
    struct partition *partition = transaction->partition;
    struct logs *logs = &partition->logs;
    struct placement placement = place(thread, draft);
    struct header header = header_for(thread, draft, placement.hits);

    /* The token is drawn only once nothing can fail, so allow for a wide one. */
    uint32_t size = record_size_of(header.usage | USAGE_WIDE_CAS, header.shape);
    enum cache_status status = make_space(thread, draft, placement.log, size);
    if (status != CACHE_OK) {
        if (placement.is_fill) {
            misses_add(&partition->misses, transaction->key->hash); /* for the next attempt */
        }
        return status;
    }
    int64_t blob_weight = draft->blob ? blob_size(draft->blob) : 0;
    count_toward_stays(thread, record_size_of(header.usage, header.shape) + blob_weight);
    uint64_t cas = token_for(thread, draft, &header);
    size = record_size_of(header.usage, header.shape);

    int64_t weight = size + blob_weight;
    struct record *record =
        transaction->record ? reuse_hole(partition, size, weight, draft->expiry) : nullptr;
    if (record) {
        header.shape |= SHAPE_YOUNG;
    } else {
        record = logs_append(logs, logs->open[placement.log], size, weight, draft->expiry);
    }
    write_record(record, header, transaction->key, draft, cas);
    install(thread, record, size, draft->blob);
    counter_add(&thread->tally.ghost_hits, placement.remembered);
    return CACHE_OK;
}

/* Stores a value that needs a blob of its own and does not have one yet. */
static enum cache_status store_in_new_blob(struct cache_thread *thread, struct item_draft draft,
                                           uint32_t len)
{
    if (draft.blob) {
        draft.parts[0] = (struct item_part){draft.blob->bytes, len};
        draft.parts[1].len = 0;
    }
    enum cache_status status = room_take_blob(thread, len, draft.held, &draft.blob);
    if (status == CACHE_OK) {
        copy_parts(draft.blob->bytes, draft.parts);
        status = store(thread, &draft);
        blob_release(draft.blob);
    }
    return status;
}

enum cache_status cache_put(struct cache_thread *thread, const struct item_draft *draft,
                            const struct item **stored)
{
    struct transaction *transaction = &thread->transaction;
    const struct blob *blob = draft->blob;
    uint32_t len = blob ? blob->len : draft->parts[0].len + draft->parts[1].len;
    *stored = &transaction->view;

    /* A blob belongs to one item, though that item may be stored again with it. */
    bool needs_blob = blob ? blob->was_stored &&
                                 !(transaction->record && record_blob(transaction->record) == blob)
                           : len >= CACHE_BLOB_MIN && !draft->place;
    enum cache_status status = failure_is_injected(thread->cache) ? CACHE_NO_MEMORY
                               : needs_blob ? store_in_new_blob(thread, *draft, len)
                                            : store(thread, draft);
    return count_refusal(thread, status, transaction->key->len, len, draft->client_flags);
}
