#include "server/transport/udp/socket_lane.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/udp.h"

enum {
    RECEIVE_BATCH = 16,
    RECEIVE_BATCHES_PER_TURN = 4,
    SEND_BATCH = 32,
    DISCARDS_MAX = 1 << 20, /* more than a socket queues; a flood must not hold up start-up */
    /* Any datagram fits. The extra line keeps the buffers' starts in different cache sets. */
    RECEIVE_BUFFER_SIZE = 64 * 1024 + 64,
};

/* What a message's header points to. */
struct envelope {
    struct sockaddr_in6 client;
    struct iovec data;
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct in6_pktinfo))];
};

/* Only the pages that datagrams reach become resident. */
struct inbox {
    struct mmsghdr messages[RECEIVE_BATCH];
    struct envelope envelopes[RECEIVE_BATCH];
    char buffers[RECEIVE_BATCH][RECEIVE_BUFFER_SIZE];
};

struct socket_lane {
    struct lane lane;
    struct event_source source;
    bool ipv6;
    bool wildcard; /* bound to every address, so each reply must name the one it leaves from */
    unsigned sent;
    unsigned queued;
    struct mmsghdr messages[SEND_BATCH];
    struct envelope envelopes[SEND_BATCH];
    char buffers[SEND_BATCH][UDP_REPLY_DATAGRAM_MAX];
};

static struct socket_lane *socket_lane_of(struct lane *lane)
{
    return container_of(lane, struct socket_lane, lane);
}

static struct msghdr message_for(struct envelope *envelope, char *buffer, size_t len)
{
    envelope->data = (struct iovec){buffer, len};
    return (struct msghdr){
        .msg_name = &envelope->client,
        .msg_namelen = sizeof envelope->client,
        .msg_iov = &envelope->data,
        .msg_iovlen = 1,
        .msg_control = envelope->control,
        .msg_controllen = sizeof envelope->control,
    };
}

static size_t local_address_size(const struct socket_lane *self)
{
    return self->ipv6 ? sizeof(struct in6_pktinfo) : sizeof(struct in_pktinfo);
}

/* ---- Sending ---- */

static bool flush(struct lane *lane)
{
    struct socket_lane *self = socket_lane_of(lane);
    while (self->sent < self->queued) {
        int count = sendmmsg(lane->id, &self->messages[self->sent], self->queued - self->sent, 0);
        if (count > 0) {
            self->sent += count;
        } else if (errno == EAGAIN) {
            return false;
        } else {
            /* No route to that client, say. The others are not to blame. */
            counter_add(&lane->service->counters.udp_dropped_unsendable, 1);
            self->sent++;
        }
    }
    self->sent = self->queued = 0;
    return true;
}

static char *reserve(struct lane *lane)
{
    struct socket_lane *self = socket_lane_of(lane);
    return self->queued < SEND_BATCH || flush(lane) ? self->buffers[self->queued] : nullptr;
}

static void commit(struct lane *lane, const union route *route, size_t len)
{
    struct socket_lane *self = socket_lane_of(lane);
    unsigned slot = self->queued++;
    struct msghdr *message = &self->messages[slot].msg_hdr;
    *message = message_for(&self->envelopes[slot], self->buffers[slot], len);
    self->envelopes[slot].client = route->socket.client;
    if (!self->wildcard) {
        message->msg_controllen = 0;
        return;
    }
    size_t size = local_address_size(self);
    struct cmsghdr *control = (struct cmsghdr *)self->envelopes[slot].control;
    control->cmsg_level = self->ipv6 ? IPPROTO_IPV6 : IPPROTO_IP;
    control->cmsg_type = self->ipv6 ? IPV6_PKTINFO : IP_PKTINFO;
    control->cmsg_len = CMSG_LEN(size);
    memcpy(CMSG_DATA(control), &route->socket.local, size);
    message->msg_controllen = CMSG_SPACE(size);
}

/* ---- Receiving ---- */

static void prepare_slot(struct inbox *inbox, unsigned slot)
{
    inbox->messages[slot].msg_hdr =
        message_for(&inbox->envelopes[slot], inbox->buffers[slot], RECEIVE_BUFFER_SIZE);
}

static void take_slot(const struct socket_lane *self, struct inbox *inbox, unsigned slot,
                      struct datagram *datagram)
{
    struct socket_route *route = &datagram->route.socket;
    *route = (struct socket_route){.client = inbox->envelopes[slot].client};
    const struct cmsghdr *control = CMSG_FIRSTHDR(&inbox->messages[slot].msg_hdr);
    if (control) {
        memcpy(&route->local, CMSG_DATA(control), local_address_size(self));
        if (!self->ipv6) {
            route->local.v4.ipi_ifindex = 0; /* the routing table picks the way back */
        }
    }
    datagram->bytes = (struct span){inbox->buffers[slot], inbox->messages[slot].msg_len};
    prepare_slot(inbox, slot);
}

static void receive(struct event_source *source)
{
    struct socket_lane *self = container_of(source, struct socket_lane, source);
    struct inbox *inbox = self->lane.service->inbox;
    for (unsigned i = 0; i < RECEIVE_BATCHES_PER_TURN; i++) {
        int count = recvmmsg(source->fd, inbox->messages, RECEIVE_BATCH, 0, nullptr);
        if (count <= 0) {
            return;
        }
        struct datagram datagrams[RECEIVE_BATCH];
        for (int slot = 0; slot < count; slot++) {
            take_slot(self, inbox, slot, &datagrams[slot]);
        }
        service_answer(&self->lane, datagrams, count);
        if (count < RECEIVE_BATCH) {
            return;
        }
    }
}

static bool start(struct lane *lane, struct loop *loop)
{
    /* What came while the cache was loading is long given up, and may be out of date. */
    for (unsigned i = 0; i < DISCARDS_MAX && recv(lane->id, nullptr, 0, 0) >= 0; i++) {
    }
    return loop_add_source(loop, &socket_lane_of(lane)->source);
}

/* ---- Opening ---- */

static void close_lane(struct lane *lane)
{
    close(lane->id);
    free(socket_lane_of(lane));
}

static const struct lane_type socket_lane_type = {reserve, commit, flush, start, close_lane};

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

/*
 * The listener was bound without SO_REUSEPORT, and gets it only now. So a second server, which does
 * the same, still finds the port taken and cannot split the cache.
 */
static bool join(int fd, const struct config *config, const struct listener *listener)
{
    return set_option(listener->fd, SOL_SOCKET, SO_REUSEPORT, 1) &&
           set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1) &&
           set_option(fd, SOL_SOCKET, SO_SNDBUF, INT_MAX / 2) &&
           (listener->address.ss_family != AF_INET6 ||
            set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1)) &&
           (!config->socket_mark ||
            set_option(fd, SOL_SOCKET, SO_MARK, (int)config->socket_mark)) &&
           bind(fd, (const struct sockaddr *)&listener->address, sizeof listener->address) == 0;
}

static bool is_wildcard(const struct sockaddr_storage *address)
{
    if (address->ss_family == AF_INET6) {
        return IN6_IS_ADDR_UNSPECIFIED(&((const struct sockaddr_in6 *)address)->sin6_addr);
    }
    return ((const struct sockaddr_in *)address)->sin_addr.s_addr == htonl(INADDR_ANY);
}

static struct inbox *create_inbox(void)
{
    struct inbox *inbox = malloc(sizeof *inbox);
    for (unsigned slot = 0; inbox && slot < RECEIVE_BATCH; slot++) {
        prepare_slot(inbox, slot);
    }
    return inbox;
}

bool socket_lane_open(struct datagram_service *service, const struct config *config,
                      const struct listener *listener, bool first)
{
    if (!service->inbox) {
        service->inbox = create_inbox();
    }
    struct socket_lane *self = service->inbox ? malloc(sizeof *self) : nullptr;
    if (!self) {
        return false;
    }
    int family = listener->address.ss_family;
    int fd = first ? fcntl(listener->fd, F_DUPFD_CLOEXEC, 0)
                   : socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        free(self);
        return false;
    }
    self->lane = (struct lane){&socket_lane_type, fd, .protocol = listener->protocol};
    self->source = (struct event_source){.fd = fd, .ready = receive};
    self->ipv6 = family == AF_INET6;
    self->wildcard = is_wildcard(&listener->address);
    self->sent = self->queued = 0;
    service_add_lane(service, &self->lane);

    if (self->wildcard && !(self->ipv6 ? set_option(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1)
                                       : set_option(fd, IPPROTO_IP, IP_PKTINFO, 1))) {
        return false;
    }
    return first || join(fd, config, listener);
}
