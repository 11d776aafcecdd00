/*
 * Times the engine without a socket: engine_bench [THREADS [LOAD]].
 *
 * Requests come in batches of 16 with prefetching, as the server makes them. Times are thread CPU
 * time, and include making and hashing the key.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tests/core/driver.h"

enum {
    BATCH = 16,
    KEY_LEN = 20,
    VALUE_LEN = 100,
    THREADS_MAX = 64,
    OPERATIONS = 6 << 20
};

static const struct load {
    const char *name;
    size_t limit;
    uint64_t keys;
    uint64_t preloaded;
    unsigned set_percent;
} loads[] = {
    {"get-hot", 1024 * MIB, 10000, 10000, 0},
    {"get", 1024 * MIB, 1000000, 1000000, 0},
    {"mixed", 1024 * MIB, 1000000, 1000000, 10},
    {"put", 256 * MIB, 100000, 3000000, 100},
    {"grow", 1024 * MIB, UINT32_MAX, 0, 100},
    {"evict", 128 * MIB, UINT32_MAX, 2000000, 100},
    {"evict-half", 128 * MIB, 3000000, 3000000, 50},
    {"overwrite-75", 128 * MIB, 700000, 2000000, 100},
    {"overwrite-80", 128 * MIB, 750000, 2000000, 100},
    {"overwrite-85", 128 * MIB, 800000, 2000000, 100},
    {"overwrite-90", 128 * MIB, 845000, 2000000, 100},
};

struct worker {
    const struct load *load;
    struct cache *cache;
    unsigned id;
    uint64_t operations;
    uint64_t cpu_ns;
    uint64_t longest_ns;
    uint64_t hits;
};

static uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static void put(struct client *client, const struct key *key)
{
    static const char value[VALUE_LEN];
    const struct item_draft draft = {.parts = {{value, VALUE_LEN}}};
    for (unsigned attempt = 0;; attempt++) {
        const struct item *item;
        if (cache_begin(client->thread, key, &item) == CACHE_OK) {
            enum cache_status status = cache_put(client->thread, &draft, &item);
            cache_end(client->thread);
            if (status != CACHE_RETRY) {
                return;
            }
        }
        client_wait(client, attempt);
    }
}

static void run_batch(struct worker *worker, struct client *client, uint64_t *random)
{
    char names[BATCH][KEY_LEN] = {};
    struct key keys[BATCH];
    bool sets[BATCH];
    for (unsigned i = 0; i < BATCH; i++) {
        uint64_t dice = random_next(random);
        uint64_t id = ((dice >> 32) * worker->load->keys) >> 32;
        sets[i] = (uint16_t)dice * 100U >> 16 < worker->load->set_percent;
        memcpy(names[i], &id, sizeof id);
        memset(names[i] + sizeof id, 'k', KEY_LEN - sizeof id);
    }
    cache_enter(client->thread, client->now);
    uint64_t hashes[BATCH];
    for (unsigned i = 0; i < BATCH; i++) {
        hashes[i] = cache_hash(client->thread, names[i], KEY_LEN);
        keys[i] = (struct key){names[i], hashes[i], KEY_LEN};
    }
    cache_prefetch(client->thread, hashes, BATCH);
    for (unsigned i = 0; i < BATCH; i++) {
        struct item item;
        if (sets[i]) {
            put(client, &keys[i]);
        } else if (cache_get(client->thread, &keys[i], &item)) {
            worker->hits += !cache_value(client->thread, &item).bytes[VALUE_LEN - 1];
        }
    }
    client_leave(client);
}

static void *run_worker(void *context)
{
    struct worker worker = *(struct worker *)context;
    struct client client = client_of(worker.cache, worker.id);
    uint64_t random = (worker.id + 1) * 1000003ULL;
    uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    for (uint64_t done = 0; done < worker.operations; done += BATCH) {
        run_batch(&worker, &client, &random);
    }
    worker.cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start;

    /* Reading this clock is a system call, so the longest batch is found in a pass of its own. */
    for (uint64_t done = 0; done < worker.operations / 8; done += BATCH) {
        start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        run_batch(&worker, &client, &random);
        uint64_t took = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start;
        worker.longest_ns = took > worker.longest_ns ? took : worker.longest_ns;
    }
    *(struct worker *)context = worker;
    return nullptr;
}

static void measure(const struct load *load, unsigned thread_count)
{
    struct client client = client_create(test_config(load->limit, thread_count));
    uint64_t random = 7;
    for (uint64_t i = 0; i < load->preloaded; i++) {
        uint64_t id = i < load->keys ? i : (random_next(&random) >> 32) * load->keys >> 32;
        client_set(&client, id, VALUE_LEN, EXPIRY_NEVER);
    }
    client_leave(&client);
    struct cache_stats before = client_stats(&client);

    struct worker workers[THREADS_MAX];
    pthread_t threads[THREADS_MAX];
    for (unsigned i = 0; i < thread_count; i++) {
        workers[i] = (struct worker){
            .load = load, .cache = client.cache, .id = i, .operations = OPERATIONS / thread_count};
        pthread_create(&threads[i], nullptr, run_worker, &workers[i]);
    }
    uint64_t cpu_ns = 0;
    uint64_t longest_ns = 0;
    for (unsigned i = 0; i < thread_count; i++) {
        pthread_join(threads[i], nullptr);
        cpu_ns += workers[i].cpu_ns;
        longest_ns = workers[i].longest_ns > longest_ns ? workers[i].longest_ns : longest_ns;
    }

    struct cache_stats after = client_stats(&client);
    double appended = (double)(after.bytes_appended - before.bytes_appended);
    double relocated = (double)(after.bytes_relocated - before.bytes_relocated);
    printf("%-13s %7.1f %12.2f %10.0f %6.1f %9lu %8lu\n", load->name, (double)cpu_ns / OPERATIONS,
           appended > 0 ? relocated / appended : 0, (double)longest_ns / 1000,
           100.0 * (double)(after.live_bytes + after.memory.index) / (double)load->limit,
           after.events.evicted - before.events.evicted, after.retries - before.retries);
    client_destroy(&client);
}

int main(int argc, char **argv)
{
    unsigned long threads = argc > 1 ? strtoul(argv[1], nullptr, 10) : 1;
    if (threads < 1 || threads > THREADS_MAX) {
        (void)fprintf(stderr, "usage: %s [THREADS (1-%d) [LOAD]]\n", argv[0], THREADS_MAX);
        return 2;
    }
    puts("load            ns/op copies/write longest us live %   evicted  retries");
    for (size_t i = 0; i < sizeof loads / sizeof *loads; i++) {
        if (argc < 3 || strcmp(argv[2], loads[i].name) == 0) {
            measure(&loads[i], threads);
        }
    }
    return 0;
}
