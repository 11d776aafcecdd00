/* Asking for memory on a client's behalf: whether it can have some now, later or never. */
#pragma once

#include "core/engine/engine.h"

static inline enum cache_status room_retry(struct cache_thread *thread)
{
    counter_add(&thread->tally.retries, 1);
    return CACHE_RETRY;
}

/* For `size` bytes that the pool refused. The asker holds `own`, which waiting cannot free. */
enum cache_status room_refuse(struct cache_thread *thread, int64_t size, int64_t own);

/* Does no cleaning, so it is safe inside a transaction. */
enum cache_status room_take_blob(struct cache_thread *thread, uint32_t len, int64_t own,
                                 struct blob **blob);

/* For a value from disk. It waits for no upload, which may be waiting for the page that it pins. */
enum cache_status room_take_for_read(struct cache_thread *thread, uint32_t len, struct blob **blob);

/* Cleans for one slice, toward a blob or a loan of this size. Ends the thread's views. */
void room_make(struct cache_thread *thread, int64_t size);

/*
 * An overwrite needs room for the new version before the old one goes. So a cache that may not
 * evict stops growing early: by its largest blob, of which `blob_size` may be the new one, and by
 * enough that holes become worth compacting before the rest runs out.
 */
void room_keep_for_overwrites(struct cache *cache, int64_t blob_size);
enum cache_status room_allow_growth(struct cache_thread *thread, int64_t blob_size);

/* As cache_borrow(). */
enum cache_status room_borrow(struct cache_thread *thread, size_t size, enum pool_use use);

/* Each tick: forgets a demand whose asker has gone, and asks again for what the kernel denied. */
void room_review(struct cache_thread *thread);
