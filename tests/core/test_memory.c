/* The budget: what fits, what is refused, and who waits. */
#include <criterion/criterion.h>

#include "tests/core/driver.h"

static void fill(struct client *client, uint64_t first, size_t bytes, uint32_t len)
{
    for (uint64_t id = first; id < first + bytes / (client->key_len + len); id++) {
        client_set(client, id, len, EXPIRY_NEVER);
    }
}

Test(memory, density_targets)
{
    /* memcached's items per MiB of RSS, and the factor to beat them by. */
    static const struct {
        unsigned key_len, value_len;
        double stock, factor;
    } rows[] = {{16, 8, 9365, 2},
                {20, 37, 7483, 1.45},
                {20, 100, 4875, 1.3},
                {20, 273, 2490, 1.15},
                {36, 799, 1024, 1.05}};
    const double server_mib = 6;

    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        struct client client = client_create(test_config(64 * MIB, 2));
        client.key_len = rows[i].key_len;
        fill(&client, 0, 72 * MIB, rows[i].value_len);
        struct cache_stats stats = client_stats(&client);
        double factor =
            (double)stats.items / ((double)stats.memory.used / MIB + server_mib) / rows[i].stock;
        cr_log_info("%u+%u: %.3fx", rows[i].key_len, rows[i].value_len, factor);
        cr_expect_geq(factor, rows[i].factor, "%u+%u", rows[i].key_len, rows[i].value_len);
        cr_expect(stats.memory.used <= 64 * MIB && stats.retries == 0);
        client_destroy(&client);
    }
}

Test(memory, nothing_is_evicted_below_80_percent)
{
    /* The middle ones leave the most unused at the end of a segment, or of a blob. */
    static const uint32_t lens[] = {30, 1000, 9000, 13200, 14600, 16400, 17000, 20500, 200000};
    for (size_t limit = 16 * MIB; limit <= 32 * MIB; limit += 8 * MIB) {
        for (size_t i = 0; i < sizeof lens / sizeof *lens; i++) {
            struct client client = client_create(test_config(limit, 2));
            uint64_t keys = limit / 100 * 80 / cache_nominal_size(client.cache, 20, lens[i], 0);
            uint64_t random = i;
            for (uint64_t n = 0; n < 4 * keys; n++) {
                client_set(&client, n < keys ? n : random_next(&random) % keys, lens[i], 0);
            }
            cr_expect_eq(client_stats(&client).items, keys, "%u bytes in %zu", lens[i], limit);
            client_destroy(&client);
        }
    }
}

Test(memory, nor_with_large_values_that_change_size)
{
    for (uint32_t spread = 4000; spread <= 64000; spread *= 4) {
        struct client client = client_create(test_config(32 * MIB, 2));
        uint64_t keys = 32 * MIB / 100 * 79 / (CACHE_BLOB_MIN + spread / 2);
        uint64_t random = spread;
        for (uint64_t n = 0; n < 8 * keys; n++) {
            client_set(&client, n < keys ? n : random_next(&random) % keys,
                       CACHE_BLOB_MIN + random_next(&random) % spread, 0);
        }
        cr_expect_eq(client_stats(&client).events.evicted, 0, "a spread of %u", spread);
        client_destroy(&client);
    }
}

Test(memory, overwrites_do_not_grow_a_roomy_cache)
{
    struct client client = client_create(test_config(CACHE_LIMIT_MAX / 64, 1));
    for (unsigned pass = 0; pass < 40; pass++) {
        fill(&client, 0, 2 * MIB, 1000);
    }
    cr_assert_lt(client_stats(&client).memory.used, 12 * MIB);
    client_destroy(&client);
}

static const char *place_of(struct client *client, uint64_t id)
{
    struct item item;
    cr_assert(cache_peek(client->thread, client_key(client, id), &item));
    return cache_value(client->thread, &item).bytes;
}

/* Overwrites every other key, so that no segment empties. True if any lands where key 0 was. */
static bool first_hole_is_reused(struct client *client)
{
    enum {
        KEYS = 8000,
        LEN = 100
    };
    fill(client, 0, KEYS * (client->key_len + LEN), LEN);
    const char *hole = place_of(client, 0);
    bool reused = false;
    for (uint64_t id = 0; id < KEYS; id += 2) {
        client_set(client, id, LEN, EXPIRY_NEVER);
        reused |= place_of(client, id) == hole;
    }
    cr_assert_eq(client_stats(client).segments_cleaned, 0);
    return reused;
}

Test(memory, an_overwrite_reuses_the_hole_that_another_left)
{
    struct client client = client_create(test_config(64 * MIB, 1));
    cr_assert(first_hole_is_reused(&client));
    struct cache_stats stats = client_stats(&client);
    cr_assert_lt(stats.memory.segments, stats.live_bytes + 2 * stats.segment_size);
    client_destroy(&client);
}

Test(memory, but_not_while_a_reader_may_still_see_it)
{
    struct client client = client_create(test_config(64 * MIB, 2));
    struct client paused = client_of(client.cache, 1);
    cr_assert_not(first_hole_is_reused(&client));
    client_leave(&paused);
    client_destroy(&client);
}

Test(memory, without_eviction_a_full_cache_refuses_until_there_is_room)
{
    struct cache_config config = test_config(8 * MIB, 2);
    config.evict = config.compress = false;
    struct client client = client_create(config);
    uint64_t stored = 0;
    while (client_set(&client, stored, 500, EXPIRY_NEVER) == CACHE_OK) {
        stored++;
    }
    cr_assert_gt(stored * 520, 8 * MIB * 8 / 10);
    cr_assert_eq(client_set(&client, stored, MIB, EXPIRY_NEVER), CACHE_NO_MEMORY);
    cr_assert_eq(client_count_present(&client, 0, stored), stored);
    cr_assert_eq(client_stats(&client).events.outofmemory, 2);

    for (uint64_t id = 0; id < stored; id += 3) {
        client_begin(&client, id);
        cache_remove(client.thread);
        cache_end(client.thread);
    }
    cr_assert_eq(client_set(&client, stored, MIB, EXPIRY_NEVER), CACHE_OK);
    cr_assert_eq(client_stats(&client).events.evicted, 0);
    client_destroy(&client);
}

Test(memory, without_eviction_a_full_cache_still_takes_overwrites)
{
    static const uint32_t lens[] = {1, 500, 14000, 100000, 1000000};
    for (size_t i = 0; i < sizeof lens / sizeof *lens; i++) {
        struct cache_config config = test_config(32 * MIB, 2);
        config.evict = false;
        struct client client = client_create(config);
        /* Sizes differ from key to key, so that few overwrites find a hole that fits. */
        uint64_t stored = 0;
        while (client_set(&client, stored, lens[i] + stored % (lens[i] / 8 + 1), 0) == CACHE_OK) {
            stored++;
        }
        cr_assert_gt(stored, 0);
        uint64_t random = i;
        for (uint64_t n = 0; stored > 0 && n < stored / 4 + 100; n++) {
            uint64_t id = random_next(&random) % stored;
            cr_assert_eq(client_set(&client, id, lens[i] + id % (lens[i] / 8 + 1), 0), CACHE_OK,
                         "%u bytes", lens[i]);
        }
        cr_assert_eq(client_stats(&client).items, stored);
        client_destroy(&client);
    }
}

Test(memory, the_limit_moves_both_ways)
{
    struct client client = client_create(test_config(32 * MIB, 1));
    fill(&client, 0, 32 * MIB, 100);
    cache_set_limit(client.cache, 2 * MIB);
    client_advance(&client, 1);
    cr_assert_leq(client_stats(&client).memory.used, 2 * MIB);
    cr_assert_gt(client_stats(&client).live_bytes, MIB / 2);

    cache_set_limit(client.cache, 48 * MIB);
    fill(&client, 0, 48 * MIB, 1000);
    cr_assert_gt(client_stats(&client).live_bytes, 44 * MIB);
    cr_assert_lt(cache_limits(client.cache).highest, CACHE_LIMIT_MAX);
    client_destroy(&client);
}

Test(memory, the_smallest_cache_takes_the_largest_default_value)
{
    struct client client = client_create(test_config(2 * MIB, 4));
    for (uint64_t round = 1; round <= 3; round++) {
        fill(&client, round << 32, 3 * MIB, 10);
        cr_assert_eq(client_set(&client, round, MIB, EXPIRY_NEVER), CACHE_OK);
        cr_assert(client_get(&client, round));
    }
    cr_assert_eq(client_set(&client, 0, 2 * MIB, EXPIRY_NEVER), CACHE_NO_MEMORY);
    client_destroy(&client);
}

Test(memory, a_paused_thread_makes_writers_wait_and_costs_few_items)
{
    struct client client = client_create(test_config(16 * MIB, 2));
    fill(&client, 0, 20 * MIB, 1000);
    uint64_t items = client_stats(&client).items;
    struct client paused = client_of(client.cache, 1);

    static const char value[1000];
    const struct item_draft draft = {.parts = {{value, sizeof value}}};
    enum cache_status status = CACHE_OK;
    for (uint64_t id = items * 2; id < items * 3; id++) {
        const struct item *stored;
        client_begin(&client, id);
        status = cache_put(client.thread, &draft, &stored);
        cache_end(client.thread);
    }
    cr_assert_eq(status, CACHE_RETRY);
    cr_assert_gt(client_stats(&client).items, items * 95 / 100);
    client_leave(&paused);
    cr_assert_eq(client_put(&client, 0, &draft), CACHE_OK);
    client_destroy(&client);
}

Test(memory, a_loan_takes_the_place_of_items_until_it_is_repaid)
{
    struct client client = client_create(test_config(32 * MIB, 1));
    fill(&client, 0, 32 * MIB, 1000);
    for (unsigned attempt = 0; cache_borrow(client.thread, 8 * MIB) != CACHE_OK; attempt++) {
        client_wait(&client, attempt);
    }
    fill(&client, 0, 32 * MIB, 1000);
    struct cache_stats stats = client_stats(&client);
    cr_assert_leq(stats.memory.used - stats.memory.lent, 24 * MIB);
    cr_assert_gt(stats.bytes, 21 * MIB);

    cache_repay(client.cache, 8 * MIB);
    fill(&client, 0, 32 * MIB, 1000);
    cr_assert_gt(client_stats(&client).bytes, 29 * MIB);
    client_destroy(&client);
}

Test(memory, a_write_does_not_wait_for_memory_that_it_holds_itself)
{
    struct client client = client_create(test_config(8 * MIB, 1));
    struct blob *upload;
    cr_assert_eq(cache_blob_create(client.thread, 3 * MIB, &upload), CACHE_OK);
    const struct item_part part = {blob_bytes(upload), 3 * MIB};
    const struct item_draft twice = {.parts = {part, part}, .held = 3 * MIB};
    cr_assert_eq(client_put(&client, 0, &twice), CACHE_NO_MEMORY);
    blob_release(upload);
    client_destroy(&client);
}

Test(memory, small_blobs_do_not_starve_a_large_one)
{
    struct client client = client_create(test_config(64 * MIB, 1));
    fill(&client, 0, 64 * MIB, 100);
    struct blob *large;
    unsigned tries = 0;
    for (; cache_blob_create(client.thread, 16 * MIB, &large) != CACHE_OK; tries++) {
        cr_assert_lt(tries, 500);
        struct item_draft small = {};
        if (cache_blob_create(client.thread, 200 * KIB, &small.blob) == CACHE_OK) {
            client_put(&client, (uint64_t)1 << 40 | tries, &small);
            blob_release(small.blob);
        }
    }
    blob_release(large);
    client_destroy(&client);
}

Test(memory, values_that_are_being_sent_do_not_keep_others_from_going)
{
    struct client client = client_create(test_config(32 * MIB, 1));
    struct blob *sent[8];
    for (uint64_t id = 0; id < 8; id++) {
        struct item item;
        client_set(&client, id, MIB, EXPIRY_NEVER);
        cr_assert(cache_get(client.thread, client_key(&client, id), &item));
        sent[id] = cache_value(client.thread, &item).blob;
        blob_retain(sent[id]);
    }
    fill(&client, 8, 96 * MIB, 1000);
    cr_assert_eq(client_count_present(&client, 0, 8), 8);
    for (uint64_t id = 0; id < 8; id++) {
        blob_release(sent[id]);
    }
    client_destroy(&client);
}

Test(memory, a_blob_outlives_its_item_while_it_is_being_sent)
{
    struct client client = client_create(test_config(8 * MIB, 1));
    client_set(&client, 0, MIB / 2, EXPIRY_NEVER);
    struct item item;
    cr_assert(cache_peek(client.thread, client_key(&client, 0), &item));
    struct blob *blob = cache_value(client.thread, &item).blob;
    blob_retain(blob);
    cache_flush(client.thread, client.now);
    client_advance(&client, 1);
    cr_assert_gt(client_stats(&client).memory.uploads, MIB / 2);
    blob_release(blob);
    cr_assert_eq(client_stats(&client).memory.uploads, 0);
    client_destroy(&client);
}
