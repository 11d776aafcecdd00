#include "server/admin/stats/figures.h"

#include <sys/resource.h>
#include <unistd.h>

#include "core/stats.h"
#include "server/transport/bypass/bypass.h"

#define ROW(name, kind, value, metric) {#name, STAT_##kind, metric},
#define CLOSED_ROW(id, name, reset) \
    {#name, STAT_COUNTER, "ringcache_connections_closed_total{reason=\"" #name "\"}"},
const struct stat_row general_rows[] = {GENERAL_STATS(ROW) CLOSE_REASONS(CLOSED_ROW)
                                            FLASH_STATS(ROW)};
const struct stat_row class_rows[] = {ITEM_STATS(ROW) SLAB_STATS(ROW)};

/* ---- The workers' counters, summed ---- */

struct sums {
    struct command_counters commands;
    struct class_counters all_classes;
    struct session_counters sessions;
    struct stream_counters streams;
    struct ring_counters rings;
    struct reader_counters reads;
    uint64_t connections;
    uint64_t buffer_bytes;
    uint64_t buffer_limit;
};

static void add_worker(struct sums *sums, const struct streams *streams)
{
    const struct worker *worker = streams->worker;
    COUNTERS_ADD(sums->commands, worker->context.counters);
    COUNTERS_ADD(sums->sessions, worker->counters);
    COUNTERS_ADD(sums->streams, streams->counters);
    COUNTERS_ADD(sums->rings, worker->loop.counters);
    COUNTERS_ADD(sums->reads, worker->reader.counters);
    sums->connections += streams_count(streams);
    sums->buffer_bytes += counter_read(&worker->budget.shown_held);
    sums->buffer_limit += counter_read(&worker->budget.shown_limit);
}

/* ---- The rows' values ---- */

/* Counters are read one at a time, so a part may seem ahead of its whole. */
static uint64_t excess(uint64_t whole, uint64_t part)
{
    return whole > part ? whole - part : 0;
}

#define EVALUATE(name, kind, value, metric) *out++ = (value);

static void evaluate_general(uint64_t *out, const struct admin *admin, const struct sums *sums,
                             const struct cache_stats *cache)
{
    const struct config *config = admin->commons.config;
    const struct clock *clock = admin->commons.clock;
    const struct acceptor *acceptor = admin->acceptor;
    const struct class_counters *all = &sums->all_classes;
    const struct cache_compression_stats *compression = &cache->compression;
    cache_time now = clock_seconds(clock, steady_ns());
    GENERAL_STATS(EVALUATE)
    for (unsigned reason = 0; reason < CLOSE_REASON_COUNT; reason++) {
        *out++ = sums->streams.closed[reason];
    }
    struct flash_stats flash = {};
    if (admin->commons.flash) {
        flash_stats(admin->commons.flash, &flash);
    }
    FLASH_STATS(EVALUATE)
}

static void evaluate_class(uint64_t *out, const struct class_counters *counts,
                           const struct cache_class_stats *class)
{
    const uint64_t page_size = 1 << 20;
    uint64_t per_page = MAX(page_size / MAX(class->chunk_size, 1), 1);
    uint64_t pages = howmany(class->items, per_page);
    ITEM_STATS(EVALUATE)
    SLAB_STATS(EVALUATE)
}

void figures_take(struct figures *figures, const struct admin *admin)
{
    struct sums sums = {};
    for (unsigned i = 0; i < admin->commons.config->threads; i++) {
        add_worker(&sums, &admin->acceptor->streams[i]);
    }
    for (unsigned id = 0; id < CACHE_CLASS_COUNT; id++) {
        COUNTERS_ADD(sums.all_classes, sums.commands.classes[id]);
    }
    struct cache_stats cache;
    cache_stats(admin->commons.cache, &cache);
    figures->general_count = admin->commons.flash ? GENERAL_STAT_COUNT : STAT_get_extstore;
    evaluate_general(figures->general, admin, &sums, &cache);
    for (unsigned id = 0; id < CACHE_CLASS_COUNT; id++) {
        evaluate_class(figures->classes[id], &sums.commands.classes[id], &cache.classes[id]);
    }

    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    figures->user_time = usage.ru_utime;
    figures->system_time = usage.ru_stime;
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

void figures_subtract(struct figures *figures, const struct figures *baseline)
{
    subtract_rows(figures->general, baseline->general, general_rows, GENERAL_STAT_COUNT);
    for (unsigned id = 0; id < CACHE_CLASS_COUNT; id++) {
        subtract_rows(figures->classes[id], baseline->classes[id], class_rows, CLASS_STAT_COUNT);
    }
}

bool figures_class_in_use(const struct figures *figures, unsigned id)
{
    const uint64_t *values = figures->classes[id];
    bool in_use = values[ITEM_STAT_number] > 0;
    for (unsigned i = 0; i < CLASS_STAT_COUNT; i++) {
        in_use |= class_rows[i].kind != STAT_GAUGE && values[i] > 0;
    }
    return in_use;
}

void each_optional_stat(const struct admin *admin,
                        void (*visit)(void *context, const char *name, uint64_t value),
                        void *context)
{
    if (admin->acceptor->tls) {
        tls_each_stat(admin->acceptor->tls, visit, context);
    }
    if (admin->udp) {
        udp_each_stat(admin->udp, visit, context);
    }
    if (admin->bypass) {
        bypass_each_stat(admin->bypass, admin->acceptor->streams, visit, context);
    }
}
