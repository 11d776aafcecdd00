/*
 * The blobs that one thread has overwritten. Its next upload of the same size takes one as it is,
 * so a steady stream of large overwrites never needs the pool's lock.
 */
#pragma once

#include "core/memory/epoch.h"

struct shelf {
    /* Whoever swaps the list out owns it. Only the shelf's own thread puts one back. */
    alignas(CACHE_LINE) struct retired *_Atomic oldest;
    struct retired *newest; /* if there is a list */
    uint64_t safe_epoch;    /* every reader has reached it */
};

/* For the shelf's own thread. */
void shelf_put(struct shelf *shelf, struct retired *retired);
/*
 * Likewise. Returns a run of that size which nobody can see any more. If it has to pass over
 * many, it gives up, and they leave the shelf as the list `*unwanted`.
 */
struct retired *shelf_take(struct shelf *shelf, const struct epochs *epochs, size_t size,
                           struct retired **unwanted);

/* For any thread. Returns the list. */
struct retired *shelf_clear(struct shelf *shelf);
