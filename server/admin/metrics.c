#include "server/admin/metrics.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/request.h"
#include "server/admin/snapshot.h"
#include "server/admin/state.h"

static int name_len(const char *metric)
{
    return (int)strcspn(metric, "{");
}

/* Starts a family, unless `*family`, the metric before this one, is of the same. */
static void declare(FILE *out, const struct stat_row *row, const char **family)
{
    int len = name_len(row->metric);
    if (len != name_len(*family) || memcmp(row->metric, *family, len) != 0) {
        fprintf(out, "# TYPE %.*s %s\n", len, row->metric,
                row->kind == STAT_GAUGE ? "gauge" : "counter");
    }
    *family = row->metric;
}

static void write_general(FILE *out, const struct snapshot *snapshot)
{
    const char *family = "";
    for (unsigned i = 0; i < GENERAL_STAT_COUNT; i++) {
        const struct stat_row *row = &general_rows[i];
        if (*row->metric) {
            declare(out, row, &family);
            fprintf(out, "%s %" PRIu64 "\n", row->metric, snapshot->general[i]);
        }
    }
}

static void write_classes(FILE *out, const struct snapshot *snapshot)
{
    const char *family = "";
    for (unsigned i = 0; i < CLASS_STAT_COUNT; i++) {
        const struct stat_row *row = &class_rows[i];
        int len = name_len(row->metric);
        const char *labels = row->metric + len;
        for (unsigned id = 1; id < CACHE_CLASS_COUNT && len > 0; id++) {
            if (snapshot_class_in_use(snapshot, id)) {
                declare(out, row, &family);
                fprintf(out, "%.*s{slab=\"%u\"%s%s %" PRIu64 "\n", len, row->metric, id,
                        *labels ? "," : "}", *labels ? labels + 1 : "", snapshot->classes[id][i]);
            }
        }
    }
}

static void write_identity(FILE *out, const struct server *server)
{
    fprintf(out,
            "# TYPE memcached_up gauge\n"
            "memcached_up 1\n"
            "# TYPE memcached_version gauge\n"
            "memcached_version{version=\"" PROTOCOL_VERSION "\"} 1\n"
            "# TYPE memcached_lru_crawler_enabled gauge\n"
            "memcached_lru_crawler_enabled 1\n"
            "# TYPE ringcache_info gauge\n"
            "ringcache_info{version=\"" RINGCACHE_VERSION "\",backend=\"%s\",ownership=\"%s\"} 1\n",
            server->backend->name, ownership_name(server->config));
}

static void write_cpu_time(FILE *out, const char *metric, struct timeval time)
{
    fprintf(out, "# TYPE %s counter\n%s %ld.%06ld\n", metric, metric, (long)time.tv_sec,
            (long)time.tv_usec);
}

static void write_service_times(FILE *out, const struct server *server)
{
    const char *metric = "ringcache_service_time_seconds";
    const struct observer *observers = server->admin->observers;
    uint64_t count = 0;
    fprintf(out, "# TYPE %s histogram\n", metric);
    for (unsigned bucket = 0; bucket < SERVICE_TIME_BUCKETS; bucket++) {
        for (unsigned i = 0; i < server->config->threads; i++) {
            count += counter_read(&observers[i].service_times[bucket]);
        }
        char bound[32] = "+Inf";
        if (bucket < SERVICE_TIME_BUCKETS - 1) {
            snprintf(bound, sizeof bound, "%.9g",
                     (double)(SERVICE_TIME_FIRST_NS << bucket) / NS_PER_SECOND);
        }
        fprintf(out, "%s_bucket{le=\"%s\"} %" PRIu64 "\n", metric, bound, count);
    }
    uint64_t sum_ns = 0;
    for (unsigned i = 0; i < server->config->threads; i++) {
        sum_ns += counter_read(&observers[i].service_time_ns);
    }
    fprintf(out, "%s_sum %.9f\n%s_count %" PRIu64 "\n", metric, (double)sum_ns / NS_PER_SECOND,
            metric, count);
}

static void write_optional(void *out, const char *name, uint64_t value)
{
    fprintf(out, "# TYPE ringcache_%s untyped\nringcache_%s %" PRIu64 "\n", name, name, value);
}

char *metrics_render(const struct server *server)
{
    char *text = NULL;
    size_t len;
    FILE *out = open_memstream(&text, &len);
    if (!out) {
        return NULL;
    }
    struct snapshot snapshot;
    snapshot_take(&snapshot, server);
    write_identity(out, server);
    write_cpu_time(out, "memcached_process_user_cpu_seconds_total", snapshot.user_time);
    write_cpu_time(out, "memcached_process_system_cpu_seconds_total", snapshot.system_time);
    write_general(out, &snapshot);
    write_classes(out, &snapshot);
    write_service_times(out, server);
    each_optional_stat(server, write_optional, out);

    bool failed = ferror(out);
    if (fclose(out) != 0 || failed) {
        free(text);
        return NULL;
    }
    return text;
}
