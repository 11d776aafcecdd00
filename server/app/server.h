/* All the parts of one server, and how they are wired together. For the main thread. */
#pragma once

#include "server/admin/admin.h"

struct server {
    const struct config *config;

    /* These may need root, and so come first. */
    struct listeners listeners;
    struct udp *udp;           /* nullptr without UDP */
    struct bypass *bypass;     /* nullptr without --xdp */
    struct tls_context *tls;   /* nullptr without -Z */
    struct login_realm *realm; /* nullptr if no login is needed */

    struct clock clock;
    struct cache *cache;
    struct flash *flash; /* nullptr without ext_path */
    struct hooks hooks;
    struct worker *workers;
    struct streams *streams;  /* by worker */
    unsigned worker_count;    /* config->threads, once they are all created */
    struct http_server *http; /* nullptr without --metrics */

    alignas(CACHE_LINE) struct quota quota;
    alignas(CACHE_LINE) struct acceptor acceptor;
    alignas(CACHE_LINE) struct admin admin;
};

/*
 * Gives a server its clock, cache, workers and commands, but no threads. Logs the cause of a
 * failure. Destroy it in either case.
 */
bool server_create(struct server *server);
void server_destroy(struct server *server);

/* While no thread runs: does the workers' jobs until none has a request away. */
void server_finish_requests(struct server *server);
