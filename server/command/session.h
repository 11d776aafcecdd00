/*
 * A session turns a client's bytes into replies, in order. It knows no socket: connections,
 * datagrams and fuzzers all drive it the same way. Only its worker's thread may call these, inside
 * the cache's epoch.
 */
#pragma once

#include "proto/parser.h"
#include "server/base/output.h"
#include "server/command/execute.h"
#include "server/worker/worker.h"

struct session;

enum task_state {
    TASK_DONE,
    TASK_MORE, /* step again in a later turn, once the output has room */
    TASK_WAIT, /* step again after session_wake() */
};

/* A command that takes more than one short slice. Its session reads no request meanwhile. */
struct task {
    enum task_state (*step)(struct task *task, struct session *session);
    /* Called once: after TASK_DONE, or when the session ends first. */
    void (*destroy)(struct task *task);
    size_t held;  /* bytes, charged to the connection */
    bool endless; /* it lasts until the client hangs up */
};

struct session {
    struct worker *worker;
    struct chore *driver; /* scheduled when the session can go on after SESSION_WAITING */
    struct parser parser;
    size_t hold_max; /* the most input that may wait for the rest of its request */
    struct output output;
    size_t older_output; /* its length when session_serve() was called */
    size_t borrows_from; /* output past this length may point into the cache */
    struct task *task;
    struct upload *upload;
    struct login *login; /* an exchange in progress */
    int fd;              /* to name the client in logs */
    bool datagram;       /* the whole reply must be known before any of it is sent */
    bool logged_in;
    bool waiting;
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
    SESSION_YIELDED, /* call again in the next turn */
    SESSION_WAITING,
    SESSION_ENDED,
};

void session_init(struct session *session, struct worker *worker, struct chore *driver, int fd,
                  enum protocol_choice protocol);
void session_destroy(struct session *session);

/* Serves from the front of `input`, which may be empty, and advances it past what was used. */
enum session_state session_serve(struct session *session, struct span *input);

/*
 * A driver that lowers `borrows_from` must call this after session_serve(), once it has sent what
 * it can at once. What is left of the output then no longer points into the cache.
 */
void session_end_borrowing(struct session *session);

/* ---- For commands ---- */

void session_reply(struct session *session, const struct request *request,
                   const struct result *result);
void session_answer(struct session *session, const struct request *request, enum outcome outcome);

/* Serves a whole request. `upload` holds its value, or is NULL. */
void session_run(struct session *session, const struct request *request, struct blob *upload);
/* Counts an executed operation, and replies to it. */
void session_complete(struct session *session, const struct operation *operation);

static inline void session_start_task(struct session *session, struct task *task)
{
    session->task = task;
}

static inline void session_wake(struct session *session)
{
    session->waiting = false;
    worker_schedule(session->worker, session->driver);
}
