/* Which frames the XDP program takes from the kernel. Both the program and the server read this. */
#pragma once

#include <linux/if_ether.h>
#include <linux/types.h>

enum {
    RULES_ENDPOINTS_MAX = 64,
    RULES_SUBNETS_MAX = 64,
    /* A longer frame would not fit the buffer that receives it. */
    RULES_FRAME_MAX = 1792,
};

/* All in network byte order. */
struct rule_address {
    __u32 words[4];   /* IPv4 takes the first, and leaves the others 0 */
    __u16 ether_type; /* ETH_P_IP or ETH_P_IPV6 */
};

struct rule_endpoint {
    struct rule_address address;
    __u16 port;
    __u8 protocol;
};

struct rule_subnet {
    struct rule_address address;
    __u32 mask[4];
};

/* The ends of a packet, or of a TCP connection as its client's packets name them. */
struct flow_key {
    __u32 client[4];
    __u32 server[4];
    __u16 client_port;
    __u16 server_port;
    __u32 ether_type;
};

struct rules {
    __u8 mac[ETH_ALEN];
    __u32 endpoint_count;
    __u32 subnet_count;
    struct rule_endpoint endpoints[RULES_ENDPOINTS_MAX]; /* where a request must be going */
    struct rule_subnet subnets[RULES_SUBNETS_MAX];       /* where a datagram must come from */
};
