/*
 * Runs in the kernel for each frame that the interface receives. It only sorts: a request that the
 * rules admit goes to its queue's socket, to be checked there, and all else to the kernel as usual.
 */
#include <linux/bpf.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/udp.h>
#include <stdbool.h>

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

struct flow {
    __u32 source[4];
    __u32 destination[4];
    __u16 ether_type;
    __u16 port;
};

/* False unless the frame is a whole UDP datagram, directly after a plain IP header. */
static __always_inline bool read_flow(const struct ethhdr *ether, const void *end,
                                      struct flow *flow)
{
    const struct udphdr *udp;
    if (ether->h_proto == bpf_htons(ETH_P_IP)) {
        const struct iphdr *ip = (const void *)(ether + 1);
        udp = (const void *)(ip + 1);
        if ((const void *)(udp + 1) > end || ip->ihl != sizeof *ip / 4 ||
            ip->protocol != IPPROTO_UDP || (ip->frag_off & bpf_htons(IPV4_FRAGMENT_BITS))) {
            return false;
        }
        flow->source[0] = ip->saddr;
        flow->destination[0] = ip->daddr;
        flow->port = udp->dest;
    } else if (ether->h_proto == bpf_htons(ETH_P_IPV6)) {
        const struct ipv6hdr *ip = (const void *)(ether + 1);
        udp = (const void *)(ip + 1);
        if ((const void *)(udp + 1) > end || ip->nexthdr != IPPROTO_UDP) {
            return false;
        }
        __builtin_memcpy(flow->source, &ip->saddr, sizeof flow->source);
        __builtin_memcpy(flow->destination, &ip->daddr, sizeof flow->destination);
        flow->port = udp->dest;
    } else {
        return false;
    }
    flow->ether_type = ether->h_proto;
    return true;
}

static __always_inline bool is_for_us(const struct ethhdr *ether, const struct flow *flow)
{
    for (int i = 0; i < ETH_ALEN; i++) {
        if (ether->h_dest[i] != rules.mac[i]) {
            return false;
        }
    }
    for (__u32 i = 0; i < RULES_ENDPOINTS_MAX && i < rules.endpoint_count; i++) {
        const volatile struct rule_endpoint *endpoint = &rules.endpoints[i];
        __u32 difference =
            (flow->port ^ endpoint->port) | (flow->ether_type ^ endpoint->address.ether_type);
        for (int word = 0; word < 4; word++) {
            difference |= flow->destination[word] ^ endpoint->address.words[word];
        }
        if (difference == 0) {
            return true;
        }
    }
    return false;
}

static __always_inline bool is_from_a_served_subnet(const struct flow *flow)
{
    for (__u32 i = 0; i < RULES_SUBNETS_MAX && i < rules.subnet_count; i++) {
        const volatile struct rule_subnet *subnet = &rules.subnets[i];
        __u32 difference = flow->ether_type ^ subnet->address.ether_type;
        for (int word = 0; word < 4; word++) {
            difference |= (flow->source[word] ^ subnet->address.words[word]) & subnet->mask[word];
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
    struct flow flow = {0};
    if ((const void *)(ether + 1) > end || end - (const void *)ether > RULES_FRAME_MAX ||
        !read_flow(ether, end, &flow) || !is_for_us(ether, &flow) ||
        !is_from_a_served_subnet(&flow)) {
        return XDP_PASS;
    }
    return bpf_redirect_map(&sockets, frame->rx_queue_index, XDP_PASS);
}
