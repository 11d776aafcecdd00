/*
 * Accepts connections on the main thread, and hands each to the worker that has fewest. Listeners
 * never enter a ring, so their ports are free as soon as the process dies.
 */
#pragma once

#include "server/transport/socket/socket.h"
#include "server/transport/tls/tls.h"

struct acceptor {
    const struct config *config;
    const struct listeners *listeners;
    struct tls_context *tls; /* nullptr without -Z */
    /* By worker. Each carrier is for that worker's thread alone. */
    struct streams *streams;
    struct socket_carrier *carriers[CONFIG_THREADS_MAX];

    /* Any thread may read these. The names are those of `stats`. */
    counter total_connections;
    counter rejected_connections;
    counter listen_disabled_num;
    counter time_in_listen_disabled_us;
    atomic_bool paused; /* out of file descriptors or memory; relaxed */
};

/* Accepts until `interrupt_fd` is readable. False, with errno set, if it cannot. */
bool acceptor_run(struct acceptor *acceptor, int interrupt_fd);
