/* A call that takes more than one slice, or other workers' help. For its session's thread. */
#pragma once

#include "server/admin/call.h"
#include "server/session/pending.h"

/* It starts the struct that holds whatever else the call needs. */
struct pending_call {
    struct pending pending;
    struct request request; /* to reply to; its words are gone */

    struct turnstile *turnstile;
    struct list in_queue;
    enum {
        CALL_OUTSIDE,
        CALL_INSIDE,
        CALL_THROUGH,
    } stage;
};

/* Returns `size` bytes, zeroed but for the `struct pending_call`, or nullptr if there is no memory.
 */
void *pending_call_start(const struct call *call, const struct pending_type *type, size_t size);
/* For a type's destroy(). */
void pending_call_free(struct pending *pending);

/*
 * Some reports gather hundreds of KiB before they answer. So each worker has a turnstile that lets
 * only a few gather at once. If this is false, the call is woken when its turn has come.
 */
bool pending_call_may_gather(struct pending_call *call);
void pending_call_has_gathered(struct pending *pending);

/*
 * For one that gathers from every worker: reply() waits until this is true, visit() returns
 * tour_onward(), and came_home() is pending_call_has_gathered().
 */
bool pending_call_has_toured(struct pending_call *call);

static inline int tour_onward(const struct worker *worker)
{
    unsigned next = worker->index + 1;
    return next < worker->config->threads ? (int)next : VISIT_HOME;
}

/* For the main thread: one for each worker, or nullptr. Pass them to free() in the end. */
struct turnstile *turnstiles_create(const struct commons *commons);
