/*
 * What the rest of the cache needs of compression. docs/storage.md has the design.
 *
 *   closed segment ─► packer.c ─► packed records, in the same place in their log
 *                        │ how well it goes
 *                     curator.c ─► samples ─► trainer.c, a thread ─► a new dictionary
 */
#pragma once

#include "core/codec/dictionary.h"
#include "core/engine/engine.h"
#include "core/stats.h"

/* Sets errno on failure; destroy it in either case. */
bool compression_init(struct cache *cache);
void compression_destroy(struct cache *cache);

/* The value lasts until the thread's next call. */
const char *compression_unpack(struct cache_thread *thread, struct item_part packed);

/* For a writer, now and then: asks a thread to compress, if the partition has work for one. */
void compression_note_writes(struct cache_thread *thread, const struct partition *partition);
/* Each tick: takes up a new dictionary, and frees those that are not needed. */
void compression_review(struct cache_thread *thread);

void compression_stats(const struct cache *cache, struct cache_compression_stats *out);

/* ---- For snapshots, while no other thread is in the cache ---- */

/* nullptr unless some item needs it. */
const struct dictionary *compression_dictionary(const struct cache *cache, unsigned slot,
                                                bool *is_current);
/* False if it is not a dictionary, or does not fit. */
bool compression_restore(struct cache_thread *thread, unsigned slot, struct item_part bytes,
                         bool is_current);
