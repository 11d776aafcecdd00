/*
 * The life of dictionaries: when one is trained, on what, and when it goes. Their memory comes from
 * malloc(), and the cache leaves as much of its limit unused.
 */
#include "core/base/arithmetic.h"
#include "core/compression/state.h"
#include "core/engine/room.h"

enum {
    MIB = 1 << 20,
    LIMIT_PER_DICTIONARY_BYTE = 1024,
    DICTIONARY_MIN = 8 * 1024,
    LIMIT_PER_DICTIONARY = 6 * MIB, /* so that together they take at most a 64th */
    DICTIONARIES_MIN = 4,
    LIMIT_PER_OVERHEAD_BYTE = 4, /* a smaller cache would lose more than it gained */
    LIMIT_PER_RESTORED_BYTE = 2, /* but items are lost with their dictionary */

    ITEMS_PER_SLICE = 256,
    ITEMS_SEEN_MAX = 256 * 1024,

    /* In sixteenths of the limit, offered for packing. */
    PATIENCE_MIN = 1, /* with no dictionary, or one that has become worse */
    PATIENCE_USUAL = 16,
    PATIENCE_MAX = 32,
    PATIENCE_MAX_WITH_NONE = 8, /* nothing then tells that the values have changed */
    WINDOW_MIN = 256 * 1024,
    WINDOWS_PER_LIMIT = 256,
};

/* A window that comes to this many times the usual share means that the values have changed. */
#define DRIFT 1.25F

static struct dictionary *dictionary_in(const struct compression *compression, unsigned slot)
{
    return slot == NO_SLOT
               ? nullptr
               : atomic_load_explicit(&compression->dictionaries[slot], memory_order_relaxed);
}

static unsigned current_slot(const struct compression *compression)
{
    return atomic_load_explicit(&compression->current, memory_order_acquire); /* see adopt() */
}

static bool is_flushed(const struct cache *cache)
{
    return atomic_load_explicit(&cache->compression->generation, memory_order_relaxed) !=
           flush_generation(cache);
}

const struct dictionary *curator_current(const struct cache *cache)
{
    return is_flushed(cache) ? nullptr
                             : dictionary_in(cache->compression, current_slot(cache->compression));
}

static int64_t records_using(const struct cache *cache, unsigned slot)
{
    int64_t count = 0;
    for (unsigned i = 0; i < partition_count(cache); i++) {
        count += counter_read(&cache->partitions[i].logs.packed.records[slot]);
    }
    return count;
}

static unsigned dictionary_count(const struct compression *compression)
{
    unsigned count = 0;
    for (unsigned slot = 0; slot < DICTIONARY_SLOTS; slot++) {
        count += dictionary_in(compression, slot) != nullptr;
    }
    return count;
}

static unsigned dictionaries_max(const struct cache *cache)
{
    return smaller(larger(cache_room(cache).limit / LIMIT_PER_DICTIONARY, DICTIONARIES_MIN),
                   DICTIONARY_SLOTS);
}

static size_t dictionary_len(const struct cache *cache)
{
    int64_t share = cache_room(cache).limit / LIMIT_PER_DICTIONARY_BYTE;
    return smaller(larger(share, DICTIONARY_MIN), DICTIONARY_MAX);
}

static void repay(struct cache *cache, size_t size)
{
    pool_recover(&cache->pool, size, USE_COMPRESSION);
}

/* ---- Coming and going ---- */

static void begin_stage(struct cache *cache, unsigned slot, int stage)
{
    cache->compression->curator.slots[slot] =
        (struct slot){stage, epoch_advance(&cache->pool.epochs)};
}

static void supersede(struct cache *cache, unsigned successor)
{
    /* Pairs with current_slot(). */
    unsigned slot =
        atomic_exchange_explicit(&cache->compression->current, successor, memory_order_release);
    if (slot != NO_SLOT) {
        begin_stage(cache, slot, SLOT_SUPERSEDED);
    }
}

/* Its memory is borrowed already. */
static void adopt(struct cache *cache, unsigned slot, struct dictionary *dictionary)
{
    struct compression *compression = cache->compression;
    dictionary->slot = slot;
    dictionary->serial = ++compression->curator.last_serial;
    compression->curator.slots[slot].stage = SLOT_CURRENT;
    atomic_store_explicit(&compression->dictionaries[slot], dictionary, memory_order_relaxed);
    if (dictionary->for_encoding) {
        supersede(cache, slot);
    } else {
        begin_stage(cache, slot, SLOT_SUPERSEDED);
    }
}

static void discard(struct cache *cache, unsigned slot)
{
    struct compression *compression = cache->compression;
    struct dictionary *dictionary = dictionary_in(compression, slot);
    atomic_store_explicit(&compression->dictionaries[slot], nullptr, memory_order_relaxed);
    if (atomic_load_explicit(&compression->doomed, memory_order_relaxed) == slot) {
        atomic_store_explicit(&compression->doomed, NO_SLOT, memory_order_relaxed);
    }
    repay(cache, dictionary_size(dictionary->len, dictionary->for_encoding));
    dictionary_destroy(dictionary);
}

/* True if memory was freed. */
static bool age(struct cache *cache, unsigned slot, uint64_t oldest_epoch)
{
    struct dictionary *dictionary = dictionary_in(cache->compression, slot);
    struct slot *state = &cache->compression->curator.slots[slot];
    if (!dictionary || state->stage == SLOT_CURRENT || state->epoch > oldest_epoch) {
        return false;
    }
    if (state->stage == SLOT_UNUSED) {
        discard(cache, slot);
        return true;
    }
    bool encoded = dictionary->for_encoding;
    if (encoded) {
        repay(cache,
              dictionary_size(dictionary->len, true) - dictionary_size(dictionary->len, false));
        dictionary_stop_encoding(dictionary);
    }
    state->stage = SLOT_NEEDED;
    if (records_using(cache, slot) == 0) {
        begin_stage(cache, slot, SLOT_UNUSED);
    }
    return encoded;
}

/* Items that are read for ever would otherwise keep every slot taken. */
static void doom_least_used(struct cache *cache)
{
    struct compression *compression = cache->compression;
    unsigned doomed = NO_SLOT;
    int64_t fewest = INT64_MAX;
    for (unsigned slot = 0; slot < DICTIONARY_SLOTS; slot++) {
        bool is_needed = dictionary_in(compression, slot) &&
                         compression->curator.slots[slot].stage == SLOT_NEEDED;
        int64_t records = is_needed ? records_using(cache, slot) : INT64_MAX;
        doomed = records < fewest ? slot : doomed;
        fewest = smaller(records, fewest);
    }
    if (doomed != NO_SLOT) {
        atomic_store_explicit(&compression->doomed, doomed, memory_order_relaxed);
        compression->curator.doomed_at = counter_read(&compression->offered);
        /* Pairs with the packer, which then looks at every segment again. */
        atomic_fetch_add_explicit(&compression->dooms, 1, memory_order_release);
    }
}

/* The cleaner may have moved some of the last one's records out of the packer's way. */
static bool is_doom_due(const struct cache *cache)
{
    const struct compression *compression = cache->compression;
    return atomic_load_explicit(&compression->doomed, memory_order_relaxed) == NO_SLOT ||
           counter_read(&compression->offered) - compression->curator.doomed_at >
               (int64_t)cache_room(cache).limit;
}

static void tidy(struct cache *cache)
{
    struct compression *compression = cache->compression;
    struct tools *tools = atomic_load_explicit(&compression->tools, memory_order_relaxed);
    if (!tools) {
        return;
    }
    uint64_t oldest_epoch = epoch_oldest(&cache->pool.epochs);
    bool freed = false;
    for (unsigned slot = 0; slot < DICTIONARY_SLOTS; slot++) {
        freed |= age(cache, slot, oldest_epoch);
    }
    unsigned count = dictionary_count(compression);
    if (count == 0) {
        atomic_store_explicit(&compression->tools, nullptr, memory_order_relaxed);
        repay(cache, tools->size);
        tools_destroy(cache, tools);
        freed = true;
    } else if (count >= dictionaries_max(cache) && is_doom_due(cache)) {
        doom_least_used(cache);
    }
    if (freed && cache->config.trim_allocator) {
        cache->config.trim_allocator();
    }
}

/* What the tools take, if they have yet to be made. */
static size_t cost_of_tools(const struct cache *cache)
{
    return atomic_load_explicit(&cache->compression->tools, memory_order_relaxed)
               ? 0
               : tools_size(cache);
}

size_t curator_cost_of_training(const struct cache *cache)
{
    size_t cost = training_size(dictionary_len(cache)) + cost_of_tools(cache);
    return cost * LIMIT_PER_OVERHEAD_BYTE <= cache_room(cache).limit ? cost : 0;
}

/* Borrows `size`, and makes the tools if there are none. */
static enum cache_status borrow(struct cache_thread *thread, size_t size)
{
    struct cache *cache = thread->cache;
    struct compression *compression = cache->compression;
    size_t for_tools = cost_of_tools(cache);
    enum cache_status status = room_borrow(thread, size + for_tools, USE_COMPRESSION);
    if (status != CACHE_OK || for_tools == 0) {
        return status;
    }
    struct tools *tools = tools_create(cache);
    if (!tools) {
        repay(cache, size + for_tools);
        return CACHE_NO_MEMORY;
    }
    tools->size = for_tools;
    atomic_store_explicit(&compression->tools, tools, memory_order_relaxed);
    return CACHE_OK;
}

/* ---- Training ---- */

/* A training that gained nothing makes the next one wait longer. */
static void end_training(struct cache *cache, bool gained)
{
    struct compression *compression = cache->compression;
    struct curator *curator = &compression->curator;
    training_destroy(curator->training);
    curator->training = nullptr;
    repay(cache, curator->training_size);
    curator->training_size = 0;
    curator->trained_at = curator->window_offered = counter_read(&compression->offered);
    curator->window_kept = counter_read(&compression->kept);
    curator->usual_share = 0;
    curator->patience = gained ? PATIENCE_USUAL
                               : smaller(larger(2 * curator->patience, PATIENCE_MIN), PATIENCE_MAX);
    counter_set(&compression->first_training_at,
                curator->trained_at + cache_room(cache).limit / 16 *
                                          smaller(curator->patience, PATIENCE_MAX_WITH_NONE));
    atomic_store_explicit(&compression->wants_training, false, memory_order_relaxed);
}

static bool collect(struct cache *cache)
{
    struct compression *compression = cache->compression;
    struct dictionary *dictionary;
    if (!trainer_collect(&compression->trainer, &dictionary)) {
        return false;
    }
    bool is_wanted = dictionary && !is_flushed(cache);
    if (is_wanted) {
        unsigned slot = 0;
        while (dictionary_in(compression, slot)) {
            slot++;
        }
        compression->curator.training_size -= dictionary_size(dictionary->len, true);
        adopt(cache, slot, dictionary);
    } else {
        dictionary_destroy(dictionary);
    }
    end_training(cache, is_wanted);
    return true;
}

static bool has_drifted(const struct cache *cache)
{
    struct compression *compression = cache->compression;
    struct curator *curator = &compression->curator;
    int64_t offered = counter_read(&compression->offered) - curator->window_offered;
    int64_t kept = counter_read(&compression->kept) - curator->window_kept;
    if (offered < larger(cache_room(cache).limit / WINDOWS_PER_LIMIT, WINDOW_MIN)) {
        return false;
    }
    curator->window_offered += offered;
    curator->window_kept += kept;
    float share = (float)kept / (float)offered;
    curator->usual_share = curator->usual_share > 0 ? curator->usual_share : share;
    return share > DRIFT * curator->usual_share;
}

/* Values of another kind may pack as well as the old did, and yet much worse than they could. */
static bool is_time_to_retrain(const struct cache *cache)
{
    const struct compression *compression = cache->compression;
    const struct curator *curator = &compression->curator;
    int64_t waited = (counter_read(&compression->offered) - curator->trained_at) /
                     (int64_t)(cache_room(cache).limit / 16);
    return (has_drifted(cache) && waited >= curator->patience / PATIENCE_USUAL) ||
           waited >= curator->patience;
}

static bool begin_sampling(struct cache_thread *thread)
{
    struct cache *cache = thread->cache;
    struct curator *curator = &cache->compression->curator;
    size_t len = dictionary_len(cache);
    size_t cost = curator_cost_of_training(cache);
    /* A cache that was loaded full stays whole until writes would evict from it anyway. */
    bool may_evict = cache->config.evict &&
                     atomic_load_explicit(&cache->compression->is_written, memory_order_relaxed);
    if (cost > cache_room(cache).unused && !may_evict) {
        return false;
    }
    enum cache_status status = cost > 0 ? borrow(thread, training_size(len)) : CACHE_NO_MEMORY;
    if (status == CACHE_OK) {
        curator->training_size = training_size(len);
        curator->training = training_create(len);
        curator->items_seen = 0;
        curator->cursor = 0;
        curator->has_enough = false;
    }
    if (status != CACHE_RETRY && !curator->training) {
        end_training(cache, false);
    }
    return true;
}

/* Values that the packer has left plain would swamp those to come. Hash order is a fair one. */
static void consider(void *context, const struct item *item)
{
    struct cache_thread *thread = context;
    struct curator *curator = &thread->cache->compression->curator;
    struct item_part value = {item->key + item->key_len, item->value_len};
    curator->items_seen++;
    if (!record_is_plain(item->record)) {
        return;
    }
    const struct logs *logs =
        &partition_of(thread->cache, cache_hash(thread, item->key, item->key_len))->logs;
    if (segment_stage(segment_of(logs, item->record)) != SEGMENT_PROBED &&
        value_may_shrink(value)) {
        curator->has_enough |= !training_add(curator->training, value);
    }
}

static void sample(struct cache_thread *thread)
{
    struct compression *compression = thread->cache->compression;
    struct curator *curator = &compression->curator;
    curator->cursor = cache_scan(thread, curator->cursor, ITEMS_PER_SLICE, consider, thread);
    if (curator->cursor == 0 || curator->has_enough || curator->items_seen >= ITEMS_SEEN_MAX) {
        trainer_begin(&compression->trainer, curator->training,
                      dictionary_in(compression, current_slot(compression)));
        curator->training = nullptr;
    }
}

/* ---- Steps ---- */

/* Dictionaries and samples hold pieces of values. */
static void follow_flush(struct cache *cache)
{
    struct compression *compression = cache->compression;
    uint32_t generation = flush_generation(cache);
    supersede(cache, NO_SLOT);
    end_training(cache, false);
    compression->curator.patience = 0;
    counter_set(&compression->first_training_at, 0);
    atomic_store_explicit(&compression->generation, generation, memory_order_relaxed);
}

/* False while the trainer is at work, and may be using the current dictionary. */
static bool catch_up(struct cache *cache)
{
    const struct curator *curator = &cache->compression->curator;
    if (curator->training_size > 0 && !curator->training && !collect(cache)) {
        return false;
    }
    if (is_flushed(cache)) {
        follow_flush(cache);
    }
    return true;
}

void compression_review(struct cache_thread *thread)
{
    struct curator *curator = &thread->cache->compression->curator;
    if (pthread_mutex_trylock(&curator->lock) == 0) {
        if (catch_up(thread->cache) && !curator->training) {
            tidy(thread->cache);
        }
        pthread_mutex_unlock(&curator->lock);
    }
}

static bool step(struct cache_thread *thread)
{
    struct cache *cache = thread->cache;
    struct compression *compression = cache->compression;
    if (!catch_up(cache)) {
        return false;
    }
    if (compression->curator.training) {
        sample(thread);
        return true;
    }
    if (curator_current(cache) && is_time_to_retrain(cache)) {
        atomic_store_explicit(&compression->wants_training, true, memory_order_relaxed);
    }
    return atomic_load_explicit(&compression->wants_training, memory_order_relaxed) &&
           dictionary_count(compression) < dictionaries_max(cache) && begin_sampling(thread);
}

bool curator_step(struct cache_thread *thread)
{
    struct curator *curator = &thread->cache->compression->curator;
    if (pthread_mutex_trylock(&curator->lock) != 0) {
        return false;
    }
    bool worked = step(thread);
    pthread_mutex_unlock(&curator->lock);
    return worked;
}

void curator_destroy(struct cache *cache)
{
    struct compression *compression = cache->compression;
    training_destroy(compression->curator.training);
    for (unsigned slot = 0; slot < DICTIONARY_SLOTS; slot++) {
        dictionary_destroy(dictionary_in(compression, slot));
    }
    tools_destroy(cache, compression->tools);
}

/* ---- Snapshots ---- */

const struct dictionary *compression_dictionary(const struct cache *cache, unsigned slot,
                                                bool *is_current)
{
    const struct dictionary *dictionary = dictionary_in(cache->compression, slot);
    *is_current = dictionary == curator_current(cache);
    return records_using(cache, slot) > 0 ? dictionary : nullptr;
}

bool compression_restore(struct cache_thread *thread, unsigned slot, struct item_part bytes,
                         bool is_current)
{
    struct cache *cache = thread->cache;
    bool encodes = is_current && cache->config.compress;
    size_t size = dictionary_size(bytes.len, encodes);
    if ((size + cost_of_tools(cache)) * LIMIT_PER_RESTORED_BYTE > cache_room(cache).limit) {
        return false;
    }
    enum cache_status status;
    while ((status = borrow(thread, size)) == CACHE_RETRY) {
    }
    if (status != CACHE_OK) {
        return false;
    }
    struct dictionary *dictionary = dictionary_create(bytes, encodes);
    if (!dictionary) {
        repay(cache, size);
        return false;
    }
    adopt(cache, slot, dictionary);
    cache->compression->curator.patience = PATIENCE_USUAL;
    return true;
}
