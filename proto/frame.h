/*
 * IP packets in Ethernet frames, for the path on which the kernel does none of this: IPv4 without
 * options or IPv6 without extension headers, untagged and unfragmented.
 */
#pragma once

#include "proto/request.h"

enum {
    FRAME_MAC_LEN = 6,
    FRAME_ETHER_LEN = 14,
    FRAME_IP_HEADERS_MAX = FRAME_ETHER_LEN + 40,
    FRAME_UDP_HEADERS_MAX = FRAME_IP_HEADERS_MAX + 8,
};

/* All in network byte order. */
struct frame_end {
    uint8_t ip[16]; /* IPv4 takes the first four, and leaves the others 0 */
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

/* An IP packet that has arrived. Its ports are known once its payload is parsed. */
struct packet {
    struct frame_route route;
    uint8_t protocol;
    bool uses_ecn;
    struct span whole;   /* from the IP header on, less any padding */
    struct span payload; /* what follows that header */
};

/* These check every length and checksum of their layer. */
enum frame_verdict frame_parse(struct span frame, struct packet *packet);
enum frame_verdict frame_parse_udp(struct packet *packet, struct span *datagram);

/*
 * These make a frame from server to client of the `len` bytes at `start`, by writing headers before
 * them: up to FRAME_IP_HEADERS_MAX bytes, and FRAME_UDP_HEADERS_MAX.
 */
struct span frame_wrap(char *start, size_t len, uint8_t protocol, const struct frame_route *route);
struct span frame_wrap_udp(char *start, size_t len, const struct frame_route *route);

/* For a UDP or TCP header with its data, in either direction: 0 if it holds the right checksum. */
uint16_t frame_checksum(const struct frame_route *route, uint8_t protocol, struct span payload);
