/*
 * A UDP datagram in an Ethernet frame, for the path on which the kernel does none of this: IPv4
 * without options or IPv6 without extension headers, untagged and unfragmented.
 */
#pragma once

#include "proto/request.h"

enum {
    FRAME_MAC_LEN = 6,
    FRAME_HEADERS_MAX = 14 + 40 + 8, /* Ethernet, IPv6 and UDP */
};

/* All in network byte order. */
struct frame_end {
    uint8_t ip[16]; /* IPv4 takes the first four */
    uint8_t mac[FRAME_MAC_LEN];
    uint16_t port;
};

struct frame_route {
    struct frame_end client; /* the request's source */
    struct frame_end server;
    bool ipv6;
};

enum frame_verdict {
    FRAME_VALID,
    FRAME_MALFORMED,
    FRAME_BAD_CHECKSUM,
};

/* Checks every length and checksum. `datagram` is what follows the UDP header, less any padding. */
enum frame_verdict frame_parse(struct span frame, struct frame_route *route, struct span *datagram);

/*
 * Makes a frame from server to client of the `len` bytes at `datagram`, by writing up to
 * FRAME_HEADERS_MAX bytes before them.
 */
struct span frame_wrap_reply(char *datagram, size_t len, const struct frame_route *route);
