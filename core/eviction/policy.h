/*
 * Decides where a new item goes, which log gives up memory next, and which of its items survive.
 * It moves nothing itself. Only the partition's holder may call. docs/storage.md gives the reasons.
 *
 * Time is counted in turnovers: one has passed when as many bytes were admitted as the cache holds.
 */
#pragma once

#include "core/eviction/ghost.h"
#include "core/eviction/misses.h"
#include "core/logs/segment.h"

/* Start it zeroed. */
struct policy {
    struct ghost ghost;
    float extra_filled_share; /* what the filled log has earned, beyond its least share */
    int64_t copy_debt;        /* copying that evictions have not paid for, in bytes */
    uint32_t random;
    unsigned next_miss; /* to look at, in case no fill comes for it */
    bool loading;       /* from a snapshot, whose order says little: the unread go first */

    /* Moving averages. */
    float mean_weight;     /* of new items; 0 until a log is first chosen */
    float unread_share;    /* of evicted bytes, those that were never read */
    float main_read_share; /* of the main log's bytes, those read in their last lap */
    float returned_share;  /* of fills, those that the ghost knew */

    /* Worked out each time that a log is chosen. */
    float turnover; /* in bytes */
    float lap;      /* how long ago the log's oldest records were appended */
};

struct placement {
    enum log_id log;
    unsigned hits;
    bool is_fill;
    bool remembered; /* the ghost knew the key */
};

/* For a key that has no item. */
struct placement policy_place(struct policy *policy, const struct misses *misses, uint64_t hash);

/* The logs hold something, and so does the one that is chosen. With `skip_blind` it is another. */
enum log_id policy_choose_log(struct policy *policy, const struct logs *logs, bool skip_blind);

/* Judges the oldest record of a log. If it is to move to the main log, updates `*usage` for it. */
bool policy_keeps(struct policy *policy, enum log_id log, uint64_t hash, int64_t weight,
                  uint32_t *usage);
