/*
 * A command that has work to do on other workers' threads. It travels from mailbox to mailbox while
 * its session waits, and belongs to the worker that has it. If the session ends meanwhile, a trip
 * that has left still runs to its end.
 */
#pragma once

#include "server/admin/call.h"
#include "server/admin/turnstile.h"

struct trip;

enum {
    TRIP_HOME = -1,
    TRIP_RETRY = -2, /* on the same worker, after a pause */
};

struct trip_type {
    /* One slice of work. Returns the worker to visit next, which may be this one, or TRIP_HOME. */
    int (*visit)(struct trip *trip, struct worker *worker);
    /* Back at the session: one slice of the reply. Returns TASK_DONE or TASK_MORE. */
    enum task_state (*report)(struct trip *trip, struct session *session);
    void (*destroy)(struct trip *trip);
    bool changes_cache; /* so it leaves at once; a report waits for the turnstile */
};

struct trip {
    const struct trip_type *type;
    struct request request; /* to reply to; its words are gone */
    size_t held;            /* bytes, charged to the connection once the trip is home */
    struct errand errand;

    /* The session's worker alone uses these. */
    struct task task;
    struct worker *home;
    struct session *session; /* NULL once it has ended */
    struct visitor visitor;
    bool has_left;
    bool away;
};

/* Sends a zeroed trip to worker 0. */
void trip_start(struct trip *trip, const struct trip_type *type, const struct call *call);

/* For a trip that visits every worker in turn. */
static inline int trip_onward(const struct worker *worker)
{
    unsigned next = worker->index + 1;
    return next < worker->server->config->threads ? (int)next : TRIP_HOME;
}
