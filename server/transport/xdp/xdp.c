#include "server/transport/xdp/xdp.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/if_xdp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "server/base/log.h"
#include "server/transport/xdp/queue_lane.h"

/* The kernel frees a queue in the background, some time after the socket on it was closed. */
enum {
    QUEUE_ATTEMPTS = 40,
    QUEUE_PAUSE_USEC = 50 * 1000,
};

static _Alignas(uint64_t) const unsigned char program_object[] = {
#include "redirect.bpf.inc"
};

struct xdp {
    struct bpf_link *link; /* unlike a plain attachment, it ends with its descriptor */
    unsigned queue_count;
    int sockets[];
};

static bool report_failure(const struct interface *interface, const char *action)
{
    const char *advice = "";
    if (errno == EPERM) {
        advice = "; start as root, or with CAP_BPF, CAP_PERFMON, CAP_NET_ADMIN and CAP_NET_RAW";
    } else if (errno == EBUSY || errno == EEXIST) {
        advice = "; another program is using XDP on this interface";
    } else if (errno == ENOBUFS) {
        advice = "; raise the limit on locked memory (ulimit -l)";
    }
    log_error("--xdp=%s: cannot %s: %m%s", interface->name, action, advice);
    return false;
}

/* What libbpf has to say includes the verifier's and the driver's reasons. */
__attribute__((format(printf, 2, 0))) static int log_libbpf(enum libbpf_print_level level,
                                                            const char *format, va_list arguments)
{
    char *text;
    if (level == LIBBPF_WARN && vasprintf(&text, format, arguments) >= 0) {
        for (char *rest = text, *line; (line = strtok_r(rest, "\n", &rest));) {
            log_verbose(1, "%s", line);
        }
        free(text);
    }
    return 0;
}

static bool attach_program(struct xdp *xdp, const struct interface *interface,
                           struct bpf_object *object, struct bpf_map *sockets)
{
    struct bpf_map *rules = bpf_object__find_map_by_name(object, ".rodata");
    if (bpf_map__set_initial_value(rules, &interface->rules, sizeof interface->rules) != 0 ||
        bpf_map__set_max_entries(sockets, interface->queue_count) != 0 ||
        bpf_object__load(object) != 0) {
        return report_failure(interface, "load the XDP program");
    }
    xdp->link =
        bpf_program__attach_xdp(bpf_object__next_program(object, NULL), (int)interface->index);
    return xdp->link || report_failure(interface, "attach the XDP program");
}

static bool open_queue(struct xdp *xdp, const struct interface *interface,
                       struct datagram_service *service, const struct bpf_map *sockets)
{
    uint32_t queue = xdp->queue_count;
    struct lane *lane = queue_lane_open(interface, queue);
    for (unsigned attempt = 1; !lane && errno == EBUSY && attempt < QUEUE_ATTEMPTS; attempt++) {
        usleep(QUEUE_PAUSE_USEC);
        lane = queue_lane_open(interface, queue);
    }
    if (!lane) {
        return report_failure(interface, "open an AF_XDP socket");
    }
    service_add_lane(service, lane);
    int fd = xdp->sockets[xdp->queue_count++] = lane->source.fd;
    return bpf_map__update_elem(sockets, &queue, sizeof queue, &fd, sizeof fd, BPF_ANY) == 0 ||
           report_failure(interface, "give the XDP program its socket");
}

static bool start(struct xdp *xdp, const struct interface *interface,
                  struct datagram_service *services, unsigned service_count)
{
    libbpf_set_print(log_libbpf);
    struct bpf_object *object = bpf_object__open_mem(program_object, sizeof program_object, NULL);
    if (!object) {
        return report_failure(interface, "read the XDP program");
    }
    /* The program first, as some drivers want. It passes on what a queue has no socket for yet. */
    struct bpf_map *sockets = bpf_object__find_map_by_name(object, "sockets");
    bool started = attach_program(xdp, interface, object, sockets);
    for (unsigned i = 0; started && i < interface->queue_count; i++) {
        started = open_queue(xdp, interface, &services[i % service_count], sockets);
    }
    bpf_object__close(object); /* the link keeps the program, and the program its maps */
    return started;
}

struct xdp *xdp_open(const struct config *config, const struct listeners *listeners,
                     struct datagram_service *services)
{
    struct interface interface;
    if (!interface_inspect(&interface, config, listeners)) {
        return NULL;
    }
    struct xdp *xdp = calloc(1, sizeof *xdp + interface.queue_count * sizeof *xdp->sockets);
    if (!xdp) {
        report_failure(&interface, "start");
        return NULL;
    }
    if (!start(xdp, &interface, services, config->threads)) {
        xdp_close(xdp);
        return NULL;
    }
    struct xdp_status status = xdp_status(xdp);
    log_info("serving UDP on %s through AF_XDP, past the firewall (queues: %u, zero-copy: %u)",
             interface.name, status.queues, status.zero_copy_queues);
    return xdp;
}

void xdp_close(struct xdp *xdp)
{
    if (xdp) {
        bpf_link__destroy(xdp->link);
        free(xdp);
    }
}

struct xdp_status xdp_status(const struct xdp *xdp)
{
    struct xdp_status status = {.queues = xdp->queue_count};
    for (unsigned i = 0; i < xdp->queue_count; i++) {
        struct xdp_options options = {0};
        getsockopt(xdp->sockets[i], SOL_XDP, XDP_OPTIONS, &options, &(socklen_t){sizeof options});
        status.zero_copy_queues += (options.flags & XDP_OPTIONS_ZEROCOPY) != 0;

        struct xdp_statistics lost = {0};
        getsockopt(xdp->sockets[i], SOL_XDP, XDP_STATISTICS, &lost, &(socklen_t){sizeof lost});
        status.dropped += lost.rx_dropped + lost.rx_ring_full;
    }
    return status;
}
