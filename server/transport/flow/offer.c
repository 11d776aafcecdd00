/*
 * Taking a connection and giving it back costs as much as the fast path saves on a dozen requests.
 * So a connection that did not stay long enough waits twice as long for its next offer. And since
 * each of many short connections could disappoint once, a worker pays for offers out of a credit.
 * The fast path's savings go into that, and a twentieth of what the other requests cost.
 */
#include "server/base/fault.h"
#include "server/transport/flow/flow.h"

enum {
    CALM_INPUTS_MIN = 4,
    BACKOFF_MAX = 10,      /* doublings of that */
    CALM_BYTES_MAX = 8192, /* in an input and its replies */
    SEGMENTS_WORTHWHILE = 12,

    CREDIT_PER_INPUT = 1,
    CREDIT_PER_SEGMENT = 16,
    CREDIT_PER_OFFER = SEGMENTS_WORTHWHILE * CREDIT_PER_SEGMENT,

    /* After so many in a row, the network is at fault, and only a rare offer tests it again. */
    MISHAPS_MAX = 3,
    INPUTS_AFTER_MISHAPS = 1000 * 1000,
};

/* ---- Offering ---- */

/* At the most, each connection can be moved and then taken. */
static void earn(struct flows *flows, int64_t credit)
{
    flows->credit =
        MIN(flows->credit + credit, 2 * (int64_t)flows->config->max_connections * CREDIT_PER_OFFER);
}

static bool is_endpoint(const struct rules *rules, const struct flow_key *key)
{
    for (const struct rule_endpoint *endpoint = rules->endpoints;
         endpoint < rules->endpoints + rules->endpoint_count; endpoint++) {
        if (endpoint->protocol == IPPROTO_TCP && endpoint->port == key->server_port &&
            endpoint->address.ether_type == key->ether_type &&
            memcmp(endpoint->address.words, key->server, sizeof key->server) == 0) {
            return true;
        }
    }
    return false;
}

/* A link-local packet cannot be injected, and one from this machine crosses no interface. */
static bool find_addresses(const struct flows *flows, int fd, struct socket_addresses *addresses)
{
    *addresses = (struct socket_addresses){};
    if (getpeername(fd, &addresses->client.any, &(socklen_t){sizeof addresses->client}) != 0 ||
        getsockname(fd, &addresses->server.any, &(socklen_t){sizeof addresses->server}) != 0) {
        return false;
    }
    struct flow_key key = flow_key_of(addresses);
    return is_endpoint(flows->rules, &key) &&
           memcmp(key.client, key.server, sizeof key.client) != 0 &&
           addresses->client.largest.sin6_scope_id == 0 &&
           addresses->server.largest.sin6_scope_id == 0;
}

static void offer(struct flows *flows, struct socket_connection *socket)
{
    const struct connection *connection = &socket->connection;
    struct socket_addresses addresses;
    socket->loan.calm_inputs = 0;
    if (connection->cipher || connection->listener->transport != TRANSPORT_TCP ||
        !find_addresses(flows, socket->source.fd, &addresses)) {
        socket->loan.unwanted = true;
    } else if (flow_create(flows, socket, &addresses)) {
        flows->credit -= CREDIT_PER_OFFER;
    }
}

static void note_input(struct borrower *borrower, struct socket_connection *socket)
{
    struct flows *flows = container_of(borrower, struct flows, borrower);
    const struct connection *connection = &socket->connection;
    struct socket_loan *loan = &socket->loan;
    uint32_t traffic = connection->bytes_read + connection->bytes_written + connection->wire->len;
    bool calm = traffic - loan->traffic <= CALM_BYTES_MAX && !connection->session.upload &&
                !connection->closed;
    loan->traffic = traffic;
    loan->calm_inputs = calm ? MIN(loan->calm_inputs + 1, UINT16_MAX) : 0;
    earn(flows, CREDIT_PER_INPUT);
    if (loan->calm_inputs >= CALM_INPUTS_MIN << loan->backoff && !loan->flow && !socket->lent &&
        flows->credit >= CREDIT_PER_OFFER) {
        offer(flows, socket);
    }
}

bool flow_is_calm(const struct flow *flow)
{
    const struct connection *connection = flow_connection(flow);
    return !connection->closed && !connection->input_ended && connection_can_send(connection) &&
           connection->wire->len == 0 && connection->state == SESSION_NEEDS_INPUT &&
           !connection->session.upload;
}

void offer_end(struct flow *flow)
{
    struct socket_loan *loan = &flow->socket->loan;
    const struct connection *connection = flow_connection(flow);
    /* Tests force hand-overs, and want many. */
    uint32_t segments = fault_is_on(FAULT_HAND_BACK) ? SEGMENTS_WORTHWHILE : flow->segments;
    loan->backoff = segments >= SEGMENTS_WORTHWHILE ? 0 : MIN(loan->backoff + 1, BACKOFF_MAX);
    loan->calm_inputs = 0;
    loan->traffic = connection->bytes_read + connection->bytes_written + connection->wire->len;
    earn(flow->flows, (int64_t)segments * CREDIT_PER_SEGMENT);
    flow_destroy(flow);
}

void offer_end_for_good(struct flow *flow)
{
    flow->socket->loan.unwanted = true;
    flow_destroy(flow);
}

void offer_end_badly(struct flow *flow)
{
    struct flows *flows = flow->flows;
    if (++flows->mishaps >= MISHAPS_MAX) {
        flows->credit = -(int64_t)INPUTS_AFTER_MISHAPS * CREDIT_PER_INPUT;
    }
    offer_end_for_good(flow);
}

/* ---- Moving to the worker that has the connection's queue ---- */

struct move {
    struct job job;
    struct socket_connection *socket;
    struct flows *to;
};

static void arrive(struct job *job)
{
    struct move move = *container_of(job, struct move, job);
    free(container_of(job, struct move, job));
    socket_arrive(move.socket, move.to->streams, move.to->sockets);
}

static void depart(struct job *job)
{
    struct move *move = container_of(job, struct move, job);
    struct socket_connection *socket = move->socket;
    struct flows *from = container_of(socket->carrier->borrower, struct flows, borrower);
    struct worker *worker = from->streams->worker;
    if (!connection_may_move(&socket->connection)) {
        socket->loan.move = nullptr;
        socket_reclaim(socket);
        free(move);
    } else if (!socket_lend(socket)) {
        loop_retry(&worker->loop, job);
    } else {
        socket->loan.move = nullptr;
        counter_add(&from->counters.moves, 1);
        connection_depart(&socket->connection, move->to->streams);
        job->run = arrive;
        loop_post(&worker->peers[move->to->index].loop, job);
    }
}

void offer_move(struct flow *flow, struct flows *to)
{
    struct socket_connection *socket = flow->socket;
    struct move *move =
        connection_may_move(&socket->connection) ? fallible_malloc(sizeof *move) : nullptr;
    struct loop *loop = &flow->flows->streams->worker->loop;
    offer_end(flow);
    if (move) {
        *move = (struct move){.socket = socket, .to = to};
        job_init(&move->job, depart);
        socket->loan.move = &move->job;
        socket_lend(socket);
        loop_defer(loop, &move->job);
    }
}

/* ---- The borrower ---- */

static void forget(struct socket_connection *socket)
{
    if (socket->loan.flow) {
        flow_destroy(socket->loan.flow);
    }
    if (socket->loan.move) {
        job_cancel(socket->loan.move);
        free(container_of(socket->loan.move, struct move, job));
    }
}

void offer_start(struct flows *flows)
{
    flows->borrower = (struct borrower){note_input, forget};
    flows->sockets->borrower = &flows->borrower;
    earn(flows, INT64_MAX / 2);
}
