/* Drives the cache as a worker would, for the suites and tools in this folder. */
#pragma once

#include <stdio.h>

#include "core/cache.h"
#include "core/stats.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

enum {
    START_TIME = 1700000000
};

struct cache_config test_config(size_t memory_limit, unsigned threads);

struct client {
    struct cache *cache;
    struct cache_thread *thread;
    cache_time now;
    unsigned key_len; /* numbered keys are padded to this length, which is at least 8 */
    char key_bytes[CACHE_KEY_MAX];
    struct key key;
};

/* The client stays inside the cache until client_leave(). */
struct client client_of(struct cache *cache, unsigned thread);
void client_leave(struct client *client);
/* A new cache with its first thread's client. */
struct client client_create(struct cache_config config);
void client_destroy(struct client *client);

/* Lasts until the client's next key. */
const struct key *client_key(struct client *client, uint64_t id);
uint64_t item_id(const struct item *item);

/* These try again after CACHE_RETRY, and abort if that never ends. */
const struct item *client_begin(struct client *client, uint64_t id);
enum cache_status client_put(struct client *client, uint64_t id, const struct item_draft *draft);
/* Stores `len` bytes, in a blob if they need one. */
enum cache_status client_set(struct client *client, uint64_t id, uint32_t len, cache_time expiry);
void client_wait(struct client *client, unsigned attempt);

bool client_get(struct client *client, uint64_t id);
/* A get, and a set if it misses. True on a hit. */
bool client_look_aside(struct client *client, uint64_t id, uint32_t len);
/* How many of `count` keys from `first` on are there, without counting as reads. */
uint64_t client_count_present(struct client *client, uint64_t first, uint64_t count);

/* Moves the clock, then does all the upkeep that is due. */
void client_advance(struct client *client, unsigned seconds);
struct cache_stats client_stats(const struct client *client);

/* A seeded generator; as a function of one state, also a hash. */
uint64_t random_next(uint64_t *state);
