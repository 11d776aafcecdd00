/* What --xdp needs to know about its network interface, as of start-up. For the main thread. */
#pragma once

#include "server/transport/listen.h"
#include "server/transport/xdp/rules.h"

struct interface {
    const char *name;
    unsigned index;
    unsigned queue_count;
    bool serves_tcp;
    bool serves_udp;
    enum protocol_choice protocol; /* that of the UDP listeners on it */
    struct rules rules;
};

/* Logs the cause if the interface cannot be served as the options ask. */
bool interface_inspect(struct interface *interface, const struct config *config,
                       const struct listeners *listeners);

/* Any thread. */
struct rule_address rule_address_of(const struct sockaddr *socket_address);
