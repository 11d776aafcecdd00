/*
 * More threads than cores on one small cache, while it cleans, compresses, grows its index and
 * sweeps. A plain program, because Criterion cannot start under ThreadSanitizer.
 */
#undef NDEBUG
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "tests/core/driver.h"

enum {
    THREADS = 4,
    OPERATIONS = 60000,
    COUNTERS = 4,
    VALUE_MAX = 40 * 1024
};

struct race {
    struct cache *cache;
    bool strict;
    bool flushes;
    uint64_t key_count;
    _Atomic uint64_t flushed_cas; /* this token and all before it have been flushed */
    atomic_uint checked_after_flush;
    atomic_uint running;
    atomic_uint faults;
    atomic_uint increments[COUNTERS];
};

struct racer {
    struct race *race;
    struct client client;
    unsigned id;
    uint64_t random;
    uint64_t newest_cas[256]; /* of the first keys, as this thread saw them */
    uint64_t highest_cas;     /* of any key, likewise */
    uint64_t flushed_cas;     /* the race's, as it was before the lookup */
    char value[VALUE_MAX];
};

/* A value is one byte repeated, which its key and its flags determine. */
static void check_item(void *context, const struct item *item)
{
    struct racer *racer = context;
    uint64_t id = item_id(item);
    const char *value = cache_value(racer->client.thread, item).bytes;
    bool sound = id < COUNTERS || (value[0] == (char)(id + item->client_flags) &&
                                   memcmp(value, value + 1, item->value_len - 1) == 0);
    if (id < 256) {
        sound &= item->cas >= racer->newest_cas[id];
        racer->newest_cas[id] = item->cas;
    }
    if (racer->flushed_cas) {
        sound &= item->cas > racer->flushed_cas;
        racer->race->checked_after_flush++;
    }
    racer->highest_cas = item->cas > racer->highest_cas ? item->cas : racer->highest_cas;
    if (!sound) {
        racer->race->faults++;
    }
}

static void read_item(struct racer *racer, uint64_t id)
{
    struct cache_thread *thread = racer->client.thread;
    const struct key *key = client_key(&racer->client, id);
    struct item item;
    cache_prefetch(thread, &key->hash, 1);
    if (!cache_get(thread, key, &item)) {
        return;
    }
    check_item(racer, &item);
    struct value value = cache_value(thread, &item);
    if (value.blob) {
        char last = value.bytes[0];
        blob_retain(value.blob);
        client_wait(&racer->client, 0);
        racer->race->faults += value.bytes[item.value_len - 1] != last;
        blob_release(value.blob);
    }
}

/* One attempt: a write that is told to retry is dropped. */
static void write_item(struct racer *racer, uint64_t id, unsigned dice)
{
    struct cache_thread *thread = racer->client.thread;
    const struct item *item;
    if (cache_begin(thread, client_key(&racer->client, id), &item) != CACHE_OK) {
        return;
    }
    struct item_draft draft = {.client_flags = dice, .parts = {{racer->value, 1}}};
    if (id < COUNTERS) {
        draft.client_flags = item ? item->client_flags + 1 : 1;
        racer->race->increments[id] += cache_put(thread, &draft, &item) == CACHE_OK;
    } else if (item && dice % 8 == 0) {
        cache_remove(thread);
    } else if (item && dice % 8 == 1) {
        cache_set_expiry(thread, racer->client.now + 2);
        cache_mark_won(thread);
    } else {
        draft.parts[0].len = 1 + random_next(&racer->random) % (dice % 50 == 2 ? VALUE_MAX : 600);
        memset(racer->value, (char)(id + dice), draft.parts[0].len);
        racer->race->faults += cache_put(thread, &draft, &item) == CACHE_NO_MEMORY;
    }
    cache_end(thread);
}

static void *run_racer(void *context)
{
    struct racer *racer = context;
    struct race *race = racer->race;
    racer->client = client_of(race->cache, racer->id);
    uint64_t cursor = 0;

    /* Whoever is done goes on with upkeep, which the others may be waiting for. */
    for (unsigned i = 0; race->running; i++) {
        uint64_t dice = random_next(&racer->random);
        uint64_t id = (dice >> 32) % (dice & 0x100000 ? 256 : race->key_count);
        racer->flushed_cas = race->flushed_cas;
        if (i >= OPERATIONS || i % 200 == 0) {
            racer->client.now = START_TIME + i / 10000;
            client_wait(&racer->client, 0);
            cache_maintain(racer->client.thread);
            for (unsigned steps = 0; steps < 8 && cache_compress(racer->client.thread); steps++) {
            }
            cursor = cache_scan(racer->client.thread, cursor, 20, check_item, racer);
        } else if (dice & 0x200000) {
            read_item(racer, id);
        } else {
            write_item(racer, id, (uint16_t)dice);
        }
        if (race->flushes && i == OPERATIONS / 2 + racer->id * 500) {
            cache_flush(racer->client.thread, racer->client.now);
            race->flushed_cas = racer->highest_cas;
        }
        race->running -= i == OPERATIONS;
    }
    client_leave(&racer->client);
    return nullptr;
}

static struct client run_race(struct race *race)
{
    static struct racer racers[THREADS];
    struct cache_config config = test_config(24 * MIB, THREADS);
    config.strict_ownership = race->strict;
    config.helper_threads = true;
    race->cache = cache_create(&config);
    race->running = THREADS;

    pthread_t threads[THREADS];
    for (unsigned i = 0; i < THREADS; i++) {
        racers[i] = (struct racer){.race = race, .id = i, .random = i * 1000003};
        int error = pthread_create(&threads[i], nullptr, run_racer, &racers[i]);
        assert(error == 0);
    }
    for (unsigned i = 0; i < THREADS; i++) {
        pthread_join(threads[i], nullptr);
    }
    assert(race->faults == 0);

    struct client client = client_of(race->cache, 0);
    assert(client_stats(&client).partitions > 1);
    assert(client_stats(&client).total_items > OPERATIONS / 10);
    return client;
}

static void no_update_is_lost_while_records_move(void)
{
    struct race race = {.key_count = 14000};
    struct client client = run_race(&race);
    assert(client_stats(&client).events.evicted == 0);
    assert(client_stats(&client).items_relocated > 0);
    for (uint64_t id = 0; id < COUNTERS; id++) {
        struct item item;
        assert(cache_peek(client.thread, client_key(&client, id), &item));
        assert(item.client_flags == race.increments[id]);
    }
    client_destroy(&client);
}

static void no_value_is_torn_or_revived_under_eviction(void)
{
    struct client client = run_race(&(struct race){.key_count = 1000000});
    assert(client_stats(&client).events.evicted > 0);
    assert(client_stats(&client).compression.decodes > 0);
    client_destroy(&client);
}

static void nor_under_flushes(void)
{
    struct race race = {.key_count = 1000000, .flushes = true};
    struct client client = run_race(&race);
    assert(race.checked_after_flush > 0);
    client_destroy(&client);
}

static void nor_under_strict_ownership(void)
{
    struct client client = run_race(&(struct race){.key_count = 1000000, .strict = true});
    client_destroy(&client);
}

int main(void)
{
    no_update_is_lost_while_records_move();
    no_value_is_torn_or_revived_under_eviction();
    nor_under_flushes();
    nor_under_strict_ownership();
    return 0;
}
