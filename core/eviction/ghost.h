/*
 * Fingerprints of recently evicted keys, each with the hits that it had. It takes no memory until
 * a partition first evicts. Only the partition's holder may call.
 */
#pragma once

#include "core/memory/pool.h"

struct ghost {
    uint64_t *sets; /* four 16-bit entries each, the newest lowest */
    size_t size;
};

/* Resizes, forgetting everything, if the ghost is far from holding `entries`. */
void ghost_fit(struct ghost *ghost, struct pool *pool, size_t entries);
/* `note` is a number below 16. */
void ghost_add(struct ghost *ghost, uint64_t hash, unsigned note);
/* Returns the key's note, or -1. */
int ghost_find(const struct ghost *ghost, uint64_t hash);
/* Likewise, and removes the key. */
int ghost_take(struct ghost *ghost, uint64_t hash);
