/*
 * A worker: a loop that serves sessions and looks after its own partitions of the cache. It is
 * inside the cache's epoch for all of a turn but the wait. Transports join it through its loop.
 * Only its own thread may touch it, except where noted.
 */
#pragma once

#include "server/base/output.h"
#include "server/command/context.h"
#include "server/disk/reader.h"
#include "server/loop/spare_time.h"
#include "server/memory/budget.h"
#include "server/memory/quota.h"
#include "server/session/hooks.h"

enum {
    /* How long a write waits for memory: time enough to shed the stalled clients that hold it. */
    MEMORY_PATIENCE_MS = 20 * 1000
};

/* The names are those of `stats`. */
struct session_counters {
    counter bytes_read;
    counter bytes_written;
    counter auth_cmds;
    counter auth_errors;
    counter writes_forwarded; /* sent to the partition's owner, or retried */
    counter uploads_delayed;  /* large values that waited for the quota */
};

/* What all the workers of a server share. */
struct commons {
    const struct config *config;
    struct clock *clock;
    struct cache *cache;
    struct flash *flash; /* nullptr without a flash tier */
    struct hooks *hooks;
    struct quota *quota;
    struct worker *workers;
};

struct worker {
    const struct config *config;
    struct hooks *hooks;
    struct quota *quota;
    struct worker *peers; /* all the workers, by index */
    unsigned index;
    unsigned requests_away; /* see pending_send() */

    struct sampler sampler;
    struct chunk_stash stash;
    struct budget budget;
    struct session_counters counters; /* any thread may read these */
    struct context context;

    struct alarm upkeep_alarm; /* any thread may raise it */
    struct spare_time compressing;
    struct reader reader;
    struct job upkeep;
    struct job each_tick;
    struct job each_second;
    struct job end_of_turn;
    struct loop loop;
};

/* Before and after its thread runs. Sets errno on failure; destroy it in either case. */
bool worker_init(struct worker *worker, const struct commons *commons, unsigned index);
void worker_destroy(struct worker *worker);

void worker_take_turn(struct worker *worker);
/* For whichever thread has a worker whose loop is stopped: a turn without waiting or events. */
void worker_run_jobs(struct worker *worker);

/* Brings the time up to date, and enters the cache's epoch afresh. */
void worker_enter(struct worker *worker);

/* For a write that the cache has put off since `since_ms`, and that will be retried. */
void worker_seek_memory(struct worker *worker, uint64_t since_ms);
