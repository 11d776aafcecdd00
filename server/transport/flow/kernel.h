/* What the fast path must tell the kernel's network stack, besides its sockets. */
#pragma once

#include "proto/frame.h"

/* One worker's. */
struct kernel_link {
    int injectors[2];            /* for IPv4 and IPv6 */
    struct mnl_socket *firewall; /* nullptr if the kernel tracks no connections */
};

/* For the main thread, while it is still privileged. Sets errno on failure; close it either way. */
bool kernel_link_open(struct kernel_link *link);
void kernel_link_close(struct kernel_link *link);

/* Delivers a packet that was taken from the interface after all, as if it had come by loopback. */
void kernel_inject(const struct kernel_link *link, const struct packet *packet);

/*
 * A stateful firewall will miss this connection's segments for a while, and would call the next
 * that it sees invalid. Has it accept any sequence numbers instead. False if it may not.
 */
bool kernel_relax_firewall(const struct kernel_link *link, const struct frame_route *route);
