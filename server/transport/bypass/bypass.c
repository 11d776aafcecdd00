#include "server/transport/bypass/bypass.h"

#include <sched.h>
#include <stdlib.h>

#include "proto/udp.h"
#include "server/base/log.h"
#include "server/transport/flow/flows.h"

enum {
    BATCHES_PER_TURN = 2,
    BACKPRESSURE_MAX_MS = 20,
    LOOKS_PER_TURN = 2000, /* a microsecond or two */
    CAPACITY_MIN = 1024,
    CAPACITY_MAX = 32 * 1024,
};

static_assert((int)QUEUE_BATCH_MAX <= DATAGRAMS_MAX, "a batch fits");
static_assert((int)UDP_REPLY_DATAGRAM_MAX <= QUEUE_PAYLOAD_MAX, "a datagram fits");

/* A queue, and where its frames go. */
struct inlet {
    alignas(CACHE_LINE) struct queue_counters counters; /* any thread may read these */
    struct queue *queue;
    struct lane lane;    /* its service is nullptr without UDP */
    struct flows *flows; /* nullptr without TCP */
    struct loop *loop;
    struct event_source source;
    bool backed_up; /* the device has yet to take some frames */
    uint64_t backed_up_ms;
    uint64_t spin_ns;
    uint64_t spin_until_ns; /* 0 as it begins */
    struct job after_events;
    struct job end_of_turn;
    struct job retry;
};

struct bypass {
    const struct config *config;
    struct interface interface;
    struct program *program;
    struct flows *flows; /* by worker; nullptr without --xdp-tcp */
    unsigned flows_count;
    unsigned inlet_count;
    struct inlet inlets[];
};

/* ---- A queue as a lane ---- */

static struct queue *queue_of(struct lane *lane)
{
    return container_of(lane, struct inlet, lane)->queue;
}

static char *reserve(struct lane *lane)
{
    return queue_reserve(queue_of(lane));
}

static void commit(struct lane *lane, const union route *route, size_t len)
{
    queue_commit(queue_of(lane), frame_wrap_udp(reserve(lane), len, &route->frame));
}

static bool flush(struct lane *lane)
{
    return queue_flush(queue_of(lane));
}

static const struct lane_type lane_type = {.reserve = reserve, .commit = commit, .flush = flush};

/* ---- A worker's turn ---- */

static void serve_frames(struct inlet *inlet, const struct span *frames, unsigned count)
{
    struct packet packets[QUEUE_BATCH_MAX];
    struct datagram datagrams[QUEUE_BATCH_MAX];
    unsigned packet_count = 0;
    unsigned datagram_count = 0;
    for (unsigned i = 0; i < count; i++) {
        struct packet *packet = &packets[packet_count];
        struct datagram *datagram = &datagrams[datagram_count];
        enum frame_verdict verdict = frame_parse(frames[i], packet);
        if (verdict == FRAME_VALID && packet->protocol == IPPROTO_TCP) {
            packet_count++;
            continue;
        }
        verdict = verdict == FRAME_VALID ? frame_parse_udp(packet, &datagram->bytes) : verdict;
        if (verdict == FRAME_VALID) {
            datagram->route.frame = packet->route;
            datagram_count++;
        } else {
            counter_add(verdict == FRAME_MALFORMED ? &inlet->counters.dropped_malformed
                                                   : &inlet->counters.dropped_checksum,
                        1);
        }
    }
    /* The program takes only what is served. */
    if (datagram_count > 0) {
        service_answer(&inlet->lane, datagrams, datagram_count);
    }
    if (packet_count > 0) {
        flows_receive(inlet->flows, inlet->queue, &inlet->counters, packets, packet_count);
    }
}

static void receive(struct inlet *inlet)
{
    /* More requests would only make more replies. What drains the device may need this core. */
    if (inlet->backed_up && inlet->loop->now_ms < inlet->backed_up_ms + BACKPRESSURE_MAX_MS) {
        sched_yield();
        return;
    }
    unsigned count = QUEUE_BATCH_MAX;
    for (unsigned i = 0; i < BATCHES_PER_TURN && count == QUEUE_BATCH_MAX; i++) {
        struct span frames[QUEUE_BATCH_MAX];
        count = queue_take(inlet->queue, frames);
        serve_frames(inlet, frames, count);
        queue_give_back(inlet->queue, count);
    }
}

static void hear_queue(struct event_source *source)
{
    struct inlet *inlet = container_of(source, struct inlet, source);
    receive(inlet);
    if (inlet->spin_ns > 0) {
        source->muted = true;
        inlet->spin_until_ns = 0;
    }
}

/* Under --busy-poll the worker looks at the queue itself, and the kernel has nobody to wake. */
static void spin(struct job *job)
{
    struct inlet *inlet = container_of(job, struct inlet, after_events);
    if (!inlet->source.muted) {
        return;
    }
    uint64_t now_ns = steady_ns();
    bool was_busy = inlet->spin_until_ns == 0;
    if (was_busy) {
        inlet->spin_until_ns = now_ns + inlet->spin_ns;
    } else if (queue_has_frames(inlet->queue,
                                list_is_empty(&inlet->loop->jobs) ? LOOKS_PER_TURN : 1)) {
        receive(inlet);
        inlet->spin_until_ns = now_ns + inlet->spin_ns;
    } else if (now_ns >= inlet->spin_until_ns) {
        inlet->source.muted = false;
        loop_add_source(inlet->loop, &inlet->source);
    }
    inlet->loop->hurried = true;
}

static void send_frames(struct job *job)
{
    struct inlet *inlet = container_of(job, struct inlet, end_of_turn);
    if (!inlet->backed_up) {
        inlet->backed_up_ms = inlet->loop->now_ms;
    }
    inlet->backed_up = !queue_flush(inlet->queue);
    if (inlet->backed_up) {
        loop_retry(inlet->loop, &inlet->retry);
    }
}

/* Its turn will end too, which is all that is wanted. */
static void cause_turn([[maybe_unused]] struct job *job)
{
}

static bool start_inlet(struct inlet *inlet, struct loop *loop)
{
    /* What came while the cache was loading is long given up, and may be out of date. */
    for (unsigned i = 0; i < CAPACITY_MAX / QUEUE_BATCH_MAX; i++) {
        struct span frames[QUEUE_BATCH_MAX];
        queue_give_back(inlet->queue, queue_take(inlet->queue, frames));
    }
    inlet->loop = loop;
    inlet->source.muted = false;
    loop_recur(loop, AFTER_EVENTS, &inlet->after_events, spin);
    loop_recur(loop, END_OF_TURN, &inlet->end_of_turn, send_frames);
    return loop_add_source(loop, &inlet->source);
}

bool bypass_start(struct bypass *bypass, struct streams *streams, struct socket_carrier *sockets)
{
    struct worker *worker = streams->worker;
    if (bypass->flows) {
        flows_start(&bypass->flows[worker->index], streams, sockets);
    }
    bool started = true;
    for (unsigned i = worker->index; started && i < bypass->inlet_count;
         i += bypass->config->threads) {
        started = start_inlet(&bypass->inlets[i], &worker->loop);
    }
    return started;
}

void bypass_stop(struct bypass *bypass, unsigned worker)
{
    if (bypass->flows) {
        flows_stop(&bypass->flows[worker]);
    }
    for (unsigned i = worker; i < bypass->inlet_count; i += bypass->config->threads) {
        job_cancel(&bypass->inlets[i].after_events);
        job_cancel(&bypass->inlets[i].end_of_turn);
        job_cancel(&bypass->inlets[i].retry);
    }
}

/* ---- Opening ---- */

static bool open_flows(struct bypass *bypass)
{
    const struct config *config = bypass->config;
    bypass->flows = allocate_lines(config->threads * sizeof *bypass->flows);
    bool opened = bypass->flows != nullptr;
    while (opened && bypass->flows_count < config->threads) {
        struct flows *flows = &bypass->flows[bypass->flows_count];
        flows->config = config;
        flows->program = bypass->program;
        flows->rules = &bypass->interface.rules;
        flows->peers = bypass->flows;
        flows->index = bypass->flows_count++;
        opened = flows_open(flows);
    }
    if (!opened) {
        log_error("--xdp-tcp: cannot start: %m; it takes CAP_NET_ADMIN and CAP_NET_RAW");
    } else if (bypass->interface.queue_count < config->threads) {
        log_warning("--xdp-tcp: only %u of the %u workers will serve calm connections; give %s "
                    "more queues with ethtool -L",
                    bypass->interface.queue_count, config->threads, bypass->interface.name);
    }
    return opened;
}

/* Every connection may have a request waiting, and a frame that finds no room is lost. */
static unsigned queue_capacity(const struct bypass *bypass)
{
    unsigned wanted =
        bypass->flows ? bypass->config->max_connections / bypass->interface.queue_count : 0;
    unsigned capacity = CAPACITY_MIN;
    while (capacity < MIN(wanted, CAPACITY_MAX)) {
        capacity *= 2;
    }
    return capacity;
}

static bool open_inlet(struct bypass *bypass, struct udp *udp)
{
    unsigned worker = bypass->inlet_count % bypass->config->threads;
    struct inlet *inlet = &bypass->inlets[bypass->inlet_count];
    inlet->queue = program_open_queue(bypass->program, bypass->inlet_count, queue_capacity(bypass),
                                      &inlet->counters);
    if (!inlet->queue) {
        return false;
    }
    bypass->inlet_count++;
    inlet->source = (struct event_source){.fd = queue_socket(inlet->queue), .ready = hear_queue};
    inlet->spin_ns = (uint64_t)bypass->config->busy_poll_usec * NS_PER_US;
    job_init(&inlet->after_events, spin);
    inlet->flows = bypass->flows ? &bypass->flows[worker] : nullptr;
    inlet->lane = (struct lane){
        .type = &lane_type, .id = inlet->source.fd, .protocol = bypass->interface.protocol};
    job_init(&inlet->end_of_turn, send_frames);
    job_init(&inlet->retry, cause_turn);
    if (udp) {
        service_add_lane(&udp->services[worker], &inlet->lane);
    }
    return true;
}

static unsigned zero_copy_queues(const struct bypass *bypass)
{
    unsigned count = 0;
    for (unsigned i = 0; i < bypass->inlet_count; i++) {
        count += queue_status(bypass->inlets[i].queue).zero_copy;
    }
    return count;
}

struct bypass *bypass_open(const struct config *config, const struct listeners *listeners,
                           struct udp *udp)
{
    struct interface interface;
    if (!interface_inspect(&interface, config, listeners)) {
        return nullptr;
    }
    struct bypass *bypass =
        allocate_lines(sizeof *bypass + interface.queue_count * sizeof *bypass->inlets);
    if (!bypass) {
        log_error("--xdp=%s: cannot start: %m", interface.name);
        return nullptr;
    }
    bypass->config = config;
    bypass->interface = interface;
    bypass->program =
        program_attach(&bypass->interface, config->xdp_tcp ? config->max_connections : 1);
    bool opened = bypass->program && (!config->xdp_tcp || open_flows(bypass));
    while (opened && bypass->inlet_count < interface.queue_count) {
        opened = open_inlet(bypass, udp);
    }
    if (!opened) {
        bypass_close(bypass);
        return nullptr;
    }
    log_info("serving %s on %s through AF_XDP, past the firewall (queues: %u, zero-copy: %u)",
             !config->xdp_tcp ? "UDP"
             : udp            ? "UDP and TCP"
                              : "TCP",
             interface.name, bypass->inlet_count, zero_copy_queues(bypass));
    return bypass;
}

void bypass_close(struct bypass *bypass)
{
    if (!bypass) {
        return;
    }
    program_detach(bypass->program);
    for (unsigned i = 0; i < bypass->inlet_count; i++) {
        queue_close(bypass->inlets[i].queue);
    }
    for (unsigned i = 0; i < bypass->flows_count; i++) {
        flows_close(&bypass->flows[i]);
    }
    free(bypass->flows);
    free(bypass);
}

/* ---- Statistics ---- */

typedef void stat_visitor(void *argument, const char *name, uint64_t value);

static void each_tcp_stat(const struct bypass *bypass, const struct streams *streams,
                          stat_visitor *visit, void *argument)
{
    struct flow_counters flows = {};
    struct stream_counters requests = {};
    for (unsigned i = 0; i < bypass->flows_count; i++) {
        COUNTERS_ADD(flows, bypass->flows[i].counters);
        COUNTERS_ADD(requests, streams[i].counters);
    }
    uint64_t fast = requests.requests_past_kernel;
    uint64_t all = fast + requests.requests_through_kernel;
    visit(argument, "xdp_tcp_fast_requests", fast);
    visit(argument, "xdp_tcp_socket_requests", all - fast);
    visit(argument, "xdp_tcp_fast_percent", 100 * fast / MAX(all, 1));
    visit(argument, "xdp_tcp_connections", flows.connections);
    visit(argument, "xdp_tcp_takes", flows.takes);
    visit(argument, "xdp_tcp_moves", flows.moves);
    visit(argument, "xdp_tcp_dropped_stray", flows.dropped_stray);
#define X(id, name) visit(argument, "xdp_tcp_returns_" #name, flows.returns[RETURN_##id]);
    RETURN_REASONS(X)
#undef X
}

void bypass_each_stat(const struct bypass *bypass, const struct streams *streams,
                      stat_visitor *visit, void *argument)
{
    struct queue_counters sums = {};
    uint64_t dropped = 0;
    for (unsigned i = 0; i < bypass->inlet_count; i++) {
        COUNTERS_ADD(sums, bypass->inlets[i].counters);
        dropped += queue_status(bypass->inlets[i].queue).dropped;
    }
    visit(argument, "xdp_frames_received", sums.frames_received);
    visit(argument, "xdp_frames_sent", sums.frames_sent);
    visit(argument, "xdp_dropped_malformed", sums.dropped_malformed);
    visit(argument, "xdp_dropped_checksum", sums.dropped_checksum);
    visit(argument, "xdp_dropped_unsendable", sums.dropped_unsendable);
    visit(argument, "xdp_dropped_ring_full", dropped);
    visit(argument, "xdp_queues", bypass->inlet_count);
    visit(argument, "xdp_zero_copy_queues", zero_copy_queues(bypass));
    if (bypass->flows) {
        each_tcp_stat(bypass, streams, visit, argument);
    }
}
