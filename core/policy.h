/*
 * Decides where a new item goes, which log gives up memory next, and which of its items survive.
 * It moves nothing itself. Only the partition's holder may call.
 */
#pragma once

#include "core/ghost.h"
#include "core/segment.h"

struct policy {
    struct ghost ghost;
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
