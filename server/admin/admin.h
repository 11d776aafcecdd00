/*
 * Operators' commands and `stats`. They come in subjects, which register here, each with a table of
 * its commands and any state that it keeps. For the main thread, while no worker runs.
 */
#pragma once

#include "server/admin/call.h"
#include "server/transport/socket/acceptor.h"

struct admin {
    /* What it reports on and controls. Fill these in, and zero the rest. */
    struct commons commons;
    const struct acceptor *acceptor;
    const struct udp *udp;       /* nullptr without UDP */
    const struct bypass *bypass; /* nullptr without --xdp */
    const struct backend_type *backend;

    /* What one subject tells another, from any thread. All relaxed. */
    atomic_bool detail_enabled;
    atomic_uint resets; /* by `stats reset` */
    atomic_uint_fast64_t crawls;
    counter watchers;
    counter watcher_lines_sent;
    counter watcher_lines_skipped;

    struct registration *registrations;
    struct turnstile *turnstiles; /* by worker */
};

/* Any member may be left out. */
struct subject {
    const struct call_row *commands;
    const struct call_row *reports; /* what may follow `stats` */
    struct observer observer;       /* its owner is the state */

    /* The state starts zeroed, and may end in an array that has an element for each worker. */
    size_t state_size;
    size_t size_per_worker;
    void (*start)(void *state, struct admin *admin);
    /* For each worker. */
    void (*stop)(void *state, unsigned worker);
};

/* These two are false or nullptr if there is no memory. Destroy it in either case. */
bool admin_init(struct admin *admin);
/* Returns the subject's state. */
void *admin_register(struct admin *admin, const struct subject *subject);
/* Once no request is pending. */
void admin_destroy(struct admin *admin);

/* For the subject that has this state, on any thread. */
struct admin *admin_of(const void *state);
void admin_set_interests(void *state, unsigned interests);
