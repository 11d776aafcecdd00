/*
 * Keeps a worker's connections within its budget by making them wait, in order, for what would
 * take more memory. Nothing that frees memory ever waits here: a request that is under way may
 * always be read, and a reply may always be sent. Only the worker's thread may call these.
 */
#pragma once

#include "server/base/list.h"
#include "server/memory/budget.h"

struct connection;
struct streams;

enum gate {
    GATE_REPLIES,    /* serving the next request */
    GATE_LEFTOVERS,  /* the same, though the carrier may not take all of the reply */
    GATE_RECORDS,    /* beginning a TLS record that has not all arrived */
    GATE_HANDSHAKES, /* beginning a TLS session */
    GATE_COUNT,
};

struct throttle {
    struct list queues[GATE_COUNT];
    uint64_t handshakes_moved_ms; /* when one last passed, or none waited */
    unsigned newcomers; /* of the latest handshakes to wait, those that may yet go first */
    bool stretched;     /* sessions may pass the quarter */
    bool pauses_input;  /* of connections with no request under way */
};

void throttle_init(struct throttle *throttle);

/* If not, it leaves any other queue, and is scheduled when its turn has come; it then passes once.
 */
bool throttle_admits(struct connection *connection, enum gate gate);
/* Whether any connection waits for memory that others hold. */
bool throttle_holds_back(const struct throttle *throttle);

/* At the end of each turn. */
void throttle_release(struct streams *streams);
/* Each tick. */
void throttle_review(struct streams *streams);
