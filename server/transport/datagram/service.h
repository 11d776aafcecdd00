/*
 * One worker's share of UDP: it answers what its lanes receive. Only that worker's thread may call
 * these, inside the cache's epoch, except where noted.
 */
#pragma once

#include "proto/request.h"
#include "server/session/worker.h"
#include "server/transport/datagram/lane.h"

/* The names are those of `stats`. */
#define UDP_COUNTERS(X)                                                                           \
    X(udp_datagrams_received)                                                                     \
    X(udp_datagrams_sent)                                                                         \
    X(udp_requests_parked)    /* could not be finished at once */                                 \
    X(udp_send_stalls)        /* times that replies began to wait for room in the kernel */       \
    X(udp_replies_too_large)  /* answered with an error instead */                                \
    X(udp_dropped_malformed)  /* no payload, part of a longer request, or cut off in a command */ \
    X(udp_dropped_overload)   /* no room to park the request, or no memory */                     \
    X(udp_dropped_unsendable) /* reply datagrams that the kernel refused */

struct datagram_counters {
#define X(name) counter name;
    UDP_COUNTERS(X)
#undef X
};

struct datagram_service {
    /* Other threads read these. */
    alignas(CACHE_LINE) struct datagram_counters counters;

    struct worker *worker;
    struct lane *lanes;
    struct inbox *inbox; /* where its socket lanes receive */

    struct exchange *spare; /* serves each request that needs no parking */
    struct list parked;
    unsigned parked_count;
    size_t parked_bytes;

    struct list blocked; /* the jobs of parked requests whose lane is full */
    struct job retry;
};

/* For the main thread, before the worker starts. */
void service_init(struct datagram_service *service);
void service_add_lane(struct datagram_service *service, struct lane *lane);

enum {
    DATAGRAMS_MAX = 64
};

struct datagram {
    union route route;
    struct span bytes;
};

/* Answers what a lane has received. The datagrams need not outlive the call. */
void service_answer(struct lane *lane, const struct datagram *datagrams, unsigned count);

/* After the worker's loop has started. False, with errno set, if it cannot watch the lanes. */
bool service_start(struct datagram_service *service, struct worker *worker);
/* Forgets every unfinished request. It may be started again. */
void service_stop(struct datagram_service *service);
