/* When values are compressed, what that gains, and when dictionaries come and go. */
#include <criterion/criterion.h>
#include <string.h>

#include "tests/core/records.h"

#define LIMIT (16 * MIB)
enum {
    PLAIN_CAPACITY = LIMIT / 290,
    PACKED_CAPACITY = 3 * PLAIN_CAPACITY,
};

static struct client client;

static void set_up(void)
{
    client = client_create(test_config(LIMIT, 2));
}

static void tear_down(void)
{
    client_destroy(&client);
}

TestSuite(compression, .init = set_up, .fini = tear_down);

static bool is_packed(uint64_t id)
{
    struct item item;
    cr_assert(cache_peek(client.thread, client_key(&client, id), &item));
    return cache_value(client.thread, &item).is_decoded;
}

static double ratio(void)
{
    struct cache_compression_stats stats = client_stats(&client).compression;
    return (double)stats.plain_bytes / (double)stats.packed_bytes;
}

Test(compression, it_waits_until_memory_is_short)
{
    client_fill_steadily(&client, 0, 0, PLAIN_CAPACITY * 3 / 4);
    struct cache_stats stats = client_stats(&client);
    cr_assert(stats.compression.trainings == 0 && stats.memory.compression == 0);
}

Test(compression, a_cache_holds_more_and_all_of_it_right)
{
    const uint64_t count = PLAIN_CAPACITY * 5 / 2;
    client_fill_steadily(&client, 0, 0, count);
    cr_assert_eq(client_count_right(&client, 0, 0, count), count);
    cr_assert(is_packed(0) && !is_packed(count - 1));
    cr_assert_gt(client_stats(&client).memory.compression, 0);
}

Test(compression, it_can_be_turned_off)
{
    struct cache_config config = test_config(LIMIT, 2);
    config.compress = false;
    client_destroy(&client);
    client = client_create(config);
    client_fill_steadily(&client, 0, 0, 2 * PLAIN_CAPACITY);
    struct cache_stats stats = client_stats(&client);
    cr_assert(stats.items < PLAIN_CAPACITY && stats.memory.compression == 0);
}

Test(compression, random_values_cost_no_training_and_no_memory)
{
    uint64_t random = 1;
    for (uint64_t id = 0; id < 3 * PLAIN_CAPACITY; id++) {
        uint64_t words[32];
        for (unsigned i = 0; i < 32; i++) {
            words[i] = random_next(&random);
        }
        client_put(&client, id, &(struct item_draft){.parts = {{(char *)words, 32 + id % 224}}});
        client_compress(&client);
    }
    struct cache_stats stats = client_stats(&client);
    cr_assert(stats.events.evicted > 0);
    cr_assert(stats.compression.trainings == 0 && stats.memory.compression == 0);
}

Test(compression, hot_items_stay_plain)
{
    enum {
        HOT = 20,
        STEP = 256
    };
    for (uint64_t first = 0; first < 2 * PLAIN_CAPACITY; first += STEP) {
        client_fill_steadily(&client, 0, first, STEP);
        for (uint64_t id = 0; id < HOT; id++) {
            cr_assert(client_get(&client, id));
        }
    }
    cr_assert(!is_packed(0) && !is_packed(HOT - 1) && is_packed(HOT));
}

Test(compression, an_item_that_becomes_hot_is_decoded_once)
{
    client_fill_steadily(&client, 0, 0, 2 * PLAIN_CAPACITY);
    uint64_t before = client_stats(&client).compression.decodes;
    for (unsigned read = 0; read < 100; read++) {
        cr_assert_eq(client_count_right(&client, 0, 0, 1), 1);
    }
    cr_assert_eq(client_stats(&client).compression.decodes, before + 1);
}

/* Headers change their form with the lengths, plain and packed. */
Test(compression, values_of_every_length_come_back)
{
    static char text[CACHE_BLOB_MIN];
    for (size_t at = 0; at < sizeof text; at += 128) {
        memcpy(text + at, record_of_kind(0, at % 1024).bytes, 128);
    }
    enum {
        LENGTHS = 1200,
        FIRST = 10 * PACKED_CAPACITY
    };
    uint32_t lens[LENGTHS];
    client_fill_steadily(&client, 0, 0, PLAIN_CAPACITY);
    for (uint32_t i = 0; i < LENGTHS; i++) {
        lens[i] = i < LENGTHS - 50 ? i : CACHE_BLOB_MIN - (LENGTHS - i);
        client_put(&client, FIRST + i, &(struct item_draft){.parts = {{text, lens[i]}}});
    }
    client_fill_steadily(&client, 0, PLAIN_CAPACITY, PLAIN_CAPACITY * 3 / 2);
    unsigned packed = 0;
    for (uint32_t i = 0; i < LENGTHS; i++) {
        struct item item;
        cr_assert(cache_peek(client.thread, client_key(&client, FIRST + i), &item));
        struct value value = cache_value(client.thread, &item);
        cr_assert(item.value_len == lens[i] && memcmp(value.bytes, text, lens[i]) == 0);
        packed += value.is_decoded;
    }
    cr_assert_gt(packed, LENGTHS * 3 / 4);
}

Test(compression, the_ratio_recovers_when_values_change_kind)
{
    client_fill_steadily(&client, 0, 0, PACKED_CAPACITY);
    double before = ratio();
    client_fill_steadily(&client, 1, PACKED_CAPACITY, 2 * client_stats(&client).items);
    cr_assert_gt(ratio(), 0.9 * before);
    cr_assert_eq(client_stats(&client).compression.dictionaries, 1);
}

Test(compression, items_that_are_read_for_ever_do_not_keep_every_dictionary)
{
    enum {
        KINDS = 8,
        STEP = PACKED_CAPACITY / 8,
        PER_KIND = 8 * STEP,
        KEPT = 200
    };
    double first_ratio = 0;
    for (uint64_t id = 0; id < KINDS * PER_KIND; id += STEP) {
        client_fill_steadily(&client, id / PER_KIND, id, STEP);
        for (uint64_t old = PER_KIND - STEP; old < id; old += PER_KIND) {
            for (uint64_t i = 0; i < KEPT; i++) {
                cr_assert(client_get(&client, old + i));
            }
        }
        first_ratio = id < PER_KIND ? ratio() : first_ratio;
    }
    for (unsigned kind = 0; kind < KINDS; kind++) {
        cr_assert_eq(client_count_right(&client, kind, (kind + 1) * PER_KIND - STEP, KEPT), KEPT);
    }
    cr_assert_leq(client_stats(&client).compression.dictionaries, 4);
    cr_assert_gt(ratio(), 0.7 * first_ratio);
}

Test(compression, a_flush_discards_the_dictionaries)
{
    client_fill_steadily(&client, 0, 0, 2 * PLAIN_CAPACITY);
    cr_assert_gt(client_stats(&client).compression.dictionaries, 0);
    cache_flush(client.thread, 0);
    for (unsigned tick = 0; tick < 8; tick++) {
        client_advance(&client, 0);
    }
    struct cache_stats stats = client_stats(&client);
    cr_assert(stats.compression.dictionaries == 0 && stats.memory.compression == 0);
    cr_assert(stats.compression.items == 0 && stats.compression.plain_bytes == 0);

    client_fill_steadily(&client, 1, 0, 2 * PLAIN_CAPACITY);
    cr_assert_eq(client_count_right(&client, 1, 0, 2 * PLAIN_CAPACITY), 2 * PLAIN_CAPACITY);
}

/* They look like text, and yet do not shrink. */
static void set_token(uint64_t id)
{
    char token[64];
    uint64_t random = id;
    for (size_t i = 0; i < sizeof token; i++) {
        token[i] = (char)(' ' + random_next(&random) % 90);
    }
    client_put(&client, id | 1UL << 60, &(struct item_draft){.parts = {{token, sizeof token}}});
}

static uint64_t items_after_a_mix_with_tokens(unsigned kind, uint64_t first, uint64_t count)
{
    for (uint64_t id = first; id < first + count; id++) {
        set_token(id);
        client_fill_steadily(&client, kind, id, 1);
    }
    return client_stats(&client).items;
}

Test(compression, values_that_stay_plain_do_not_hide_a_new_kind)
{
    uint64_t before = items_after_a_mix_with_tokens(0, 0, PACKED_CAPACITY);
    cr_assert_gt(items_after_a_mix_with_tokens(1, PACKED_CAPACITY, before), before * 95 / 100);
}

Test(compression, a_spell_of_values_that_do_not_shrink_is_soon_forgotten)
{
    for (uint64_t id = 0; id < 20 * PLAIN_CAPACITY; id++) {
        set_token(id);
        client_compress(&client);
    }
    client_fill_steadily(&client, 0, 0, 2 * PLAIN_CAPACITY);
    cr_assert_gt(client_stats(&client).compression.items, PLAIN_CAPACITY);
}

Test(compression, a_digest_in_the_middle_does_not_hide_the_rest)
{
    uint64_t random = 1;
    for (uint64_t id = 0; id < 2 * PLAIN_CAPACITY; id++) {
        struct item_part record = record_of_kind(0, id);
        char value[512];
        memcpy(value, record.bytes, record.len);
        for (unsigned i = 0; i < 64; i++) {
            value[record.len / 2 - 32 + i] = (char)random_next(&random);
        }
        client_put(&client, id, &(struct item_draft){.parts = {{value, record.len}}});
        client_compress(&client);
    }
    cr_assert_gt(client_stats(&client).compression.items, PLAIN_CAPACITY);
}

Test(compression, a_cache_that_may_not_evict_keeps_room_to_train)
{
    struct cache_config config = test_config(LIMIT, 2);
    config.evict = false;
    client_destroy(&client);
    client = client_create(config);
    uint64_t id = 0;
    while (client_put(&client, id, &(struct item_draft){.parts = {record_of_kind(0, id)}}) ==
           CACHE_OK) {
        id++;
    }
    client_compress(&client);
    client_fill_steadily(&client, 0, id, PLAIN_CAPACITY);
    cr_assert_eq(client_stats(&client).items, id + PLAIN_CAPACITY);
}
