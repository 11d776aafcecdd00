/*
 * A connection: a session, the carrier that moves its bytes, and the backpressure between them.
 * Only the worker's thread may call these.
 */
#pragma once

#include "server/base/backlog.h"
#include "server/transport/listen.h"
#include "server/transport/stream/carrier.h"
#include "server/transport/stream/cipher.h"
#include "server/transport/stream/streams.h"

struct connection {
    struct session session;
    struct job job; /* does whatever has become possible since it last ran */
    struct streams *streams;
    struct carrier *carrier;
    struct cipher *cipher; /* nullptr for a plain connection */
    struct output *wire;   /* what the carrier sends: the session's output, or its ciphertext */
    struct backlog backlog;
    struct spool *spool; /* nullptr unless a long get line goes on after the backlog */
    const struct listener *listener;

    uint8_t state;     /* enum session_state, as of the last time it was served */
    bool sending;      /* set by the carrier while it reads the front of `wire` */
    bool carrier_full; /* cleared by the carrier, which waits for room even if `wire` is empty */
    bool input_ended;
    bool closed;
    uint8_t close_reason;  /* enum close_reason */
    uint8_t gate;          /* enum gate: where it waits, if it is throttled */
    bool has_pass;         /* see throttle_admits() */
    bool keeps_ciphertext; /* the backlog is not decrypted yet */

    uint64_t bytes_read;
    uint64_t bytes_written;
    uint64_t active_ms;   /* when input last came */
    uint64_t progress_ms; /* when a request or reply under way last moved */
    int unacknowledged;   /* as the carrier last said */
    struct holding held;  /* as charged to the budget */
    struct list in_holders;
    struct list in_throttle;
    struct list in_streams;
};

/* Where a connection comes from. */
struct origin {
    struct streams *streams; /* whose count includes it already */
    const struct listener *listener;
    struct cipher *cipher; /* nullptr, or for the connection to destroy */
    int id;
};

/* `connection` is the carrier's memory, until its release(). */
void connection_open(struct connection *connection, struct carrier *carrier, struct origin origin);
/* Drops whatever is not sent yet. The connection is released by a later job. */
void connection_close(struct connection *connection, enum close_reason reason);

/* Whether it holds nothing that ties it to its worker. */
bool connection_may_move(const struct connection *connection);
/* For one that may move, and that its carrier has detached. It then belongs to no thread. */
void connection_depart(struct connection *connection, struct streams *to);
/* On the new worker's thread. */
void connection_arrive(struct connection *connection, struct streams *streams,
                       struct carrier *carrier);

static inline uint64_t connection_now_ms(const struct connection *connection)
{
    return connection->session.worker->loop.now_ms;
}

static inline void connection_schedule(struct connection *connection)
{
    session_schedule(&connection->session);
}

static inline bool connection_is_throttled(const struct connection *connection)
{
    return !list_is_empty(&connection->in_throttle);
}

/* For one that may be waiting with its input unread: notices what its client has done meanwhile. */
void connection_review(struct connection *connection);
/* For streams_serve_inputs(). */
void connection_serve_input(struct connection *connection, struct span input);

/* ---- Receiving, for carriers ---- */

bool connection_wants_input(const struct connection *connection);
/* How much the next receive may take, given that the carrier has room for `most`. */
size_t connection_receive_max(const struct connection *connection, size_t most);
/* Where a large value's next bytes belong, if receiving them in place pays; else length 0. */
struct iovec connection_input_room(const struct connection *connection);

/* `input` must last until input_served(). Outside the loop's events, call streams_serve_inputs().
 */
static inline void connection_received(struct connection *connection, struct span input)
{
    struct streams *streams = connection->streams;
    streams->inputs[streams->input_count++] =
        (struct queued_input){connection, connection->carrier->type, input};
    if (input.len > LOOKAHEAD_INPUT_MAX || streams->input_count == CACHE_PREFETCH_MAX) {
        streams_serve_inputs(streams);
    }
}

/* `error` is 0 at the end of the input, or else an errno from either direction. */
void connection_hung_up(struct connection *connection, int error);

/* ---- Sending ---- */

/* For carriers: they have taken `len` bytes from the front of the wire. */
void connection_sent(struct connection *connection, size_t len);
/* Sends what the carrier takes at once. */
void connection_flush(struct connection *connection);
/* The same if the output is too large to wait for the end of the turn. */
void connection_flush_if_large(struct connection *connection);
/* Brings the wire up to date with the session's output. False if there is nothing to send. */
bool connection_fill_wire(struct connection *connection);
/* How long the output may grow before the next send. 0 if the connection must wait. */
size_t connection_output_allowance(struct connection *connection);

enum {
    /* A longer reply is sent at once, while it is in the CPU's cache; a shorter joins the batch. */
    BATCHED_SEND_MAX = 8 * 1024
};

/* Whether it has nothing to do, once its wire is sent, until more input comes. */
static inline bool connection_awaits_request(const struct connection *connection)
{
    return connection->state == SESSION_NEEDS_INPUT && !connection->input_ended &&
           (!connection->cipher || connection->session.output.len == 0);
}

static inline bool connection_can_send(const struct connection *connection)
{
    return !connection->sending && !connection->carrier_full;
}
