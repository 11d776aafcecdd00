/*
 * Shares out a quarter of -m among the large requests that are arriving: values, and long get
 * lines. A request can finish only once it has all its memory, so several that each held a part
 * could wait for each other for ever. Parts therefore come from a share of their own, and a whole
 * is granted at once or waited for.
 *
 *   parts     1/4  beginnings, which grow as bytes arrive; never waited for
 *   values    1/2  whole values, strictly in order
 *   express   1/4  whole values that should arrive at once, so that slow ones do not hold them up
 *   lines          whole lines, in order; what they borrow shrinks the first two
 *
 * One mutex guards it all. A ticket belongs to one loop, whose thread alone may call with it.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "core/cache.h"
#include "server/loop/loop.h"

enum share_id {
    SHARE_PARTS,
    SHARE_VALUES,
    SHARE_EXPRESS,
    SHARE_LINES,
    SHARE_COUNT,
};

/* How quickly a client sends large values. */
enum pace {
    PACE_UNKNOWN,
    PACE_SLOW,
    PACE_BRISK,
};

enum ticket_state {
    TICKET_IDLE,
    TICKET_WAITING,
    TICKET_GRANTED,
    TICKET_REFUSED, /* nobody ahead of it has moved for too long */
};

struct ticket {
    struct quota *quota;
    struct job *decided; /* deferred when a wait ends */
    struct alarm alarm;

    /* Written under the mutex. */
    _Atomic uint8_t state;   /* enum ticket_state */
    atomic_bool may_pile_up; /* see ticket_may_pile_up(); relaxed */
    uint8_t share;           /* where it waits, or what it was granted from */
    uint8_t pace;
    size_t part;
    size_t whole;
    uint64_t serial;
    uint64_t since_ms;
    struct list in_queue;
    struct list in_express_queue;
};

struct quota {
    const struct cache *cache;
    pthread_mutex_t lock;
    struct share {
        struct list queue;
        _Atomic size_t used;
        _Atomic uint64_t moved_ms; /* when a holder last got a good way further */
    } shares[SHARE_COUNT];
    atomic_uint waiting; /* relaxed, as are the shares' members: the lock orders what matters */
    _Atomic uint64_t starved_ms; /* when a write last lacked memory; relaxed */
    uint64_t last_serial;

    /* See try_newcomer(). */
    struct ticket *on_trial;
    uint64_t trial_ends_ms;
    uint64_t failed_serial;
};

void quota_init(struct quota *quota, const struct cache *cache);

/* Any thread. */
size_t quota_uploading(const struct quota *quota);
/* Whether someone waits for what the holders of this share have. */
bool quota_is_contended(struct quota *quota, enum share_id share);
/* Whether values that only replies still hold take so much that nothing is granted. */
bool quota_awaits_readers(const struct quota *quota);

/* Each tick: ends trials and hopeless waits, and notices room that came from elsewhere. */
void quota_review(struct quota *quota, uint64_t now_ms);

/*
 * Any thread. A write that the cache has put off for long lacks memory that clients hold, and those
 * of them that have stalled are then in the way.
 */
void quota_note_waiting_write(struct quota *quota, uint64_t since_ms, uint64_t now_ms);
bool quota_starves_writes(const struct quota *quota, uint64_t now_ms);

void ticket_init(struct ticket *ticket, struct quota *quota, struct loop *loop,
                 struct job *decided);

static inline enum ticket_state ticket_state(const struct ticket *ticket)
{
    return atomic_load_explicit(&ticket->state, memory_order_acquire); /* pairs with decide() */
}

/* For a value that waits: whether its transport should take it all in, to show that it is fast. */
static inline bool ticket_may_pile_up(const struct ticket *ticket)
{
    return atomic_load_explicit(&ticket->may_pile_up, memory_order_relaxed);
}

/* Whether there is so little to share that a whole value need not wait for its bytes. */
bool ticket_finds_calm(const struct ticket *ticket, size_t whole);
/* Makes its part this size. False if there is no room, and it must ask for the whole. */
bool ticket_resize_part(struct ticket *ticket, size_t part);
/* For an idle ticket. `share` is SHARE_VALUES or SHARE_LINES. */
void ticket_ask(struct ticket *ticket, enum share_id share, size_t whole, enum pace pace);
/* For a value that waits, but all of which is at hand. */
void ticket_hurry(struct ticket *ticket);
/* Tells those who wait behind a granted ticket that it is getting on. */
void ticket_note_progress(const struct ticket *ticket);
/* For a granted ticket: gives back its part, and all of the whole but `whole` bytes. */
void ticket_shrink(struct ticket *ticket, size_t whole);
/* Gives back everything, or leaves the queue. */
void ticket_release(struct ticket *ticket);
