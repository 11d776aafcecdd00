/* The table of `stats` commands, and those that report a snapshot. */
#include <stdio.h>
#include <stdlib.h>

#include "core/stats.h"
#include "server/admin/admin.h"
#include "server/admin/answer.h"
#include "server/admin/call.h"
#include "server/admin/conns.h"
#include "server/admin/detail.h"
#include "server/admin/hotkeys.h"
#include "server/admin/listing.h"
#include "server/admin/prefixes.h"
#include "server/admin/snapshot.h"
#include "server/admin/state.h"
#include "server/process/log.h"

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

static const char *end_list(const struct call *call)
{
    session_answer(call->session, call->request, OUTCOME_OK);
    return NULL;
}

static void take_since_reset(struct snapshot *snapshot, struct admin *admin)
{
    snapshot_take(snapshot, admin->server);
    pthread_mutex_lock(&admin->baseline_lock);
    if (admin->baseline) {
        snapshot_subtract(snapshot, admin->baseline);
    }
    pthread_mutex_unlock(&admin->baseline_lock);
}

static const char *show_general(const struct call *call)
{
    const struct server *server = call->admin->server;
    void *context = (void *)call;
    struct snapshot snapshot;
    take_since_reset(&snapshot, call->admin);

    /* Some readers expect memcached's opening: pid, uptime, time, version. */
    const unsigned opening = STAT_time + 1;
    show_rows(call, "", general_rows, snapshot.general, opening);
    show_text(context, "version", PROTOCOL_VERSION);
    show_text(context, "server_name", "ringcached");
    show_text(context, "server_version", RINGCACHE_VERSION);
    show_text(context, "backend", server->backend->name);
    show_text(context, "ownership", ownership_name(server->config));
    show_time(call, "rusage_user", snapshot.user_time);
    show_time(call, "rusage_system", snapshot.system_time);
    show_rows(call, "", general_rows + opening, snapshot.general + opening,
              GENERAL_STAT_COUNT - opening);
    each_optional_stat(server, show_number, context);
    return end_list(call);
}

static const char *show_items(const struct call *call)
{
    struct snapshot snapshot;
    take_since_reset(&snapshot, call->admin);
    for (unsigned id = 1; id < CACHE_CLASS_COUNT; id++) {
        const uint64_t *values = snapshot.classes[id];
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

static const char *show_slabs(const struct call *call)
{
    struct snapshot snapshot;
    take_since_reset(&snapshot, call->admin);
    unsigned active = 0;
    for (unsigned id = 1; id < CACHE_CLASS_COUNT; id++) {
        if (snapshot_class_in_use(&snapshot, id)) {
            char prefix[TEXT_SIZE];
            snprintf(prefix, sizeof prefix, "%u:", id);
            show_rows(call, prefix, class_rows + FIRST_SLAB_STAT,
                      snapshot.classes[id] + FIRST_SLAB_STAT, CLASS_STAT_COUNT - FIRST_SLAB_STAT);
            active++;
        }
    }
    answer_number(call->session, call->request, "active_slabs", active);
    answer_number(call->session, call->request, "total_malloced",
                  snapshot.general[STAT_memory_used]);
    return end_list(call);
}

static const char *show_sizes(const struct call *call)
{
    uint64_t counts[CACHE_SIZE_BUCKETS];
    cache_size_histogram(call->admin->server->cache, counts);
    for (unsigned bucket = 0; bucket < CACHE_SIZE_BUCKETS; bucket++) {
        if (counts[bucket] > 0) {
            char name[DECIMAL_MAX + 1];
            *put_decimal(name, cache_size_bucket_limit(bucket)) = '\0';
            answer_number(call->session, call->request, name, counts[bucket]);
        }
    }
    return end_list(call);
}

static const char *show_settings(const struct call *call)
{
    const struct server *server = call->admin->server;
    struct cache_stats cache;
    cache_stats(server->cache, &cache);

    struct config current = *call->config;
    current.memory_limit = cache.memory.limit;
    current.verbosity = log_verbosity();
    current.detail_enabled =
        atomic_load_explicit(&call->admin->detail_enabled, memory_order_relaxed);
    current.backend = server->backend == &epoll_backend ? BACKEND_EPOLL : BACKEND_IO_URING;
    config_each_setting(&current, show_text, (void *)call);
    return end_list(call);
}

/* Each counter has one writer, so nobody else may zero it: later reports subtract this moment. */
static const char *reset(const struct call *call)
{
    struct admin *admin = call->admin;
    struct snapshot *baseline = malloc(sizeof *baseline);
    if (!baseline) {
        return ANSWER_NO_MEMORY;
    }
    snapshot_take(baseline, admin->server);
    pthread_mutex_lock(&admin->baseline_lock);
    struct snapshot *older = admin->baseline;
    admin->baseline = baseline;
    pthread_mutex_unlock(&admin->baseline_lock);
    free(older);
    atomic_fetch_add_explicit(&admin->detail_generation, 1, memory_order_relaxed);
    return "RESET";
}

static const struct call_row reports[] = {
    {"", show_general},          {"items", show_items},         {"slabs", show_slabs},
    {"sizes", show_sizes},       {"settings", show_settings},   {"reset", reset},
    {"conns", conns_report},     {"detail", detail_serve},      {"cachedump", list_cachedump},
    {"hotkeys", hotkeys_report}, {"prefixes", prefixes_report}, {NULL, NULL},
};

/* The binary dialect has a status where the text one has a line. */
static enum outcome outcome_of(const char *line)
{
    if (strcmp(line, ANSWER_NO_MEMORY) == 0) {
        return OUTCOME_NO_MEMORY;
    }
    return strstr(line, "ERROR") ? OUTCOME_NOT_FOUND : OUTCOME_OK;
}

void admin_serve_stats(struct session *session, const struct request *request)
{
    const char *line = call_dispatch(reports, session, request);
    if (line && request->dialect == DIALECT_BINARY) {
        session_answer(session, request, outcome_of(line));
    } else if (line) {
        answer_line(session, line);
    }
}
