/* Lanes over AF_XDP sockets, one for each receive queue of an interface. For the main thread. */
#pragma once

#include "server/transport/datagram/service.h"
#include "server/transport/xdp/interface.h"

/* The lane's socket is its `source.fd`. On failure returns NULL, and errno has the cause. */
struct lane *queue_lane_open(const struct interface *interface, unsigned queue);
