/* All that a command may use. Each thread that serves has one, which only it may change. */
#pragma once

#include "core/cache.h"
#include "core/counter.h"
#include "server/base/clock.h"
#include "server/config/config.h"

/* By the item's class. Class 0 takes what found no item. */
struct class_counters {
    counter get_hits;
    counter cmd_set;
    counter delete_hits;
    counter incr_hits;
    counter decr_hits;
    counter cas_hits;
    counter cas_badval;
    counter touch_hits;
};

/* The names are those of `stats`. Any thread may read them. */
struct command_counters {
    counter get_misses;
    counter cmd_meta;
    counter cmd_flush;
    counter delete_misses;
    counter incr_misses;
    counter decr_misses;
    counter cas_misses;
    counter touch_misses;
    counter store_too_large;
    counter store_no_memory;
    struct class_counters classes[CACHE_CLASS_COUNT];
};

struct context {
    struct cache *cache;
    struct cache_thread *thread;
    const struct config *config;
    struct clock *clock;
    cache_time now; /* as of when the thread entered the cache */
    struct command_counters counters;
};
