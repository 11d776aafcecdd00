/*
 * Decides where a new item goes, which log gives up memory next, and which of its items survive.
 * It moves nothing itself. Only the partition's holder may call. docs/storage.md gives the reasons.
 *
 * Time is counted in turnovers: one has passed when as many bytes were admitted as the cache holds.
 */
#pragma once

#include "core/ghost.h"
#include "core/segment.h"

struct policy {
    struct ghost ghost;
    float log_bar;      /* log2 of the weight that an item of unit worth may have */
    float log_patience; /* log2 of a factor on the worth of items that were never read */
    float mean_weight;  /* of recent new items; 0 before the first is judged */
    float unread_share; /* of recently evicted bytes */
    uint32_t random;

    /* Worked out each time that a log is chosen. */
    float turnover; /* in bytes */
    float lap;      /* how long ago the log's oldest records were appended */
    float patience;
    float allowed[USAGE_IDLE_MAX + 1]; /* weight per unit of worth, by idle level */
};

struct placement {
    enum log_id log;
    unsigned hits;
    bool remembered; /* the ghost knew the key */
};

/* For a key that is stored after a miss. */
struct placement policy_place_fill(struct policy *policy, uint64_t hash);

/* The logs hold something. */
enum log_id policy_choose_log(struct policy *policy, const struct logs *logs);

/* Judges the oldest record of a log. If it is to move to the main log, updates `*usage` for it. */
bool policy_keeps(struct policy *policy, enum log_id log, uint64_t hash, int64_t weight,
                  uint32_t *usage);
