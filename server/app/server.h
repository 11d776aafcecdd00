/* All the parts of one server, and how they are wired together. For the main thread. */
#pragma once

#include "server/admin/admin.h"

struct server {
    const struct config *config;

    /* These may need root, and so come first. */
    struct listeners listeners;
    struct udp *udp;           /* NULL without UDP */
    struct bypass *bypass;     /* NULL without --xdp */
    struct tls_context *tls;   /* NULL without -Z */
    struct login_realm *realm; /* NULL if no login is needed */

    struct clock clock;
    struct cache *cache;
    struct hooks hooks;
    struct worker *workers;
    struct streams *streams;  /* by worker */
    unsigned worker_count;    /* config->threads, once they are all created */
    struct http_server *http; /* NULL without --metrics */

    _Alignas(CACHE_LINE) struct quota quota;
    _Alignas(CACHE_LINE) struct acceptor acceptor;
    _Alignas(CACHE_LINE) struct admin admin;
};

/*
 * Gives a server its clock, cache, workers and commands, but no threads. Logs the cause of a
 * failure. Destroy it in either case.
 */
bool server_create(struct server *server);
void server_destroy(struct server *server);

/* While no thread runs: does the workers' jobs until none has a request away. */
void server_finish_requests(struct server *server);
