/* One worker's connections. Only its thread may touch them, except where noted. */
#pragma once

#include "server/session/lookahead.h"
#include "server/transport/stream/throttle.h"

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

/* The names are those of `stats`. */
struct stream_counters {
    counter conn_yields;
    counter connections_delayed; /* times that one waited for buffers or a TLS session */
    counter requests_through_kernel;
    counter requests_past_kernel;
    counter closed[CLOSE_REASON_COUNT];
};

struct streams {
    struct worker *worker;
    struct list connections;
    struct list holders; /* those that are in mid-request or mid-reply */
    struct list cursors;
    struct throttle throttle;
    bool closing;

    /* Short inputs wait here for each other, so that their keys are looked up together. */
    unsigned input_count;
    struct queued_input {
        struct connection *connection;
        const struct carrier_type *from;
        struct span bytes;
    } inputs[CACHE_PREFETCH_MAX];

    struct job after_events;
    struct job each_tick;
    struct job each_second;
    struct job end_of_turn;

    struct stream_counters counters; /* any thread may read these */
    /* Whoever hands it a connection adds one, from any thread. Relaxed. */
    alignas(CACHE_LINE) atomic_uint count;
};

/* For the main thread, before the worker runs. */
void streams_init(struct streams *streams, struct worker *worker);
/* Sends what can be sent at once, and closes them all. They are gone after a few more turns. */
void streams_close(struct streams *streams);

static inline unsigned streams_count(const struct streams *streams)
{
    return atomic_load_explicit(&streams->count, memory_order_relaxed);
}

/* Serves the inputs that wait. It happens by itself after each turn's events. */
void streams_serve_inputs(struct streams *streams);

/* A place among the connections, which lasts from turn to turn. Start one zeroed. */
struct stream_cursor {
    struct list *next; /* nullptr unless a walk is under way */
    struct list in_streams;
};

/* Returns each open connection in turn. Call it until it returns nullptr. */
struct connection *streams_walk(struct streams *streams, struct stream_cursor *cursor);
/* For a connection that is about to leave them. */
void streams_remove(struct streams *streams, struct connection *connection);
