/* A new item that is no look-aside fill outlives half a cache of later writes, whatever they are.
 */
#include <criterion/criterion.h>

#include "tests/core/driver.h"

#define LIMIT (64 * MIB)
#define FIRST_LOCK ((uint64_t)1 << 40)
enum {
    LEN = 1000,
    CAPACITY = LIMIT / (LEN + 43),
    LOCKS = 400,
};

static struct client client;
static uint64_t next_id;
static uint64_t random_state = 1;

/* Each makes one write, or none, and returns its length. */
typedef uint32_t traffic(void);

static uint32_t fills(void)
{
    client_look_aside(&client, next_id++, LEN);
    return LEN;
}

static uint32_t blind_writes(void)
{
    client_set(&client, next_id++, LEN, EXPIRY_NEVER);
    return LEN;
}

static uint64_t recent_id(void)
{
    return next_id - 1 - random_next(&random_state) % (next_id < CAPACITY ? next_id : CAPACITY);
}

static uint32_t mostly_overwrites(void)
{
    client_set(&client,
               next_id < CAPACITY || random_next(&random_state) % 8 == 0 ? next_id++ : recent_id(),
               LEN, EXPIRY_NEVER);
    return LEN;
}

/* These leave holes, and compaction then puts old items behind new ones. */
static uint32_t writes_and_deletes(void)
{
    blind_writes();
    if (next_id / (CAPACITY / 4) % 4 == 0) {
        for (unsigned i = 0; i < 3; i++) {
            if (client_begin(&client, recent_id())) {
                cache_remove(client.thread);
            }
            cache_end(client.thread);
        }
    }
    return LEN;
}

static uint32_t large_writes(void)
{
    uint32_t len = 1 + random_next(&random_state) % (4 * MIB);
    client_set(&client, next_id++, len, EXPIRY_NEVER);
    return len;
}

/* Takes locks all through some turnovers, and looks for each when it is about to come of age. */
static void expect_locks_to_last(traffic *write, struct cache_config config, struct item_draft lock)
{
    static int64_t taken_at[LOCKS];
    client = client_create(config);
    int64_t written = 0;
    unsigned lost = 0;
    for (unsigned taken = 0, checked = 0; checked < LOCKS;) {
        int64_t len = write();
        written += len;
        for (; checked < taken && written - taken_at[checked] >= (int64_t)LIMIT / 2; checked++) {
            /* One large write may have carried it well past its stay. */
            bool due = written - taken_at[checked] < (int64_t)(LIMIT / 2 + MIB);
            lost += due && client_count_present(&client, FIRST_LOCK + checked, 1) == 0;
        }
        for (; taken < LOCKS && written > (int64_t)(LIMIT + taken * (2 * LIMIT / LOCKS)); taken++) {
            if (lock.is_claim) {
                cr_assert_not(client_get(&client, FIRST_LOCK + taken));
            }
            cr_assert_eq(client_put(&client, FIRST_LOCK + taken, &lock), CACHE_OK);
            taken_at[taken] = written;
        }
    }
    cr_expect_gt(client_stats(&client).events.evicted, 0);
    cr_expect_eq(lost, 0, "%u of %u locks were lost", lost, LOCKS);
    client_destroy(&client);
}

static void expect_every_kind_to_last(traffic *write)
{
    struct cache_config config = test_config(LIMIT, 2);
    expect_locks_to_last(write, config, (struct item_draft){});
    expect_locks_to_last(write, config, (struct item_draft){.is_claim = true, .cas = 1});
    config.issue_cas = false;
    expect_locks_to_last(write, config, (struct item_draft){.is_claim = true});
}

Test(stay, among_fills)
{
    expect_every_kind_to_last(fills);
}

Test(stay, among_blind_writes)
{
    expect_every_kind_to_last(blind_writes);
}

Test(stay, among_overwrites)
{
    expect_every_kind_to_last(mostly_overwrites);
}

Test(stay, among_deletes)
{
    expect_every_kind_to_last(writes_and_deletes);
}

Test(stay, among_large_values)
{
    expect_every_kind_to_last(large_writes);
}

/* The newer versions lie all over the log, in holes, and each must go round again. */
Test(stay, after_the_whole_cache_was_overwritten)
{
    client = client_create(test_config(LIMIT, 2));
    while (client_stats(&client).events.evicted == 0) {
        blind_writes();
    }
    for (uint64_t id = next_id / 20; id < next_id; id++) {
        client_set(&client, id, LEN, EXPIRY_NEVER);
    }
    for (uint64_t id = FIRST_LOCK; id < FIRST_LOCK + LOCKS; id++) {
        client_set(&client, id, 1, EXPIRY_NEVER);
    }
    for (unsigned i = 0; i < LIMIT / 2 / LEN; i++) {
        blind_writes();
    }
    cr_expect_eq(client_count_present(&client, FIRST_LOCK, LOCKS), LOCKS);
    client_destroy(&client);
}

/* Fills the cache, takes memory from it, and then spreads locks over a third of what is left. */
static void expect_locks_to_last_after(void (*squeeze)(void))
{
    client = client_create(test_config(4 * LIMIT, 1));
    while (client_stats(&client).events.evicted < CAPACITY) {
        blind_writes();
    }
    squeeze();
    client_advance(&client, 1);
    uint64_t items = client_stats(&client).items;
    cr_assert_lt(items, 3 * CAPACITY);
    for (uint64_t id = FIRST_LOCK; id < FIRST_LOCK + LOCKS; id++) {
        client_set(&client, id, 1, EXPIRY_NEVER);
        for (unsigned i = 0; i < items / 3 / LOCKS; i++) {
            blind_writes();
        }
    }
    cr_expect_eq(client_count_present(&client, FIRST_LOCK, LOCKS), LOCKS);
    client_destroy(&client);
}

static void lower_the_limit(void)
{
    cache_set_limit(client.cache, LIMIT / 4);
}

static void borrow_most_of_it(void)
{
    for (unsigned lent = 0, attempt = 0; lent < 3 * LIMIT / MIB; client_wait(&client, attempt++)) {
        if (cache_borrow(client.thread, MIB) == CACHE_OK) {
            lent++;
            attempt = 0;
        }
    }
}

/* Unlike a loan, these do not count against the room that items are thought to have. */
static void hold_blobs(void)
{
    for (unsigned held = 0, attempt = 0; held < 2 * LIMIT / MIB; client_wait(&client, attempt++)) {
        struct blob *blob;
        if (cache_blob_create(client.thread, MIB, &blob) == CACHE_OK) {
            held++;
            attempt = 0;
        }
    }
}

Test(stay, after_the_cache_has_shrunk)
{
    expect_locks_to_last_after(lower_the_limit);
    expect_locks_to_last_after(borrow_most_of_it);
    expect_locks_to_last_after(hold_blobs);
}
