/* The plain values that cross the cache's boundary. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Unix seconds on the caller's clock, which never runs backwards. */
typedef uint32_t cache_time;

enum {
    EXPIRY_NEVER = 0,
    CACHE_KEY_MAX = 250,
    CACHE_CLASS_COUNT = 64, /* class ids run from 1 to 63 */
};

/* The same moment on a clock that is `seconds` ahead. Never stays never, and nothing becomes it. */
static inline cache_time cache_time_shift(cache_time time, int64_t seconds)
{
    if (time == EXPIRY_NEVER) {
        return EXPIRY_NEVER;
    }
    int64_t shifted = time + seconds;
    return shifted < 1 ? 1 : shifted > UINT32_MAX ? UINT32_MAX : (cache_time)shifted;
}

struct key {
    const char *bytes;
    uint64_t hash; /* from cache_hash() */
    uint8_t len;
};

enum item_mark {
    ITEM_FETCHED = 1 << 0, /* read since it was stored */
    ITEM_STALE = 1 << 1,   /* invalidated, but served until someone replaces it */
    ITEM_WON = 1 << 2,     /* a client holds the right to recompute it */
};

struct blob;
struct record;

/*
 * A view of a stored item: all but its value, which cache_value() gives. Its pointers last until
 * the thread's next lookup or transaction.
 */
struct item {
    const char *key;
    const struct record *record; /* for the cache's own use */
    uint64_t cas;
    uint32_t value_len;
    uint32_t counted_len; /* toward its class: of a disk item, what memcached would keep in RAM */
    uint32_t client_flags;
    cache_time expiry;
    cache_time last_access;
    uint8_t key_len;
    uint8_t marks;    /* enum item_mark */
    uint8_t class_id; /* the slab class memcached would choose: a label for statistics */
};

/* The `value_len` bytes of an item. */
struct value {
    const char *bytes;
    struct blob *blob; /* holds them if they are many, else nullptr; retain it to keep them */
    uint64_t place;    /* if not 0, there are no bytes: they are on disk, as flash.h explains */
    bool is_decoded;   /* so they last only until the thread asks for another value */
};

struct item_part {
    const char *bytes;
    uint32_t len;
};

/* An item about to be stored. */
struct item_draft {
    struct item_part parts[2]; /* the value is their concatenation; may be from cache_value() */
    struct blob *blob;         /* if set, the value is this whole blob, which the cache retains */
    uint64_t place;            /* if set, the value is the one on disk that the item has now */
    uint64_t cas;              /* 0 draws the next token */
    uint32_t client_flags;
    cache_time expiry;
    uint32_t
        held; /* the length of the blobs that the parts lie in, which cannot make room for it */
    uint8_t marks;
    bool is_packed; /* for snapshots: the value is as a packed record held it */
    bool is_claim;  /* a lock, lease or counter: no look-aside fill, though it may follow a miss */
};
