#include "proto/frame.h"

#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <string.h>

enum {
    HOP_LIMIT = 64,
    IPV4_ADDRESS_LEN = 4,
    IPV4_HEADER_WORDS = sizeof(struct iphdr) / 4,
    IPV6_VERSION = 6,
    IPV6_VERSION_SHIFT = 28,
    IPV6_CLASS_SHIFT = 20,
    MAC_GROUP_BIT = 1,
};

/* ---- The Internet checksum (RFC 1071), which comes out the same in either byte order ---- */

static uint64_t sum_bytes(const void *start, size_t len)
{
    const uint8_t *bytes = start;
    uint64_t sum = 0;
    for (uint32_t word; len >= sizeof word; bytes += sizeof word, len -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        sum += word;
    }
    for (size_t i = 0; i < len; i++) {
        sum += htons(i % 2 ? bytes[i] : bytes[i] << 8);
    }
    return sum;
}

/* 0 if the sum already includes a correct checksum. */
static uint16_t checksum_of(uint64_t sum)
{
    sum = (sum & UINT32_MAX) + (sum >> 32);
    for (int fold = 0; fold < 3; fold++) {
        sum = (sum & UINT16_MAX) + (sum >> 16);
    }
    return ~sum;
}

uint16_t frame_checksum(const struct frame_route *route, uint8_t protocol, struct span payload)
{
    /* The unused part of an IPv4 address is zero, and adds nothing. */
    uint64_t pseudo_header = sum_bytes(route->client.ip, sizeof route->client.ip) +
                             sum_bytes(route->server.ip, sizeof route->server.ip) +
                             htons(protocol) + htons(payload.len);
    return checksum_of(pseudo_header + sum_bytes(payload.bytes, payload.len));
}

/* ---- Requests ---- */

/* Copies a header out, since frames leave it unaligned. False if `rest` is too short. */
static bool take_header(struct span *rest, void *header, size_t len)
{
    if (rest->len < len) {
        return false;
    }
    memcpy(header, rest->bytes, len);
    *rest = (struct span){rest->bytes + len, rest->len - len};
    return true;
}

/* False if `rest` lacks the length that a header claims for it. */
static bool trim(struct span *rest, size_t len)
{
    if (rest->len < len) {
        return false;
    }
    rest->len = len;
    return true;
}

static enum frame_verdict parse_ipv4(struct span *rest, struct packet *packet)
{
    struct iphdr ip;
    if (!take_header(rest, &ip, sizeof ip) || ip.version != IPVERSION ||
        ip.ihl != IPV4_HEADER_WORDS || (ip.frag_off & htons(IP_MF | IP_OFFMASK)) ||
        ntohs(ip.tot_len) < sizeof ip || !trim(rest, ntohs(ip.tot_len) - sizeof ip)) {
        return FRAME_MALFORMED;
    }
    packet->protocol = ip.protocol;
    packet->uses_ecn = ip.tos & IPTOS_ECN_MASK;
    memcpy(packet->route.client.ip, &ip.saddr, IPV4_ADDRESS_LEN);
    memcpy(packet->route.server.ip, &ip.daddr, IPV4_ADDRESS_LEN);
    return checksum_of(sum_bytes(&ip, sizeof ip)) == 0 ? FRAME_VALID : FRAME_BAD_CHECKSUM;
}

static enum frame_verdict parse_ipv6(struct span *rest, struct packet *packet)
{
    struct ip6_hdr ip;
    if (!take_header(rest, &ip, sizeof ip) ||
        ntohl(ip.ip6_flow) >> IPV6_VERSION_SHIFT != IPV6_VERSION ||
        !trim(rest, ntohs(ip.ip6_plen))) {
        return FRAME_MALFORMED;
    }
    packet->protocol = ip.ip6_nxt;
    packet->uses_ecn = ntohl(ip.ip6_flow) >> IPV6_CLASS_SHIFT & IPTOS_ECN_MASK;
    packet->route.ipv6 = true;
    memcpy(packet->route.client.ip, &ip.ip6_src, sizeof ip.ip6_src);
    memcpy(packet->route.server.ip, &ip.ip6_dst, sizeof ip.ip6_dst);
    return FRAME_VALID;
}

enum frame_verdict frame_parse(struct span frame, struct packet *packet)
{
    struct ether_header ether;
    /* A reply to a group address would reach every station on the link. */
    if (!take_header(&frame, &ether, sizeof ether) || (ether.ether_shost[0] & MAC_GROUP_BIT)) {
        return FRAME_MALFORMED;
    }
    packet->route = (struct frame_route){};
    memcpy(packet->route.client.mac, ether.ether_shost, FRAME_MAC_LEN);
    memcpy(packet->route.server.mac, ether.ether_dhost, FRAME_MAC_LEN);

    struct span rest = frame;
    enum frame_verdict verdict = FRAME_MALFORMED;
    if (ether.ether_type == htons(ETHERTYPE_IP)) {
        verdict = parse_ipv4(&rest, packet);
    } else if (ether.ether_type == htons(ETHERTYPE_IPV6)) {
        verdict = parse_ipv6(&rest, packet);
    }
    packet->whole = (struct span){frame.bytes, rest.bytes + rest.len - frame.bytes};
    packet->payload = rest;
    return verdict;
}

enum frame_verdict frame_parse_udp(struct packet *packet, struct span *datagram)
{
    struct udphdr udp;
    *datagram = packet->payload;
    if (packet->protocol != IPPROTO_UDP || !take_header(datagram, &udp, sizeof udp) ||
        udp.source == 0 || ntohs(udp.len) < sizeof udp ||
        !trim(datagram, ntohs(udp.len) - sizeof udp)) {
        return FRAME_MALFORMED;
    }
    struct frame_route *route = &packet->route;
    route->client.port = udp.source;
    route->server.port = udp.dest;
    /* Zero means that the sender computed none, which only IPv4 allows. */
    struct span whole = {packet->payload.bytes, ntohs(udp.len)};
    bool intact = udp.check == 0 ? !route->ipv6 : frame_checksum(route, IPPROTO_UDP, whole) == 0;
    return intact ? FRAME_VALID : FRAME_BAD_CHECKSUM;
}

/* ---- Replies ---- */

static char *prepend(char *start, const void *header, size_t len)
{
    return memcpy(start - len, header, len);
}

static char *prepend_ipv4(char *start, size_t len, uint8_t protocol,
                          const struct frame_route *route)
{
    struct iphdr ip = {
        .version = IPVERSION,
        .ihl = IPV4_HEADER_WORDS,
        .tot_len = htons(sizeof ip + len),
        .frag_off = htons(IP_DF), /* so it needs no id of its own (RFC 6864) */
        .ttl = HOP_LIMIT,
        .protocol = protocol,
    };
    memcpy(&ip.saddr, route->server.ip, IPV4_ADDRESS_LEN);
    memcpy(&ip.daddr, route->client.ip, IPV4_ADDRESS_LEN);
    ip.check = checksum_of(sum_bytes(&ip, sizeof ip));
    return prepend(start, &ip, sizeof ip);
}

static char *prepend_ipv6(char *start, size_t len, uint8_t protocol,
                          const struct frame_route *route)
{
    struct ip6_hdr ip;
    ip.ip6_flow = htonl(IPV6_VERSION << IPV6_VERSION_SHIFT);
    ip.ip6_plen = htons(len);
    ip.ip6_nxt = protocol;
    ip.ip6_hlim = HOP_LIMIT;
    memcpy(&ip.ip6_src, route->server.ip, sizeof ip.ip6_src);
    memcpy(&ip.ip6_dst, route->client.ip, sizeof ip.ip6_dst);
    return prepend(start, &ip, sizeof ip);
}

struct span frame_wrap(char *start, size_t len, uint8_t protocol, const struct frame_route *route)
{
    char *first = route->ipv6 ? prepend_ipv6(start, len, protocol, route)
                              : prepend_ipv4(start, len, protocol, route);
    struct ether_header ether = {.ether_type = htons(route->ipv6 ? ETHERTYPE_IPV6 : ETHERTYPE_IP)};
    memcpy(ether.ether_dhost, route->client.mac, FRAME_MAC_LEN);
    memcpy(ether.ether_shost, route->server.mac, FRAME_MAC_LEN);
    first = prepend(first, &ether, sizeof ether);
    return (struct span){first, start + len - first};
}

struct span frame_wrap_udp(char *start, size_t len, const struct frame_route *route)
{
    struct udphdr udp = {.source = route->server.port, .dest = route->client.port};
    len += sizeof udp;
    udp.len = htons(len);
    start = prepend(start, &udp, sizeof udp);
    uint16_t checksum = frame_checksum(route, IPPROTO_UDP, (struct span){start, len});
    checksum = checksum == 0 ? UINT16_MAX : checksum;
    memcpy(start + offsetof(struct udphdr, check), &checksum, sizeof checksum);
    return frame_wrap(start, len, IPPROTO_UDP, route);
}
