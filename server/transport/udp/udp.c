#include "server/transport/udp/udp.h"

#include <stdlib.h>

#include "server/base/log.h"
#include "server/transport/udp/socket_lane.h"

static struct udp *create(unsigned count)
{
    struct udp *udp =
        aligned_alloc(alignof(struct udp), sizeof *udp + count * sizeof *udp->services);
    if (udp) {
        *udp = (struct udp){.count = count};
        for (unsigned i = 0; i < count; i++) {
            service_init(&udp->services[i]);
        }
    }
    return udp;
}

static bool open_listener(struct udp **udp, const struct config *config,
                          const struct listener *listener)
{
    if (!*udp) {
        *udp = create(config->threads);
    }
    bool opened = *udp != nullptr;
    for (unsigned i = 0; opened && i < config->threads; i++) {
        opened = socket_lane_open(&(*udp)->services[i], config, listener, i == 0);
    }
    if (!opened) {
        log_error("cannot serve %s: %m", listener->name);
    }
    return opened;
}

bool udp_open(struct udp **udp, const struct config *config, const struct listeners *listeners)
{
    *udp = nullptr;
    bool opened = true;
    for (size_t i = 0; opened && i < listeners->count; i++) {
        const struct listener *listener = &listeners->list[i];
        opened = listener->transport != TRANSPORT_UDP || open_listener(udp, config, listener);
    }
    return opened;
}

void udp_close(struct udp *udp)
{
    if (!udp) {
        return;
    }
    for (unsigned i = 0; i < udp->count; i++) {
        struct datagram_service *service = &udp->services[i];
        for (struct lane *lane = service->lanes, *next; lane; lane = next) {
            next = lane->next;
            if (lane->type->close) {
                lane->type->close(lane);
            }
        }
        free(service->inbox);
    }
    free(udp);
}

static uint64_t sum_counter(const struct udp *udp, size_t offset)
{
    uint64_t sum = 0;
    for (unsigned i = 0; i < udp->count; i++) {
        sum += counter_read((const counter *)((const char *)&udp->services[i].counters + offset));
    }
    return sum;
}

void udp_each_stat(const struct udp *udp,
                   void (*visit)(void *argument, const char *name, uint64_t value), void *argument)
{
#define VISIT(name) \
    visit(argument, #name, sum_counter(udp, offsetof(struct datagram_counters, name)));
    UDP_COUNTERS(VISIT)
#undef VISIT
}
