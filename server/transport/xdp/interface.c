#include "server/transport/xdp/interface.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "proto/frame.h"
#include "proto/udp.h"
#include "server/base/log.h"

enum {
    MTU_MIN = FRAME_UDP_HEADERS_MAX - ETH_HLEN + UDP_REPLY_DATAGRAM_MAX,
    WORD_BITS = 32,
};

/* ---- The device ---- */

static bool ask_device(int fd, const struct interface *interface, unsigned long question,
                       struct ifreq *answer)
{
    snprintf(answer->ifr_name, sizeof answer->ifr_name, "%s", interface->name);
    return ioctl(fd, question, answer) == 0;
}

/* `fd` is any socket. */
static bool inspect_device(struct interface *interface, int fd)
{
    struct ifreq hardware = {};
    struct ifreq size = {};
    interface->index = if_nametoindex(interface->name);
    if (interface->index == 0 || !ask_device(fd, interface, SIOCGIFHWADDR, &hardware) ||
        !ask_device(fd, interface, SIOCGIFMTU, &size)) {
        log_error("--xdp=%s: %m", interface->name);
        return false;
    }
    if (hardware.ifr_hwaddr.sa_family != ARPHRD_ETHER) {
        log_error("--xdp=%s: not an Ethernet interface", interface->name);
        return false;
    }
    if (size.ifr_mtu < MTU_MIN) {
        log_error("--xdp=%s: its MTU is %d, and replies need %d", interface->name, size.ifr_mtu,
                  MTU_MIN);
        return false;
    }
    if (interface->serves_tcp && size.ifr_mtu > RULES_FRAME_MAX - ETH_HLEN) {
        log_error("--xdp=%s: its MTU is %d, and --xdp-tcp takes at most %d", interface->name,
                  size.ifr_mtu, RULES_FRAME_MAX - ETH_HLEN);
        return false;
    }
    memcpy(interface->rules.mac, hardware.ifr_hwaddr.sa_data, ETH_ALEN);

    /* A driver that cannot say has one queue. */
    struct ethtool_channels channels = {.cmd = ETHTOOL_GCHANNELS};
    ask_device(fd, interface, SIOCETHTOOL, &(struct ifreq){.ifr_data = (void *)&channels});
    interface->queue_count = MAX(channels.combined_count + channels.rx_count, 1);
    return true;
}

/* ---- Addresses ---- */

struct rule_address rule_address_of(const struct sockaddr *socket_address)
{
    struct rule_address address = {.ether_type = htons(ETH_P_IP)};
    if (socket_address->sa_family == AF_INET6) {
        address.ether_type = htons(ETH_P_IPV6);
        memcpy(address.words, &((const struct sockaddr_in6 *)socket_address)->sin6_addr,
               sizeof address.words);
    } else {
        address.words[0] = ((const struct sockaddr_in *)socket_address)->sin_addr.s_addr;
    }
    return address;
}

static bool add_subnet(struct interface *interface, const struct rule_subnet *subnet)
{
    struct rules *rules = &interface->rules;
    if (rules->subnet_count == RULES_SUBNETS_MAX) {
        log_error("--xdp=%s: at most %d subnets can be served, the interface's own included",
                  interface->name, RULES_SUBNETS_MAX);
        return false;
    }
    rules->subnets[rules->subnet_count++] = *subnet;
    return true;
}

static bool listens_on(const struct interface *interface, const struct listener *listener,
                       const struct rule_address *address)
{
    static const struct rule_address any;
    struct rule_address bound = rule_address_of((const struct sockaddr *)&listener->address);
    bool wanted = listener->transport == TRANSPORT_UDP ||
                  (interface->serves_tcp && listener->transport == TRANSPORT_TCP &&
                   listener->tls == TLS_MODE_OFF);
    return wanted && bound.ether_type == address->ether_type &&
           (memcmp(bound.words, any.words, sizeof any.words) == 0 ||
            memcmp(bound.words, address->words, sizeof bound.words) == 0);
}

static bool add_endpoint(struct interface *interface, const struct listener *listener,
                         const struct rule_address *address)
{
    struct rules *rules = &interface->rules;
    if (rules->endpoint_count == RULES_ENDPOINTS_MAX) {
        log_error("--xdp=%s: at most %d addresses can be served; choose some with -l",
                  interface->name, RULES_ENDPOINTS_MAX);
        return false;
    }
    bool udp = listener->transport == TRANSPORT_UDP;
    if (udp && interface->serves_udp && interface->protocol != listener->protocol) {
        log_error("--xdp=%s: the listeners on it must have the same protocol", interface->name);
        return false;
    }
    interface->protocol = udp ? listener->protocol : interface->protocol;
    interface->serves_udp |= udp;
    uint16_t port = htons(address_port((const struct sockaddr *)&listener->address));
    rules->endpoints[rules->endpoint_count++] =
        (struct rule_endpoint){*address, port, udp ? IPPROTO_UDP : IPPROTO_TCP};
    return true;
}

static bool add_own_address(struct interface *interface, const struct ifaddrs *entry,
                            const struct listeners *listeners)
{
    struct rule_subnet subnet = {.address = rule_address_of(entry->ifa_addr)};
    struct rule_address mask = rule_address_of(entry->ifa_netmask);
    memcpy(subnet.mask, mask.words, sizeof subnet.mask);
    for (size_t i = 0; i < listeners->count; i++) {
        if (listens_on(interface, &listeners->list[i], &subnet.address) &&
            !add_endpoint(interface, &listeners->list[i], &subnet.address)) {
            return false;
        }
    }
    return add_subnet(interface, &subnet);
}

static bool add_own_addresses(struct interface *interface, const struct listeners *listeners)
{
    struct ifaddrs *entries;
    if (getifaddrs(&entries) != 0) {
        log_error("--xdp=%s: cannot list its addresses: %m", interface->name);
        return false;
    }
    bool added = true;
    for (const struct ifaddrs *entry = entries; entry && added; entry = entry->ifa_next) {
        int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;
        /* By index, since an address may carry a label such as eth0:1. */
        if ((family == AF_INET || family == AF_INET6) &&
            if_nametoindex(entry->ifa_name) == interface->index) {
            added = add_own_address(interface, entry, listeners);
        }
    }
    freeifaddrs(entries);
    if (added && interface->rules.endpoint_count == 0) {
        log_error(
            "--xdp=%s: the server listens on none of its addresses; name one with -l. TLS does not "
            "count, and for a port of a bridge or bond, name that instead",
            interface->name);
        return false;
    }
    return added;
}

/* ---- --xdp-allow ---- */

/* Takes ADDRESS/BITS, or an address alone for that one host. */
static bool parse_subnet(char *text, struct rule_subnet *subnet)
{
    const char *host = strsep(&text, "/");
    bool ipv6 = strchr(host, ':') != nullptr;
    *subnet = (struct rule_subnet){.address.ether_type = htons(ipv6 ? ETH_P_IPV6 : ETH_P_IP)};

    const long all = ipv6 ? 4 * WORD_BITS : WORD_BITS;
    char *end = nullptr;
    long bits = text ? strtol(text, &end, 10) : all;
    if ((text && (end == text || *end)) || bits < 0 || bits > all) {
        return false;
    }
    for (unsigned word = 0; bits > 0; word++, bits -= WORD_BITS) {
        subnet->mask[word] = htonl(UINT32_MAX << (WORD_BITS - MIN(bits, WORD_BITS)));
    }
    return inet_pton(ipv6 ? AF_INET6 : AF_INET, host, subnet->address.words) == 1;
}

static bool add_listed_subnets(struct interface *interface, const char *list)
{
    static const char separators[] = ", \t\r\n";
    for (list += strspn(list, separators); *list; list += strspn(list, separators)) {
        int len = (int)strcspn(list, separators);
        char text[INET6_ADDRSTRLEN + sizeof "/128"];
        struct rule_subnet subnet;
        if (snprintf(text, sizeof text, "%.*s", len, list) >= (int)sizeof text ||
            !parse_subnet(text, &subnet)) {
            log_error("--xdp-allow: \"%.*s\" is not a network such as 10.1.0.0/16 or fd00::/64",
                      len, list);
            return false;
        }
        if (!add_subnet(interface, &subnet)) {
            return false;
        }
        list += len;
    }
    return true;
}

bool interface_inspect(struct interface *interface, const struct config *config,
                       const struct listeners *listeners)
{
    *interface = (struct interface){.name = config->xdp_interface, .serves_tcp = config->xdp_tcp};
    return add_listed_subnets(interface, config->xdp_allow ? config->xdp_allow : "") &&
           inspect_device(interface, listeners->list[0].fd) &&
           add_own_addresses(interface, listeners);
}
