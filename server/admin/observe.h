/* What the request path shows to hot keys, detailed statistics, watchers and metrics. */
#pragma once

#include "server/command/session.h"

struct connection;

/*
 * Each of these is for the worker's own thread.
 *
 * Called for a completed operation when `worker->requests_until_sample`, which it must set anew,
 * has run down to 0; and for every one while `server->observe_all` is set.
 */
__attribute__((noinline)) void observe_request(struct session *session,
                                               const struct operation *operation);

/* A sample of batches: how long it took to parse, execute and encode `requests` requests. */
void observe_batch(struct worker *worker, uint64_t elapsed_ns, unsigned requests);

void observe_opened(const struct connection *connection);
void observe_closed(const struct connection *connection, enum close_reason reason);
void observe_eviction(struct worker *worker, const struct item *item);
