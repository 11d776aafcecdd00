#include "server/net/connection.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "server/admin/observe.h"
#include "server/base/fault.h"
#include "server/command/upload.h"
#include "server/process/log.h"
#include "server/security/tls.h"

enum {
    SEND_PIECES_MAX = 64,
    /* A longer reply is sent at once, while it is in the CPU's cache; a shorter joins the batch. */
    BATCHED_SEND_MAX = 8 * 1024,
    /* After sending this much in a row, a connection lets the others have their turn. */
    TURN_BYTES_MAX = 256 * 1024,
    /* Below this, a receive of its own costs more than copying. */
    RECEIVE_IN_PLACE_MIN = 16 * 1024,
    READ_AHEAD_MAX = 4 * 1024,
};

static struct worker *worker_of(const struct connection *connection)
{
    return connection->session.worker;
}

/* ---- Accounting ---- */

static void charge(struct connection *connection, size_t held, size_t held_input)
{
    struct budget *budget = &worker_of(connection)->budget;
    counter_add(&budget->held, held - connection->held);
    connection->held = held;
    budget->input += held_input - connection->held_input;
    connection->held_input = held_input;
}

static void account(struct connection *connection)
{
    const struct session *session = &connection->session;
    size_t held = session->output.allocated + connection->backlog.capacity;
    if (connection->tls) {
        held += connection->wire->allocated + tls_unfinished(connection->tls);
    }
    bool midway = held > 0 || session->upload || connection->socket_full;
    /* A write that waits for its partition's owner keeps a copy of its value. */
    const struct task *task = session->task;
    charge(connection, held + (task ? task->held : 0),
           connection->backlog.capacity + (task && !task->endless ? task->held : 0));

    if (!midway) {
        list_remove(&connection->in_holders);
    } else if (list_is_empty(&connection->in_holders)) {
        connection->progress_ms = worker_of(connection)->now_ms;
        list_append(&worker_of(connection)->budget.holders, &connection->in_holders);
    }
}

/* ---- Closing ---- */

void connection_close(struct connection *connection, enum close_reason reason)
{
#define X(id, stat, reset) reset,
    static const bool resets[] = {CLOSE_REASONS(X)};
#undef X
    if (connection->closed) {
        return;
    }
    if (resets[reason]) {
        /* Otherwise the kernel would keep megabytes for a client that is not reading. */
        const struct linger at_once = {.l_onoff = 1};
        setsockopt(connection->session.fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    }
    counter_add(&worker_of(connection)->counters.closed[reason], 1);
    observe_closed(connection, reason);
    connection->closed = true;
    backlog_keep_last(&connection->backlog, 0);
    charge(connection, 0, 0);
    list_remove(&connection->in_holders);
    list_remove(&connection->chore.node); /* it may be queued behind long jobs */
    connection_schedule(connection);
}

static void destroy(struct connection *connection)
{
    struct worker *worker = worker_of(connection);
    log_verbose(2, "connection %d closed", connection->session.fd);
    /* Before the client can see the close, so that it finds room if it connects again. */
    atomic_fetch_sub_explicit(&worker->connection_count, 1, memory_order_relaxed);
    close(connection->session.fd);
    session_destroy(&connection->session);
    if (connection->tls) {
        tls_link_destroy(connection->tls);
    }
    list_remove(&connection->chore.node);
    list_remove(&connection->in_worker);
    free(connection);
}

/* ---- Sending ---- */

void connection_sent(struct connection *connection, size_t len)
{
    struct worker *worker = worker_of(connection);
    counter_add(&worker->counters.bytes_written, len);
    output_consume(connection->wire, len);
    connection->progress_ms = worker->now_ms;
}

/* Brings the wire up to date with the session's output. False if there is nothing to send. */
static bool fill_wire(struct connection *connection)
{
    struct output *plain = &connection->session.output;
    if (connection->tls && !plain->failed) {
        connection->wire->limit = plain->limit;
        if (!tls_encrypt(connection->tls, plain)) {
            connection_close(connection, CLOSE_TLS_ERROR);
        }
    }
    if (plain->failed || connection->wire->failed) {
        connection_close(connection, CLOSE_NO_MEMORY);
    }
    return connection->wire->len > 0 && !connection->closed;
}

static void send_once(struct connection *connection)
{
    struct iovec pieces[SEND_PIECES_MAX];
    size_t count = output_gather(connection->wire, pieces, SEND_PIECES_MAX);
    if (fault_strikes(FAULT_SHORT_SEND)) {
        count = 1;
        pieces[0].iov_len -= pieces[0].iov_len / 2;
    }
    const int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
    const struct msghdr message = {.msg_iov = pieces, .msg_iovlen = count};
    int fd = connection->session.fd;
    ssize_t sent = count == 1 ? send(fd, pieces[0].iov_base, pieces[0].iov_len, flags)
                              : sendmsg(fd, &message, flags);
    if (sent >= 0) {
        connection_sent(connection, sent);
    } else if (errno == EAGAIN) {
        connection->socket_full = true;
    } else if (errno != EINTR) {
        connection_hung_up(connection, errno);
    }
}

static bool can_send_now(const struct connection *connection)
{
    return !connection->sending && !connection->socket_full;
}

void connection_flush(struct connection *connection)
{
    while (can_send_now(connection) && fill_wire(connection)) {
        send_once(connection);
    }
}

static void flush_if_large(struct connection *connection)
{
    const struct output *output = &connection->session.output;
    const struct worker *worker = worker_of(connection);
    bool large = output->len > BATCHED_SEND_MAX || output->head != output->tail ||
                 output_is_full(output) || budget_is_short(&worker->budget);
    bool for_the_ring = output->blobs > 0 && worker->server->config->zero_copy && !connection->tls;
    if (large && !for_the_ring) {
        connection_flush(connection);
    }
}

/* ---- Serving ---- */

/* When memory is short, a client that has asked for much must read some before it gets more. */
static bool is_held_back(struct connection *connection)
{
    const struct budget *budget = &worker_of(connection)->budget;
    bool midway = connection->state == SESSION_OUTPUT_FULL || connection->state == SESSION_YIELDED;
    if (!midway || !budget_is_short(budget)) {
        return false;
    }
    struct pollfd socket = {.fd = connection->session.fd, .events = POLLOUT};
    if (can_send_now(connection)) {
        connection->socket_full = poll(&socket, 1, 0) == 0;
    }
    connection->state = SESSION_OUTPUT_FULL;
    return !can_send_now(connection) || budget_is_exceeded(budget);
}

/* Serves for as long as the socket takes the replies and it is this connection's turn. */
static void serve(struct connection *connection, struct span *input)
{
    struct session *session = &connection->session;
    struct worker *worker = session->worker;
    uint64_t turn_end = counter_read(&worker->counters.bytes_written) + TURN_BYTES_MAX;
    while (!is_held_back(connection)) {
        session->output.limit = budget_allowance(&worker->budget);
        /* A value that is longer than this goes into the cache's memory as it comes. */
        size_t share = MAX(connection_receive_max(connection, PARSER_HOLD_MAX), ALLOWANCE_MIN);
        session->hold_max = MIN(share, session->output.limit);
        session->borrows_from = can_send_now(connection) ? BATCHED_SEND_MAX : SIZE_MAX;
        connection->state = session_serve(session, input);
        flush_if_large(connection);
        session_end_borrowing(session);
        if (connection->state != SESSION_OUTPUT_FULL || connection->closed ||
            output_is_full(&session->output)) {
            return;
        }
        /* Giving way means keeping the rest of the input, which takes memory. */
        if (counter_read(&worker->counters.bytes_written) >= turn_end &&
            !budget_is_short(&worker->budget)) {
            connection->state = SESSION_YIELDED;
            return;
        }
    }
}

static void serve_backlog(struct connection *connection)
{
    /* Taken out, since closing the connection frees its backlog. */
    struct backlog backlog = connection->backlog;
    connection->backlog = (struct backlog){0};
    struct span input = backlog_span(&backlog);
    serve(connection, &input);
    backlog_keep_last(&backlog, connection->closed ? 0 : input.len);
    connection->backlog = backlog;
}

static void take_plain(struct connection *connection, struct span input)
{
    if (connection->state == SESSION_ENDED) {
        return;
    }
    bool ready = connection->state == SESSION_NEEDS_INPUT;
    bool in_place = ready && backlog_len(&connection->backlog) == 0;
    if (in_place) {
        serve(connection, &input);
    }
    if (input.len == 0 || connection->closed) {
        return;
    }
    if (!backlog_append(&connection->backlog, input)) {
        connection_close(connection, CLOSE_NO_MEMORY);
    } else if (ready && !in_place) {
        serve_backlog(connection);
    }
}

static void take_ciphertext(struct connection *connection, struct span ciphertext)
{
    char plain[TLS_RECORD_MAX];
    while (!connection->closed && !connection->input_ended) {
        ssize_t len = tls_decrypt(connection->tls, &ciphertext, plain);
        if (len > 0) {
            take_plain(connection, (struct span){plain, len});
        } else if (len == TLS_CLOSED) {
            connection->input_ended = true;
        } else if (len == TLS_FAILED) {
            connection_flush(connection); /* the alert tells the client why */
            connection_close(connection, CLOSE_TLS_ERROR);
        } else {
            return;
        }
    }
}

void connection_received(struct connection *connection, struct span input)
{
    struct worker *worker = worker_of(connection);
    connection_schedule(connection);
    if (connection->closed) {
        return;
    }
    counter_add(&worker->counters.bytes_read, input.len);
    connection->active_ms = worker->now_ms;
    if (connection->wire->len == 0) {
        connection->progress_ms = worker->now_ms;
    }
    if (connection->tls) {
        take_ciphertext(connection, input);
    } else {
        take_plain(connection, input);
    }
    if (!connection->closed) {
        account(connection);
    }
}

void connection_hung_up(struct connection *connection, int error)
{
    if (error == 0) {
        connection->input_ended = true;
        connection_schedule(connection);
    } else {
        connection_close(connection, CLOSE_ERROR);
    }
}

bool connection_wants_input(const struct connection *connection)
{
    if (connection->closed || connection->input_ended || connection->state == SESSION_ENDED) {
        return false;
    }
    if (connection->state == SESSION_NEEDS_INPUT) {
        /* TLS answers some records by itself, so its wire can fill with no request served. */
        return !connection->tls || connection->wire->len < 2 * (size_t)ALLOWANCE_MAX;
    }
    /* A little more, so that a short wait does not disturb the receive, and a hang-up is seen. */
    return backlog_len(&connection->backlog) < READ_AHEAD_MAX &&
           !budget_rations_input(&worker_of(connection)->budget);
}

size_t connection_receive_max(const struct connection *connection, size_t most)
{
    const struct worker *worker = worker_of(connection);
    if (!budget_rations_input(&worker->budget)) {
        return most;
    }
    unsigned connections = atomic_load_explicit(&worker->connection_count, memory_order_relaxed);
    return MIN(most, budget_ration(&worker->budget, connections));
}

struct iovec connection_input_room(const struct connection *connection)
{
    const struct upload *upload = connection->session.upload;
    bool possible = upload && !connection->tls && connection->state == SESSION_NEEDS_INPUT;
    struct iovec room = possible ? upload_room(upload) : (struct iovec){NULL, 0};
    size_t worthwhile = connection_receive_max(connection, RECEIVE_IN_PLACE_MIN);
    return room.iov_len >= worthwhile ? room : (struct iovec){NULL, 0};
}

/* All that a client sent before it hung up is still served: it may have been quiet writes. */
static bool has_no_more_to_serve(const struct connection *connection)
{
    const struct task *task = connection->session.task;
    return connection->state == SESSION_ENDED ||
           (connection->input_ended &&
            (connection->state == SESSION_NEEDS_INPUT || (task && task->endless)));
}

static void close_when_sent(struct connection *connection)
{
    if (connection->tls && connection->session.output.len == 0) {
        tls_finish(connection->tls);
    }
    if (connection->session.output.len == 0 && connection->wire->len == 0) {
        connection_close(connection, connection->session.aborted ? CLOSE_ERROR : CLOSE_NORMAL);
    }
}

/* The connection's chore: whatever has become possible since it last ran. */
static void advance(struct chore *chore)
{
    struct connection *connection = container_of(chore, struct connection, chore);
    struct backend *backend = worker_of(connection)->backend;
    if (!connection->closed && connection->state != SESSION_NEEDS_INPUT) {
        serve_backlog(connection);
    }
    fill_wire(connection);
    if (!connection->closed && has_no_more_to_serve(connection)) {
        close_when_sent(connection);
    }
    if (!connection->closed) {
        backend->type->update(backend, connection);
    }
    if (connection->closed) {
        if (backend->type->detach(backend, connection)) {
            destroy(connection);
        }
        return;
    }

    account(connection);
    /* Otherwise the backend schedules it when the socket has taken something. */
    bool socket_ready = can_send_now(connection);
    bool can_serve = connection->state == SESSION_YIELDED ||
                     (connection->state == SESSION_OUTPUT_FULL && socket_ready);
    if (can_serve && connection->session.task) {
        worker_schedule_slice(worker_of(connection), chore);
    } else if (can_serve || (socket_ready && has_no_more_to_serve(connection))) {
        connection_schedule(connection);
    }
}

/* ---- Opening ---- */

struct arrival {
    struct errand errand;
    const struct listener *listener;
    int fd;
};

static struct connection *create(struct worker *worker, int fd, const struct listener *listener)
{
    struct connection *connection = fallible_malloc(sizeof *connection);
    if (!connection) {
        return NULL;
    }
    *connection = (struct connection){
        .chore.run = advance,
        .wire = &connection->session.output,
        .listener = listener,
        .state = SESSION_NEEDS_INPUT,
        .active_ms = worker->now_ms,
    };
    session_init(&connection->session, worker, &connection->chore, fd, listener->protocol);
    list_init(&connection->chore.node);
    list_init(&connection->in_holders);
    list_init(&connection->in_worker);
    list_append(&worker->connections, &connection->in_worker);
    return connection;
}

static bool welcome(struct errand *errand, struct worker *worker)
{
    struct arrival arrival = *container_of(errand, struct arrival, errand);
    free(container_of(errand, struct arrival, errand));
    bool stopping = atomic_load_explicit(&worker->stopping, memory_order_relaxed);
    struct connection *connection = stopping ? NULL : create(worker, arrival.fd, arrival.listener);
    if (!connection) {
        counter_add(&worker->counters.closed[CLOSE_NO_MEMORY], 1);
        atomic_fetch_sub_explicit(&worker->connection_count, 1, memory_order_relaxed);
        close(arrival.fd);
        return true;
    }

    log_verbose(2, "connection %d opened on %s", arrival.fd, arrival.listener->name);
    observe_opened(connection);
    bool secure = arrival.listener->tls != TLS_MODE_OFF;
    connection->tls = secure ? tls_link_create(worker->server->tls, arrival.listener->tls) : NULL;
    if (connection->tls) {
        connection->wire = tls_link_wire(connection->tls);
    }
    if (!worker->backend->type->attach(worker->backend, connection) ||
        (secure && !connection->tls)) {
        connection_close(connection, CLOSE_NO_MEMORY);
    }
    connection_schedule(connection);
    return true;
}

bool connection_hand_over(struct worker *worker, int fd, const struct listener *listener)
{
    struct arrival *arrival = malloc(sizeof *arrival);
    if (!arrival) {
        return false;
    }
    *arrival = (struct arrival){.errand.run = welcome, .listener = listener, .fd = fd};
    atomic_fetch_add_explicit(&worker->connection_count, 1, memory_order_relaxed);
    worker_post(worker, &arrival->errand);
    return true;
}
