#include "server/app/server.h"

#include <stdlib.h>
#include <unistd.h>

#include "server/admin/control/control.h"
#include "server/admin/keys/keys.h"
#include "server/admin/metrics/http.h"
#include "server/admin/stats/stats.h"
#include "server/admin/traffic/traffic.h"
#include "server/auth/login.h"
#include "server/base/allocator.h"
#include "server/base/fault.h"
#include "server/base/log.h"

static const struct subject *const subjects[] = {
    &control_subject,       &tuning_subject, &listing_subject,  &prefixes_subject,
    &delete_prefix_subject, &conns_subject,  &detail_subject,   &hotkeys_subject,
    &watch_subject,         &stats_subject,  &extstore_subject,
};

static void wake_worker(void *context, unsigned index)
{
    alarm_raise(&((struct server *)context)->workers[index].upkeep_alarm);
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
        .flash_writers = config->flash.file_count > 0 ? config->flash.writers : 0,
        .strict_ownership = config->ownership == OWNERSHIP_STRICT,
        .evict = config->evict,
        .issue_cas = config->issue_cas,
        .preallocate = config->large_pages,
        .compress =
            config->compress == COMPRESS_ON || (config->compress == COMPRESS_AUTO && config->evict),
        .helper_threads = true,
        .class_factor = config->class_factor,
        .class_min = config->class_min,
        .now = server->clock.started,
        .context = server,
        .wake = wake_worker,
        .evicted = report_eviction,
        .trim_allocator = allocator_trim,
    });
}

static void report_disk_failure(const char *message)
{
    log_error("%s", message);
}

static void report_disk_trouble(const char *message)
{
    log_warning("%s", message);
}

static void wait_for_stuck_disk(void)
{
    while (fault_is_on(FAULT_STUCK_DISK)) {
        usleep(1000);
    }
}

static struct flash *open_flash(struct server *server)
{
    const struct flash_options *options = &server->config->flash;
    const struct flash_config config = {
        .files = options->files,
        .file_count = options->file_count,
        .page_size = options->page_size,
        .daily_limit = options->daily_limit,
        .compress = server->config->compress != COMPRESS_OFF,
        .has_snapshots = server->config->memory_file,
        .fail = report_disk_failure,
        .warn = report_disk_trouble,
        .before_write = wait_for_stuck_disk,
    };
    struct flash *flash = flash_open(server->cache, &config);
    if (flash) {
        flash_set(flash, FLASH_ITEM_SIZE, options->item_size);
        flash_set(flash, FLASH_ITEM_AGE, options->item_age);
        flash_set(flash, FLASH_RECACHE_RATE, options->recache_rate);
        flash_set(flash, FLASH_COMPACT_UNDER, options->compact_under);
        flash_set(flash, FLASH_MAX_FRAG, flash_percent(options->max_frag));
        flash_set(flash, FLASH_DROP_UNREAD, options->drop_unread);
    }
    return flash;
}

static bool create_workers(struct server *server, struct commons *commons)
{
    unsigned count = server->config->threads;
    server->workers = commons->workers = aligned_alloc(CACHE_LINE, count * sizeof(struct worker));
    server->streams = aligned_alloc(CACHE_LINE, count * sizeof(struct streams));
    if (!server->workers || !server->streams) {
        return false;
    }
    for (unsigned i = 0; i < count; i++) {
        server->worker_count++;
        if (!worker_init(&server->workers[i], commons, i)) {
            return false;
        }
        streams_init(&server->streams[i], &server->workers[i]);
    }
    server->acceptor = (struct acceptor){
        .config = server->config,
        .listeners = &server->listeners,
        .tls = server->tls,
        .streams = server->streams,
    };
    return true;
}

static bool register_features(struct server *server, const struct commons *commons)
{
    if (server->realm) {
        login_realm_register(server->realm, &server->hooks);
    }
    server->admin = (struct admin){.commons = *commons,
                                   .acceptor = &server->acceptor,
                                   .udp = server->udp,
                                   .bypass = server->bypass};
    bool registered = admin_init(&server->admin);
    for (size_t i = 0; registered && i < sizeof subjects / sizeof subjects[0]; i++) {
        registered = admin_register(&server->admin, subjects[i]) != nullptr;
    }
    return registered;
}

bool server_create(struct server *server)
{
    clock_init(&server->clock);
    server->cache = create_cache(server);
    if (!server->cache) {
        log_error("cannot reserve %zu MiB for the cache: %m", server->config->memory_limit >> 20);
        return false;
    }
    if (server->config->flash.file_count > 0) {
        server->flash = open_flash(server);
        if (!server->flash) {
            return false;
        }
    }
    server->hooks = (struct hooks){.lock = PTHREAD_MUTEX_INITIALIZER};
    quota_init(&server->quota, server->cache);
    struct commons commons = {
        .config = server->config,
        .clock = &server->clock,
        .cache = server->cache,
        .flash = server->flash,
        .hooks = &server->hooks,
        .quota = &server->quota,
    };
    if (!create_workers(server, &commons) || !register_features(server, &commons)) {
        log_error("cannot create the workers: %m");
        return false;
    }
    if (server->config->metrics) {
        server->http = http_start(&server->admin, &server->listeners.metrics);
        return server->http != nullptr;
    }
    return true;
}

void server_destroy(struct server *server)
{
    if (server->http) {
        http_stop(server->http);
    }
    admin_destroy(&server->admin);
    flash_close(server->flash);
    if (server->cache) {
        cache_destroy(server->cache);
    }
    for (unsigned i = 0; i < server->worker_count; i++) {
        worker_destroy(&server->workers[i]);
    }
    free(server->streams);
    free(server->workers);
}

void server_finish_requests(struct server *server)
{
    for (bool any_away = true; any_away;) {
        any_away = false;
        for (unsigned i = 0; i < server->worker_count; i++) {
            worker_run_jobs(&server->workers[i]);
            any_away |= server->workers[i].requests_away > 0;
        }
    }
}
