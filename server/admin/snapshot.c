#include "server/admin/snapshot.h"

#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/stats.h"
#include "server/admin/state.h"
#include "server/datagram/datagram.h"
#include "server/security/tls.h"

#define ROW(name, kind, value, metric) {#name, STAT_##kind, metric},
#define CLOSED_ROW(id, name, reset) \
    {#name, STAT_COUNTER, "ringcache_connections_closed_total{reason=\"" #name "\"}"},
const struct stat_row general_rows[] = {GENERAL_STATS(ROW) CLOSE_REASONS(CLOSED_ROW)};
const struct stat_row class_rows[] = {ITEM_STATS(ROW) SLAB_STATS(ROW)};

/* ---- The workers' counters, summed ---- */

#define SUM_MEMBER(name) uint64_t name;
#define ADD_TO_SUM(name) sums->name += counter_read(&counters->name);

struct class_sums {
    CLASS_COUNTERS(SUM_MEMBER)
};

struct sums {
    WORKER_COUNTERS(SUM_MEMBER)
    uint64_t closed[CLOSE_REASON_COUNT];
    uint64_t connections;
    uint64_t buffer_bytes;
    uint64_t buffer_limit;
    uint64_t crawls;
    struct class_sums all_classes;
    struct class_sums classes[CACHE_CLASS_COUNT];
};

static void add_class(struct class_sums *sums, const struct class_counters *counters)
{
    CLASS_COUNTERS(ADD_TO_SUM)
}

static void add_worker(struct sums *sums, const struct worker *worker)
{
    const struct counters *counters = &worker->counters;
    WORKER_COUNTERS(ADD_TO_SUM)
    for (unsigned reason = 0; reason < CLOSE_REASON_COUNT; reason++) {
        sums->closed[reason] += counter_read(&counters->closed[reason]);
    }
    for (unsigned id = 0; id < CACHE_CLASS_COUNT; id++) {
        add_class(&sums->classes[id], &counters->classes[id]);
        add_class(&sums->all_classes, &counters->classes[id]);
    }
    sums->connections += atomic_load_explicit(&worker->connection_count, memory_order_relaxed);
    sums->buffer_bytes += counter_read(&worker->budget.shown_held);
    sums->buffer_limit += counter_read(&worker->budget.shown_limit);
    sums->crawls += counter_read(&observer_of(worker)->crawls);
}

/* ---- The rows' values ---- */

/* Counters are read one at a time, so a part may seem ahead of its whole. */
static uint64_t excess(uint64_t whole, uint64_t part)
{
    return whole > part ? whole - part : 0;
}

#define EVALUATE(name, kind, value, metric) *out++ = (value);

static void evaluate_general(uint64_t *out, const struct server *server, const struct sums *sums,
                             const struct cache_stats *cache)
{
    const struct class_sums *all = &sums->all_classes;
    const struct acceptor_counters *accepted = &server->accepted;
    const struct watch_hub *watch = &server->admin->watch;
    cache_time now = clock_seconds(&server->clock, steady_ns());
    GENERAL_STATS(EVALUATE)
    memcpy(out, sums->closed, sizeof sums->closed);
}

static void evaluate_class(uint64_t *out, const struct class_sums *counts,
                           const struct cache_class_stats *class)
{
    const uint64_t page_size = 1 << 20;
    uint64_t per_page = MAX(page_size / MAX(class->chunk_size, 1), 1);
    uint64_t pages = howmany(class->items, per_page);
    ITEM_STATS(EVALUATE)
    SLAB_STATS(EVALUATE)
}

void snapshot_take(struct snapshot *snapshot, const struct server *server)
{
    struct sums sums = {0};
    for (unsigned i = 0; i < server->config->threads; i++) {
        add_worker(&sums, &server->workers[i]);
    }
    struct cache_stats cache;
    cache_stats(server->cache, &cache);
    evaluate_general(snapshot->general, server, &sums, &cache);
    for (unsigned id = 0; id < CACHE_CLASS_COUNT; id++) {
        evaluate_class(snapshot->classes[id], &sums.classes[id], &cache.classes[id]);
    }

    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    snapshot->user_time = usage.ru_utime;
    snapshot->system_time = usage.ru_stime;
}

static void subtract_rows(uint64_t *values, const uint64_t *baseline, const struct stat_row *rows,
                          unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        if (rows[i].kind != STAT_GAUGE) {
            values[i] = excess(values[i], baseline[i]);
        }
    }
}

void snapshot_subtract(struct snapshot *snapshot, const struct snapshot *baseline)
{
    subtract_rows(snapshot->general, baseline->general, general_rows, GENERAL_STAT_COUNT);
    for (unsigned id = 0; id < CACHE_CLASS_COUNT; id++) {
        subtract_rows(snapshot->classes[id], baseline->classes[id], class_rows, CLASS_STAT_COUNT);
    }
}

bool snapshot_class_in_use(const struct snapshot *snapshot, unsigned id)
{
    const uint64_t *values = snapshot->classes[id];
    bool in_use = values[ITEM_STAT_number] > 0;
    for (unsigned i = 0; i < CLASS_STAT_COUNT; i++) {
        in_use |= class_rows[i].kind != STAT_GAUGE && values[i] > 0;
    }
    return in_use;
}

void each_optional_stat(const struct server *server,
                        void (*visit)(void *context, const char *name, uint64_t value),
                        void *context)
{
    if (server->tls) {
        tls_each_stat(server->tls, visit, context);
    }
    datagram_each_stat(server, visit, context);
}
