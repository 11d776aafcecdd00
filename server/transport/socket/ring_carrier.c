/*
 * Sockets under the io_uring backend. A connection has at most one receive and one send in the
 * kernel, and is not freed until both have posted their last result. Receives are multishot, into
 * shared buffers that go back to the kernel as soon as they are served, so an idle one holds none.
 */
#include <errno.h>
#include <poll.h>

#include "server/base/fault.h"
#include "server/loop/ring.h"
#include "server/transport/socket/socket.h"

enum {
    /* A multishot receive ends after this much, so that one client cannot take every buffer. */
    RECEIVE_BURST_MAX = 64 * 1024,
    MIN_WAIT_BATCH_MAX = 32,
    /* Registering a socket, and undoing that, costs what it saves on about this many sends. */
    SENDS_BEFORE_REGISTERING = 32,
};

struct ring_carrier {
    struct socket_carrier sockets;
    struct streams *streams;
    struct ring *ring;
    bool can_limit_receives; /* until the kernel says otherwise: it takes Linux 6.17 */
    unsigned sends_queued;
    size_t charged;         /* to the worker's budget, for receive buffers */
    struct list parked;     /* sockets whose receive found no buffer */
    struct list unrationed; /* those whose receive was armed while input was not rationed */
    struct list zero_copy_sends;
    struct connection *joining; /* nullptr, or one whose next buffer may continue `joined` */
    struct span joined;
    struct job after_events;
    struct job each_second;
    struct job end_of_turn;
};

struct ring_socket {
    struct socket_connection socket;
    struct completion received;
    struct quiet_completion sent;
    struct completion *send; /* `sent`, or a zero-copy send's, while the connection is sending */
    char *room;              /* where a receive in place puts its bytes */
    uint32_t quiet_len;      /* of the last quiet send */
    uint8_t sends;           /* until it is registered */
    bool registered;
    bool must_wait; /* the last quiet send found too little room */
    struct list in_parked;
    struct list in_unrationed;
    bool receiving;
    bool receive_limited;
    bool cancelling_receive;
    bool cancelling_send;
    bool overran; /* it has sent faster than it could be served */
    bool must_copy;
};

/* Outlives its send, and maybe its socket, until the kernel has finished with the blob. */
struct zero_copy_send {
    struct completion sent;
    struct list node;
    struct ring_socket *socket;
    struct blob *blob;
};

static struct ring_socket *ring_socket_of(struct connection *connection)
{
    return container_of(connection, struct ring_socket, socket.connection);
}

static struct ring_carrier *carrier_of(const struct ring_socket *self)
{
    return container_of(self->socket.carrier, struct ring_carrier, sockets);
}

/* ---- Receive buffers ---- */

static void charge_buffers(struct ring_carrier *carrier, unsigned count)
{
    size_t size = (size_t)count * RING_BUFFER_SIZE;
    carrier->streams->worker->budget.fixed += size - carrier->charged;
    carrier->charged = size;
}

static void park(struct ring_socket *self)
{
    struct ring_carrier *carrier = carrier_of(self);
    struct ring *ring = carrier->ring;
    counter_add(&ring->counters->buffer_shortages, 1);
    list_append(&carrier->parked, &self->in_parked);
    size_t useful = MAX(RING_BUFFERS_FOR_FEW, 2 * streams_count(carrier->streams));
    ring_grow_buffers(ring, MIN(ring->buffer_count + 1, useful));
    charge_buffers(carrier, ring->buffer_count);
}

/* Only as many as may find a buffer, or each turn would take time in proportion to them all. */
static void unpark(struct ring_carrier *carrier)
{
    struct list *parked = &carrier->parked;
    for (unsigned left = carrier->ring->buffer_count / 2; left > 0 && !list_is_empty(parked);
         left--) {
        struct ring_socket *self = container_of(parked->next, struct ring_socket, in_parked);
        list_remove(&self->in_parked);
        connection_schedule(&self->socket.connection);
    }
}

static void input_served(struct connection *connection, struct span input)
{
    struct ring *ring = carrier_of(ring_socket_of(connection))->ring;
    unsigned id;
    if (ring_owns_buffer(ring, input.bytes, &id)) {
        for (size_t at = 0; at < input.len; at += RING_BUFFER_SIZE) {
            ring_provide_buffer(ring, id++);
        }
    }
    socket_input_served(&ring_socket_of(connection)->socket);
}

/* ---- Receiving ---- */

static void select_buffer(struct ring_socket *self, struct io_uring_sqe *sqe)
{
    struct ring_carrier *carrier = carrier_of(self);
    struct connection *connection = &self->socket.connection;
    bool rationed = budget_rations_input(&connection->session.worker->budget);
    int fd = socket_of(connection);
    self->receive_limited = carrier->can_limit_receives && !rationed;
    if (self->receive_limited) {
        io_uring_prep_recv_multishot(sqe, fd, nullptr, 0, 0);
        sqe->file_index = RECEIVE_BURST_MAX; /* later named optlen */
    } else if (rationed || self->overran) {
        io_uring_prep_recv(sqe, fd, nullptr, connection_receive_max(connection, RING_BUFFER_SIZE),
                           0);
    } else {
        io_uring_prep_recv_multishot(sqe, fd, nullptr, 0, 0);
    }
    if (!rationed) {
        list_append(&carrier->unrationed, &self->in_unrationed);
    }
    sqe->flags |= IOSQE_BUFFER_SELECT;
    sqe->buf_group = RING_BUFFER_GROUP;
}

static void start_receive(struct ring_socket *self)
{
    struct io_uring_sqe *sqe = ring_next_sqe(carrier_of(self)->ring);
    struct iovec room = connection_input_room(&self->socket.connection);
    self->room = room.iov_base;
    self->receive_limited = false;
    if (room.iov_len > 0) {
        io_uring_prep_recv(sqe, self->socket.source.fd, room.iov_base, room.iov_len, 0);
    } else {
        select_buffer(self, sqe);
    }
    ring_complete_with(sqe, &self->received);
    self->receiving = true;
}

static void stop_receive(struct ring_socket *self)
{
    if (self->receiving && !self->cancelling_receive) {
        self->cancelling_receive = true;
        ring_cancel(carrier_of(self)->ring, &self->received);
    }
}

static_assert((int)RING_BUFFER_SIZE > LOOKAHEAD_INPUT_MAX, "a full one is served when delivered");

static void deliver_joined(struct ring_carrier *carrier)
{
    if (carrier->joining) {
        connection_received(carrier->joining, carrier->joined);
        carrier->joining = nullptr;
    }
}

/*
 * Buffers go back in the order that they came, so a long input mostly lies in adjacent ones. Served
 * as one piece, it needs no copy where they meet, and its replies need only one send.
 */
static void take_buffer(struct ring_carrier *carrier, struct connection *connection,
                        struct span input)
{
    struct span *joined = &carrier->joined;
    if (carrier->joining == connection && joined->bytes + joined->len == input.bytes) {
        joined->len += input.len;
    } else {
        deliver_joined(carrier);
        carrier->joining = connection;
        *joined = input;
    }
    if (input.len < RING_BUFFER_SIZE || joined->len >= RECEIVE_BURST_MAX) {
        deliver_joined(carrier);
    }
}

static void complete_receive(struct completion *completion, const struct io_uring_cqe *cqe)
{
    struct ring_socket *self = container_of(completion, struct ring_socket, received);
    struct connection *connection = &self->socket.connection;
    struct ring_carrier *carrier = carrier_of(self);
    bool buffered = cqe->flags & IORING_CQE_F_BUFFER;
    unsigned id = cqe->flags >> IORING_CQE_BUFFER_SHIFT;
    /* It may have met a socket that was lent. If the failure is real, the next receive has it too.
     */
    bool was_cancelled = self->cancelling_receive;
    if (!(cqe->flags & IORING_CQE_F_MORE)) {
        self->receiving = self->cancelling_receive = false;
        list_remove(&self->in_unrationed);
        connection_schedule(connection);
    }
    if (cqe->res > 0 && buffered) {
        take_buffer(carrier, connection, (struct span){ring_buffer(carrier->ring, id), cqe->res});
        return;
    }

    deliver_joined(carrier);
    if (cqe->res > 0) {
        connection_received(connection, (struct span){self->room, cqe->res});
    } else if (cqe->res == -ENOBUFS && !was_cancelled) {
        park(self);
    } else if (cqe->res == -EINVAL && self->receive_limited) {
        carrier->can_limit_receives = false;
    } else if (!was_cancelled && cqe->res != -ECANCELED && cqe->res != -EINTR) {
        connection_hung_up(connection, -cqe->res);
    }
    if (buffered) {
        ring_provide_buffer(carrier->ring, id);
    }
}

/* ---- Sending ---- */

static void end_send(struct ring_socket *self, int result)
{
    struct connection *connection = &self->socket.connection;
    connection->sending = connection->carrier_full = false;
    if (result >= 0) {
        connection_sent(connection, result);
    } else if (result != -ECANCELED && result != -EINTR) {
        deliver_joined(carrier_of(self));
        connection_hung_up(connection, -result);
    }
    connection_schedule(connection);
}

static void complete_send(struct completion *completion, const struct io_uring_cqe *cqe)
{
    end_send(container_of(completion, struct ring_socket, sent.completion), cqe->res);
}

static void complete_quiet_send(struct completion *completion, const struct io_uring_cqe *cqe)
{
    struct ring_socket *self = container_of(completion, struct ring_socket, sent.completion);
    self->must_wait = cqe != nullptr;
    end_send(self, !cqe ? (int)self->quiet_len : cqe->res == -EAGAIN ? 0 : cqe->res);
}

static void complete_wait_for_room(struct completion *completion, const struct io_uring_cqe *cqe)
{
    end_send(container_of(completion, struct ring_socket, sent.completion), MIN(cqe->res, 0));
}

static void forget_zero_copy(struct zero_copy_send *send)
{
    list_remove(&send->node);
    blob_release(send->blob);
    free(send);
}

static void complete_zero_copy(struct completion *completion, const struct io_uring_cqe *cqe)
{
    struct zero_copy_send *send = container_of(completion, struct zero_copy_send, sent);
    if (!(cqe->flags & IORING_CQE_F_NOTIF)) {
        /* Not on this kind of socket, or not within RLIMIT_MEMLOCK. */
        bool refused = cqe->res == -EOPNOTSUPP || cqe->res == -ENOMEM || cqe->res == -ENOBUFS;
        send->socket->must_copy |= refused;
        counter_add(&carrier_of(send->socket)->ring->counters->zero_copy_sends, cqe->res > 0);
        end_send(send->socket, refused ? 0 : cqe->res);
    }
    if (!(cqe->flags & IORING_CQE_F_MORE)) {
        forget_zero_copy(send);
    }
}

/* nullptr if the blob, which may be nullptr too, is to be copied. */
static struct zero_copy_send *begin_zero_copy(struct ring_socket *self, struct blob *blob)
{
    struct ring_carrier *carrier = carrier_of(self);
    bool wanted = blob && carrier->sockets.carrier.sends_without_copy && !self->must_copy;
    struct zero_copy_send *send = wanted ? fallible_malloc(sizeof *send) : nullptr;
    if (send) {
        *send = (struct zero_copy_send){{complete_zero_copy}, .socket = self, .blob = blob};
        list_init(&send->node);
        list_append(&carrier->zero_copy_sends, &send->node);
        blob_retain(blob);
    }
    return send;
}

/* Whether nothing need follow a send of `len` bytes, so long as the socket takes them all. */
static bool may_send_quietly(const struct ring_socket *self, size_t len)
{
    const struct connection *connection = &self->socket.connection;
    return len == connection->wire->len && len <= BATCHED_SEND_MAX && !self->must_wait &&
           connection_awaits_request(connection) && !carrier_of(self)->ring->config->sqpoll;
}

static void start_send(struct ring_socket *self)
{
    struct connection *connection = &self->socket.connection;
    struct ring *ring = carrier_of(self)->ring;
    int fd = socket_of(connection);
    if (self->sends < SENDS_BEFORE_REGISTERING) {
        if (++self->sends == SENDS_BEFORE_REGISTERING) {
            self->registered = ring_register_file(ring, fd);
        }
    }
    struct blob *blob;
    struct span piece = output_front(connection->wire, &blob);
    if (fault_strikes(FAULT_SHORT_SEND)) {
        piece.len -= piece.len / 2;
    }
    int flags = piece.len < connection->wire->len ? MSG_MORE : 0;
    struct zero_copy_send *send = begin_zero_copy(self, blob);
    struct io_uring_sqe *sqe = ring_next_sqe(ring);
    self->send = send ? &send->sent : &self->sent.completion;
    if (!blob && may_send_quietly(self, piece.len)) {
        /* It never waits for room, and posts a result unless it has sent everything. */
        io_uring_prep_send(sqe, fd, piece.bytes, piece.len, MSG_DONTWAIT | MSG_WAITALL);
        self->sent.completion.done = complete_quiet_send;
        self->quiet_len = piece.len;
        ring_complete_quietly(ring, sqe, &self->sent);
    } else {
        if (send) {
            io_uring_prep_send_zc(sqe, fd, piece.bytes, piece.len, flags, 0);
        } else {
            io_uring_prep_send(sqe, fd, piece.bytes, piece.len, flags);
        }
        self->sent.completion.done = complete_send;
        self->must_wait = false;
        ring_complete_with(sqe, self->send);
        carrier_of(self)->sends_queued++;
    }
    sqe->flags |= self->registered ? IOSQE_FIXED_FILE : 0;
    connection->sending = true;
}

static void wait_for_room(struct ring_socket *self)
{
    struct io_uring_sqe *sqe = ring_next_sqe(carrier_of(self)->ring);
    io_uring_prep_poll_add(sqe, self->socket.source.fd, POLLOUT);
    self->sent.completion.done = complete_wait_for_room;
    self->send = &self->sent.completion;
    ring_complete_with(sqe, self->send);
    self->socket.connection.sending = true;
}

/* ---- A connection's life ---- */

static void update(struct connection *connection)
{
    struct ring_socket *self = ring_socket_of(connection);
    if (self->socket.lent) {
        return;
    }
    if (connection->wire->len > 0 && !connection->sending) {
        start_send(self);
    } else if (connection->carrier_full && !connection->sending) {
        wait_for_room(self);
    }
    if (!connection_wants_input(connection)) {
        self->overran = true;
        stop_receive(self);
    } else if (!self->receiving && list_is_empty(&self->in_parked)) {
        start_receive(self);
    }
}

static bool detach(struct connection *connection)
{
    struct ring_socket *self = ring_socket_of(connection);
    list_remove(&self->in_parked);
    stop_receive(self);
    if (connection->sending && !self->cancelling_send) {
        self->cancelling_send = true;
        ring_cancel(carrier_of(self)->ring, self->send);
    }
    if (self->registered && !connection->sending) {
        ring_unregister_file(carrier_of(self)->ring, socket_of(connection));
        self->registered = false;
        self->sends = 0;
    }
    return !self->receiving && !connection->sending;
}

static const struct carrier_type type = {
    .update = update, .input_served = input_served, .detach = detach, SOCKET_OPERATIONS};

static bool attach(struct socket_connection *socket)
{
    struct ring *ring = carrier_of(ring_socket_of(&socket->connection))->ring;
    if (ring->has_napi && !ring->polls_napi) {
        unsigned queue = 0;
        getsockopt(socket->source.fd, SOL_SOCKET, SO_INCOMING_NAPI_ID, &queue,
                   &(socklen_t){sizeof queue});
        ring->polls_napi = queue != 0;
    }
    return true;
}

static bool adopt(struct socket_carrier *sockets, struct origin origin)
{
    struct ring_socket *self = fallible_malloc(sizeof *self);
    if (!self) {
        return false;
    }
    *self = (struct ring_socket){.received = {complete_receive}};
    list_init(&self->in_parked);
    list_init(&self->in_unrationed);
    socket_open(&self->socket, sockets, origin);
    return true;
}

/* ---- The carrier ---- */

static void after_events(struct job *job)
{
    struct ring_carrier *carrier = container_of(job, struct ring_carrier, after_events);
    deliver_joined(carrier);
    unpark(carrier);
    /* Together, the receives that are armed already could bring in many times the budget. */
    if (budget_rations_input(&carrier->streams->worker->budget)) {
        list_for_each (node, &carrier->unrationed) {
            list_remove(node);
            stop_receive(container_of(node, struct ring_socket, in_unrationed));
        }
    }
}

static void fit_buffers(struct job *job)
{
    struct ring_carrier *carrier = container_of(job, struct ring_carrier, each_second);
    ring_fit_buffers(carrier->ring, cache_room(carrier->streams->worker->context.cache).limit);
    charge_buffers(carrier, carrier->ring->buffer_count);
}

static void prepare_wait(struct job *job)
{
    struct ring_carrier *carrier = container_of(job, struct ring_carrier, end_of_turn);
    /* A batch can be no more than one request from each client. Sends complete at once. */
    carrier->ring->expected =
        MIN(streams_count(carrier->streams), MIN_WAIT_BATCH_MAX) + carrier->sends_queued;
    carrier->sends_queued = 0;
    /* The memory of quiet sends comes free only once the wait is over. */
    carrier->streams->worker->loop.hurried |=
        !list_is_empty(&carrier->parked) ||
        (!list_is_empty(&carrier->ring->quiet) && throttle_holds_back(&carrier->streams->throttle));
}

static void destroy(struct socket_carrier *sockets)
{
    struct ring_carrier *carrier = container_of(sockets, struct ring_carrier, sockets);
    job_cancel(&carrier->after_events);
    job_cancel(&carrier->each_second);
    job_cancel(&carrier->end_of_turn);
    charge_buffers(carrier, 0);
    list_for_each (node, &carrier->zero_copy_sends) {
        forget_zero_copy(container_of(node, struct zero_copy_send, node));
    }
    free(carrier);
}

struct socket_carrier *ring_carrier_create(struct streams *streams)
{
    struct ring_carrier *carrier = malloc(sizeof *carrier);
    if (!carrier) {
        return nullptr;
    }
    struct loop *loop = &streams->worker->loop;
    *carrier = (struct ring_carrier){
        .sockets = {.carrier = {&type, .sends_without_copy = streams->worker->config->zero_copy},
                    .adopt = adopt,
                    .attach = attach,
                    .destroy = destroy},
        .streams = streams,
        .ring = ring_of(loop->backend),
        .can_limit_receives = !fault_strikes(FAULT_OLD_KERNEL),
    };
    list_init(&carrier->parked);
    list_init(&carrier->unrationed);
    list_init(&carrier->zero_copy_sends);
    charge_buffers(carrier, carrier->ring->buffer_count);
    loop_recur(loop, AFTER_EVENTS, &carrier->after_events, after_events);
    loop_recur(loop, EACH_SECOND, &carrier->each_second, fit_buffers);
    loop_recur(loop, END_OF_TURN, &carrier->end_of_turn, prepare_wait);
    return &carrier->sockets;
}
