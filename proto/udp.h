/*
 * The header that memcached's UDP protocol puts before each datagram's payload: four big-endian
 * 16-bit numbers, which are the request's id, the datagram's position, their total, and zero.
 */
#pragma once

#include "proto/request.h"

enum {
    UDP_HEADER_LEN = 8,
    UDP_REPLY_DATAGRAM_MAX = 1400, /* with the header */
    UDP_REPLY_PAYLOAD_MAX = UDP_REPLY_DATAGRAM_MAX - UDP_HEADER_LEN,
};

struct udp_header {
    uint16_t request_id;
    uint16_t sequence;
    uint16_t total;
};

/* False if the datagram has no payload, or is only one part of a request. */
bool udp_parse_request(struct span datagram, uint16_t *request_id, struct span *payload);

/* Returns the end of what it wrote. */
char *udp_put_header(char *out, struct udp_header header);

/* How many datagrams a message of `len` bytes takes. */
static inline size_t udp_datagram_count(size_t len)
{
    return (len + UDP_REPLY_PAYLOAD_MAX - 1) / UDP_REPLY_PAYLOAD_MAX;
}
