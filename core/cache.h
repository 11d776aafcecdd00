/*
 * The cache: a bounded map from keys to values, shared by a fixed set of threads.
 *
 * Each thread uses its own `struct cache_thread`, between cache_enter() and cache_leave(), and
 * must not block in between. Reads take no lock. A write is a transaction that holds the key's
 * partition. Nothing here ever waits: a call that cannot proceed says so and changes nothing.
 */
#pragma once

#include "core/item.h"

struct cache;
struct cache_thread;

enum cache_status {
    CACHE_OK,
    CACHE_RETRY,     /* partition or memory not available yet: try later, on the owner's thread */
    CACHE_NO_MEMORY, /* waiting will not help */
};

/* Values of this many bytes or more live in blobs. */
enum {
    CACHE_BLOB_MIN = 16 * 1024
};

#define CACHE_LIMIT_MAX ((size_t)1 << 40)

struct cache_config {
    size_t memory_limit;
    size_t item_size_max;
    unsigned threads;
    unsigned flash_writers; /* 0 unless flash_open() will follow */
    bool strict_ownership;  /* only a partition's owner may write to it */
    bool evict;             /* false: refuse writes when full */
    bool issue_cas;         /* false: every token is 0 */
    bool preallocate;       /* make the memory resident at once */
    bool compress;          /* see cache_compress() */
    bool helper_threads;    /* start threads that ready memory and train dictionaries */
    double class_factor;    /* memcached's -f and -n, which shape the class labels */
    unsigned class_min;
    cache_time now;
    uint64_t hash_seed; /* 0 picks a random secret, as a server must; tests fix it */

    void *context;
    /* Asks a thread that may be asleep to call cache_maintain() soon. */
    void (*wake)(void *context, unsigned thread);
    /* Reports a live item as it is evicted, on the evicting thread. May be nullptr. */
    void (*evicted)(void *context, unsigned thread, const struct item *item);
    /* Has malloc() give what was freed to the kernel. Any thread may call it. May be nullptr. */
    void (*trim_allocator)(void);
};

/* From now on, memory that any cache commits is locked, as far as RLIMIT_MEMLOCK allows. */
void cache_lock_commits(void);

/* Returns nullptr and sets errno on failure. */
struct cache *cache_create(const struct cache_config *config);
void cache_destroy(struct cache *cache);
struct cache_thread *cache_thread(struct cache *cache, unsigned index);

/* Entering again without leaving is allowed: it ends all views and lets memory be reused. */
void cache_enter(struct cache_thread *thread, cache_time now);
void cache_leave(struct cache_thread *thread);
/* While this is on, only leaving ends a view. Keep it short: no memory is reused meanwhile. */
void cache_keep_views(struct cache_thread *thread, bool keep);

/*
 * Does one short slice of the upkeep of the thread's own partitions. Call it about ten times a
 * second, when woken, and again soon while it returns true.
 */
bool cache_maintain(struct cache_thread *thread);

/* Ask after cache_maintain(). If so, call cache_compress() when the thread has time to spare. */
bool cache_may_compress(const struct cache_thread *thread);
/* Compresses a few cold values, in tens of microseconds. True if there may be more to do. */
bool cache_compress(struct cache_thread *thread);
/* For a thread that stops short of the end, so that writers wake it again. */
void cache_put_off_compressing(struct cache_thread *thread);

/* ---- Reading ---- */

uint64_t cache_hash(const struct cache_thread *thread, const char *key, size_t len);
unsigned cache_owner(const struct cache_thread *thread, uint64_t hash);

enum {
    CACHE_PREFETCH_MAX = 32
};

/* A hint that these keys are about to be looked up or written. */
void cache_prefetch(const struct cache_thread *thread, const uint64_t *hashes, unsigned count);

/* Finds a live item and counts the access. The view shows the item as it was just before. */
bool cache_get(struct cache_thread *thread, const struct key *key, struct item *item);
/* The same without counting an access. */
bool cache_peek(struct cache_thread *thread, const struct key *key, struct item *item);
/* The value of any of the thread's views. It lasts as long as the view does, at most. */
struct value cache_value(struct cache_thread *thread, const struct item *item);

/* ---- Writing ---- */

/*
 * Takes the key's partition and looks the key up. On CACHE_OK, `*current` points to the thread's
 * view of the live item or is nullptr, and cache_end() must follow. `key` must outlive the
 * transaction. The calls below keep the view up to date.
 */
enum cache_status cache_begin(struct cache_thread *thread, const struct key *key,
                              const struct item **current);
/* Stores the draft under the transaction's key; on CACHE_OK `*stored` is its view. */
enum cache_status cache_put(struct cache_thread *thread, const struct item_draft *draft,
                            const struct item **stored);
/* These need a current item. */
void cache_remove(struct cache_thread *thread);
void cache_set_expiry(struct cache_thread *thread, cache_time expiry);
void cache_mark_won(struct cache_thread *thread);
void cache_count_access(struct cache_thread *thread);
/* The view outlives this call, as any other does. */
void cache_end(struct cache_thread *thread);

/* ---- Large values ---- */

/*
 * Reserves a blob of `len` bytes for the caller to fill, holding one reference. It evicts items to
 * make room, so the caller limits how many it has. Not inside a transaction; ends the thread's
 * views.
 */
enum cache_status cache_blob_create(struct cache_thread *thread, uint32_t len, struct blob **blob);
char *blob_bytes(struct blob *blob);
/* Any thread, entered or not. A blob counts against the limit until its last release. */
void blob_retain(struct blob *blob);
void blob_release(struct blob *blob);

/* ---- Lending ---- */

/*
 * Keeps the cache `size` bytes further below its limit, so that the caller may allocate them. Not
 * inside a transaction; ends the thread's views.
 */
enum cache_status cache_borrow(struct cache_thread *thread, size_t size);
/* Any thread. */
void cache_repay(struct cache *cache, size_t size);

/* In bytes. */
struct cache_room {
    size_t limit;
    size_t unused; /* can be had without evicting */
    size_t lent;
    size_t orphans; /* blobs that only a reply still holds */
};

/* Any thread; takes no lock. */
struct cache_room cache_room(const struct cache *cache);

/* ---- The whole cache ---- */

/* At `when`, which may be now, drops all that was stored until then. Replaces a pending flush. */
void cache_flush(struct cache_thread *thread, cache_time when);

/* The limits at which the cache, whose layout is fixed, works as one created with them would. */
struct cache_limits {
    size_t lowest;
    size_t highest;
};

struct cache_limits cache_limits(struct cache *cache);
/* Takes effect in slices. `memory_limit` is within cache_limits(). */
void cache_set_limit(struct cache *cache, size_t memory_limit);

/*
 * Shows `visit` about `count` live items, in one short slice, and returns the next cursor. Cursor
 * 0 starts and ends a walk; any other number is safe. A key that lives through a whole walk is
 * seen exactly once. Lock-free, from any thread; `visit` must not call into the cache.
 */
uint64_t cache_scan(struct cache_thread *thread, uint64_t cursor, unsigned count,
                    void (*visit)(void *context, const struct item *item), void *context);

/*
 * One slice of a walk that removes the keys that start with `prefix`; advances `*cursor` and adds
 * to `*removed`. After CACHE_RETRY, go on at cache_owner(*cursor).
 */
enum cache_status cache_prune(struct cache_thread *thread, uint64_t *cursor,
                              struct item_part prefix, uint64_t *removed);

/* The size that memcached would give an item, and the class it would put that size in. */
size_t cache_nominal_size(const struct cache *cache, size_t key_len, size_t value_len,
                          uint32_t client_flags);
uint8_t cache_class_of(const struct cache *cache, size_t nominal_size);
