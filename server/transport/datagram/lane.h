/*
 * A lane carries datagrams to and from one worker: it is a UDP socket, or one queue of an interface
 * under AF_XDP. The main thread opens and closes lanes; in between, only their worker uses them.
 */
#pragma once

#include <netinet/in.h>

#include "proto/frame.h"
#include "server/config/config.h"
#include "server/loop/loop.h"

/* Where a request came from and went to, so that its reply can go the opposite way. */
union route {
    struct socket_route {
        struct sockaddr_in6 client; /* or a sockaddr_in */
        union {
            struct in_pktinfo v4;
            struct in6_pktinfo v6;
        } local;
    } socket;
    struct frame_route frame;
};

struct lane {
    const struct lane_type *type;
    int id; /* names it in logs */
    struct datagram_service *service;
    enum protocol_choice protocol;
    struct lane *next;
};

struct lane_type {
    /* Room for one datagram of up to UDP_REPLY_DATAGRAM_MAX bytes, or nullptr until more are sent.
     */
    char *(*reserve)(struct lane *lane);
    /* Queues what was written there. */
    void (*commit)(struct lane *lane, const union route *route, size_t len);
    /* Hands the queue to the kernel. False if some of it must be offered again. */
    bool (*flush)(struct lane *lane);

    /* These two are nullptr for a lane that something else feeds and owns. */
    bool (*start)(struct lane *lane, struct loop *loop);
    void (*close)(struct lane *lane);
};
