#include "server/datagram/datagram.h"

#include <stdlib.h>

#include "server/datagram/socket_lane.h"
#include "server/datagram/xdp/xdp.h"
#include "server/process/log.h"

struct datagram_ports {
    struct xdp *xdp; /* NULL without --xdp */
    unsigned count;
    struct datagram_service services[]; /* one for each worker */
};

static struct datagram_ports *create_ports(unsigned count)
{
    struct datagram_ports *ports = aligned_alloc(_Alignof(struct datagram_ports),
                                                 sizeof *ports + count * sizeof *ports->services);
    if (ports) {
        *ports = (struct datagram_ports){.count = count};
        for (unsigned i = 0; i < count; i++) {
            service_init(&ports->services[i]);
        }
    }
    return ports;
}

static bool open_listener(struct server *server, const struct listener *listener)
{
    if (!server->datagrams) {
        server->datagrams = create_ports(server->config->threads);
    }
    bool opened = server->datagrams != NULL;
    for (unsigned i = 0; opened && i < server->datagrams->count; i++) {
        opened =
            socket_lane_open(&server->datagrams->services[i], server->config, listener, i == 0);
    }
    if (!opened) {
        log_error("cannot serve %s: %m", listener->name);
    }
    return opened;
}

bool datagram_ports_open(struct server *server)
{
    bool opened = true;
    for (size_t i = 0; opened && i < server->listeners.count; i++) {
        const struct listener *listener = &server->listeners.list[i];
        opened = listener->transport != TRANSPORT_UDP || open_listener(server, listener);
    }
    struct datagram_ports *ports = server->datagrams;
    if (opened && ports && server->config->xdp_interface) {
        ports->xdp = xdp_open(server, ports->services, ports->count);
        opened = ports->xdp != NULL;
    }
    if (!opened) {
        datagram_ports_close(server);
    }
    return opened;
}

void datagram_ports_close(struct server *server)
{
    struct datagram_ports *ports = server->datagrams;
    if (!ports) {
        return;
    }
    xdp_close(ports->xdp);
    for (unsigned i = 0; i < ports->count; i++) {
        struct datagram_service *service = &ports->services[i];
        for (struct lane *lane = service->lanes, *next; lane; lane = next) {
            next = lane->next;
            lane->type->close(lane);
        }
        free(service->inbox);
    }
    free(ports);
    server->datagrams = NULL;
}

bool datagram_service_start(struct worker *worker)
{
    if (!worker->server->datagrams) {
        return true;
    }
    struct datagram_service *service = &worker->server->datagrams->services[worker->index];
    for (struct lane *lane = service->lanes; lane; lane = lane->next) {
        /* What came while the cache was loading is long given up, and may be out of date. */
        lane->type->discard(lane);
        if (!worker->backend->type->watch(worker->backend, &lane->watch)) {
            return false;
        }
    }
    service->worker = worker;
    worker->datagrams = service;
    return true;
}

void datagram_service_stop(struct worker *worker)
{
    if (worker->datagrams) {
        service_abandon(worker->datagrams);
        worker->datagrams->worker = NULL;
        worker->datagrams = NULL;
    }
}

static uint64_t sum_counter(const struct datagram_ports *ports, size_t offset)
{
    uint64_t sum = 0;
    for (unsigned i = 0; i < ports->count; i++) {
        sum += counter_read((const counter *)((const char *)&ports->services[i].counters + offset));
    }
    return sum;
}

void datagram_each_stat(const struct server *server,
                        void (*visit)(void *argument, const char *name, uint64_t value),
                        void *argument)
{
    const struct datagram_ports *ports = server->datagrams;
    if (!ports) {
        return;
    }
#define VISIT(name) \
    visit(argument, #name, sum_counter(ports, offsetof(struct datagram_counters, name)));
    UDP_COUNTERS(VISIT)
    if (ports->xdp) {
        XDP_COUNTERS(VISIT)
        struct xdp_status status = xdp_status(ports->xdp);
        visit(argument, "xdp_dropped_ring_full", status.dropped);
        visit(argument, "xdp_queues", status.queues);
        visit(argument, "xdp_zero_copy_queues", status.zero_copy_queues);
    }
#undef VISIT
}
