/*
 * A request whose reply cannot be written at once. Its session keeps the reply's place:
 *
 *     output ◄─ pending ◄─ later replies ◄─ pending ◄─ later replies
 *
 * Meanwhile it may be sent away to other workers, and belongs to the one that has it. If its
 * session ends then, it is destroyed when it comes home. Only the session's thread may call these,
 * except where noted.
 */
#pragma once

#include "server/session/session.h"

enum pending_state {
    PENDING_DONE,
    PENDING_MORE, /* go on in a later turn, once the output has room */
    PENDING_WAIT, /* go on after pending_wake(), or when it is home again */
};

enum {
    VISIT_HOME = -1,
    VISIT_RETRY = -2, /* the same worker, after a pause */
};

struct pending_type {
    /* One slice of the reply. Called only at home, and once all earlier replies are written. */
    enum pending_state (*reply)(struct pending *pending, struct session *session);
    /* One slice of work away. Returns the worker to visit next, which may be this one. */
    int (*visit)(struct pending *pending, struct worker *worker);
    /* If it is not nullptr: called on coming home, though the reply may have to wait. */
    void (*came_home)(struct pending *pending);
    /* Called once, at home: after PENDING_DONE, or because the session has ended. */
    void (*destroy)(struct pending *pending);

    uint32_t patience_ms; /* see pending_is_overdue() */
    /* It has taken effect already, so later requests may too. Otherwise they wait for its reply. */
    bool may_be_passed;
    bool endless; /* it lasts until the client hangs up */
};

/* Embed one in whatever the request needs. */
struct pending {
    const struct pending_type *type;
    size_t held; /* bytes, for whoever has the request to keep up to date */
    uint64_t started_ms;
    struct worker *home;
    struct worker *host; /* while it is away */
    struct job job;
    atomic_bool abandoned; /* relaxed, since it only shortens a wait */

    /* The home thread alone uses these. */
    struct session *session; /* nullptr once it has ended */
    struct pending *next;
    struct output later; /* the replies between this one's and the next's */
    size_t charged;      /* `held`, as of when it was last at home */
    bool away;
    bool waiting;
};

/* For the request that is being served. `held` is the memory that it has so far. */
void pending_start(struct pending *pending, const struct pending_type *type,
                   struct session *session, size_t held);
void pending_send(struct pending *pending, unsigned worker);
/* For one that has just started, and whose `held` has grown since: as PENDING_WAIT. */
void pending_wait(struct pending *pending);
void pending_wake(struct pending *pending);
/* The same for one of several that will end soon, so that one send takes all their replies. */
void pending_wake_with_others(struct pending *pending);

/* For visit(): whether it has waited as long as it may, or its session has ended. */
bool pending_is_overdue(const struct pending *pending);

/* ---- For the session, while it has any ---- */

static inline bool pending_is_ready(const struct pending *pending)
{
    return !pending->away && !pending->waiting;
}

/* Has the first one, which is ready, write a slice of its reply. */
enum pending_state pendings_reply(struct session *session);
/* Whether another request may be served meanwhile. Limits the room for its reply. */
bool pendings_may_be_passed(struct session *session);
/* The memory that they and the replies behind them hold. */
size_t pendings_size(const struct session *session);
/* Drops them all, and the replies behind them. */
void pendings_abandon(struct session *session);
