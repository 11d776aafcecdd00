/*
 * A stream connection: a session, its socket, and the backpressure between them. All backends
 * share this logic. Only the worker's thread may call these, except where noted.
 */
#pragma once

#include "server/base/backlog.h"
#include "server/command/lookahead.h"

/* For the backend's own use; zeroed at first. */
union connection_io {
    struct { /* io_uring */
        struct list parked;
        struct list in_unrationed;
        uint64_t receive; /* the user_data of the one in the kernel, or 0 */
        uint64_t send;
        char *room; /* where a receive in place puts its bytes */
        bool receive_limited;
        bool cancelling_receive;
        bool cancelling_send;
        bool overran; /* it has sent faster than it could be served */
        bool must_copy;
    };
    struct { /* epoll */
        bool readable;
        bool hung_up;
        bool watching_output;
    };
};

struct connection {
    struct session session; /* its fd is the socket */
    struct chore chore;
    struct backlog backlog;
    struct spool *spool; /* NULL unless a long get line goes on after the backlog */
    struct output *wire; /* what goes to the socket: the session's output, or its ciphertext */
    struct tls_link *tls;
    const struct listener *listener;

    uint8_t state;    /* enum session_state, as of the last time it was served */
    bool sending;     /* set by a backend while the kernel reads the front of `wire` */
    bool socket_full; /* cleared by the backend, which waits for room even if `wire` is empty */
    bool input_ended;
    bool closed;
    uint8_t gate;          /* enum gate: where it waits, if it is throttled */
    bool has_pass;         /* see throttle_admits() */
    bool keeps_ciphertext; /* the backlog is not decrypted yet */

    uint64_t active_ms;   /* when input last came */
    uint64_t progress_ms; /* when a request or reply under way last moved */
    int unacknowledged;   /* bytes in the kernel's send queue, when last asked */
    struct holding held;  /* as charged to the budget */
    struct list in_holders;
    struct list in_throttle;
    struct list in_worker;
    union connection_io io;
};

/* Any thread. Gives an accepted socket to `worker`; on failure the socket is still the caller's. */
bool connection_hand_over(struct worker *worker, int fd, const struct listener *listener);

/* Drops whatever is not sent yet. The connection is freed by a later chore. */
void connection_close(struct connection *connection, enum close_reason reason);

static inline bool connection_is_throttled(const struct connection *connection)
{
    return !list_is_empty(&connection->in_throttle);
}

/* For one that may be waiting with its socket unread: notices what its client has done meanwhile.
 */
void connection_review(struct connection *connection);

/* ---- For backends ---- */

bool connection_wants_input(const struct connection *connection);
/* How much the next receive may take, given that the backend has room for `most`. */
size_t connection_receive_max(const struct connection *connection, size_t most);
/* Where a large value's next bytes belong, if receiving them in place pays; else length 0. */
struct iovec connection_input_room(const struct connection *connection);

/* Optional, before connection_received(). */
static inline void connection_look_ahead(const struct connection *connection, struct span input,
                                         struct lookahead *lookahead)
{
    if (!connection->tls) {
        lookahead_add(lookahead, connection->session.worker, connection->session.parser, input);
    }
}

void connection_received(struct connection *connection, struct span input);
/* `error` is 0 at the end of the input, or else an errno from either direction. */
void connection_hung_up(struct connection *connection, int error);
void connection_sent(struct connection *connection, size_t len);

/* Sends what the socket takes at once, with a system call. */
void connection_flush(struct connection *connection);

static inline void connection_schedule(struct connection *connection)
{
    worker_schedule(connection->session.worker, &connection->chore);
}
