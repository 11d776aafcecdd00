#include "tests/core/driver.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

struct cache_config test_config(size_t memory_limit, unsigned threads)
{
    return (struct cache_config){
        .memory_limit = memory_limit,
        .item_size_max = MIB,
        .threads = threads,
        .evict = true,
        .issue_cas = true,
        .compress = true,
        .class_factor = 1.25,
        .class_min = 48,
        .now = START_TIME,
        .hash_seed = 1,
    };
}

struct client client_of(struct cache *cache, unsigned thread)
{
    struct client client = {
        .cache = cache, .thread = cache_thread(cache, thread), .now = START_TIME, .key_len = 20};
    memset(client.key_bytes, 'k', sizeof client.key_bytes);
    cache_enter(client.thread, client.now);
    return client;
}

void client_leave(struct client *client)
{
    cache_leave(client->thread);
}

struct client client_create(struct cache_config config)
{
    struct cache *cache = cache_create(&config);
    if (!cache) {
        perror("cache_create");
        abort();
    }
    return client_of(cache, 0);
}

void client_destroy(struct client *client)
{
    client_leave(client);
    cache_destroy(client->cache);
}

const struct key *client_key(struct client *client, uint64_t id)
{
    memcpy(client->key_bytes, &id, sizeof id);
    client->key = (struct key){client->key_bytes,
                               cache_hash(client->thread, client->key_bytes, client->key_len),
                               client->key_len};
    return &client->key;
}

uint64_t item_id(const struct item *item)
{
    uint64_t id;
    memcpy(&id, item->key, sizeof id);
    return id;
}

void client_wait(struct client *client, unsigned attempt)
{
    if (attempt > 10 * 1000 * 1000) {
        (void)fputs("the cache asks for retries without end\n", stderr);
        abort();
    }
    cache_leave(client->thread);
    sched_yield();
    cache_enter(client->thread, client->now);
}

const struct item *client_begin(struct client *client, uint64_t id)
{
    const struct key *key = client_key(client, id);
    const struct item *current;
    for (unsigned attempt = 0; cache_begin(client->thread, key, &current) != CACHE_OK; attempt++) {
        client_wait(client, attempt);
    }
    return current;
}

enum cache_status client_put(struct client *client, uint64_t id, const struct item_draft *draft)
{
    for (unsigned attempt = 0;; attempt++) {
        const struct item *stored;
        client_begin(client, id);
        enum cache_status status = cache_put(client->thread, draft, &stored);
        cache_end(client->thread);
        if (status != CACHE_RETRY) {
            return status;
        }
        client_wait(client, attempt);
    }
}

enum cache_status client_set(struct client *client, uint64_t id, uint32_t len, cache_time expiry)
{
    static const char filler[CACHE_BLOB_MIN];
    struct item_draft draft = {.expiry = expiry};
    if (len < CACHE_BLOB_MIN) {
        draft.parts[0] = (struct item_part){filler, len};
        return client_put(client, id, &draft);
    }
    enum cache_status status;
    for (unsigned attempt = 0;
         (status = cache_blob_create(client->thread, len, &draft.blob)) == CACHE_RETRY; attempt++) {
        client_wait(client, attempt);
    }
    if (status == CACHE_OK) {
        memset(blob_bytes(draft.blob), 0, len);
        status = client_put(client, id, &draft);
        blob_release(draft.blob);
    }
    return status;
}

bool client_get(struct client *client, uint64_t id)
{
    struct item item;
    return cache_get(client->thread, client_key(client, id), &item);
}

bool client_look_aside(struct client *client, uint64_t id, uint32_t len)
{
    bool hit = client_get(client, id);
    if (!hit) {
        client_set(client, id, len, EXPIRY_NEVER);
    }
    return hit;
}

uint64_t client_count_present(struct client *client, uint64_t first, uint64_t count)
{
    uint64_t present = 0;
    for (uint64_t id = first; id < first + count; id++) {
        struct item item;
        present += cache_peek(client->thread, client_key(client, id), &item);
    }
    return present;
}

void client_advance(struct client *client, unsigned seconds)
{
    client->now += seconds;
    for (unsigned attempt = 0; attempt == 0 || cache_maintain(client->thread); attempt++) {
        client_wait(client, attempt);
    }
}

struct cache_stats client_stats(const struct client *client)
{
    struct cache_stats stats;
    cache_stats(client->cache, &stats);
    return stats;
}

uint64_t random_next(uint64_t *state)
{
    *state += 0x9e3779b97f4a7c15;
    __uint128_t product = (__uint128_t)*state * (*state ^ 0xd1342543de82ef95);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}
