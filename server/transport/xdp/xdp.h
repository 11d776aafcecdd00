/*
 * --xdp: a program on the interface that takes UDP requests before the kernel sees them, and a lane
 * for each queue that it delivers them to. For the main thread, while it is still privileged.
 */
#pragma once

#include "server/transport/datagram/service.h"
#include "server/transport/listen.h"

struct xdp;

/* Deals the lanes out to the services, one for each worker, which then own them. On failure logs
 * the cause. */
struct xdp *xdp_open(const struct config *config, const struct listeners *listeners,
                     struct datagram_service *services);
/* Detaches the program, as the kernel also does when the process dies. Takes NULL too. */
void xdp_close(struct xdp *xdp);

struct xdp_status {
    unsigned queues;
    unsigned zero_copy_queues;
    uint64_t dropped; /* by the kernel, because a worker fell behind */
};

/* Any thread, while the lanes are open. */
struct xdp_status xdp_status(const struct xdp *xdp);
