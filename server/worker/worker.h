/*
 * A worker: one thread, its connections, and the partitions it owns. Each turn it waits for its
 * backend, enters the cache's epoch, and then serves events, errands and chores without blocking.
 * Only its own thread may touch it, except where noted.
 */
#pragma once

#include "core/cache.h"
#include "server/base/list.h"
#include "server/base/output.h"
#include "server/memory/budget.h"
#include "server/net/backend.h"
#include "server/net/throttle.h"
#include "server/server.h"
#include "server/worker/mailbox.h"

/* Work for the end of this turn, or of the next if it is scheduled from there. */
struct chore {
    struct list node; /* list_init() it; list_remove() cancels the chore */
    void (*run)(struct chore *chore);
};

/* What another thread may wake a worker for, errands aside. */
enum news {
    NEWS_UPKEEP = 1 << 0,  /* the cache needs it */
    NEWS_TICKETS = 1 << 1, /* the quota has decided some */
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
    bool is_cleaning; /* the last slice of upkeep left more to do */
    bool tick_due;
    unsigned ticks;
    struct fd_watch timer;
    struct fd_watch bell;

    struct list chores;
    struct list long_chores; /* they take turns within a share of each turn's time */
    struct list retried_chores;
    struct errand *retries;
    struct list connections;
    struct list holders; /* the connections that are in mid-request or mid-reply */
    struct list tickets; /* that wait for the quota */
    struct budget budget;
    struct throttle throttle;
    struct chunk_stash stash;

    /* Other threads read these. */
    _Alignas(64) struct counters counters;

    /* Other threads write these. */
    _Alignas(64) struct mailbox mailbox;
    atomic_uint connection_count;
    atomic_uint news;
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

/* For what cannot go on yet and will get no event: it runs in the next turn, which comes soon. */
static inline void worker_schedule_retry(struct worker *worker, struct chore *chore)
{
    list_append(&worker->retried_chores, &chore->node);
}

/* For a write that the cache has put off since `since_ms`. False if it is time to refuse it. */
bool worker_awaits_memory(struct worker *worker, uint64_t since_ms);
/* Whether any worker's write is kept waiting by memory that clients hold. */
bool worker_sees_starvation(const struct worker *worker);

/* Any thread. */
void worker_announce(struct worker *worker, enum news news);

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

/* For a worker whose thread is not running: one turn without events. False if it had no errand. */
bool worker_finish_errands(struct worker *worker);
