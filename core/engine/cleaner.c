#include "core/engine/cleaner.h"

#include "core/base/arithmetic.h"
#include "core/engine/batch.h"
#include "core/engine/partition.h"

enum {
    STEPS_PER_SLICE = 32,
    /* Above this share of the limit in live data, compaction copies too much for what it frees. */
    CROWDED_PERCENT = 88,
    WORTHWHILE_BIN_IF_CROWDED = HOLE_BINS / 2,
};

enum task {
    TASK_NONE,
    TASK_DISCARD,
    TASK_COMPACT,
    TASK_EVICT,
    TASK_EVICT_EARLY,    /* all that is left is still in its stay */
    TASK_EVICT_OUTBOUND, /* these three are in the order of their logs */
    TASK_EVICT_COLD,
    TASK_EVICT_ON_DISK,
    TASK_AWAIT_DISK,
};

struct plan {
    enum task task;
    struct partition *partition;
};

static unsigned emptiest_bin(const struct partition *partition)
{
    return logs_emptiest_bin(&partition->logs);
}

/* Whether the cleaner has lately been all round the blind log, and could evict none of it. */
static bool all_blind_items_stay(const struct cache *cache, const struct partition *partition)
{
    return counter_read(&partition->all_stay_in) == 1 + counter_read(&cache->stay.revision);
}

static int64_t evictable_weight(const struct cache *cache, const struct partition *partition)
{
    const struct logs *logs = &partition->logs;
    return logs_weight(logs) -
           (all_blind_items_stay(cache, partition) ? counter_read(&logs->weight[LOG_BLIND]) : 0);
}

/* Memory that compacting cannot free, items aside. */
static int64_t overhead(const struct cache *cache)
{
    const struct pool *pool = &cache->pool;
    return counter_read(&pool->limit) - counter_read(&pool->room) -
           counter_read(&pool->used[USE_SEGMENTS]) - counter_read(&pool->used[USE_BLOBS]);
}

int64_t cleaner_live_bytes(const struct cache *cache)
{
    int64_t live = overhead(cache);
    for (unsigned i = 0; i < partition_count(cache); i++) {
        live += logs_whole_weight(&cache->partitions[i].logs);
    }
    return live;
}

static struct plan plan_to_evict_from(const struct cache *cache, enum log_id log)
{
    struct partition *heaviest = cache->partitions;
    for (unsigned i = 1; i < partition_count(cache); i++) {
        if (counter_read(&cache->partitions[i].logs.weight[log]) >
            counter_read(&heaviest->logs.weight[log])) {
            heaviest = &cache->partitions[i];
        }
    }
    return (struct plan){TASK_EVICT_OUTBOUND + (log - LOG_OUTBOUND), heaviest};
}

/* Its task is TASK_EVICT if the policy is to choose. */
static struct plan plan_with_disk(const struct cache *cache)
{
    struct overflow_plan plan =
        overflow_plan(cache, cleaner_goal(cache) - counter_read(&cache->pool.room));
    switch (plan.step) {
    case OVERFLOW_JUDGE:
        return (struct plan){TASK_EVICT, nullptr};
    case OVERFLOW_AWAIT:
        return (struct plan){TASK_AWAIT_DISK, nullptr};
    case OVERFLOW_EVICT:
        return plan_to_evict_from(cache, plan.log);
    default:
        return (struct plan){TASK_NONE, nullptr};
    }
}

/*
 * Looks at all partitions, so that none evicts while another has memory to spare, and none shrinks
 * far below the rest. The one already held wins when it is nearly as good.
 */
static struct plan make_plan(const struct cache *cache, struct partition *held)
{
    struct partition *emptiest = cache->partitions;
    struct partition *heaviest = cache->partitions;
    struct partition *most_evictable = nullptr;
    int64_t most = 0;

    for (unsigned i = 0; i < partition_count(cache); i++) {
        struct partition *partition = &cache->partitions[i];
        if (partition_has_flushed(partition) || partition_is_flushed(cache, partition)) {
            return (struct plan){TASK_DISCARD,
                                 held && partition_has_flushed(held) ? held : partition};
        }
        emptiest = emptiest_bin(partition) > emptiest_bin(emptiest) ? partition : emptiest;
        heaviest =
            logs_weight(&partition->logs) > logs_weight(&heaviest->logs) ? partition : heaviest;
        int64_t evictable = evictable_weight(cache, partition);
        most_evictable = evictable > most ? partition : most_evictable;
        most = larger(most, evictable);
    }

    bool crowded =
        cache->config.evict &&
        cleaner_live_bytes(cache) > counter_read(&cache->pool.limit) / 100 * CROWDED_PERCENT;
    unsigned worthwhile = crowded ? WORTHWHILE_BIN_IF_CROWDED : 1;
    unsigned best = emptiest_bin(emptiest);
    if (best >= worthwhile) {
        bool here = held && emptiest_bin(held) >= larger(worthwhile, best * 3 / 4);
        return (struct plan){TASK_COMPACT, here ? held : emptiest};
    }
    struct plan plan = cache->disk
                           ? plan_with_disk(cache)
                           : (struct plan){cache->config.evict ? TASK_EVICT : TASK_NONE, nullptr};
    if (plan.task != TASK_EVICT) {
        return plan;
    }
    if (logs_weight(&heaviest->logs) == 0) {
        return (struct plan){TASK_NONE, nullptr};
    }
    if (!most_evictable) {
        return (struct plan){TASK_EVICT_EARLY, heaviest};
    }
    bool here = held && evictable_weight(cache, held) >= most - most / 16;
    return (struct plan){TASK_EVICT, here ? held : most_evictable};
}

static bool oldest_stays(const struct cache *cache, const struct logs *logs, enum log_id log)
{
    const struct segment *oldest = TAILQ_FIRST(&logs->queues[log]);
    return oldest && oldest->start < oldest->end &&
           stay_lasts(&cache->stay, segment_record(oldest, oldest->start));
}

static void choose_past_policy(const struct cache *cache, struct partition *partition,
                               enum log_id log)
{
    struct logs *logs = &partition->logs;
    if (log == LOG_COLD && counter_read(&logs->weight[LOG_ON_DISK]) > 0 &&
        oldest_stays(cache, logs, log)) {
        log = LOG_ON_DISK;
    }
    if (TAILQ_FIRST(&logs->queues[log]) == logs->open[log]) {
        logs_close_segment(logs, log);
    }
    partition->cleaning = (struct cleaning){
        .segment = TAILQ_FIRST(&logs->queues[log]),
        .evicting = true,
        .admission = log == LOG_COLD ? overflow_admission(cache) : ADMIT_NONE,
        .allowance = segment_size(logs),
    };
}

/* The plan was made without the partition, so it may no longer apply. */
static void choose_segment(struct cache *cache, struct partition *partition, enum task task)
{
    struct logs *logs = &partition->logs;
    if (task == TASK_EVICT_EARLY &&
        stay_give_way(&cache->stay, counter_read(&partition->all_stay_in) - 1,
                      stay_outlook_of(cache))) {
        task = TASK_EVICT;
    }
    bool early = task == TASK_EVICT_EARLY;
    bool skip_blind = !early && all_blind_items_stay(cache, partition);
    int64_t weight = logs_weight(logs) - (skip_blind ? counter_read(&logs->weight[LOG_BLIND]) : 0);
    if (task == TASK_COMPACT && emptiest_bin(partition) > 0) {
        partition->cleaning =
            (struct cleaning){.segment = logs_emptiest(logs), .allowance = INT64_MAX};
    } else if ((task == TASK_EVICT || early) && weight > 0) {
        enum log_id log = policy_choose_log(&partition->policy, logs, skip_blind);
        if (log == LOG_MAIN && TAILQ_FIRST(&logs->queues[log]) == logs->open[log]) {
            logs_close_segment(logs, log); /* or survivors would be judged again at once */
        }
        partition->cleaning = (struct cleaning){
            .segment = TAILQ_FIRST(&logs->queues[log]),
            .evicting = true,
            .ends_stays = early || partition->policy.loading,
            .admission = cache->disk ? overflow_admission(cache) : ADMIT_NONE,
            .allowance = segment_size(logs),
        };
    } else if (task >= TASK_EVICT_OUTBOUND && task <= TASK_EVICT_ON_DISK) {
        choose_past_policy(cache, partition, LOG_OUTBOUND + (task - TASK_EVICT_OUTBOUND));
    }
}

static void relocate(struct cache_thread *thread, struct partition *partition,
                     const struct batch_entry *entry, enum log_id log, uint32_t usage)
{
    struct record *old = entry->record;
    uint32_t size = record_size(old);
    struct record *copy = logs_append(&partition->logs, partition->logs.open[log], size,
                                      record_weight(old), record_expiry(old));
    /* Readers may be storing to the first word. */
    atomic_init(&copy->usage, usage);
    memcpy((char *)copy + sizeof copy->usage, (char *)old + sizeof old->usage,
           size - sizeof old->usage);
    atomic_init(&copy->shape, record_shape(old) & ~SHAPE_YOUNG);
    probe_set_reference(&entry->probe, index_reference(&partition->index, copy));
    logs_kill(&partition->logs, old);
    counter_add(&thread->tally.bytes_relocated, size);
    counter_add(&thread->tally.items_relocated, 1);
}

/* Evicting a value that is being sent would free nothing. */
static bool is_pinned(const struct record *record)
{
    return record_blob(record) && blob_pinned(record_blob(record));
}

/* Whether a record at the evicting end of the blind log must go round again. */
static bool must_stay(const struct cache *cache, struct partition *partition,
                      const struct record *record)
{
    struct logs *logs = &partition->logs;
    if (!is_pinned(record) &&
        (partition->cleaning.ends_stays || !stay_lasts(&cache->stay, record))) {
        partition->staying = 0;
        return false;
    }
    if (partition->cleaning.segment == logs->open[LOG_BLIND]) {
        logs_close_segment(logs, LOG_BLIND); /* or the cleaner would chase its own copies */
    }
    partition->staying += record_weight(record);
    if (partition->staying >= counter_read(&logs->weight[LOG_BLIND])) {
        partition->staying = 0;
        counter_set(&partition->all_stay_in, 1 + counter_read(&cache->stay.revision));
    }
    return true;
}

/* For a record at the evicting end of one of the policy's logs: the log that it goes to. */
static enum log_id judge(struct cache *cache, struct partition *partition,
                         const struct batch_entry *entry, uint32_t *usage)
{
    const struct record *record = entry->record;
    enum log_id log = partition->cleaning.segment->log;
    enum log_id victims = cache->disk && !partition->policy.loading
                              ? overflow_log_for(cache, record, partition->cleaning.admission)
                              : LOG_NONE;
    bool may_be_lost = victims == LOG_NONE || is_pinned(record) ||
                       (victims == LOG_OUTBOUND && !cache->overflow.outlasts_stay);
    if (log == LOG_BLIND && may_be_lost && must_stay(cache, partition, record)) {
        return LOG_BLIND;
    }
    if (policy_keeps(&partition->policy, log, entry->hash, record_weight(record), usage)) {
        return LOG_MAIN;
    }
    if (cache->disk) {
        overflow_note_victim(cache, record, victims);
    }
    *usage = usage_when_cold(*usage);
    return victims;
}

/* The same for the others. The outbound log is evicted from only while the disk is down. */
static enum log_id judge_past_policy(const struct cache *cache, const struct cleaning *cleaning,
                                     const struct record *record, uint32_t *usage)
{
    if (overflow_log_for(cache, record, cleaning->admission) == LOG_OUTBOUND) {
        return LOG_OUTBOUND; /* the settings have changed */
    }
    bool was_read = usage_idle(*usage) == 0;
    if (record_place(record)) {
        *usage = usage_with(*usage, usage_hits(*usage), 1);
        return was_read ? LOG_ON_DISK : LOG_NONE;
    }
    return stay_lasts(&cache->stay, record) ? LOG_BLIND : was_read ? LOG_MAIN : LOG_NONE;
}

/* When the kernel refuses the cleaner a segment, and none is about to be freed. */
static bool must_evict_to_go_on(const struct cache *cache)
{
    return cache->config.evict && counter_read(&cache->pool.used[USE_DENIED]) > 0 &&
           counter_read(&cache->pool.used[USE_RETIRED]) == 0;
}

/* Moves or removes one live record. False if it is to move and there is nowhere to put it. */
static bool move_or_remove(struct cache_thread *thread, struct partition *partition,
                           struct batch_entry *entry)
{
    struct cleaning *cleaning = &partition->cleaning;
    struct record *record = entry->record;
    enum log_id log = cleaning->segment->log;
    uint32_t usage = record_usage(record);

    index_seek(&partition->index, entry->hash, record, &entry->probe);
    if (has_expired(record_expiry(record), thread->now)) {
        partition_remove(thread, partition, record, entry->hash, &entry->probe, DEPART_EXPIRED);
        return true;
    }
    /*
     * A young record would have gone to the blind log, had there been no hole. A pinned one goes
     * there since that is the one log that the cleaner leaves alone once nothing in it can go.
     */
    if (record_shape(record) & SHAPE_YOUNG ||
        (cleaning->evicting && log != LOG_BLIND && is_pinned(record))) {
        log = LOG_BLIND;
    } else if (cleaning->evicting) {
        log = log < LOG_OUTBOUND ? judge(thread->cache, partition, entry, &usage)
                                 : judge_past_policy(thread->cache, cleaning, record, &usage);
    }
    if (log != LOG_NONE &&
        !logs_ensure_space(&partition->logs, log, record_size(record), PRIORITY_CLEANER)) {
        if (!must_evict_to_go_on(thread->cache)) {
            return false;
        }
        log = LOG_NONE;
    }
    if (log == LOG_NONE) {
        partition_remove(thread, partition, record, entry->hash, &entry->probe, DEPART_EVICTED);
        return true;
    }
    relocate(thread, partition, entry, log, usage);
    return true;
}

/* Consumes a batch of records from the start of the segment. False if it had to stop short. */
static bool clean_batch(struct cache_thread *thread, struct partition *partition)
{
    struct cleaning *cleaning = &partition->cleaning;
    struct segment *segment = cleaning->segment;
    struct batch batch;
    batch.count = 0;

    uint32_t offset =
        segment->holes == segment->end - segment->start ? segment->end : segment->start;
    uint32_t stop = smaller(segment->end, offset + BATCH_BYTES);
    while (offset < stop && batch.count < BATCH_RECORDS && cleaning->allowance > 0) {
        struct record *record = segment_next(segment, &offset);
        if (!record_dead(record)) {
            batch_add(&batch, &partition->index, record);
            cleaning->allowance -= record_weight(record);
        }
    }
    unsigned done = 0;
    while (done < batch.count && move_or_remove(thread, partition, &batch.entries[done])) {
        done++;
    }
    if (done < batch.count) {
        offset = (char *)batch.entries[done].record - segment->bytes;
    }

    if (partition_consume(partition, segment, offset)) {
        counter_add(&thread->tally.segments_cleaned, 1);
    } else if (cleaning->allowance <= 0) {
        cleaning->segment = nullptr;
    }
    return done == batch.count;
}

static void wake_owner(struct cache *cache, const struct partition *partition)
{
    atomic_bool *woken = &cache->threads[partition->owner].woken;
    if (cache->config.wake && !atomic_load_explicit(woken, memory_order_relaxed) &&
        !atomic_exchange_explicit(woken, true, memory_order_relaxed)) {
        cache->config.wake(cache->config.context, partition->owner);
    }
}

/* Takes one step in a held partition. False if nothing was done. */
static bool work_in(struct cache_thread *thread, struct partition *partition, enum task task)
{
    thread_end_views(thread);
    if (partition_has_flushed(partition)) {
        partition_discard_flushed(thread, partition);
        return true;
    }
    if (!partition->cleaning.segment) {
        choose_segment(thread->cache, partition, task);
    }
    return partition->cleaning.segment ? clean_batch(thread, partition) : task == TASK_DISCARD;
}

static bool step(struct cache_thread *thread, struct partition *held)
{
    if (held && held->cleaning.segment) {
        return work_in(thread, held, TASK_NONE);
    }
    bool resuming = thread->helping && thread->helping != held;
    struct plan plan =
        resuming ? (struct plan){TASK_NONE, thread->helping} : make_plan(thread->cache, held);
    thread->helping = nullptr;
    if (plan.task == TASK_AWAIT_DISK) {
        overflow_wake_writer(thread->cache);
    }
    if (!plan.partition) {
        return false;
    }
    if (plan.partition == held) {
        return work_in(thread, held, plan.task);
    }
    if (!partition_take(thread, plan.partition)) {
        if (!partition_allows(thread, plan.partition)) {
            wake_owner(thread->cache, plan.partition);
        }
        return resuming;
    }
    bool worked = work_in(thread, plan.partition, plan.task);
    thread->helping = worked && plan.partition->cleaning.segment ? plan.partition : nullptr;
    partition_return(plan.partition);
    return worked || resuming;
}

bool cleaner_make_room(struct cache_thread *thread, struct partition *held, int64_t room)
{
    bool stepped = true;
    for (unsigned i = 0; stepped && i < STEPS_PER_SLICE; i++) {
        if (counter_read(&thread->cache->pool.room) >= room) {
            break;
        }
        stepped = step(thread, held);
    }
    thread_end_views(thread);
    return stepped;
}

void cleaner_keep_pace(struct cache_thread *thread, struct partition *held)
{
    const struct cache *cache = thread->cache;
    if (!cleaner_is_needed(cache)) {
        work_in(thread, held, TASK_COMPACT);
    } else if (held->policy.loading || step(thread, held)) {
        cleaner_make_room(thread, held, cleaner_least_room(cache)); /* if small steps fell behind */
    }
}

bool cleaner_has_plan(const struct cache *cache)
{
    return make_plan(cache, nullptr).task != TASK_NONE;
}
