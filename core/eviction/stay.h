/*
 * A new item's stay: it may not be evicted until over half a cache has been written after it.
 *
 * A record's place in a log does not tell its age, since the cleaner moves records and an
 * overwrite may reuse any hole. But tokens are drawn in the order of writing. So writing is divided
 * into periods, each a 64th of the cache, and the last token of each is noted. Any thread may call.
 */
#pragma once

#include "core/logs/record.h"

enum {
    PERIODS_PER_CACHE = 64,
    STAY_PERIODS = 36, /* a little over half, since clients count neither headers nor padding */
};

/* All relaxed: a late view moves the end of a stay by a few writes. */
struct stay {
    _Atomic uint64_t period;
    _Atomic uint64_t last_tokens[STAY_PERIODS + 1];         /* a ring, by period */
    _Alignas(CACHE_LINE) _Atomic int64_t written_in_period; /* bytes */
};

/* `capacity` is the room that items have, and `last_token` was drawn before these bytes' own. */
void stay_count_writes(struct stay *stay, int64_t bytes, int64_t capacity, uint64_t last_token);
/* Ends the stay of all that was written up to `last_token`. */
void stay_end_all(struct stay *stay, uint64_t last_token);
/* For a cache that shrinks to this share of its size. */
void stay_shorten(struct stay *stay, double share);

static inline uint64_t stay_period(const struct stay *stay)
{
    return atomic_load_explicit(&stay->period, memory_order_relaxed);
}

/* A token that a client chose says nothing of time, so its record carries this too. Never 0. */
unsigned stay_stamp(const struct stay *stay);

bool stay_lasts(const struct stay *stay, const struct record *record);
