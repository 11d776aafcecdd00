/*
 * What watchers are sent. Any worker publishes, under one lock that is held for a copy and taken
 * only while someone watches. A watcher that falls behind loses lines, and is told how many; it
 * never holds a worker up.
 */
#pragma once

#include "proto/dump.h"
#include "server/admin/admin.h"

enum watch_topic {
    WATCH_FETCHERS = 1 << 0,
    WATCH_MUTATIONS = 1 << 1,
    WATCH_DELETIONS = 1 << 2,
    WATCH_EVICTIONS = 1 << 3,
    WATCH_CONNECTIONS = 1 << 4,
    WATCH_REQUESTS = WATCH_FETCHERS | WATCH_MUTATIONS | WATCH_DELETIONS,
};

enum {
    WATCH_EVENT_MAX = DUMP_KEY_MAX + 160
};

struct watch_hub {
    struct admin *admin;
    atomic_uint topics; /* those that anyone watches; relaxed, as the lock guards the rest */
    pthread_mutex_t lock;
    struct list watchers;
    uint64_t last_event;
    size_t buffered; /* bytes of lines that wait, for all watchers */
};

static inline bool watch_wants(const struct watch_hub *hub, unsigned topics)
{
    return atomic_load_explicit(&hub->topics, memory_order_relaxed) & topics;
}

/* Adds the time, a serial number and the newline. */
[[gnu::format(printf, 3, 4)]] void watch_publish(struct watch_hub *hub, enum watch_topic topic,
                                                 const char *format, ...);

/* The hub's observer, which turns events into lines in memcached's formats. */
void publish_request(void *hub, const struct session *session, const struct operation *operation);
void publish_eviction(void *hub, struct worker *worker, const struct item *item);
void publish_connection(void *hub, const struct connection *connection);
