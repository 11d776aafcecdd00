/*
 * An exchange is the commands of one datagram and their replies. As in memcached 1.6, the reply to
 * each command, and to each key of a get, is a message of its own, numbered from 0. Only the
 * worker's thread may call these, inside the cache's epoch.
 */
#pragma once

#include "proto/udp.h"
#include "server/base/backlog.h"
#include "server/session/session.h"
#include "server/transport/datagram/lane.h"

struct exchange {
    struct session session;
    struct lane *lane;
    union route route;
    struct span input;        /* not yet parsed */
    struct udp_header header; /* of the next datagram; `total` is 0 between messages */
    size_t bytes_left;        /* reply bytes that it may still cause */

    /* For parking. */
    struct job driver;
    struct list in_service;
    struct backlog kept_input;
    size_t charged;
    uint64_t blocked_ms;
};

enum exchange_state {
    EXCHANGE_DONE,   /* and its session is destroyed */
    EXCHANGE_FAILED, /* out of memory */
    EXCHANGE_YIELDED,
    EXCHANGE_WAITING, /* its driver will be scheduled */
    EXCHANGE_BLOCKED, /* its lane is full */
};

/* Takes one that is zeroed, or that ended in EXCHANGE_DONE. It goes on pointing into `payload`. */
void exchange_begin(struct exchange *exchange, struct lane *lane, const union route *route,
                    uint16_t request_id, struct span payload);
/* Does a bounded amount of work. */
enum exchange_state exchange_advance(struct exchange *exchange);
