#include "server/admin/metrics/metrics.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/request.h"
#include "server/admin/stats/figures.h"

enum {
    /* Bucket n ends at SERVICE_TIME_FIRST_NS << n, and the last one never. */
    SERVICE_TIME_FIRST_NS = 64,
    SERVICE_TIME_BUCKETS = 16,
};

struct service_times {
    alignas(CACHE_LINE) counter sum_ns;
    counter buckets[SERVICE_TIME_BUCKETS];
};

/* ---- Timing ---- */

static void note_batch(void *state, struct worker *worker, uint64_t elapsed_ns, unsigned requests)
{
    struct service_times *times = (struct service_times *)state + worker->index;
    unsigned bucket = 0;
    while (bucket < SERVICE_TIME_BUCKETS - 1 &&
           elapsed_ns > ((uint64_t)SERVICE_TIME_FIRST_NS << bucket) * requests) {
        bucket++;
    }
    counter_add(&times->buckets[bucket], requests);
    counter_add(&times->sum_ns, elapsed_ns);
}

const struct subject metrics_subject = {
    .observer.batch = note_batch,
    .size_per_worker = sizeof(struct service_times),
};

/* ---- The text ---- */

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

static void write_general(FILE *out, const struct figures *figures)
{
    const char *family = "";
    for (unsigned i = 0; i < figures->general_count; i++) {
        const struct stat_row *row = &general_rows[i];
        if (*row->metric) {
            declare(out, row, &family);
            fprintf(out, "%s %" PRIu64 "\n", row->metric, figures->general[i]);
        }
    }
}

static void write_classes(FILE *out, const struct figures *figures)
{
    const char *family = "";
    for (unsigned i = 0; i < CLASS_STAT_COUNT; i++) {
        const struct stat_row *row = &class_rows[i];
        int len = name_len(row->metric);
        const char *labels = row->metric + len;
        for (unsigned id = 1; id < CACHE_CLASS_COUNT && len > 0; id++) {
            if (figures_class_in_use(figures, id)) {
                declare(out, row, &family);
                fprintf(out, "%.*s{slab=\"%u\"%s%s %" PRIu64 "\n", len, row->metric, id,
                        *labels ? "," : "}", *labels ? labels + 1 : "", figures->classes[id][i]);
            }
        }
    }
}

static void write_identity(FILE *out, const struct admin *admin)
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
            admin->backend->name, ownership_name(admin->commons.config));
}

static void write_cpu_time(FILE *out, const char *metric, struct timeval time)
{
    fprintf(out, "# TYPE %s counter\n%s %ld.%06ld\n", metric, metric, (long)time.tv_sec,
            (long)time.tv_usec);
}

static void write_service_times(FILE *out, const struct service_times *times)
{
    const char *metric = "ringcache_service_time_seconds";
    unsigned threads = admin_of(times)->commons.config->threads;
    uint64_t count = 0;
    fprintf(out, "# TYPE %s histogram\n", metric);
    for (unsigned bucket = 0; bucket < SERVICE_TIME_BUCKETS; bucket++) {
        for (unsigned i = 0; i < threads; i++) {
            count += counter_read(&times[i].buckets[bucket]);
        }
        char bound[32] = "+Inf";
        if (bucket < SERVICE_TIME_BUCKETS - 1) {
            snprintf(bound, sizeof bound, "%.9g",
                     (double)(SERVICE_TIME_FIRST_NS << bucket) / NS_PER_SECOND);
        }
        fprintf(out, "%s_bucket{le=\"%s\"} %" PRIu64 "\n", metric, bound, count);
    }
    uint64_t sum_ns = 0;
    for (unsigned i = 0; i < threads; i++) {
        sum_ns += counter_read(&times[i].sum_ns);
    }
    fprintf(out, "%s_sum %.9f\n%s_count %" PRIu64 "\n", metric, (double)sum_ns / NS_PER_SECOND,
            metric, count);
}

static void write_optional(void *out, const char *name, uint64_t value)
{
    fprintf(out, "# TYPE ringcache_%s untyped\nringcache_%s %" PRIu64 "\n", name, name, value);
}

char *metrics_render(const struct service_times *times)
{
    const struct admin *admin = admin_of(times);
    char *text = nullptr;
    size_t len;
    FILE *out = open_memstream(&text, &len);
    if (!out) {
        return nullptr;
    }
    struct figures figures;
    figures_take(&figures, admin);
    write_identity(out, admin);
    write_cpu_time(out, "memcached_process_user_cpu_seconds_total", figures.user_time);
    write_cpu_time(out, "memcached_process_system_cpu_seconds_total", figures.system_time);
    write_general(out, &figures);
    write_classes(out, &figures);
    write_service_times(out, times);
    each_optional_stat(admin, write_optional, out);

    bool failed = ferror(out);
    if (fclose(out) != 0 || failed) {
        free(text);
        return nullptr;
    }
    return text;
}
