/* What one item does: tokens, marks, expiry, flushes, labels and walks. */
#include <criterion/criterion.h>
#include <string.h>

#include "tests/core/driver.h"

static struct client client;

static void set_up(void)
{
    client = client_create(test_config(64 * MIB, 2));
}

static void tear_down(void)
{
    client_destroy(&client);
}

TestSuite(items, .init = set_up, .fini = tear_down);

static struct item peek(uint64_t id)
{
    struct item item;
    cr_assert(cache_peek(client.thread, client_key(&client, id), &item));
    return item;
}

static void fill(uint64_t count, uint32_t len, cache_time expiry)
{
    for (uint64_t id = 0; id < count; id++) {
        client_set(&client, id, len, expiry);
    }
}

Test(items, tokens_count_from_one_and_survive_a_touch)
{
    fill(3, 1, EXPIRY_NEVER);
    client_put(&client, 3, &(struct item_draft){.cas = UINT64_MAX});
    client_set(&client, 0, 1, EXPIRY_NEVER);
    client_begin(&client, 1);
    cache_set_expiry(client.thread, client.now + 5);
    cache_end(client.thread);
    cr_assert(peek(0).cas == 4 && peek(1).cas == 2 && peek(3).cas == UINT64_MAX);
}

Test(items, a_get_shows_the_item_as_it_was_before)
{
    fill(1, 1, EXPIRY_NEVER);
    client_advance(&client, 7);
    struct item item;
    cr_assert(cache_get(client.thread, client_key(&client, 0), &item));
    cr_assert(item.marks == 0 && item.last_access == START_TIME);
    cr_assert(peek(0).marks == ITEM_FETCHED && peek(0).last_access == START_TIME + 7);
}

Test(items, expired_items_leave_the_stats_and_the_memory_unread)
{
    fill(100000, 100, client.now + 10);
    client_set(&client, 0, 100 * KIB, client.now + 10);
    client_advance(&client, 9);
    cr_assert_eq(client_stats(&client).items, 100000);

    struct client other = client_of(client.cache, 1);
    client_leave(&client);
    client_advance(&other, 10);
    client_leave(&other);
    client_advance(&client, 1);
    struct cache_stats stats = client_stats(&client);
    cr_assert(!stats.items && !stats.bytes && !stats.memory.segments && !stats.memory.blobs);
    cr_assert_eq(stats.events.expired_unfetched, 100000);
}

Test(items, an_idle_cache_checks_no_items)
{
    fill(10000, 100, client.now + 1000);
    client_advance(&client, 999);
    cr_assert_eq(client_stats(&client).items_checked, 0);
}

Test(items, a_delayed_flush_takes_all_that_was_stored_until_then)
{
    cache_flush(client.thread, client.now + 2);
    cache_flush(client.thread, client.now + 5);
    fill(2, 1, EXPIRY_NEVER);
    client_advance(&client, 4);
    cr_assert(client_get(&client, 0));
    cache_enter(client.thread, ++client.now);
    cr_assert_not(client_get(&client, 0));
    cr_assert_eq(client_stats(&client).get_flushed, 1);
    client_set(&client, 1, 1, EXPIRY_NEVER);
    cr_assert(client_get(&client, 1));
}

Test(items, labels_are_those_of_memcached)
{
    struct cache_stats stats = client_stats(&client);
    cr_assert(stats.classes[1].chunk_size == 96 && stats.classes[2].chunk_size == 120);
    cr_assert(stats.classes[39].chunk_size == 512 * KIB && stats.classes[40].chunk_size == 0);
    cr_assert_eq(cache_nominal_size(client.cache, 1, 1, 0), 61);
    cr_assert(cache_class_of(client.cache, 96) == 1 && cache_class_of(client.cache, 97) == 2);
    cr_assert_eq(cache_class_of(client.cache, 1024 * MIB), 39);
}

Test(items, each_size_falls_in_the_bucket_that_covers_it)
{
    for (uint32_t len = 0; len < MIB; len += len / 7 + 1) {
        client_set(&client, 0, len, EXPIRY_NEVER);
        uint64_t counts[CACHE_SIZE_BUCKETS];
        cache_size_histogram(client.cache, counts);
        unsigned bucket = 0;
        while (cache_size_bucket_limit(bucket) < cache_nominal_size(client.cache, 20, len, 0)) {
            bucket++;
        }
        cr_assert_eq(counts[bucket], 1);
    }
}

static struct blob *blob_of(uint64_t id)
{
    struct item item = peek(id);
    return cache_value(client.thread, &item).blob;
}

Test(items, only_a_large_value_has_a_blob)
{
    client_set(&client, 0, CACHE_BLOB_MIN - 1, EXPIRY_NEVER);
    client_set(&client, 1, CACHE_BLOB_MIN, EXPIRY_NEVER);
    cr_assert(blob_of(0) == nullptr && peek(0).value_len == CACHE_BLOB_MIN - 1);
    struct item large = peek(1);
    struct value value = cache_value(client.thread, &large);
    cr_assert(value.bytes == blob_bytes(value.blob) && large.value_len == CACHE_BLOB_MIN);
}

Test(items, storing_an_item_again_keeps_its_blob)
{
    fill(1, 100 * KIB, EXPIRY_NEVER);
    struct blob *blob = blob_of(0);
    client_put(&client, 0, &(struct item_draft){.blob = blob, .marks = ITEM_STALE});
    cr_assert(blob_of(0) == blob && peek(0).marks == ITEM_STALE);
    client_put(&client, 1, &(struct item_draft){.blob = blob});
    cr_assert(blob_of(1) != blob && peek(1).value_len == 100 * KIB);
}

Test(items, prune_removes_the_matching_keys_only)
{
    fill(256 * 200, 1, EXPIRY_NEVER);
    const char *prefix = client_key(&client, 7)->bytes;
    uint64_t cursor = 0;
    uint64_t removed = 0;
    do {
        cr_assert_eq(cache_prune(client.thread, &cursor, (struct item_part){prefix, 1}, &removed),
                     CACHE_OK);
    } while (cursor);
    cr_assert_eq(removed, 200);
    cr_assert_not(client_get(&client, 7));
    cr_assert_eq(client_count_present(&client, 0, 256 * 200), 255 * 200);
}

static void count_sighting(void *context, [[maybe_unused]] const struct item *item)
{
    ++*(uint64_t *)context;
}

Test(items, a_scan_shows_about_as_many_as_asked_for)
{
    fill(100000, 1, EXPIRY_NEVER);
    uint64_t seen = 0;
    cr_assert(cache_scan(client.thread, UINT64_MAX / 3, 100, count_sighting, &seen));
    cr_assert(seen >= 100 && seen < 150);
    cr_assert_eq(cache_scan(client.thread, UINT64_MAX, 100, count_sighting, &seen), 0);
}

Test(items, a_held_partition_refuses_writes_and_serves_reads)
{
    fill(1, 1, EXPIRY_NEVER);
    struct client other = client_of(client.cache, 1);
    const struct item *item;
    client_begin(&client, 0);
    cr_assert_eq(cache_begin(other.thread, client_key(&other, 0), &item), CACHE_RETRY);
    cr_assert(client_get(&other, 0));
    cache_end(client.thread);
}
