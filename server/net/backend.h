/*
 * A backend moves a worker's bytes, and decides nothing: connection.h says what it asks and tells.
 * Only the worker's thread may call these.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct connection;
struct worker;

/* Calls `ready`, inside the cache's epoch, in each turn in which `fd` is readable. */
struct fd_watch {
    int fd;
    void (*ready)(struct fd_watch *watch);
};

struct backend {
    const struct backend_type *type;
    struct worker *worker;
};

enum {
    WAIT_FOREVER = -1
};

struct backend_type {
    const char *name;
    /* On failure returns NULL, with errno set and `*step` naming what failed. */
    struct backend *(*create)(struct worker *worker, const char **step);
    void (*destroy)(struct backend *backend);

    /* Now and then, after dispatch(): gives up buffers that are too many for this -m. */
    void (*fit)(struct backend *backend, size_t memory_limit);

    /* The watch lasts, and must stay valid, until the worker stops taking turns. */
    bool (*watch)(struct backend *backend, struct fd_watch *watch);

    bool (*attach)(struct backend *backend, struct connection *connection);
    /* Starts or stops receiving and sending, as the connection now needs. */
    void (*update)(struct backend *backend, struct connection *connection);
    /* False while the kernel may still use the connection, which is then scheduled again. */
    bool (*detach)(struct backend *backend, struct connection *connection);

    /* Hands queued work to the kernel and waits for events; dispatch() then delivers them. */
    void (*wait)(struct backend *backend, int timeout_us);
    void (*dispatch)(struct backend *backend);
};

extern const struct backend_type uring_backend;
extern const struct backend_type epoll_backend;
