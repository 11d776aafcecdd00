/*
 * Runs in the kernel for each frame that the interface receives. It only sorts: a datagram that the
 * rules admit, or a segment of a diverted connection, goes to its queue's socket to be checked
 * there. All else goes to the kernel as usual.
 */
#include <linux/bpf.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/udp.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "server/transport/xdp/rules.h"

enum {
    IPV4_FRAGMENT_BITS = 0x3fff /* "more fragments" and the offset */
};

/* The server fills this in, and sizes the map, before it loads the program. */
const volatile struct rules rules;

struct {
    __uint(type, BPF_MAP_TYPE_XSKMAP);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} sockets SEC(".maps");

/* The TCP connections that are diverted. The program does not read the value. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(key_size, sizeof(struct flow_key));
    __uint(value_size, sizeof(__u32));
} flows SEC(".maps");

/* Returns the protocol that directly follows a plain IP header, or 0. TCP starts as UDP does. */
static __always_inline __u8 read_key(const struct ethhdr *ether, const void *end,
                                     struct flow_key *key)
{
    key->ether_type = ether->h_proto;
    if (ether->h_proto == bpf_htons(ETH_P_IP)) {
        const struct iphdr *ip = (const void *)(ether + 1);
        const struct udphdr *ports = (const void *)(ip + 1);
        if ((const void *)(ports + 1) > end || ip->ihl != sizeof *ip / 4 ||
            (ip->frag_off & bpf_htons(IPV4_FRAGMENT_BITS))) {
            return 0;
        }
        key->client[0] = ip->saddr;
        key->server[0] = ip->daddr;
        key->client_port = ports->source;
        key->server_port = ports->dest;
        return ip->protocol;
    }
    const struct ipv6hdr *ip = (const void *)(ether + 1);
    const struct udphdr *ports = (const void *)(ip + 1);
    if (ether->h_proto != bpf_htons(ETH_P_IPV6) || (const void *)(ports + 1) > end) {
        return 0;
    }
    __builtin_memcpy(key->client, &ip->saddr, sizeof key->client);
    __builtin_memcpy(key->server, &ip->daddr, sizeof key->server);
    key->client_port = ports->source;
    key->server_port = ports->dest;
    return ip->nexthdr;
}

static __always_inline bool is_for_this_interface(const struct ethhdr *ether)
{
    for (int i = 0; i < ETH_ALEN; i++) {
        if (ether->h_dest[i] != rules.mac[i]) {
            return false;
        }
    }
    return true;
}

static __always_inline bool is_for_a_udp_port(const struct flow_key *key)
{
    for (__u32 i = 0; i < RULES_ENDPOINTS_MAX && i < rules.endpoint_count; i++) {
        const volatile struct rule_endpoint *endpoint = &rules.endpoints[i];
        __u32 difference = (key->server_port ^ endpoint->port) |
                           (IPPROTO_UDP ^ endpoint->protocol) |
                           (key->ether_type ^ endpoint->address.ether_type);
        for (int word = 0; word < 4; word++) {
            difference |= key->server[word] ^ endpoint->address.words[word];
        }
        if (difference == 0) {
            return true;
        }
    }
    return false;
}

static __always_inline bool is_from_a_served_subnet(const struct flow_key *key)
{
    for (__u32 i = 0; i < RULES_SUBNETS_MAX && i < rules.subnet_count; i++) {
        const volatile struct rule_subnet *subnet = &rules.subnets[i];
        __u32 difference = key->ether_type ^ subnet->address.ether_type;
        for (int word = 0; word < 4; word++) {
            difference |= (key->client[word] ^ subnet->address.words[word]) & subnet->mask[word];
        }
        if (difference == 0) {
            return true;
        }
    }
    return false;
}

SEC("xdp")
int ringcached(struct xdp_md *frame)
{
    const struct ethhdr *ether = (const void *)(long)frame->data;
    const void *end = (const void *)(long)frame->data_end;
    if ((const void *)(ether + 1) > end || end - (const void *)ether > RULES_FRAME_MAX ||
        !is_for_this_interface(ether)) {
        return XDP_PASS;
    }
    struct flow_key key = {};
    __u8 protocol = read_key(ether, end, &key);
    bool wanted = protocol == IPPROTO_TCP ? bpf_map_lookup_elem(&flows, &key) != 0
                                          : protocol == IPPROTO_UDP && is_for_a_udp_port(&key) &&
                                                is_from_a_served_subnet(&key);
    return wanted ? bpf_redirect_map(&sockets, frame->rx_queue_index, XDP_PASS) : XDP_PASS;
}
