/*
 * What the cleaner does differently when there is a flash tier.
 *
 *                     ┌ its value may go to disk ─► outbound log ─► flash/ ─► on-disk log
 *   policy's victim ──┤
 *                     └ it is too small ──────────► cold log
 *
 * So memory is freed by moving values out. Only when the last two logs have nearly all of it are
 * they evicted from. But in a drought, when next to nothing suits the disk, the policy is the
 * better judge: small victims are evicted, and the cold log empties. Any thread may call.
 */
#pragma once

#include <semaphore.h>

#include "core/logs/segment.h"

struct cache;
struct cache_thread;
struct partition;

enum admission {
    ADMIT_NONE,
    ADMIT_READ, /* the day's writes are running out */
    ADMIT_ALL,
};

/* The atomics are relaxed: a late view sends a few items the wrong way, which loses none. */
struct overflow {
    counter backlog;  /* the room kept for writers to fill while the disk is written */
    counter size_min; /* nominal */
    int64_t len_max;
    int64_t batch_min;  /* less is not worth a write, unless someone waits */
    int64_t for_read;   /* of the credit */
    bool outlasts_stay; /* the disk is large enough to stand in for it */
    sem_t wanted;

    alignas(CACHE_LINE) counter credit; /* bytes that may be written now */
    counter now;                        /* the workers' time */
    counter moved_ns;                   /* when a writer last got on */
    counter failing_since_ns;           /* 0 if the last write succeeded */
    atomic_bool is_down;                /* so values are not taken */
    counter drought;                    /* by how much small victims have outweighed the others */
    atomic_bool is_asked;               /* for `wanted` */
};

/* The weight of one log, over all partitions. */
int64_t overflow_weight(const struct cache *cache, enum log_id log);
/* The same for the policy's three together. */
int64_t overflow_warm_weight(const struct cache *cache);

static inline bool overflow_is_down(const struct overflow *overflow)
{
    return atomic_load_explicit(&overflow->is_down, memory_order_relaxed);
}

enum disk_health {
    DISK_WROTE,
    DISK_READY, /* to be tried */
    DISK_FAILED,
};

void overflow_note_health(struct overflow *overflow, enum disk_health health);
/* Each tick, on a worker: finds the disk stuck if no writer has got on for too long. */
void overflow_review(struct cache_thread *thread);

/* Whether a writer should take what is outbound now. */
bool overflow_is_due(const struct cache *cache);
void overflow_wake_writer(struct cache *cache);

enum admission overflow_admission(const struct cache *cache);

/* Where a victim of the policy goes. LOG_NONE evicts it. */
enum log_id overflow_log_for(const struct cache *cache, const struct record *record,
                             enum admission admission);

/* For each victim of the policy, and where it went. */
void overflow_note_victim(struct cache *cache, const struct record *record, enum log_id log);

enum overflow_step {
    OVERFLOW_JUDGE,   /* let the policy choose victims */
    OVERFLOW_AWAIT,   /* enough is on its way to disk */
    OVERFLOW_EVICT,   /* from the end of `log` */
    OVERFLOW_NOTHING, /* nothing can move, and nothing may be evicted */
};

struct overflow_plan {
    enum overflow_step step;
    enum log_id log;
};

/* For a cache that lacks `deficit` bytes, and has nothing worth compacting. */
struct overflow_plan overflow_plan(const struct cache *cache, int64_t deficit);
