/* memcached's UDP protocol. */
#pragma once

#include "server/transport/datagram/service.h"
#include "server/transport/listen.h"

struct udp {
    unsigned count;
    struct datagram_service services[]; /* one for each worker */
};

/*
 * For the main thread, while it is still privileged. Leaves `*udp` nullptr if no listener wants it.
 * Logs the cause of a failure; close it in either case.
 */
bool udp_open(struct udp **udp, const struct config *config, const struct listeners *listeners);
/* Takes nullptr too. */
void udp_close(struct udp *udp);

/* Any thread. Shows `visit` the UDP rows of `stats`. */
void udp_each_stat(const struct udp *udp,
                   void (*visit)(void *argument, const char *name, uint64_t value), void *argument);
