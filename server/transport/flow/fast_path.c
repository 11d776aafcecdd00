/* A taken flow: the carrier that stands in for its socket, and the hand-overs at either end. */
#include <errno.h>

#include "server/base/fault.h"
#include "server/base/log.h"
#include "server/transport/flow/flow.h"

static_assert((int)TCP_HEADERS_MAX <= QUEUE_HEADROOM, "the headers fit");
static_assert((int)RULES_FRAME_MAX <= QUEUE_PAYLOAD_MAX, "a segment fits");

static struct flow *flow_of(const struct connection *connection)
{
    return container_of(connection, struct socket_connection, connection)->loan.flow;
}

static uint64_t now_ms(const struct flow *flow)
{
    return connection_now_ms(flow_connection(flow));
}

/* It carries on from the socket's, since the client drops a segment whose timestamp is older. */
static uint32_t timestamp(const struct flow *flow)
{
    return flow->frozen.timestamp + (uint32_t)(now_ms(flow) - flow->taken_ms);
}

static void charge(struct flow *flow)
{
    struct budget *budget = &flow_connection(flow)->session.worker->budget;
    budget->held.set_aside += (size_t)flow->in_flight.capacity - flow->charged;
    flow->charged = flow->in_flight.capacity;
}

static void commit(struct flow *flow, struct span data)
{
    struct tcp_segment segment = tcp_send(&flow->frozen.tcp, data, timestamp(flow));
    queue_commit(flow->queue, tcp_wrap(&segment, &flow->route));
    flow->owes_ack = false;
}

/* For data that has had no reply to carry its acknowledgement. */
static void acknowledge(struct flow *flow)
{
    char *room = flow->owes_ack ? queue_reserve(flow->queue) : nullptr;
    if (room) {
        commit(flow, (struct span){room, 0});
    }
}

/* ---- Taking ---- */

/* Gives the socket a segment of the client's, without any data. */
static void inject_acknowledgement(const struct flow *flow, const struct frame_route *route,
                                   struct tcp_segment segment)
{
    char frame[TCP_HEADERS_MAX];
    segment.flags = TCP_ACK;
    segment.data = (struct span){frame + sizeof frame, 0};
    struct span wrapped =
        tcp_wrap(&segment, &(struct frame_route){route->server, route->client, route->ipv6});
    struct packet packet = {
        .route = *route, .whole = {wrapped.bytes + FRAME_ETHER_LEN, wrapped.len - FRAME_ETHER_LEN}};
    kernel_inject(&flow->flows->kernel, &packet);
}

/*
 * The socket cannot be frozen until it hears that its last reply has arrived. So no flow is taken
 * where a firewall would drop the segments that are injected when it goes back.
 */
static enum freeze_result freeze(struct flow *flow, const struct packet *packet,
                                 const struct tcp_segment *segment)
{
    struct socket_connection *socket = flow->socket;
    if ((segment->flags & ~TCP_PSH) != TCP_ACK || segment->has_other_options ||
        !flow_is_calm(flow)) {
        return FREEZE_BUSY;
    }
    inject_acknowledgement(flow, &packet->route, *segment);
    if (!kernel_relax_firewall(&flow->flows->kernel, &packet->route)) {
        log_seldom("--xdp-tcp: leaving connections to the kernel, since its connection tracker "
                   "cannot be told of them: %m");
        return FREEZE_UNSUITABLE;
    }
    return socket_freeze(socket->source.fd,
                         socket->connection.bytes_read - socket->loan.read_elsewhere, segment,
                         &flow->frozen);
}

bool flow_take(struct flow *flow, struct queue *queue, const struct packet *packet,
               const struct tcp_segment *segment)
{
    struct flows *flows = flow->flows;
    streams_serve_inputs(flows->streams); /* some may be from this socket */
    enum freeze_result result = freeze(flow, packet, segment);
    if (result == FREEZE_UNHEARD) {
        log_seldom("--xdp-tcp: a segment did not reach its socket; the firewall must accept on lo");
        offer_end_badly(flow);
        return false;
    }
    if (result != FREEZE_DONE) {
        (result == FREEZE_BUSY ? offer_end : offer_end_for_good)(flow);
        return false;
    }
    flows->mishaps = 0;
    flow->queue = queue;
    flow->route = packet->route;
    flow->taken_ms = now_ms(flow);
    flow->socket->loan.read_elsewhere = flow->socket->connection.bytes_read;
    socket_lend(flow->socket);
    flow->socket->connection.carrier = &flows->carrier;
    counter_add(&flows->counters.takes, 1);
    counter_add(&flows->counters.connections, 1);
    return true;
}

/* ---- Giving back ---- */

/* The socket will take them as just sent, and so would wait all over again. */
static void send_again(struct flow *flow)
{
    struct tcp_state *tcp = &flow->frozen.tcp;
    struct span rest = backlog_span(&flow->in_flight);
    tcp->snd_nxt = tcp->snd_una;
    for (char *room; rest.len > 0 && (room = queue_reserve(flow->queue));) {
        size_t len = MIN(rest.len, flow->frozen.segment_max);
        commit(flow, (struct span){memcpy(room, rest.bytes, len), len});
        rest = (struct span){rest.bytes + len, rest.len - len};
    }
    tcp->snd_nxt += rest.len;
}

/* For a connection that closes with no socket to tell its client. */
static void send_reset(struct flow *flow)
{
    char *room = queue_reserve(flow->queue);
    if (room) {
        struct tcp_segment segment =
            tcp_send(&flow->frozen.tcp, (struct span){room, 0}, timestamp(flow));
        segment.flags |= TCP_RST;
        queue_commit(flow->queue, tcp_wrap(&segment, &flow->route));
    }
}

static bool thaw(struct flow *flow)
{
    struct frozen_socket frozen = flow->frozen;
    frozen.timestamp = timestamp(flow);
    struct tcp_segment primer;
    if (!socket_thaw(flow->socket->source.fd, &flow->addresses, &frozen,
                     backlog_span(&flow->in_flight), &primer)) {
        log_seldom("--xdp-tcp: cannot give a connection back to the kernel yet: %m");
        return false;
    }
    inject_acknowledgement(flow, &flow->route, primer);
    return true;
}

bool flow_give_back(struct flow *flow, enum return_reason reason)
{
    struct socket_connection *socket = flow->socket;
    if (reason == RETURN_LATE_ACK) {
        send_again(flow);
        flow->unacknowledged_since_ms = now_ms(flow);
    }
    acknowledge(flow);
    if (!thaw(flow)) {
        if (!socket->connection.closed) {
            flow->stranded_ms = flow->stranded_ms ? flow->stranded_ms : now_ms(flow);
            flow->stranded_for = reason;
            return false;
        }
        send_reset(flow);
    }
    struct flow_counters *counters = &flow->flows->counters;
    counter_add(&counters->returns[reason], 1);
    counter_add(&counters->connections, -1);
    struct queue *queue = flow->queue;
    backlog_keep_last(&flow->in_flight, 0);
    charge(flow);
    (reason == RETURN_OTHER_PATH ? offer_end_badly : offer_end)(flow);
    /* Not sooner, or what the client sends next is diverted; nor later than the socket's own. */
    queue_flush(queue);
    socket_reclaim(socket);
    return true;
}

/* ---- Receiving ---- */

/* RETURN_REASON_COUNT if there is none. */
static enum return_reason reason_to_refuse(const struct flow *flow, const struct packet *packet,
                                           const struct tcp_segment *segment)
{
    const struct connection *connection = flow_connection(flow);
    if (packet->uses_ecn || fault_strikes(FAULT_HAND_BACK)) {
        return RETURN_UNUSUAL;
    }
    return segment->data.len > 0 && !connection_wants_input(connection) ? RETURN_BUSY
                                                                        : RETURN_REASON_COUNT;
}

static void accept_in_order(struct flow *flow, const struct tcp_segment *segment)
{
    struct connection *connection = flow_connection(flow);
    size_t in_flight = tcp_in_flight(&flow->frozen.tcp);
    flow->heard_ms = now_ms(flow);
    if (in_flight < backlog_len(&flow->in_flight)) {
        flow->unacknowledged_since_ms = flow->heard_ms;
        backlog_keep_last(&flow->in_flight, in_flight);
        charge(flow);
    }
    if (segment->data.len > 0) {
        flow->owes_ack = true;
        flow->segments += flow->segments < UINT32_MAX;
        flow->socket->loan.read_elsewhere += segment->data.len;
        connection_received(connection, segment->data); /* which may give the flow back */
    }
}

bool flow_receive(struct flow *flow, const struct packet *packet, const struct tcp_segment *segment)
{
    static const enum return_reason reasons[] = {
        [TCP_REPEAT] = RETURN_LATE_ACK,
        [TCP_GAP] = RETURN_GAP,
        [TCP_CLOSING] = RETURN_CLOSING,
        [TCP_UNUSUAL] = RETURN_UNUSUAL,
    };
    struct tcp_state tcp = flow->frozen.tcp;
    enum tcp_verdict verdict = tcp_receive(&tcp, segment);
    enum return_reason reason =
        verdict == TCP_IN_ORDER ? reason_to_refuse(flow, packet, segment) : reasons[verdict];
    if (verdict == TCP_STRAY) {
        counter_add(&flow->flows->counters.dropped_stray, 1);
    } else if (verdict == TCP_REPEAT && (segment->data.len == 0 || tcp_in_flight(&tcp) == 0)) {
        flow->owes_ack = true;
        connection_schedule(flow_connection(flow));
    } else if (reason == RETURN_REASON_COUNT) {
        flow->frozen.tcp = tcp;
        accept_in_order(flow, segment);
    } else {
        return !flow_give_back(flow, reason);
    }
    return true;
}

/* ---- Sending ---- */

/* Returns the bytes sent: all of the wire, unless `*reason` says why the flow must go back. */
static size_t send_wire(struct flow *flow, enum return_reason *reason)
{
    const struct connection *connection = flow_connection(flow);
    const struct output *wire = connection->wire;
    size_t in_flight = tcp_in_flight(&flow->frozen.tcp);
    *reason = in_flight + wire->len > (size_t)SEGMENTS_IN_FLIGHT_MAX * flow->frozen.segment_max
                  ? RETURN_LARGE
              : in_flight + wire->len > flow->frozen.tcp.snd_wnd ? RETURN_WINDOW
                                                                 : RETURN_BUSY;
    if (*reason != RETURN_BUSY || !budget_covers(&connection->session.worker->budget, 0)) {
        return 0;
    }
    if (in_flight == 0) {
        flow->unacknowledged_since_ms = now_ms(flow);
    }
    size_t sent = 0;
    for (char *room; sent < wire->len && (room = queue_reserve(flow->queue));) {
        struct span data = {room, output_peek(wire, sent, room, flow->frozen.segment_max)};
        if (!backlog_append(&flow->in_flight, data)) {
            break;
        }
        commit(flow, data);
        sent += data.len;
    }
    charge(flow);
    return sent;
}

/* ---- The carrier ---- */

static ssize_t send_now(struct connection *connection)
{
    enum return_reason reason;
    size_t sent = send_wire(flow_of(connection), &reason);
    return sent > 0 || flow_give_back(flow_of(connection), reason) ? (ssize_t)sent : -EAGAIN;
}

static void update(struct connection *connection)
{
    struct carrier *carrier = connection->carrier;
    if (connection->wire->len > 0) {
        connection_flush(connection);
    }
    if (connection->carrier != carrier) {
        return; /* its socket's carrier comes next turn */
    }
    struct flow *flow = flow_of(connection);
    acknowledge(flow);
    /* The kernel joins a large value's segments, and so takes it in for less. */
    if (connection->session.upload && !flow->stranded_ms) {
        flow_give_back(flow, RETURN_LARGE);
    }
}

static void input_served([[maybe_unused]] struct connection *connection,
                         [[maybe_unused]] struct span input)
{
}

/* What does not fit goes to the socket, whose buffer is empty. */
static size_t room(const struct connection *connection)
{
    return (size_t)SEGMENTS_IN_FLIGHT_MAX * flow_of(connection)->frozen.segment_max +
           CACHE_BLOB_MIN;
}

static int unacknowledged(const struct connection *connection)
{
    return (int)tcp_in_flight(&flow_of(connection)->frozen.tcp);
}

static struct unread_input unread([[maybe_unused]] const struct connection *connection)
{
    return (struct unread_input){};
}

static void let_pile_up(struct connection *connection, size_t len)
{
    if (flow_give_back(flow_of(connection), RETURN_LARGE)) {
        socket_let_pile_up(connection, len);
    }
}

static bool detach(struct connection *connection)
{
    flow_give_back(flow_of(connection), RETURN_CLOSING);
    return connection->carrier->type->detach(connection);
}

/* A flow is given back before its connection is released. */
const struct carrier_type flow_carrier_type = {
    .update = update,
    .send = send_now,
    .input_served = input_served,
    .room = room,
    .unacknowledged = unacknowledged,
    .unread = unread,
    .let_pile_up = let_pile_up,
    .peer = socket_peer,
    .detach = detach,
};
