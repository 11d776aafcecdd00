/* Which frames the XDP program takes from the kernel. Both the program and the server read this. */
#pragma once

#include <linux/if_ether.h>
#include <linux/types.h>

enum {
    RULES_ENDPOINTS_MAX = 32,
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
};

struct rule_subnet {
    struct rule_address address;
    __u32 mask[4];
};

struct rules {
    __u8 mac[ETH_ALEN];
    __u32 endpoint_count;
    __u32 subnet_count;
    struct rule_endpoint endpoints[RULES_ENDPOINTS_MAX]; /* where a request must be going */
    struct rule_subnet subnets[RULES_SUBNETS_MAX];       /* where it must come from */
};
