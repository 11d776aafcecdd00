/* How a loop waits for the kernel: io_uring, or epoll. Only the loop's thread may call these. */
#pragma once

#include "core/counter.h"
#include "server/config/config.h"

/* Has `ready` called in each turn in which `fd` is readable. */
struct event_source {
    int fd;
    uint32_t events; /* under epoll, those that it reported */
    bool muted;      /* if `ready` sets it, a ring stops polling until the source is added again */
    void (*ready)(struct event_source *source);
};

/* All 0 under epoll. */
struct ring_counters {
    counter enters;
    counter submissions;
    counter completions;
    counter overflows;
    counter buffer_shortages;
    counter busy_poll_hits; /* waits that spinning cut short */
    counter zero_copy_sends;
};

enum {
    WAIT_FOREVER = -1
};

struct backend {
    const struct backend_type *type;
};

struct backend_type {
    const char *name;
    /* On failure returns nullptr, with errno set and `*step` naming what failed. */
    struct backend *(*create)(const struct config *config, struct ring_counters *counters,
                              const char **step);
    void (*destroy)(struct backend *backend);
    bool (*add_source)(struct backend *backend, struct event_source *source);
    /* Hands queued work to the kernel and waits for events; dispatch() then delivers them. */
    void (*wait)(struct backend *backend, int timeout_us);
    unsigned (*dispatch)(struct backend *backend); /* returns how many */
};

extern const struct backend_type ring_backend;
extern const struct backend_type epoll_backend;

/* For an epoll backend: epoll_ctl(), to watch for other events than loop_add_source() does. */
bool epoll_control(struct backend *backend, int operation, struct event_source *source,
                   uint32_t events);
