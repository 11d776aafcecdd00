#include "server/server.h"

#include <stdlib.h>

#include "server/admin/admin.h"
#include "server/admin/observe.h"
#include "server/process/log.h"

static void wake_worker(void *context, unsigned index)
{
    worker_announce(&((struct server *)context)->workers[index], NEWS_UPKEEP);
}

static void report_eviction(void *context, unsigned index, const struct item *item)
{
    observe_eviction(&((struct server *)context)->workers[index], item);
}

static struct cache *create_cache(struct server *server)
{
    const struct config *config = server->config;
    return cache_create(&(struct cache_config){
        .memory_limit = config->memory_limit,
        .item_size_max = config->item_size_max,
        .threads = config->threads,
        .strict_ownership = config->ownership == OWNERSHIP_STRICT,
        .evict = config->evict,
        .issue_cas = config->issue_cas,
        .preallocate = config->large_pages,
        .prefault = true,
        .class_factor = config->class_factor,
        .class_min = config->class_min,
        .now = server->clock.started,
        .context = server,
        .wake = wake_worker,
        .evicted = report_eviction,
    });
}

static bool create_workers(struct server *server)
{
    unsigned count = server->config->threads;
    server->workers = aligned_alloc(_Alignof(struct worker), count * sizeof(struct worker));
    bool created = server->workers != NULL;
    for (; created && server->worker_count < count; server->worker_count++) {
        created = worker_init(&server->workers[server->worker_count], server, server->worker_count);
    }
    return created;
}

bool server_create(struct server *server)
{
    clock_init(&server->clock);
    server->cache = create_cache(server);
    if (!server->cache) {
        log_error("cannot reserve %zu MiB for the cache: %m", server->config->memory_limit >> 20);
        return false;
    }
    quota_init(&server->quota, server->cache);
    if (!create_workers(server)) {
        log_error("cannot create the workers: %m");
        return false;
    }
    server->admin = admin_create(server);
    return server->admin != NULL;
}

void server_destroy(struct server *server)
{
    if (server->admin) {
        admin_destroy(server->admin);
    }
    if (server->cache) {
        cache_destroy(server->cache);
    }
    for (unsigned i = 0; i < server->worker_count; i++) {
        worker_destroy(&server->workers[i]);
    }
    free(server->workers);
}
