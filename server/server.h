/*
 * What the threads of one server share. The main thread fills it in before the workers start;
 * after that only the atomic members change.
 */
#pragma once

#include "server/base/clock.h"
#include "server/config/config.h"
#include "server/memory/quota.h"
#include "server/process/listen.h"
#include "server/worker/counters.h"

/* Written by the main thread alone. */
struct acceptor_counters {
    counter total_connections;
    counter rejected_connections;
    counter listen_disabled_num;
    counter time_in_listen_disabled_us;
    atomic_bool paused; /* out of file descriptors or memory */
};

struct server {
    const struct config *config;
    struct listeners listeners;
    struct clock clock;
    struct cache *cache;
    struct worker *workers;
    unsigned worker_count; /* config->threads, once they are all created */
    const struct backend_type *backend;

    struct admin *admin;
    struct datagram_ports *datagrams; /* NULL without UDP */
    struct tls_context *tls;          /* NULL without -Z */
    struct login_realm *realm;        /* NULL if no login is needed */

    /* Something wants to see every request, not a sample: see observe_request(). */
    atomic_bool observe_all;
    _Atomic uint64_t starved_ms; /* when a write last lacked memory: see worker_awaits_memory() */

    _Alignas(64) struct quota quota;

    _Alignas(64) struct acceptor_counters accepted;
};

/*
 * Gives a server whose `config` is set its clock, cache and workers, but no threads. Logs the cause
 * of a failure. Destroy it in either case.
 */
bool server_create(struct server *server);
void server_destroy(struct server *server);
