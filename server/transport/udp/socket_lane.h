/* Lanes over the kernel's UDP sockets. For the main thread. */
#pragma once

#include "server/transport/datagram/service.h"
#include "server/transport/listen.h"

/*
 * Gives the service a lane on the listener's address. The `first` takes the listener's own socket;
 * the others join it with one each, and the kernel then spreads clients over them, waking only the
 * worker that has work. On failure errno has the cause.
 */
bool socket_lane_open(struct datagram_service *service, const struct config *config,
                      const struct listener *listener, bool first);
