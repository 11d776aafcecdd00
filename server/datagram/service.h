/*
 * One worker's share of UDP: it answers what its lanes receive. Only that worker's thread may call
 * these, inside the cache's epoch, except where noted.
 */
#pragma once

#include "proto/request.h"
#include "server/datagram/lane.h"
#include "server/worker/worker.h"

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

#define XDP_COUNTERS(X)      \
    X(xdp_frames_received)   \
    X(xdp_frames_sent)       \
    X(xdp_dropped_malformed) \
    X(xdp_dropped_checksum)

struct datagram_counters {
    UDP_COUNTERS(COUNTER_MEMBER)
    XDP_COUNTERS(COUNTER_MEMBER)
};

struct datagram_service {
    /* Other threads read these. */
    _Alignas(64) struct datagram_counters counters;

    struct worker *worker; /* NULL while it is not running */
    struct lane *lanes;
    struct inbox *inbox; /* where its socket lanes receive */

    struct exchange *spare; /* serves each request that needs no parking */
    struct list parked;
    unsigned parked_count;
    size_t parked_bytes;

    struct list blocked; /* the chores of parked requests whose lane is full */
    struct errand retry;
    bool retrying;
};

/* For the main thread, before the worker starts. */
void service_init(struct datagram_service *service);
void service_add_lane(struct datagram_service *service, struct lane *lane);

enum {
    ARRIVALS_MAX = 64
};

struct arrival {
    union route route;
    struct span datagram;
};

/* Answers what a lane has received. The datagrams need not outlive the call. */
void service_answer(struct lane *lane, const struct arrival *arrivals, unsigned count);

/* Forgets every unfinished request. */
void service_abandon(struct datagram_service *service);
