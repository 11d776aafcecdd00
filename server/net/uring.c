/*
 * The io_uring backend. A connection has at most one receive and one send in the kernel, and is
 * not freed until both have posted their last completion. Receives are multishot, into shared
 * buffers that go back to the kernel as soon as they are served, so an idle connection holds none.
 */
#include <errno.h>
#include <poll.h>

#include "server/base/fault.h"
#include "server/net/connection.h"
#include "server/net/ring.h"

/* What a completion is for, in the low bits of the pointer in its user_data. */
enum purpose {
    PURPOSE_NONE,
    PURPOSE_RECEIVE,
    PURPOSE_RECEIVE_IN_PLACE,
    PURPOSE_SEND,
    PURPOSE_ZERO_COPY_SEND,
    PURPOSE_ROOM,
    PURPOSE_WATCH,
    PURPOSE_MASK = 7,
};

enum {
    /* A multishot receive ends after this much, so that one client cannot take every buffer. */
    RECEIVE_BURST_MAX = 64 * 1024,
    MIN_WAIT_BATCH_MAX = 32,
};

struct uring {
    struct backend backend;
    struct ring ring;
    bool can_limit_receives; /* until the kernel says otherwise: it takes Linux 6.17 */
    unsigned sends_queued;
    size_t charged;         /* to the worker's budget, for receive buffers */
    struct list parked;     /* connections whose receive found no buffer */
    struct list unrationed; /* those whose receive was armed while input was not rationed */
    struct list zero_copy_sends;
};

/* Outlives its send, and maybe its connection, until the kernel has finished with the blob. */
struct zero_copy_send {
    struct list node;
    struct connection *connection;
    struct blob *blob;
};

static struct uring *uring_of(struct backend *backend)
{
    return container_of(backend, struct uring, backend);
}

static uint64_t tagged(const void *target, enum purpose purpose)
{
    return (uintptr_t)target | purpose;
}

static void cancel(struct uring *uring, uint64_t user_data)
{
    struct io_uring_sqe *sqe = ring_next_sqe(&uring->ring);
    io_uring_prep_cancel64(sqe, user_data, 0);
    sqe->user_data = PURPOSE_NONE;
}

/* ---- Receiving ---- */

static void select_buffer(struct uring *uring, struct connection *connection,
                          struct io_uring_sqe *sqe)
{
    bool rationed = budget_rations_input(&uring->backend.worker->budget);
    int fd = connection->session.fd;
    connection->io.receive_limited = uring->can_limit_receives && !rationed;
    if (connection->io.receive_limited) {
        io_uring_prep_recv_multishot(sqe, fd, NULL, 0, 0);
        sqe->file_index = RECEIVE_BURST_MAX; /* later named optlen */
    } else if (rationed || connection->io.overran) {
        io_uring_prep_recv(sqe, fd, NULL, connection_receive_max(connection, RING_BUFFER_SIZE), 0);
    } else {
        io_uring_prep_recv_multishot(sqe, fd, NULL, 0, 0);
    }
    if (!rationed) {
        list_append(&uring->unrationed, &connection->io.in_unrationed);
    }
    sqe->flags |= IOSQE_BUFFER_SELECT;
    sqe->buf_group = RING_BUFFER_GROUP;
}

static void start_receive(struct uring *uring, struct connection *connection)
{
    struct io_uring_sqe *sqe = ring_next_sqe(&uring->ring);
    struct iovec room = connection_input_room(connection);
    if (room.iov_len > 0) {
        io_uring_prep_recv(sqe, connection->session.fd, room.iov_base, room.iov_len, 0);
        sqe->user_data = tagged(connection, PURPOSE_RECEIVE_IN_PLACE);
        connection->io.room = room.iov_base;
    } else {
        select_buffer(uring, connection, sqe);
        sqe->user_data = tagged(connection, PURPOSE_RECEIVE);
    }
    connection->io.receive = sqe->user_data;
}

static void stop_receive(struct uring *uring, struct connection *connection)
{
    if (connection->io.receive && !connection->io.cancelling_receive) {
        connection->io.cancelling_receive = true;
        cancel(uring, connection->io.receive);
    }
}

/* Together, the receives that are armed already could bring in many times the budget. */
static void ration_receives(struct uring *uring)
{
    list_for_each (node, &uring->unrationed) {
        list_remove(node);
        stop_receive(uring, container_of(node, struct connection, io.in_unrationed));
    }
}

static void charge_buffers(struct uring *uring)
{
    size_t size = (size_t)uring->ring.buffer_count * RING_BUFFER_SIZE;
    uring->backend.worker->budget.fixed += size - uring->charged;
    uring->charged = size;
}

static void park(struct uring *uring, struct connection *connection)
{
    struct worker *worker = uring->backend.worker;
    counter_add(&worker->counters.ring_buffer_shortages, 1);
    list_append(&uring->parked, &connection->io.parked);
    /* A few clients that send a lot are served no faster with more buffers. Many are. */
    unsigned connections = atomic_load_explicit(&worker->connection_count, memory_order_relaxed);
    ring_grow_buffers(&uring->ring, MIN(uring->ring.buffer_count + 1, 2 * connections));
    charge_buffers(uring);
}

/* Only as many as may find a buffer, or each turn would take time in proportion to them all. */
static void unpark(struct uring *uring)
{
    for (unsigned left = uring->ring.buffer_count / 2; left > 0 && !list_is_empty(&uring->parked);
         left--) {
        struct connection *connection =
            container_of(uring->parked.next, struct connection, io.parked);
        list_remove(&connection->io.parked);
        connection_schedule(connection);
    }
}

static void complete_receive(struct uring *uring, struct connection *connection,
                             const struct io_uring_cqe *cqe)
{
    bool buffered = cqe->flags & IORING_CQE_F_BUFFER;
    unsigned id = cqe->flags >> IORING_CQE_BUFFER_SHIFT;
    if (!(cqe->flags & IORING_CQE_F_MORE)) {
        connection->io.receive = 0;
        connection->io.cancelling_receive = false;
        list_remove(&connection->io.in_unrationed);
        connection_schedule(connection);
    }

    if (cqe->res > 0) {
        const char *bytes = buffered ? ring_buffer(&uring->ring, id) : connection->io.room;
        connection_received(connection, (struct span){bytes, cqe->res});
    } else if (cqe->res == -ENOBUFS) {
        park(uring, connection);
    } else if (cqe->res == -EINVAL && connection->io.receive_limited) {
        uring->can_limit_receives = false;
    } else if (cqe->res != -ECANCELED && cqe->res != -EINTR) {
        connection_hung_up(connection, -cqe->res);
    }
    if (buffered) {
        ring_provide_buffer(&uring->ring, id);
    }
}

/* ---- Sending ---- */

static struct zero_copy_send *begin_zero_copy(struct uring *uring, struct connection *connection,
                                              struct blob *blob)
{
    struct worker *worker = uring->backend.worker;
    bool wanted = blob && worker->server->config->zero_copy && !connection->io.must_copy;
    struct zero_copy_send *send = wanted ? fallible_malloc(sizeof *send) : NULL;
    if (send) {
        *send = (struct zero_copy_send){.connection = connection, .blob = blob};
        list_init(&send->node);
        list_append(&uring->zero_copy_sends, &send->node);
        blob_retain(blob);
    }
    return send;
}

static void end_zero_copy(struct zero_copy_send *send)
{
    list_remove(&send->node);
    blob_release(send->blob);
    free(send);
}

static void start_send(struct uring *uring, struct connection *connection)
{
    struct blob *blob;
    struct span piece = output_front(connection->wire, &blob);
    if (fault_strikes(FAULT_SHORT_SEND)) {
        piece.len -= piece.len / 2;
    }
    int flags = piece.len < connection->wire->len ? MSG_MORE : 0;
    struct zero_copy_send *send = begin_zero_copy(uring, connection, blob);
    struct io_uring_sqe *sqe = ring_next_sqe(&uring->ring);
    if (send) {
        io_uring_prep_send_zc(sqe, connection->session.fd, piece.bytes, piece.len, flags, 0);
        sqe->user_data = tagged(send, PURPOSE_ZERO_COPY_SEND);
    } else {
        io_uring_prep_send(sqe, connection->session.fd, piece.bytes, piece.len, flags);
        sqe->user_data = tagged(connection, PURPOSE_SEND);
    }
    connection->io.send = sqe->user_data;
    connection->sending = true;
    uring->sends_queued++;
}

static void await_room(struct uring *uring, struct connection *connection)
{
    struct io_uring_sqe *sqe = ring_next_sqe(&uring->ring);
    io_uring_prep_poll_add(sqe, connection->session.fd, POLLOUT);
    connection->io.send = sqe->user_data = tagged(connection, PURPOSE_ROOM);
    connection->sending = true;
}

static void complete_send(struct connection *connection, int result)
{
    connection->sending = connection->socket_full = false;
    if (result >= 0) {
        connection_sent(connection, result);
    } else if (result != -ECANCELED && result != -EINTR) {
        connection_hung_up(connection, -result);
    }
    connection_schedule(connection);
}

static void complete_zero_copy(struct uring *uring, struct zero_copy_send *send,
                               const struct io_uring_cqe *cqe)
{
    if (!(cqe->flags & IORING_CQE_F_NOTIF)) {
        /* Not on this kind of socket, or not within RLIMIT_MEMLOCK. */
        bool refused = cqe->res == -EOPNOTSUPP || cqe->res == -ENOMEM || cqe->res == -ENOBUFS;
        send->connection->io.must_copy |= refused;
        counter_add(&uring->backend.worker->counters.ring_zero_copy_sends, cqe->res > 0);
        complete_send(send->connection, refused ? 0 : cqe->res);
    }
    if (!(cqe->flags & IORING_CQE_F_MORE)) {
        end_zero_copy(send);
    }
}

/* ---- The backend ---- */

static struct backend *create(struct worker *worker, const char **step)
{
    struct uring *uring = malloc(sizeof *uring);
    if (!uring) {
        *step = "malloc";
        return NULL;
    }
    *uring = (struct uring){
        .backend = {&uring_backend, worker},
        .can_limit_receives = !fault_strikes(FAULT_OLD_KERNEL),
    };
    list_init(&uring->parked);
    list_init(&uring->unrationed);
    list_init(&uring->zero_copy_sends);
    *step = ring_open(&uring->ring, worker->server->config, &worker->counters);
    if (*step) {
        free(uring);
        return NULL;
    }
    charge_buffers(uring);
    return &uring->backend;
}

static void destroy(struct backend *backend)
{
    struct uring *uring = uring_of(backend);
    ring_close(&uring->ring);
    backend->worker->budget.fixed -= uring->charged;
    list_for_each (node, &uring->zero_copy_sends) {
        end_zero_copy(container_of(node, struct zero_copy_send, node));
    }
    free(uring);
}

static void fit(struct backend *backend, size_t memory_limit)
{
    ring_fit_buffers(&uring_of(backend)->ring, memory_limit);
    charge_buffers(uring_of(backend));
}

static bool add_watch(struct backend *backend, struct fd_watch *watch)
{
    struct io_uring_sqe *sqe = ring_next_sqe(&uring_of(backend)->ring);
    io_uring_prep_poll_add(sqe, watch->fd, POLLIN);
    sqe->user_data = tagged(watch, PURPOSE_WATCH);
    return true;
}

static bool attach(struct backend *backend, struct connection *connection)
{
    struct ring *ring = &uring_of(backend)->ring;
    list_init(&connection->io.parked);
    list_init(&connection->io.in_unrationed);
    if (ring->has_napi && !ring->polls_napi) {
        unsigned queue = 0;
        socklen_t size = sizeof queue;
        getsockopt(connection->session.fd, SOL_SOCKET, SO_INCOMING_NAPI_ID, &queue, &size);
        ring->polls_napi = queue != 0;
    }
    return true;
}

static void update(struct backend *backend, struct connection *connection)
{
    struct uring *uring = uring_of(backend);
    if (connection->wire->len > 0 && !connection->sending) {
        start_send(uring, connection);
    } else if (connection->socket_full && !connection->sending) {
        await_room(uring, connection);
    }
    if (!connection_wants_input(connection)) {
        connection->io.overran = true;
        stop_receive(uring, connection);
    } else if (!connection->io.receive && list_is_empty(&connection->io.parked)) {
        start_receive(uring, connection);
    }
}

static bool detach(struct backend *backend, struct connection *connection)
{
    struct uring *uring = uring_of(backend);
    list_remove(&connection->io.parked);
    stop_receive(uring, connection);
    if (connection->sending && !connection->io.cancelling_send) {
        connection->io.cancelling_send = true;
        cancel(uring, connection->io.send);
    }
    return !connection->io.receive && !connection->sending;
}

static void wait_for_events(struct backend *backend, int timeout_us)
{
    struct uring *uring = uring_of(backend);
    /* A batch can be no more than one request from each client. Sends complete at once. */
    unsigned clients =
        atomic_load_explicit(&backend->worker->connection_count, memory_order_relaxed);
    unsigned batch = MIN(clients, MIN_WAIT_BATCH_MAX) + uring->sends_queued;
    uring->sends_queued = 0;
    ring_wait(&uring->ring, list_is_empty(&uring->parked) ? timeout_us : 0, batch);
}

static void *target_of(const struct io_uring_cqe *cqe)
{
    return (void *)(uintptr_t)(cqe->user_data & ~(uint64_t)PURPOSE_MASK);
}

static void complete(struct uring *uring, const struct io_uring_cqe *cqe)
{
    void *target = target_of(cqe);
    switch (cqe->user_data & PURPOSE_MASK) {
    case PURPOSE_RECEIVE:
    case PURPOSE_RECEIVE_IN_PLACE:
        complete_receive(uring, target, cqe);
        break;
    case PURPOSE_SEND:
        complete_send(target, cqe->res);
        break;
    case PURPOSE_ZERO_COPY_SEND:
        complete_zero_copy(uring, target, cqe);
        break;
    case PURPOSE_ROOM:
        complete_send(target, MIN(cqe->res, 0));
        break;
    case PURPOSE_WATCH:
        ((struct fd_watch *)target)->ready(target);
        add_watch(&uring->backend, target);
        break;
    default:
        break;
    }
}

static const struct io_uring_cqe *completion(const struct uring *uring, unsigned index)
{
    const struct io_uring_cq *queue = &uring->ring.uring.cq;
    return &queue->cqes[(*queue->khead + index) & queue->ring_mask];
}

/* Returns the end of the completions that it has looked at. */
static unsigned look_ahead(const struct uring *uring, unsigned index, unsigned count)
{
    struct lookahead lookahead;
    lookahead.count = 0;
    for (; index < count && lookahead.count < CACHE_PREFETCH_MAX; index++) {
        const struct io_uring_cqe *cqe = completion(uring, index);
        if (cqe->flags & IORING_CQE_F_BUFFER && cqe->res > 0) {
            const char *bytes = ring_buffer(&uring->ring, cqe->flags >> IORING_CQE_BUFFER_SHIFT);
            connection_look_ahead(target_of(cqe), (struct span){bytes, cqe->res}, &lookahead);
        }
    }
    lookahead_load(&lookahead, uring->backend.worker);
    return index;
}

static void dispatch(struct backend *backend)
{
    struct uring *uring = uring_of(backend);
    unsigned count = io_uring_cq_ready(&uring->ring.uring);
    for (unsigned i = 0; i < count;) {
        for (unsigned end = count > 1 ? look_ahead(uring, i, count) : count; i < end; i++) {
            complete(uring, completion(uring, i));
        }
    }
    io_uring_cq_advance(&uring->ring.uring, count);
    counter_add(&backend->worker->counters.ring_completions, count);
    unpark(uring);
    if (budget_rations_input(&backend->worker->budget)) {
        ration_receives(uring);
    }
}

const struct backend_type uring_backend = {
    .name = "io_uring",
    .create = create,
    .destroy = destroy,
    .fit = fit,
    .watch = add_watch,
    .attach = attach,
    .update = update,
    .detach = detach,
    .wait = wait_for_events,
    .dispatch = dispatch,
};
