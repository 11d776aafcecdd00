#include "server/admin/stats/stats.h"

#include <stdio.h>

#include "core/stats.h"
#include "server/admin/stats/figures.h"
#include "server/base/log.h"

/* Each counter has one writer, so nobody else may zero it: reports subtract the last reset's. */
struct baseline {
    pthread_mutex_t lock;
    bool taken;
    struct figures figures;
};

enum {
    TEXT_SIZE = 64
};

static void show_text(void *context, const char *name, const char *value)
{
    const struct call *call = context;
    answer_stat(call->session, call->request, name, span_of(value));
}

static void show_number(void *context, const char *name, uint64_t value)
{
    const struct call *call = context;
    answer_number(call->session, call->request, name, value);
}

static void show_time(const struct call *call, const char *name, struct timeval time)
{
    char value[TEXT_SIZE];
    snprintf(value, sizeof value, "%ld.%06ld", (long)time.tv_sec, (long)time.tv_usec);
    answer_stat(call->session, call->request, name, span_of(value));
}

static void show_rows(const struct call *call, const char *prefix, const struct stat_row *rows,
                      const uint64_t *values, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        if (rows[i].kind != STAT_METRIC_ONLY) {
            char name[TEXT_SIZE];
            *put_text(put_text(name, prefix), rows[i].name) = '\0';
            answer_number(call->session, call->request, name, values[i]);
        }
    }
}

static struct verdict end_list(const struct call *call)
{
    session_answer(call->session, call->request, OUTCOME_OK);
    return ANSWERED;
}

static void take_since_reset(struct figures *figures, const struct call *call)
{
    struct baseline *baseline = call->state;
    figures_take(figures, call->admin);
    pthread_mutex_lock(&baseline->lock);
    if (baseline->taken) {
        figures_subtract(figures, &baseline->figures);
    }
    pthread_mutex_unlock(&baseline->lock);
}

static struct verdict show_general(const struct call *call)
{
    void *context = (void *)call;
    struct figures figures;
    take_since_reset(&figures, call);

    /* Some readers expect memcached's opening: pid, uptime, time, version. */
    const unsigned opening = STAT_time + 1;
    show_rows(call, "", general_rows, figures.general, opening);
    show_text(context, "version", PROTOCOL_VERSION);
    show_text(context, "server_name", "ringcached");
    show_text(context, "server_version", RINGCACHE_VERSION);
    show_text(context, "backend", call->admin->backend->name);
    show_text(context, "ownership", ownership_name(call->config));
    show_time(call, "rusage_user", figures.user_time);
    show_time(call, "rusage_system", figures.system_time);
    show_rows(call, "", general_rows + opening, figures.general + opening,
              figures.general_count - opening);
    each_optional_stat(call->admin, show_number, context);
    return end_list(call);
}

static struct verdict show_items(const struct call *call)
{
    struct figures figures;
    take_since_reset(&figures, call);
    for (unsigned id = 1; id < CACHE_CLASS_COUNT; id++) {
        const uint64_t *values = figures.classes[id];
        /* Eviction can empty a class here, and its count should not vanish with it. */
        if (values[ITEM_STAT_number] > 0 || values[ITEM_STAT_evicted] > 0 ||
            values[ITEM_STAT_outofmemory] > 0) {
            char prefix[TEXT_SIZE];
            snprintf(prefix, sizeof prefix, "items:%u:", id);
            show_rows(call, prefix, class_rows, values, FIRST_SLAB_STAT);
        }
    }
    return end_list(call);
}

static struct verdict show_slabs(const struct call *call)
{
    struct figures figures;
    take_since_reset(&figures, call);
    unsigned active = 0;
    for (unsigned id = 1; id < CACHE_CLASS_COUNT; id++) {
        if (figures_class_in_use(&figures, id)) {
            char prefix[TEXT_SIZE];
            snprintf(prefix, sizeof prefix, "%u:", id);
            show_rows(call, prefix, class_rows + FIRST_SLAB_STAT,
                      figures.classes[id] + FIRST_SLAB_STAT, CLASS_STAT_COUNT - FIRST_SLAB_STAT);
            active++;
        }
    }
    answer_number(call->session, call->request, "active_slabs", active);
    answer_number(call->session, call->request, "total_malloced",
                  figures.general[STAT_memory_used]);
    return end_list(call);
}

static struct verdict show_sizes(const struct call *call)
{
    uint64_t counts[CACHE_SIZE_BUCKETS];
    cache_size_histogram(call->admin->commons.cache, counts);
    for (unsigned bucket = 0; bucket < CACHE_SIZE_BUCKETS; bucket++) {
        if (counts[bucket] > 0) {
            char name[DECIMAL_MAX + 1];
            *put_decimal(name, cache_size_bucket_limit(bucket)) = '\0';
            answer_number(call->session, call->request, name, counts[bucket]);
        }
    }
    return end_list(call);
}

static struct verdict show_settings(const struct call *call)
{
    struct cache_stats cache;
    cache_stats(call->admin->commons.cache, &cache);

    struct config current = *call->config;
    current.memory_limit = cache.memory.limit;
    current.verbosity = log_verbosity();
    current.detail_enabled =
        atomic_load_explicit(&call->admin->detail_enabled, memory_order_relaxed);
    current.backend = call->admin->backend == &epoll_backend ? BACKEND_EPOLL : BACKEND_IO_URING;
    const struct flash *flash = call->admin->commons.flash;
    if (flash) {
        struct flash_options *options = &current.flash;
        options->page_size = flash_page_size(flash);
        options->item_size = flash_get(flash, FLASH_ITEM_SIZE);
        options->item_age = flash_get(flash, FLASH_ITEM_AGE);
        options->recache_rate = flash_get(flash, FLASH_RECACHE_RATE);
        options->compact_under = flash_get(flash, FLASH_COMPACT_UNDER);
        options->max_frag = flash_get(flash, FLASH_MAX_FRAG) / 100.0;
        options->drop_unread = flash_get(flash, FLASH_DROP_UNREAD);
    }
    config_each_setting(&current, show_text, (void *)call);
    return end_list(call);
}

static struct verdict reset(const struct call *call)
{
    struct baseline *baseline = call->state;
    pthread_mutex_lock(&baseline->lock);
    figures_take(&baseline->figures, call->admin);
    baseline->taken = true;
    pthread_mutex_unlock(&baseline->lock);
    atomic_fetch_add_explicit(&call->admin->resets, 1, memory_order_relaxed);
    return accepted("RESET");
}

static void start(void *baseline, [[maybe_unused]] struct admin *admin)
{
    pthread_mutex_init(&((struct baseline *)baseline)->lock, nullptr);
}

static const struct call_row reports[] = {
    {"", show_general},    {"items", show_items},       {"slabs", show_slabs},
    {"sizes", show_sizes}, {"settings", show_settings}, {"reset", reset},
    {nullptr, nullptr},
};

const struct subject stats_subject = {
    .reports = reports,
    .state_size = sizeof(struct baseline),
    .start = start,
};
