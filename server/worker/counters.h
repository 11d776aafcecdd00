/*
 * What a worker counts. Only that worker writes its counters, so a count is a plain addition; any
 * thread may read them. The names are those of `stats`.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "core/item.h"

typedef _Atomic uint64_t counter;

static inline uint64_t counter_read(const counter *value)
{
    return atomic_load_explicit(value, memory_order_relaxed);
}

static inline void counter_set(counter *value, uint64_t amount)
{
    atomic_store_explicit(value, amount, memory_order_relaxed);
}

static inline void counter_add(counter *value, uint64_t amount)
{
    counter_set(value, counter_read(value) + amount);
}

/* Kept by the item's class. Class 0 takes what found no item. */
#define CLASS_COUNTERS(X) \
    X(get_hits)           \
    X(cmd_set)            \
    X(delete_hits)        \
    X(incr_hits)          \
    X(decr_hits)          \
    X(cas_hits)           \
    X(cas_badval)         \
    X(touch_hits)

#define WORKER_COUNTERS(X)                                                          \
    X(bytes_read)                                                                   \
    X(bytes_written)                                                                \
    X(get_misses)                                                                   \
    X(cmd_meta)                                                                     \
    X(cmd_flush)                                                                    \
    X(delete_misses)                                                                \
    X(incr_misses)                                                                  \
    X(decr_misses)                                                                  \
    X(cas_misses)                                                                   \
    X(touch_misses)                                                                 \
    X(store_too_large)                                                              \
    X(store_no_memory)                                                              \
    X(auth_cmds)                                                                    \
    X(auth_errors)                                                                  \
    X(conn_yields)                                                                  \
    X(writes_forwarded)    /* sent to the partition's owner, or retried */          \
    X(uploads_delayed)     /* large values that waited for the quota */             \
    X(connections_delayed) /* times that one waited for buffers or a TLS session */ \
    X(ring_enters)                                                                  \
    X(ring_submissions)                                                             \
    X(ring_completions)                                                             \
    X(ring_overflows)                                                               \
    X(ring_buffer_shortages)                                                        \
    X(ring_busy_poll_hits) /* waits that spinning cut short */                      \
    X(ring_zero_copy_sends)

/* Why a connection ended: the enum's name, the stat that counts it, and whether we reset it. */
#define CLOSE_REASONS(X)                           \
    X(NORMAL, closed_normally, false)              \
    X(ERROR, closed_on_error, false)               \
    X(IDLE, idle_kicks, false)                     \
    X(TLS_ERROR, closed_on_tls_error, false)       \
    X(NO_MEMORY, closed_out_of_memory, true)       \
    X(NOT_READING, shed_not_reading, true)         \
    X(STALLED_REQUEST, shed_stalled_request, true) \
    X(STALLED_UPLOAD, shed_stalled_upload, true)

enum close_reason {
#define X(id, stat, reset) CLOSE_##id,
    CLOSE_REASONS(X)
#undef X
    CLOSE_REASON_COUNT
};

#define COUNTER_MEMBER(name) counter name;

struct class_counters {
    CLASS_COUNTERS(COUNTER_MEMBER)
};

struct counters {
    WORKER_COUNTERS(COUNTER_MEMBER)
    counter closed[CLOSE_REASON_COUNT];
    struct class_counters classes[CACHE_CLASS_COUNT];
};
