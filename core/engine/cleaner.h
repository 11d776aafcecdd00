/*
 * Frees memory, in steps of about a microsecond: by discarding what was flushed, by compacting
 * the segment with the most holes, or by evicting from the oldest end of a log.
 *
 * Cleaning moves and removes records and ends the thread's views, so it runs before a
 * transaction's lookup, never after. `held` is the partition that the thread holds, or nullptr.
 */
#pragma once

#include "core/engine/partition.h"

/* Cleans for at most one slice, until the pool has `room`. False if it could not take a step. */
bool cleaner_make_room(struct cache_thread *thread, struct partition *held, int64_t room);

/* The small share of cleaning that each write does when there is any to do. */
void cleaner_keep_pace(struct cache_thread *thread, struct partition *held);

/* The room that the cleaner works toward. */
static inline int64_t cleaner_goal(const struct cache *cache)
{
    return counter_read(&cache->pool.headroom) + counter_read(&cache->demand) +
           counter_read(&cache->kept_for_overwrites) + counter_read(&cache->overflow.backlog);
}

static inline bool cleaner_is_needed(const struct cache *cache)
{
    return counter_read(&cache->pool.room) < cleaner_goal(cache);
}

/* Below this room, the next write might find no segment. */
static inline int64_t cleaner_least_room(const struct cache *cache)
{
    return cleaner_goal(cache) - counter_read(&cache->pool.reserve);
}

/* What was flushed, or is mostly holes, is cheaper to reuse than new memory is to fault in. */
static inline bool cleaner_has_easy_work(const struct partition *held)
{
    if (partition_has_flushed(held)) {
        return true;
    }
    return held->cleaning.segment ? !held->cleaning.evicting
                                  : logs_emptiest_bin(&held->logs) >= HOLE_BINS * 3 / 4;
}

/* Whether there is anything that cleaning could free. */
bool cleaner_has_plan(const struct cache *cache);
/* All that is in use and that compacting would not free. */
int64_t cleaner_live_bytes(const struct cache *cache);
