/*
 * `watch`: connections that receive a line for each event. Any worker publishes, under one lock
 * that is held for a copy and taken only while someone watches. A watcher that falls behind loses
 * lines, and is told how many; it never holds a worker up.
 */
#pragma once

#include "proto/dump.h"
#include "server/admin/call.h"
#include "server/admin/state.h"

enum watch_stream {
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

call_handler watch_start;

static inline bool watch_wants(const struct admin *admin, unsigned streams)
{
    return atomic_load_explicit(&admin->watch.streams, memory_order_relaxed) & streams;
}

/* Adds the time, a serial number and the newline. */
__attribute__((format(printf, 3, 4))) void
watch_publish(struct admin *admin, enum watch_stream stream, const char *format, ...);

/* Brings `server->observe_all` in line with the watchers and `stats detail`. */
void watch_update_demand(struct admin *admin);
