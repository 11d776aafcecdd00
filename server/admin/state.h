/* What the parts of server/admin keep between commands. */
#pragma once

#include <pthread.h>

#include "server/admin/turnstile.h"

enum {
    /* Bucket n ends at SERVICE_TIME_FIRST_NS << n, and the last one never. */
    SERVICE_TIME_FIRST_NS = 64,
    SERVICE_TIME_BUCKETS = 16,
};

/* What one worker has seen. Only its thread writes here, and others read only the counters. */
struct observer {
    _Alignas(64) unsigned seed;
    uint32_t sample_interval; /* the mean number of requests from one sample to the next */
    uint32_t sample_weight;   /* the requests that the next sample stands for */
    uint32_t recent_samples;
    struct hot_keys *hot_keys;

    struct prefix_table *detail;
    unsigned detail_generation;

    struct list bookmarks; /* see conns.c */
    struct turnstile turnstile;

    counter crawls;
    counter service_time_ns;
    counter service_times[SERVICE_TIME_BUCKETS];
};

struct watch_hub {
    atomic_uint streams; /* those that anyone watches; relaxed, as the lock guards the rest */
    pthread_mutex_t lock;
    struct list members;
    uint64_t last_event;
    size_t buffered; /* bytes of lines that wait, for all watchers */
    counter watchers;
    counter sent;
    counter skipped;
};

struct admin {
    struct server *server;
    struct http_server *http;

    /* Both relaxed. Each `stats reset` starts a generation, and older tables are dropped. */
    atomic_bool detail_enabled;
    atomic_uint detail_generation;

    _Alignas(64) pthread_mutex_t baseline_lock;
    struct snapshot *baseline; /* as of the last `stats reset`, or NULL */
    atomic_uint prunes;        /* under way; relaxed */
    struct watch_hub watch;

    struct observer observers[];
};

static inline struct observer *observer_of(const struct worker *worker)
{
    return &worker->server->admin->observers[worker->index];
}
