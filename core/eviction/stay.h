/*
 * A new item's stay: it may not be evicted until over half a cache has been written after it.
 *
 * A record's place in a log does not tell its age, since the cleaner moves records and an
 * overwrite may reuse any hole. But tokens are drawn in the order of writing. So writing is divided
 * into periods, each a 64th of the cache, and the last token of each is noted. Any thread may call.
 */
#pragma once

#include <pthread.h>

#include "core/logs/record.h"

enum {
    PERIODS_PER_CACHE = 64,
    STAY_PERIODS = 36, /* a little over half, since clients count neither headers nor padding */
    STAY_MILESTONES = 2 * PERIODS_PER_CACHE,
};

/* The room that items have now, and the newest token. */
struct stay_outlook {
    int64_t capacity;
    uint64_t last_token;
};

/* The atomics are relaxed: a late view moves the end of a stay by a few writes. */
struct stay {
    _Atomic uint64_t last_ended; /* the newest token whose stay is over */
    counter revision;            /* rises whenever that is worked out again */
    counter period;
    counter periods_cut; /* from every stay, while the cache has nothing else to evict */
    counter capacity;
    counter period_ends_at;

    pthread_mutex_t lock; /* for changing any of the above, and for the milestones */
    uint64_t newest_milestone;
    struct milestone {
        int64_t written;
        uint64_t last_token;
    } milestones[STAY_MILESTONES]; /* a ring */

    alignas(CACHE_LINE) counter written; /* bytes, in all */
};

/* For bytes whose own token is not drawn yet. With none, it follows a change of capacity. */
void stay_count_writes(struct stay *stay, int64_t bytes, struct stay_outlook outlook);
/* Ends the stay of all that was written so far. */
void stay_end_all(struct stay *stay, struct stay_outlook outlook);
/* For when all that is left was staying in this revision: ends the oldest. False if none is left.
 */
bool stay_give_way(struct stay *stay, int64_t revision, struct stay_outlook outlook);

/* A token that a client chose says nothing of time, so its record carries this too. Never 0. */
unsigned stay_stamp(const struct stay *stay);

bool stay_lasts(const struct stay *stay, const struct record *record);
