/* Seeded random operations, checked against a plain array that is told of each eviction. */
#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#include "tests/core/driver.h"

enum {
    VALUE_MAX = 80 * 1024,
    PATTERN_SHIFTS = 251
};

struct expected {
    bool present;
    bool spans_walk; /* has been live since the current walk began */
    uint8_t sightings;
    uint8_t marks;
    uint8_t shift; /* the value is this far into the pattern */
    uint32_t len;
    uint32_t client_flags;
    cache_time expiry;
    uint64_t cas;
};

struct model {
    struct client client;
    struct expected *items;
    uint64_t key_count;
    unsigned large_per_mille;
    uint32_t small_max;
    uint64_t random;
    uint64_t last_cas;
    uint64_t cursor;
    unsigned walks;
    char pattern[VALUE_MAX + PATTERN_SHIFTS];
};

/* Criterion's own assertions are too slow for millions of checks. */
#define CHECK(condition)                      \
    do {                                      \
        if (!(condition)) {                   \
            cr_assert_fail("%s", #condition); \
        }                                     \
    } while (0)

static uint64_t below(struct model *model, uint64_t bound)
{
    return random_next(&model->random) % bound;
}

static bool is_live(const struct model *model, const struct expected *expected)
{
    return expected->present && (!expected->expiry || expected->expiry > model->client.now);
}

static void check_item(struct model *model, uint64_t id, const struct item *item)
{
    const struct expected *expected = &model->items[id];
    CHECK(is_live(model, expected) == (item != nullptr));
    if (item) {
        CHECK(item_id(item) == id && item->cas == expected->cas);
        CHECK(item->client_flags == expected->client_flags && item->expiry == expected->expiry);
        CHECK(item->marks == expected->marks && item->value_len == expected->len);
        CHECK(memcmp(cache_value(model->client.thread, item).bytes,
                     model->pattern + expected->shift, expected->len) == 0);
    }
}

static void on_eviction(void *context, [[maybe_unused]] unsigned thread, const struct item *item)
{
    struct model *model = context;
    check_item(model, item_id(item), item);
    model->items[item_id(item)] = (struct expected){};
}

static cache_time random_expiry(struct model *model)
{
    return below(model, 4) ? EXPIRY_NEVER : model->client.now + below(model, 30);
}

static void get(struct model *model, uint64_t id)
{
    struct item item;
    bool found = cache_get(model->client.thread, client_key(&model->client, id), &item);
    check_item(model, id, found ? &item : nullptr);
    model->items[id].marks |= ITEM_FETCHED;
}

/* Stores a new value, or appends to the current one straight from its view. */
static void put(struct model *model, uint64_t id, bool append)
{
    struct cache_thread *thread = model->client.thread;
    struct expected *expected = &model->items[id];
    uint32_t len =
        below(model, below(model, 1000) < model->large_per_mille ? VALUE_MAX : model->small_max);
    uint8_t shift = below(model, PATTERN_SHIFTS);
    struct item_draft draft = {
        .client_flags = below(model, 2) * random_next(&model->random),
        .cas = below(model, 16) ? 0 : random_next(&model->random) >> below(model, 40) | 1,
        .expiry = random_expiry(model),
        .marks = below(model, 8),
    };
    for (unsigned attempt = 0;; attempt++) {
        const struct item *item = client_begin(&model->client, id);
        check_item(model, id, item);
        bool extends = append && item && item->value_len + len <= VALUE_MAX;
        uint32_t kept = extends ? item->value_len : 0;
        shift = extends ? expected->shift : shift;
        draft.parts[0] = (struct item_part){
            extends ? cache_value(model->client.thread, item).bytes : nullptr, kept};
        draft.parts[1] = (struct item_part){model->pattern + shift + kept, len};
        bool spans_walk = item && expected->spans_walk;

        enum cache_status status = cache_put(thread, &draft, &item);
        cache_end(thread);
        CHECK(status != CACHE_NO_MEMORY);
        if (status == CACHE_OK) {
            *expected = (struct expected){true,
                                          spans_walk,
                                          expected->sightings,
                                          draft.marks,
                                          shift,
                                          kept + len,
                                          draft.client_flags,
                                          draft.expiry,
                                          draft.cas ? draft.cas : ++model->last_cas};
            CHECK(item->cas == expected->cas && item->value_len == expected->len);
            return;
        }
        client_wait(&model->client, attempt);
    }
}

static void alter(struct model *model, uint64_t id)
{
    struct cache_thread *thread = model->client.thread;
    const struct item *item = client_begin(&model->client, id);
    struct expected *expected = &model->items[id];
    check_item(model, id, item);
    switch (item ? below(model, 3) : 3) {
    case 0:
        cache_remove(thread);
        *expected = (struct expected){};
        break;
    case 1:
        expected->expiry = random_expiry(model);
        cache_set_expiry(thread, expected->expiry);
        break;
    case 2:
        cache_mark_won(thread);
        expected->marks |= ITEM_WON;
        break;
    default:
        break;
    }
    cache_end(thread);
}

static void on_sighting(void *context, const struct item *item)
{
    struct model *model = context;
    check_item(model, item_id(item), item);
    model->items[item_id(item)].sightings++;
}

static void continue_walk(struct model *model)
{
    model->cursor =
        cache_scan(model->client.thread, model->cursor, below(model, 400), on_sighting, model);
    if (model->cursor) {
        return;
    }
    model->walks++;
    for (struct expected *item = model->items; item < model->items + model->key_count; item++) {
        CHECK(!(item->spans_walk && is_live(model, item)) || item->sightings == 1);
        item->spans_walk = is_live(model, item);
        item->sightings = 0;
    }
}

static void check_totals(struct model *model)
{
    client_advance(&model->client, 5);
    uint64_t items = 0;
    uint64_t bytes = 0;
    for (uint64_t id = 0; id < model->key_count; id++) {
        const struct expected *item = &model->items[id];
        if (is_live(model, item)) {
            items++;
            bytes +=
                cache_nominal_size(model->client.cache, 8 + id % 40, item->len, item->client_flags);
        }
    }
    struct cache_stats stats = client_stats(&model->client);
    cr_assert_eq(stats.items, items);
    cr_assert_eq(stats.nominal_bytes, bytes);
    cr_assert_leq(stats.memory.used, stats.memory.limit);
    cr_assert_eq(stats.memory.uploads, 0);
}

static void operate(struct model *model)
{
    uint64_t id = below(model, 1 + below(model, model->key_count));
    model->client.key_len = 8 + id % 40;
    unsigned dice = below(model, 1000);
    if (dice < 400) {
        get(model, id);
    } else if (dice < 900) {
        put(model, id, dice >= 850);
    } else if (dice < 995) {
        alter(model, id);
    } else if (dice < 999) {
        continue_walk(model);
        for (unsigned steps = below(model, 64);
             steps > 0 && cache_compress(model->client.thread);) {
            steps--;
        }
    } else {
        cache_enter(model->client.thread, model->client.now += below(model, 8) == 0);
        cache_maintain(model->client.thread);
    }
}

/* Values that may shrink are longer, and are made of eight letters. */
static struct cache_stats run(uint64_t seed, size_t limit, uint64_t keys, unsigned large_per_mille,
                              bool may_shrink)
{
    enum {
        ROUNDS = 8,
        OPERATIONS = 80000
    };
    struct model *model = calloc(1, sizeof *model);
    struct cache_config config = test_config(limit, 1);
    config.hash_seed = model->random = seed;
    config.context = model;
    config.evicted = on_eviction;
    model->client = client_create(config);
    model->items = calloc(keys, sizeof *model->items);
    model->key_count = keys;
    model->large_per_mille = large_per_mille;
    model->small_max = may_shrink ? 1500 : 120;
    for (size_t i = 0; i < sizeof model->pattern; i++) {
        model->pattern[i] = (char)below(model, may_shrink ? 8 : 256);
    }

    for (unsigned round = 0; round < ROUNDS; round++) {
        for (unsigned i = 0; i < OPERATIONS; i++) {
            operate(model);
        }
        check_totals(model);
        if (round == 3) {
            cache_flush(model->client.thread, model->client.now);
            memset(model->items, 0, keys * sizeof *model->items);
        } else if (round >= 5) {
            cache_set_limit(model->client.cache, round == 5 ? limit / 2 : limit);
        }
    }
    cr_assert_gt(model->walks, 2);
    struct cache_stats stats = client_stats(&model->client);
    client_destroy(&model->client);
    free(model->items);
    free(model);
    return stats;
}

Test(model, small_items_under_eviction_and_index_growth)
{
    struct cache_stats stats = run(1, 4 * MIB, 200000, 0, false);
    cr_assert(stats.events.evicted && stats.index_rebuilds > 10 && stats.events.reclaimed);
}

Test(model, overwrites_under_compaction)
{
    struct cache_stats stats = run(2, 4 * MIB, 12000, 0, false);
    cr_assert(stats.items_relocated && !stats.events.evicted);
}

Test(model, records_and_blobs_together)
{
    cr_assert(run(3, 8 * MIB, 20000, 30, false).events.evicted);
}

Test(model, compressed_records_among_the_others)
{
    struct cache_stats stats = run(4, 12 * MIB, 300000, 2, true);
    cr_assert(stats.events.evicted && stats.compression.decodes > 10000);
    cr_assert(stats.compression.trainings > 1 && stats.compression.items > 1000);
}
