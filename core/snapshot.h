/*
 * Saves the cache to a file and loads it again, in the format of docs/operating.md.
 *
 * For the main thread, while no other thread is inside the cache. Every failure is explained
 * through `report`, in a sentence that names the file.
 */
#pragma once

#include "core/cache.h"

enum snapshot_level {
    SNAPSHOT_INFO,
    SNAPSHOT_WARNING,
    SNAPSHOT_ERROR
};

struct snapshot_options {
    const char *path;
    cache_time now;
    int64_t wall_lead; /* for saving: the seconds that the wall clock is ahead of `now` */
    void (*report)(void *context, enum snapshot_level level, const char *message);
    void *context;
};

/* For start-up: false if a snapshot could not be saved at this path. */
bool snapshot_check_path(const struct snapshot_options *options);

/*
 * Loads the file, if there is one, into an empty cache, and consumes it. A file that cannot be
 * used is renamed aside and the cache stays empty. False only if the file is still in place, so
 * that a later start could load stale values: the server must not serve then.
 */
bool snapshot_load(struct cache *cache, const struct snapshot_options *options);

/* Frees the cache's memory as it goes: afterwards only cache_destroy() may be called. */
bool snapshot_save(struct cache *cache, const struct snapshot_options *options);
