/* One flow. Private to this folder, and for its worker's thread. */
#pragma once

#include "server/transport/flow/flows.h"
#include "server/transport/flow/repair.h"

enum {
    /* A new connection may send this many at once too, so it takes no congestion control. */
    SEGMENTS_IN_FLIGHT_MAX = 10
};

struct flow {
    struct flow *next_in_bucket;
    struct socket_connection *socket;
    struct flow_key key;

    /* While it is taken. */
    bool owes_ack;
    struct queue *queue;         /* nullptr while it is only offered */
    struct frozen_socket frozen; /* its timestamp is as of `taken_ms` */
    struct frame_route route;
    struct backlog in_flight;
    uint32_t charged;  /* to the worker's budget */
    uint32_t segments; /* that brought data */
    uint64_t taken_ms;
    uint64_t heard_ms; /* when it last had a segment, or was offered */
    uint64_t unacknowledged_since_ms;
    uint64_t stranded_ms; /* 0, or since when it could not go back */
    uint8_t stranded_for; /* enum return_reason */

    struct flows *flows;
    struct list in_flows;
    struct socket_addresses addresses;
};

static inline struct connection *flow_connection(const struct flow *flow)
{
    return &flow->socket->connection;
}

/* ---- flows.c: the table ---- */

/* Diverts the connection's segments. nullptr if it cannot. */
struct flow *flow_create(struct flows *flows, struct socket_connection *socket,
                         const struct socket_addresses *addresses);
/* For one that is not taken. Its segments go to the kernel again. */
void flow_destroy(struct flow *flow);
struct flow_key flow_key_of(const struct socket_addresses *addresses);

/* ---- offer.c: which connections are worth taking ---- */

void offer_start(struct flows *flows);
/* Whether the connection is between requests, with nothing left to send. */
bool flow_is_calm(const struct flow *flow);
/* Destroys one that is not taken, and decides when its connection is offered again. */
void offer_end(struct flow *flow);
void offer_end_for_good(struct flow *flow);
/* The same after a mishap that has cost the client a segment, and that others may meet too. */
void offer_end_badly(struct flow *flow);
/* Likewise, for one whose segments come to another worker: sends its connection there. */
void offer_move(struct flow *flow, struct flows *to);

/* ---- fast_path.c: a taken flow ---- */

extern const struct carrier_type flow_carrier_type;

/* For an offered flow, given its next segment. On failure the flow is destroyed. */
bool flow_take(struct flow *flow, struct queue *queue, const struct packet *packet,
               const struct tcp_segment *segment);
/* False if the flow has gone back, and the kernel must have the segment. */
bool flow_receive(struct flow *flow, const struct packet *packet,
                  const struct tcp_segment *segment);
/* Destroys the flow. False if it is stranded: it then serves what it can, and is tried again. */
bool flow_give_back(struct flow *flow, enum return_reason reason);
