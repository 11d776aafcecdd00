#include "server/transport/flow/kernel.h"

#include <errno.h>
#include <libmnl/libmnl.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>
/* After the C library's, whose definitions these then leave alone. */
#include <linux/netfilter/nf_conntrack_tcp.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>

enum {
    MESSAGE_MAX = 512,
    /* The kernel's default. Having missed an acknowledgement, it would wait only five minutes. */
    ESTABLISHED_SECONDS = 5 * 24 * 60 * 60,
};

bool kernel_link_open(struct kernel_link *link)
{
    /* Such a socket sends whole IP packets, and receives nothing. */
    const int type = SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC;
    *link = (struct kernel_link){.injectors = {socket(AF_INET, type, IPPROTO_RAW), -1}};
    if (link->injectors[0] < 0) {
        return false;
    }
    link->injectors[1] = socket(AF_INET6, type, IPPROTO_RAW);
    if (link->injectors[1] < 0 && errno != EAFNOSUPPORT) {
        return false;
    }
    link->firewall = mnl_socket_open2(NETLINK_NETFILTER, SOCK_NONBLOCK | SOCK_CLOEXEC);
    return link->firewall || errno == EPROTONOSUPPORT;
}

void kernel_link_close(struct kernel_link *link)
{
    close(link->injectors[0]);
    close(link->injectors[1]);
    if (link->firewall) {
        mnl_socket_close(link->firewall);
    }
}

void kernel_inject(const struct kernel_link *link, const struct packet *packet)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6};
    memcpy(&v4.sin_addr, packet->route.server.ip, sizeof v4.sin_addr);
    memcpy(&v6.sin6_addr, packet->route.server.ip, sizeof v6.sin6_addr);
    bool ipv6 = packet->route.ipv6;
    /* If this fails the packet is lost, as any may be. */
    sendto(link->injectors[ipv6], packet->whole.bytes, packet->whole.len, 0,
           ipv6 ? (struct sockaddr *)&v6 : (struct sockaddr *)&v4, ipv6 ? sizeof v6 : sizeof v4);
}

static void put_tuple(struct nlmsghdr *message, const struct frame_route *route)
{
    size_t len = route->ipv6 ? sizeof(struct in6_addr) : sizeof(struct in_addr);
    struct nlattr *tuple = mnl_attr_nest_start(message, CTA_TUPLE_ORIG);
    struct nlattr *part = mnl_attr_nest_start(message, CTA_TUPLE_IP);
    mnl_attr_put(message, route->ipv6 ? CTA_IP_V6_SRC : CTA_IP_V4_SRC, len, route->client.ip);
    mnl_attr_put(message, route->ipv6 ? CTA_IP_V6_DST : CTA_IP_V4_DST, len, route->server.ip);
    mnl_attr_nest_end(message, part);
    part = mnl_attr_nest_start(message, CTA_TUPLE_PROTO);
    mnl_attr_put_u8(message, CTA_PROTO_NUM, IPPROTO_TCP);
    mnl_attr_put_u16(message, CTA_PROTO_SRC_PORT, route->client.port);
    mnl_attr_put_u16(message, CTA_PROTO_DST_PORT, route->server.port);
    mnl_attr_nest_end(message, part);
    mnl_attr_nest_end(message, tuple);
}

static void put_relaxation(struct nlmsghdr *message)
{
    const struct nf_ct_tcp_flags liberal = {IP_CT_TCP_FLAG_BE_LIBERAL, IP_CT_TCP_FLAG_BE_LIBERAL};
    struct nlattr *info = mnl_attr_nest_start(message, CTA_PROTOINFO);
    struct nlattr *tcp = mnl_attr_nest_start(message, CTA_PROTOINFO_TCP);
    mnl_attr_put(message, CTA_PROTOINFO_TCP_FLAGS_ORIGINAL, sizeof liberal, &liberal);
    mnl_attr_put(message, CTA_PROTOINFO_TCP_FLAGS_REPLY, sizeof liberal, &liberal);
    mnl_attr_nest_end(message, tcp);
    mnl_attr_nest_end(message, info);
    mnl_attr_put_u32(message, CTA_TIMEOUT, htonl(ESTABLISHED_SECONDS));
}

bool kernel_relax_firewall(const struct kernel_link *link, const struct frame_route *route)
{
    /* Asking a kernel that tracks nothing would make it load the modules that do. */
    if (access("/proc/sys/net/netfilter/nf_conntrack_count", F_OK) != 0 && errno == ENOENT) {
        return true;
    }
    alignas(struct nlmsghdr) char buffer[MESSAGE_MAX] = {};
    struct nlmsghdr *message = mnl_nlmsg_put_header(buffer);
    message->nlmsg_type = NFNL_SUBSYS_CTNETLINK << 8 | IPCTNL_MSG_CT_NEW;
    message->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK;
    struct nfgenmsg *subject = mnl_nlmsg_put_extra_header(message, sizeof *subject);
    subject->nfgen_family = route->ipv6 ? AF_INET6 : AF_INET;
    put_tuple(message, route);
    put_relaxation(message);

    /* The kernel answers within the send. It has no entry for a connection that no rule tracks. */
    ssize_t len =
        link->firewall ? mnl_socket_sendto(link->firewall, message, message->nlmsg_len) : -1;
    len = len < 0 ? len : mnl_socket_recvfrom(link->firewall, buffer, sizeof buffer);
    return len > 0 &&
           (mnl_cb_run(buffer, len, 0, 0, nullptr, nullptr) != MNL_CB_ERROR || errno == ENOENT);
}
