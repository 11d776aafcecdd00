/*
 * A worker: one thread, its connections, and the partitions it owns. Each turn it waits for its
 * backend, enters the cache's epoch, and then serves events, errands and chores without blocking.
 * Only its own thread may touch it, except where noted.
 */
#pragma once

#include "core/cache.h"
#include "server/base/list.h"
#include "server/base/output.h"
#include "server/net/backend.h"
#include "server/net/budget.h"
#include "server/server.h"
#include "server/worker/mailbox.h"

/* Work for the end of this turn, or of the next if it is scheduled from there. */
struct chore {
    struct list node; /* list_init() it; list_remove() cancels the chore */
    void (*run)(struct chore *chore);
};

struct worker {
    struct server *server;
    unsigned index;
    struct cache_thread *cache;
    struct backend *backend;
    struct datagram_service *datagrams;

    /* As of the start of the turn. */
    cache_time now;
    uint64_t now_ms; /* steady */

    uint32_t requests_until_sample; /* see observe_request() */
    uint32_t batches_until_timing;
    bool upkeep_due;
    bool tick_due;
    unsigned ticks;
    struct fd_watch timer;
    struct fd_watch bell;

    struct list chores;
    struct list long_chores; /* they take turns within a share of each turn's time */
    struct errand *retries;
    struct list connections;
    struct list waiting_uploads;
    bool newest_upload_first;
    struct budget budget;
    struct chunk_stash stash;

    /* Other threads read these. */
    _Alignas(64) struct counters counters;

    /* Other threads write these. */
    _Alignas(64) struct mailbox mailbox;
    atomic_uint connection_count;
    atomic_bool woken; /* by the cache, for upkeep */
    atomic_bool stopping;
};

static inline void worker_schedule(struct worker *worker, struct chore *chore)
{
    list_append(&worker->chores, &chore->node);
}

/* For the next slice of a long job. However many there are, they add little to a turn. */
static inline void worker_schedule_slice(struct worker *worker, struct chore *chore)
{
    list_append(&worker->long_chores, &chore->node);
}

/* Any thread. */
static inline void worker_post(struct worker *worker, struct errand *errand)
{
    mailbox_post(&worker->mailbox, errand);
}

/* Brings `now` and `now_ms` up to date, and enters the cache's epoch afresh. */
void worker_enter(struct worker *worker);

/* The main thread calls these two, before and after the worker's thread runs. */
bool worker_init(struct worker *worker, struct server *server, unsigned index);
void worker_destroy(struct worker *worker);

/* Has `worker->backend` watch the worker's timer and mailbox. Sets errno on failure. */
bool worker_start(struct worker *worker);
/* Serves until `stopping` is set, then closes its connections. */
void worker_run(struct worker *worker);

/* For a worker whose thread is not running: one pass over its errands. False if it had none. */
bool worker_finish_errands(struct worker *worker);
