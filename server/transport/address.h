/* Socket addresses as text. Any thread may call this. */
#pragma once

#include <sys/socket.h>

enum transport {
    TRANSPORT_TCP,
    TRANSPORT_UNIX,
    TRANSPORT_UDP
};

enum {
    ADDRESS_TEXT_SIZE = 128
};

/*
 * Writes the address as `stats conns` shows it: "tcp:127.0.0.1:11211", "udp6:[::1]:11211" or
 * "unix:/run/cache.sock". `length` is what getsockname() or getpeername() gave.
 */
void address_format(char text[ADDRESS_TEXT_SIZE], enum transport transport,
                    const struct sockaddr *address, socklen_t length);

/* The port of an IPv4 or IPv6 address. */
unsigned address_port(const struct sockaddr *address);
