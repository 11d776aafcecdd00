/*
 * --xdp-tcp: a fast path that borrows calm connections from their sockets.
 *
 *                  calm requests           its next segment
 *      kernel ───────────────────► offered ────────────────► taken
 *        ▲                            │ not calm after all     │ anything hard
 *        └────────────────────────────┴────────────────────────┘
 *
 * A flow is a connection that is offered or taken, and the XDP program diverts all its segments.
 * Any that the fast path does not want is injected into the kernel, so none is lost. Each worker
 * has its own flows. Only its thread may call these, except where noted.
 */
#pragma once

#include "proto/tcp.h"
#include "server/transport/flow/kernel.h"
#include "server/transport/socket/socket.h"
#include "server/transport/xdp/program.h"

/* Why a taken flow went back to the kernel: the enum's name, and the stat's last words. */
#define RETURN_REASONS(X)                                                                     \
    X(CLOSING, closing)         /* by either end */                                           \
    X(GAP, gap)                 /* a segment was lost, or is out of order */                  \
    X(LATE_ACK, late_ack)       /* so one of ours may be lost */                              \
    X(LARGE, large)             /* a request or reply */                                      \
    X(WINDOW, window)           /* the client is not reading */                               \
    X(BUSY, busy)               /* its session must wait, or memory or frames are short */    \
    X(UNUSUAL, unusual)         /* ECN, urgent data or a TCP option */                        \
    X(OTHER_QUEUE, other_queue) /* a segment came to another worker */                        \
    X(OTHER_PATH, other_path)   /* or to the kernel: in fragments, or by another interface */ \
    X(IDLE, idle)

enum return_reason {
#define X(id, name) RETURN_##id,
    RETURN_REASONS(X)
#undef X
    RETURN_REASON_COUNT
};

/* The names are those of `stats`, after `xdp_tcp_`. */
struct flow_counters {
    counter connections; /* that are taken now */
    counter takes;
    counter moves;
    counter dropped_stray;
    counter returns[RETURN_REASON_COUNT];
};

struct flows {
    alignas(CACHE_LINE) struct flow_counters counters; /* any thread may read these */

    /* Fill these in before flows_open(). */
    const struct config *config;
    const struct program *program;
    const struct rules *rules;
    struct flows *peers; /* every worker's */
    unsigned index;

    struct kernel_link kernel;
    struct streams *streams;
    struct socket_carrier *sockets; /* nullptr while it is stopped */
    struct borrower borrower;
    struct carrier carrier;

    struct list all;
    struct flow **buckets;
    size_t bucket_mask;
    unsigned count;
    int64_t credit;   /* see offer.c */
    unsigned mishaps; /* in a row */
    struct job each_tick;
};

/* For the main thread, while it is still privileged. Sets errno on failure; close it either way. */
bool flows_open(struct flows *flows);
void flows_close(struct flows *flows);

/* It borrows from these sockets until it is stopped, which is once they have all gone. */
void flows_start(struct flows *flows, struct streams *streams, struct socket_carrier *sockets);
void flows_stop(struct flows *flows);

/* Serves TCP packets that have come to one of the worker's queues. They need not outlive the call.
 */
void flows_receive(struct flows *flows, struct queue *queue, struct queue_counters *counters,
                   struct packet *packets, unsigned count);
