/* What a full cache keeps. */
#include <criterion/criterion.h>

#include "tests/core/driver.h"

#define LIMIT (32 * MIB)
enum {
    LEN = 400,
    CAPACITY = (LIMIT - MIB / 2) / (LEN + 43) /* the second thread takes the rest */
};

static struct client client;
static uint64_t next_id;

static void set_up(void)
{
    client = client_create(test_config(LIMIT, 2));
}

static void tear_down(void)
{
    client_destroy(&client);
}

TestSuite(eviction, .init = set_up, .fini = tear_down);

#define expect_at_least(least, expression)                                                   \
    do {                                                                                     \
        unsigned percent = (expression);                                                     \
        cr_expect_geq(percent, least, "%u%% is less than %u%%", percent, (unsigned)(least)); \
    } while (0)

struct keys {
    uint64_t first;
    uint64_t count;
    uint32_t len;
};

static struct keys new_keys(uint64_t count, uint32_t len)
{
    next_id += count;
    return (struct keys){next_id - count, count, len};
}

static struct keys write_blind(struct keys keys)
{
    for (uint64_t i = 0; i < keys.count; i++) {
        client_set(&client, keys.first + i, keys.len, EXPIRY_NEVER);
    }
    return keys;
}

/* Returns the percentage of hits in the last pass. */
static uint64_t loop_over(struct keys keys, unsigned passes)
{
    uint64_t hits = 0;
    for (unsigned pass = 0; pass < passes; pass++) {
        hits = 0;
        for (uint64_t i = 0; i < keys.count; i++) {
            hits += client_look_aside(&client, keys.first + i, keys.len);
        }
    }
    return hits * 100 / keys.count;
}

static uint64_t percent_present(struct keys keys)
{
    return client_count_present(&client, keys.first, keys.count) * 100 / keys.count;
}

static void follow_changing_sizes(void)
{
    static const uint32_t lens[] = {5000, 200000, 300, 200000, 5000};
    for (size_t i = 0; i < sizeof lens / sizeof *lens; i++) {
        expect_at_least(90, loop_over(new_keys(LIMIT * 50 / 128 / lens[i], lens[i]), 4));
    }
}

Test(eviction, no_calcification_after_writes)
{
    write_blind(new_keys(LIMIT / 80, 60));
    follow_changing_sizes();
}

Test(eviction, no_calcification_after_reads)
{
    loop_over(new_keys(LIMIT / 105, 60), 3);
    follow_changing_sizes();
}

Test(eviction, a_hot_set_survives_scans)
{
    struct keys hot = new_keys(CAPACITY / 4, LEN);
    loop_over(hot, 4);
    loop_over(new_keys(2 * CAPACITY, LEN), 1);
    expect_at_least(95, percent_present(hot));
    loop_over(hot, 1);
    write_blind(new_keys(2 * CAPACITY, LEN));
    expect_at_least(95, percent_present(hot));
}

Test(eviction, items_that_nobody_reads_any_more_make_way)
{
    struct keys old = new_keys(CAPACITY * 9 / 10, LEN);
    loop_over(old, 8);
    write_blind(new_keys(12 * CAPACITY, LEN));
    expect_at_least(95, 100 - percent_present(old));
}

Test(eviction, sessions_outlast_half_a_cache_of_writes)
{
    loop_over(new_keys(CAPACITY * 95 / 100, LEN), 5);
    struct keys sessions = write_blind(new_keys(CAPACITY / 20, LEN));
    write_blind(new_keys(CAPACITY / 2, LEN));
    expect_at_least(99, percent_present(sessions));
}

Test(eviction, sessions_stay_longer_than_items_that_were_read_once)
{
    struct keys batches[40];
    for (unsigned i = 0; i < 40; i++) {
        batches[i] = write_blind(new_keys(CAPACITY / 10, LEN));
        if (i >= 6) {
            expect_at_least(99, percent_present(batches[i - 6]));
            loop_over(batches[i - 6], 1);
        }
    }
}

/* Each session is read once, half a cache of writes later; look-aside misses make half of those. */
static uint64_t percent_of_sessions_found(bool miss_first)
{
    enum {
        DELAY = CAPACITY / 4,
        WARM_UP = 2 * CAPACITY,
        MEASURED = CAPACITY / 2
    };
    struct keys sessions = new_keys(WARM_UP + MEASURED, LEN);
    struct keys hot = new_keys(CAPACITY / 5, LEN);
    uint64_t random = 1;
    uint64_t found = 0;
    for (uint64_t i = 0; i < sessions.count; i++) {
        if (miss_first) {
            client_get(&client, sessions.first + i);
        }
        client_set(&client, sessions.first + i, LEN, EXPIRY_NEVER);
        client_look_aside(&client, hot.first + random_next(&random) % hot.count, LEN);
        client_look_aside(&client, next_id++, LEN);
        uint64_t due = sessions.first + i - DELAY;
        bool hit = i >= DELAY &&
                   (miss_first ? client_look_aside(&client, due, LEN) : client_get(&client, due));
        found += hit && i >= WARM_UP;
    }
    return found * 100 / MEASURED;
}

Test(eviction, sessions_beside_look_aside_traffic)
{
    expect_at_least(99, percent_of_sessions_found(false));
}

Test(eviction, sessions_that_begin_with_a_miss)
{
    expect_at_least(90, percent_of_sessions_found(true));
}

Test(eviction, a_handful_of_hot_items_is_never_lost)
{
    struct keys hot = write_blind(new_keys(20, LEN));
    for (unsigned step = 0; step < 8 * 10; step++) {
        cr_assert_eq(loop_over(hot, 1), 100, "in step %u", step);
        write_blind(new_keys(CAPACITY / 10, LEN));
    }
}

Test(eviction, a_fill_that_is_read_once_later_and_never_filled_again)
{
    enum {
        DELAY = CAPACITY * 3 / 10
    };
    uint64_t found = 0;
    for (uint64_t id = 0; id < 3 * CAPACITY; id++) {
        client_look_aside(&client, id, LEN);
        found += id >= DELAY && client_get(&client, id - DELAY) && id >= 2 * CAPACITY;
    }
    expect_at_least(95, found * 100 / CAPACITY);
}

Test(eviction, hot_large_items_stay_among_small_cold_ones)
{
    enum {
        ROUNDS = 20000,
        SMALL_PER_LARGE = 20
    };
    struct keys large = new_keys(160, 100000);
    struct keys small = new_keys(300000, 300);
    uint64_t random = 1;
    uint64_t hits = 0;
    for (unsigned round = 0; round < 2 * ROUNDS; round++) {
        for (unsigned i = 0; i < SMALL_PER_LARGE; i++) {
            client_look_aside(&client, small.first + random_next(&random) % small.count, small.len);
        }
        uint64_t id = large.first + random_next(&random) % large.count;
        hits += client_look_aside(&client, id, large.len) && round >= ROUNDS;
    }
    expect_at_least(98, hits * 100 / ROUNDS);
}

Test(eviction, a_fill_counts_as_one_though_another_thread_missed)
{
    struct keys hot = new_keys(CAPACITY / 2, LEN);
    loop_over(hot, 3);
    struct client other = client_of(client.cache, 1);
    client_leave(&other);
    for (uint64_t id = next_id; id < next_id + 2 * CAPACITY; id++) {
        cache_enter(other.thread, other.now);
        client_get(&other, id);
        client_leave(&other);
        client_set(&client, id, LEN, EXPIRY_NEVER);
    }
    expect_at_least(99, percent_present(hot));
}

Test(eviction, small_items_are_preferred_to_large_ones_read_as_often)
{
    struct keys small = new_keys(3000, 2000);
    struct keys large = new_keys(3000, 30000);
    uint64_t random = 1;
    for (unsigned i = 0; i < 20000; i++) {
        client_look_aside(&client, small.first + random_next(&random) % small.count, small.len);
        client_look_aside(&client, large.first + random_next(&random) % large.count, large.len);
    }
    expect_at_least(2 * percent_present(large), percent_present(small));
}
