#include "core/index/index.h"

#include "core/base/arithmetic.h"

enum {
    TABLE_BLOCKS_MAX = 12, /* about 8,000 keys, which bounds the time that a rebuild takes */
    /* Loads, in percent of the slots. */
    LOAD_FULL = 97,
    LOAD_GROW = 86,
    LOAD_REBUILT = 81,
    LOAD_SHRINK_IF_TIGHT = 66,
    LOAD_SHRINK = 20,
    TABLES_PER_CALL = 32,
};

static struct directory *directory_of(const struct index *index)
{
    return link_target(atomic_load_explicit(&index->root, memory_order_relaxed));
}

static uintptr_t link_at(const struct directory *directory, size_t position)
{
    return atomic_load_explicit(&directory->links[position], memory_order_relaxed);
}

static unsigned blocks_of(const struct table *table)
{
    return (table->bucket_count + 1) / (INDEX_BLOCK / CACHE_LINE);
}

static bool load_reaches(const struct table *table, unsigned percent)
{
    return counter_read(&table->entries) * 100 >= table->bucket_count * BUCKET_SLOTS * percent;
}

static unsigned blocks_at(int64_t entries, unsigned percent)
{
    int64_t buckets = entries * 100 / percent / BUCKET_SLOTS + 1;
    return buckets / (INDEX_BLOCK / CACHE_LINE) + 1;
}

static unsigned blocks_for(int64_t entries)
{
    return blocks_at(entries, LOAD_REBUILT);
}

/* Both kinds of node begin with their `struct retired`. */
static void *node_create(struct index *index, size_t size, enum pool_priority priority)
{
    struct heap *heap = pool_pages(index->pool);
    size = pool_round_to_pages(index->pool, size);
    struct retired *node = pool_take(index->pool, heap, size, USE_INDEX, priority);
    if (node) {
        memset(node, 0, size);
        *node = (struct retired){.heap = heap, .start = node, .size = size};
    }
    return node;
}

static void node_discard(struct index *index, struct retired *node)
{
    pool_give(index->pool, node->heap, node, node->size, USE_INDEX);
}

static struct table *table_create(struct index *index, unsigned blocks, unsigned prefix_bits,
                                  enum pool_priority priority)
{
    struct table *table = node_create(index, blocks * INDEX_BLOCK, priority);
    if (table) {
        table->bucket_count = blocks * (INDEX_BLOCK / CACHE_LINE) - 1;
        table->prefix_bits = prefix_bits;
    }
    return table;
}

static size_t links_to(const struct index *index, const struct directory *directory,
                       const struct table *table)
{
    return (size_t)1 << (directory->depth + index->partition_bits - table->prefix_bits);
}

static void link_table(const struct index *index, struct directory *directory, size_t first,
                       struct table *table)
{
    uintptr_t link = (uintptr_t)table | blocks_of(table) << LINK_FIELD_BITS | table->prefix_bits;
    for (size_t i = 0; i < links_to(index, directory, table); i++) {
        /* Pairs with index_home(). */
        atomic_store_explicit(&directory->links[first + i], link, memory_order_release);
    }
}

static struct directory *directory_create(struct index *index, unsigned depth)
{
    size_t size = sizeof(struct directory) + (sizeof(uintptr_t) << depth);
    struct directory *directory = node_create(index, size, PRIORITY_UPKEEP);
    if (directory) {
        directory->depth = depth;
    }
    return directory;
}

static void publish(struct index *index, struct directory *directory)
{
    /* Pairs with index_home(). */
    atomic_store_explicit(&index->root, (uintptr_t)directory | directory->depth,
                          memory_order_release);
}

bool index_start(struct index *index, int64_t entries)
{
    unsigned depth = 0;
    /* As full as tables get, so that what fitted in a cache before fits again. */
    while (blocks_at(entries >> depth, LOAD_GROW) > TABLE_BLOCKS_MAX) {
        depth++;
    }
    struct directory *directory = directory_create(index, depth);
    if (!directory) {
        return false;
    }
    for (size_t i = 0; i < (size_t)1 << depth; i++) {
        struct table *table = table_create(index, blocks_at(entries >> depth, LOAD_GROW),
                                           index->partition_bits + depth, PRIORITY_CLIENT);
        if (!table) {
            while (i-- > 0) {
                node_discard(index, link_target(link_at(directory, i)));
            }
            node_discard(index, &directory->retired);
            return false;
        }
        link_table(index, directory, i, table);
    }
    publish(index, directory);
    return true;
}

static bool deepen(struct index *index)
{
    struct directory *old = directory_of(index);
    struct directory *directory = directory_create(index, old->depth + 1);
    if (!directory) {
        return false;
    }
    for (size_t i = 0; i < (size_t)1 << directory->depth; i++) {
        atomic_init(&directory->links[i], link_at(old, i / 2));
    }
    publish(index, directory);
    pool_retire(index->pool, &old->retired, USE_INDEX);
    return true;
}

static void prefetch_keys(const struct index *index, const struct bucket *bucket)
{
    for (uint64_t slots = bucket_occupied(bucket); slots; slots &= slots - 1) {
        const char *record =
            (char *)index_record(index, bucket_reference(bucket, first_slot(slots)));
        __builtin_prefetch(record);
        __builtin_prefetch(record + sizeof(struct record) + 24);
    }
}

/* The hash bit after the old prefix chooses between the targets, which may be one table. */
static void rehash(const struct index *index, const struct table *old, struct table *targets[2])
{
    enum {
        AHEAD = 3
    };
    for (uint32_t i = 0; i < old->bucket_count; i++) {
        const struct bucket *bucket = &old->buckets[i];
        if (i + AHEAD < old->bucket_count) {
            prefetch_keys(index, bucket + AHEAD);
        }
        for (uint64_t slots = bucket_occupied(bucket); slots; slots &= slots - 1) {
            uint32_t reference = bucket_reference(bucket, first_slot(slots));
            uint64_t hash = hash_record(index->secret, index_record(index, reference));
            struct probe probe = table_probe(targets[(hash << old->prefix_bits) >> 63], hash);
            table_insert(&probe, hash, reference);
        }
    }
}

/* Replaces the table that `position` links to with one of `blocks`, or with two of half that. */
static bool rebuild(struct index *index, size_t position, unsigned blocks,
                    enum pool_priority priority)
{
    struct directory *directory = directory_of(index);
    struct table *old = link_target(link_at(directory, position));
    bool split = blocks > TABLE_BLOCKS_MAX;
    if (split && links_to(index, directory, old) == 1) {
        if (!deepen(index)) {
            return false;
        }
        directory = directory_of(index);
        position *= 2;
    }
    blocks = split ? (blocks + 1) / 2 : blocks;
    struct table *low = table_create(index, blocks, old->prefix_bits + split, priority);
    struct table *high =
        low && split ? table_create(index, blocks, low->prefix_bits, priority) : low;
    if (!high) {
        if (low) {
            node_discard(index, &low->retired);
        }
        return false;
    }
    rehash(index, old, (struct table *[]){low, high});

    size_t links = links_to(index, directory, old);
    link_table(index, directory, position & -links, low);
    if (split) {
        link_table(index, directory, (position & -links) + links / 2, high);
    }
    pool_retire(index->pool, &old->retired, USE_INDEX);
    counter_add(&index->rebuilds, 1);
    return true;
}

/* Nearly doubles while memory is plentiful, but aims at what a full cache of such items needs. */
static unsigned grown_blocks(const struct index *index, const struct table *table)
{
    int64_t limit = counter_read(&index->pool->limit);
    int64_t used = larger(limit - counter_read(&index->pool->room), 1);
    int64_t percent = smaller(limit * 96 / used, 180);
    return larger(blocks_for(counter_read(&table->entries) * percent / 100), blocks_of(table) + 1);
}

bool index_prepare_insert(struct index *index, uint64_t hash, struct probe *probe)
{
    if (!index_home(index, hash, probe)) {
        return index_start(index, 0) && index_home(index, hash, probe);
    }
    if (!load_reaches(probe->table, LOAD_GROW)) {
        return true;
    }
    size_t position = top_bits(hash << index->partition_bits, directory_of(index)->depth);
    rebuild(index, position, grown_blocks(index, probe->table), PRIORITY_CLIENT);
    return index_home(index, hash, probe) && !load_reaches(probe->table, LOAD_FULL);
}

/* Returns the table at the cursor and steps past it. */
static struct table *next_table(const struct index *index, struct directory *directory)
{
    struct table *table = link_target(link_at(directory, directory->cursor));
    size_t links = links_to(index, directory, table);
    directory->cursor = ((directory->cursor & -links) + links) & ((1U << directory->depth) - 1);
    return table;
}

bool index_shrink(struct index *index)
{
    struct directory *directory = directory_of(index);
    bool tight = counter_read(&index->pool->room) < 2 * counter_read(&index->pool->headroom);
    for (unsigned i = 0; directory && i < TABLES_PER_CALL; i++) {
        size_t position = directory->cursor;
        struct table *table = next_table(index, directory);
        unsigned blocks = blocks_for(counter_read(&table->entries) * (tight ? 1 : 2));
        if (!load_reaches(table, tight ? LOAD_SHRINK_IF_TIGHT : LOAD_SHRINK) &&
            blocks < blocks_of(table)) {
            return rebuild(index, position, blocks, PRIORITY_UPKEEP);
        }
    }
    return false;
}

void index_drop(struct index *index)
{
    struct directory *directory = directory_of(index);
    if (directory) {
        atomic_store_explicit(&index->root, 0, memory_order_relaxed);
        directory->cursor = 0;
        directory->next_dropped = index->dropped;
        index->dropped = directory;
    }
}

void index_dismantle(struct index *index)
{
    struct directory *directory = index->dropped;
    for (unsigned i = 0; i < TABLES_PER_CALL; i++) {
        pool_retire(index->pool, &next_table(index, directory)->retired, USE_INDEX);
        if (directory->cursor == 0) {
            index->dropped = directory->next_dropped;
            pool_retire(index->pool, &directory->retired, USE_INDEX);
            return;
        }
    }
}

/* The last hash of a range that starts at `first` and holds about `wanted` of the table's keys. */
static uint64_t range_end(const struct table *table, uint64_t first, int64_t wanted)
{
    uint64_t span = UINT64_MAX >> table->prefix_bits;
    int64_t entries = counter_read(&table->entries);
    uint64_t width = wanted < entries ? span / entries * wanted : span;
    return width < (first | span) - first ? first + width : first | span;
}

void index_walk(const struct index *index, struct index_walk *walk)
{
    uint64_t first = walk->next;
    struct probe probe;
    if (!index_home(index, first, &probe)) {
        walk->next = (first | UINT64_MAX >> index->partition_bits) + 1;
        return;
    }
    uint64_t last = range_end(probe.table, first, walk->wanted);
    int64_t homes = table_probe(probe.table, last).bucket - probe.bucket + 1;
    walk->next = last + 1;

    prefetch_keys(index, probe.bucket);
    for (uint32_t i = 1; i <= probe.bucket_count; i++) {
        struct probe next = probe;
        probe_advance(&next);
        prefetch_keys(index, next.bucket);
        for (uint64_t slots = bucket_occupied(probe.bucket); slots; slots &= slots - 1) {
            probe.slot = first_slot(slots);
            struct record *record = index_record(index, bucket_reference(probe.bucket, probe.slot));
            uint64_t hash = hash_record(index->secret, record);
            if (hash >= first && hash <= last) {
                walk->wanted--;
                walk->visit(walk->context, record, hash, &probe);
            }
        }
        walk->effort--;
        /* Past the last home, go on only while keys have overflowed. */
        if (i >= homes && !(bucket_control(probe.bucket, 1) >> 32)) {
            break;
        }
        probe = next;
    }
}
