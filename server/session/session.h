/*
 * A session turns a client's bytes into replies, in order. It knows no transport: connections,
 * datagrams and fuzzers all drive it the same way. Only its worker's thread may call these, inside
 * the cache's epoch.
 */
#pragma once

#include "proto/parser.h"
#include "server/session/worker.h"

struct session {
    struct worker *worker;
    struct job *driver; /* deferred when the session can go on after SESSION_WAITING */
    struct parser parser;

    /* The driver may change these, and the output's limit, before each session_serve(). */
    size_t hold_max;     /* the most input that may wait for the rest of its request */
    size_t borrows_from; /* output past this length may point into the cache */

    struct output output;
    struct output *replies;  /* where the next one goes: `output`, or behind a pending request */
    size_t older_output;     /* the output's length when session_serve() was called */
    struct pending *pending; /* the oldest, or nullptr */
    struct pending *last_pending;
    struct upload *upload;
    struct login *login; /* an exchange in progress */

    uint32_t served; /* requests so far; it wraps */
    int id;          /* names the client in logs */
    bool datagram;   /* its input is all there will be, and no reply leaves until it is whole */
    bool logged_in;
    bool awaits_memory; /* for its upload */
    bool has_borrowed;
    bool congested; /* its client has been slow to read, so it holds one large value at a time */
    uint8_t pace;   /* enum pace, going by its last upload */
    bool ended;     /* set it to close once the output is sent */
    bool aborted;   /* it ended over bad input */
};

/* Why session_serve() returned. */
enum session_state {
    SESSION_NEEDS_INPUT, /* offer what is left again, with more after it */
    SESSION_OUTPUT_FULL,
    SESSION_SERVED_ENOUGH, /* as many requests as it was allowed */
    SESSION_YIELDED,       /* call again in the next turn */
    SESSION_WAITING,
    SESSION_ENDED,
};

void session_init(struct session *session, struct worker *worker, struct job *driver, int id,
                  enum protocol_choice protocol);
void session_destroy(struct session *session);

/*
 * Serves up to `requests` from the front of `input`, which may be empty, and advances it past what
 * was used.
 */
enum session_state session_serve(struct session *session, struct span *input, unsigned requests);

/*
 * A driver that lowers `borrows_from` must call this after session_serve(), once it has sent what
 * it can at once. What is left of the output then no longer points into the cache.
 */
void session_end_borrowing(struct session *session);

/* ---- For whatever serves a request ---- */

void session_reply(struct session *session, const struct request *request,
                   const struct result *result);
void session_answer(struct session *session, const struct request *request, enum outcome outcome);

/* Serves a whole request. `upload` holds its value, or is nullptr. */
void session_run(struct session *session, const struct request *request, struct blob *upload);
/* Counts an executed operation, and replies to it. */
void session_complete(struct session *session, const struct operation *operation);

static inline void session_schedule(struct session *session)
{
    loop_defer(&session->worker->loop, session->driver);
}
