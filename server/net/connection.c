#include "server/net/connection.h"

#include <errno.h>
#include <unistd.h>

#include "server/admin/observe.h"
#include "server/base/fault.h"
#include "server/command/upload.h"
#include "server/net/socket.h"
#include "server/net/spool.h"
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
    COPIED_REPLY_MAX = CACHE_BLOB_MIN + 1024,
    /* A request that is under way is always read further, so it is charged for that from the start.
     */
    INPUT_CHARGE_MIN = PARSER_LINE_MAX + RATION_MIN,
    UPLOAD_SIZE = 1024,                          /* without its value */
    IDLE_SIZE = sizeof(struct connection) + 256, /* with a TLS link, and the allocator's rounding */
};

static struct worker *worker_of(const struct connection *connection)
{
    return connection->session.worker;
}

/* ---- Accounting ---- */

static struct holding holding_of(const struct connection *connection)
{
    const struct session *session = &connection->session;
    struct holding held = {.input = connection->backlog.capacity,
                           .output = session->output.allocated};
    if (held.input > 0 && !connection->keeps_ciphertext) {
        held.input = MAX(held.input, INPUT_CHARGE_MIN);
    }
    held.input += session->upload ? UPLOAD_SIZE : 0;
    if (connection->tls) {
        held.output += connection->wire->allocated;
        held.sessions = tls_size(connection->tls);
        held.unfinished = tls_is_unfinished(connection->tls) ? held.sessions : 0;
    }
    if (connection->spool) {
        held.set_aside = connection->spool->bytes.allocated;
    }
    if (session->task) {
        *(session->task->endless ? &held.set_aside : &held.output) += session->task->held;
    }
    return held;
}

static void account(struct connection *connection)
{
    struct worker *worker = worker_of(connection);
    struct holding held = holding_of(connection);
    budget_charge(&worker->budget, &connection->held, held);

    bool midway = held.input + held.output + held.unfinished > 0 || connection->socket_full;
    if (!midway) {
        list_remove(&connection->in_holders);
    } else if (list_is_empty(&connection->in_holders)) {
        connection->progress_ms = worker->now_ms;
        list_append(&worker->holders, &connection->in_holders);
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
    list_remove(&connection->in_holders);
    list_remove(&connection->in_throttle);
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
    budget_charge(&worker->budget, &connection->held, (struct holding){0});
    worker->budget.fixed -= IDLE_SIZE;
    spool_destroy(connection->spool);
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

static bool can_send_now(const struct connection *connection)
{
    return !connection->sending && !connection->socket_full;
}

/* For when memory is short. If there is none, the connection is scheduled when there is some. */
static size_t room_to_send(struct connection *connection)
{
    if (!can_send_now(connection)) {
        return 0;
    }
    size_t room = socket_room(connection->session.fd);
    connection->socket_full = room == 0;
    return room;
}

/* So little output that the socket will take it all, with the reply that passes the limit. */
static size_t allowance_for(size_t room)
{
    return room == 0
               ? 0
               : MIN(MAX(room, COPIED_REPLY_MAX + ALLOWANCE_MIN) - COPIED_REPLY_MAX, ALLOWANCE_MAX);
}

/* Brings the wire up to date with the session's output. False if there is nothing to send. */
static bool fill_wire(struct connection *connection)
{
    struct output *plain = &connection->session.output;
    if (connection->tls && plain->len > 0 && !plain->failed) {
        const struct budget *budget = &worker_of(connection)->budget;
        connection->wire->limit = budget_is_short(budget) && plain->len > ALLOWANCE_MIN
                                      ? allowance_for(room_to_send(connection))
                                      : budget_allowance(budget);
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
        connection->socket_full = connection->session.congested = true;
    } else if (errno != EINTR) {
        connection_hung_up(connection, errno);
    }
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

/* How long the output may grow before the next send. 0 if the connection must wait. */
static size_t output_allowance(struct connection *connection)
{
    const struct session *session = &connection->session;
    const struct budget *budget = &session->worker->budget;
    if (session->output.blobs > 0 && session->congested) {
        return 0; /* each value that it holds may outlive its item */
    }
    if (!budget_is_short(budget) && budget_covers(budget, 0)) {
        return budget_allowance(budget);
    }
    /* A client that has asked for much must read some before it gets more. */
    bool midway = connection->state == SESSION_OUTPUT_FULL || connection->state == SESSION_YIELDED;
    size_t room = midway || budget->held.output > budget->calm
                      ? room_to_send(connection)
                      : COPIED_REPLY_MAX + BATCHED_SEND_MAX;
    if (room == 0) {
        list_remove(&connection->in_throttle);
        return 0;
    }
    bool under_way = session->task || session->upload;
    enum gate gate = room < COPIED_REPLY_MAX ? GATE_LEFTOVERS : GATE_REPLIES;
    return under_way || throttle_admits(connection, gate) ? allowance_for(room) : 0;
}

/* Serves for as long as the socket takes the replies and it is this connection's turn. */
static void serve(struct connection *connection, struct span *input)
{
    struct session *session = &connection->session;
    struct worker *worker = session->worker;
    uint64_t turn_end = counter_read(&worker->counters.bytes_written) + TURN_BYTES_MAX;
    for (size_t allowance; (allowance = output_allowance(connection)) > 0;) {
        session->output.limit = allowance;
        /* A value that is longer than this goes into the cache's memory as it comes. */
        size_t share = MAX(connection_receive_max(connection, PARSER_HOLD_MAX), ALLOWANCE_MIN);
        session->hold_max = MIN(share, budget_hold_max(&worker->budget));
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
    connection->state = SESSION_OUTPUT_FULL;
}

/* Takes the backlog out, since closing the connection frees it. */
static struct backlog take_backlog(struct connection *connection)
{
    struct backlog backlog = connection->backlog;
    connection->backlog = (struct backlog){0};
    return backlog;
}

static void serve_backlog(struct connection *connection)
{
    struct backlog backlog = take_backlog(connection);
    struct span input = backlog_span(&backlog);
    serve(connection, &input);
    backlog_keep_last(&backlog, connection->closed ? 0 : input.len);
    connection->backlog = backlog;
}

/* ---- Long get lines ---- */

static bool needs_spool(const struct connection *connection)
{
    struct span unserved = backlog_span(&connection->backlog);
    return connection->state == SESSION_OUTPUT_FULL && connection->session.parser.get_options &&
           !can_send_now(connection) && !memchr(unserved.bytes, '\n', unserved.len);
}

/* While there is a spool, the state is never SESSION_NEEDS_INPUT, so input keeps its order. */
static bool tend_spool(struct connection *connection)
{
    if (!connection->spool) {
        connection->spool = spool_create(&connection->session);
        if (!connection->spool) {
            return false;
        }
    }
    struct spool *spool = connection->spool;
    if (connection->state != SESSION_NEEDS_INPUT) {
        spool_make_room(spool);
        return true;
    }
    if (spool->bytes.len > 0) {
        connection->state = SESSION_YIELDED;
        return spool_refill(spool, &connection->backlog);
    }
    spool_destroy(spool);
    connection->spool = NULL;
    return true;
}

/* ---- Receiving ---- */

static void take_plain(struct connection *connection, struct span input)
{
    if (connection->state == SESSION_ENDED) {
        return;
    }
    if (connection->spool) {
        if (!spool_append(connection->spool, input)) {
            connection_close(connection, CLOSE_NO_MEMORY);
        }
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

static void decrypt(struct connection *connection, struct span ciphertext)
{
    char plain[TLS_RECORD_MAX];
    for (bool more = true; more && !connection->closed;) {
        ssize_t len = tls_decrypt(connection->tls, &ciphertext, plain);
        more = len > 0;
        if (len > 0) {
            take_plain(connection, (struct span){plain, len});
        } else if (len == TLS_CLOSED) {
            connection->input_ended = true;
        } else if (len == TLS_FAILED) {
            connection_flush(connection); /* the alert tells the client why */
            connection_close(connection, CLOSE_TLS_ERROR);
        }
    }
}

/* A handshake, or a record that has not all come, makes a session several times as large. */
static bool may_decrypt(struct connection *connection, struct span ciphertext)
{
    if (tls_size(connection->tls) == 0) {
        return throttle_admits(connection, GATE_HANDSHAKES);
    }
    bool under_way =
        !list_is_empty(&connection->in_holders) || connection->state != SESSION_NEEDS_INPUT;
    return under_way || tls_ends_with_record(ciphertext) ||
           throttle_admits(connection, GATE_RECORDS);
}

static void take_ciphertext(struct connection *connection, struct span ciphertext)
{
    if (!connection->keeps_ciphertext && may_decrypt(connection, ciphertext)) {
        decrypt(connection, ciphertext);
        return;
    }
    connection->keeps_ciphertext = true;
    if (!backlog_append(&connection->backlog, ciphertext)) {
        connection_close(connection, CLOSE_NO_MEMORY);
    }
}

static void decrypt_backlog(struct connection *connection)
{
    struct backlog backlog = take_backlog(connection);
    connection->keeps_ciphertext = connection->has_pass = false;
    connection->progress_ms = worker_of(connection)->now_ms;
    decrypt(connection, backlog_span(&backlog));
    backlog_keep_last(&backlog, 0);
}

void connection_received(struct connection *connection, struct span input)
{
    struct worker *worker = worker_of(connection);
    connection_schedule(connection);
    if (connection->closed) {
        return;
    }
    counter_add(&worker->counters.bytes_read, input.len);
    connection->active_ms = connection->progress_ms = worker->now_ms;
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
    const struct worker *worker = worker_of(connection);
    if (connection->closed || connection->input_ended || connection->state == SESSION_ENDED ||
        connection->keeps_ciphertext) {
        return false;
    }
    if (connection->state == SESSION_NEEDS_INPUT) {
        bool paused = worker->throttle.pauses_input && list_is_empty(&connection->in_holders);
        /* TLS answers some records by itself, so its wire can fill with no request served. */
        return !paused && (!connection->tls || connection->wire->len < 2 * (size_t)ALLOWANCE_MAX);
    }
    if (connection->spool) {
        return spool_wants_input(connection->spool);
    }
    /* A little more, so that a short wait does not disturb the receive, and a hang-up is seen. */
    return backlog_len(&connection->backlog) < READ_AHEAD_MAX &&
           !budget_rations_input(&worker->budget);
}

static bool upload_waits(const struct connection *connection)
{
    const struct upload *upload = connection->session.upload;
    return upload && ticket_state(upload_ticket(upload)) == TICKET_WAITING;
}

void connection_review(struct connection *connection)
{
    /* No event tells of a new loan, or of a socket that had some room and now has more. */
    if (connection->spool ||
        (connection_is_throttled(connection) && connection->gate == GATE_LEFTOVERS)) {
        connection_schedule(connection);
    }
    if (!upload_waits(connection) && !connection_is_throttled(connection)) {
        return;
    }
    struct socket_input input = socket_input(connection->session.fd);
    bool forsaken = input.ended && connection->tls && tls_size(connection->tls) == 0;
    if (input.failed || forsaken) {
        connection_close(connection, CLOSE_ERROR);
    } else if (upload_waits(connection)) {
        upload_note_input(connection->session.upload,
                          backlog_len(&connection->backlog) + input.unread, input.ended);
    }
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
           (connection->input_ended && !connection->keeps_ciphertext &&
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

static void serve_waiting(struct connection *connection)
{
    serve_backlog(connection);
    if (connection->closed) {
        return;
    }
    if ((connection->spool || needs_spool(connection)) && !tend_spool(connection)) {
        connection_close(connection, CLOSE_NO_MEMORY);
    } else if (upload_waits(connection)) {
        connection_review(connection);
    }
}

/* The connection's chore: whatever has become possible since it last ran. */
static void advance(struct chore *chore)
{
    struct connection *connection = container_of(chore, struct connection, chore);
    struct backend *backend = worker_of(connection)->backend;
    if (connection->keeps_ciphertext && connection->has_pass && !connection->closed) {
        decrypt_backlog(connection);
    }
    if (!connection->closed && connection->state != SESSION_NEEDS_INPUT) {
        serve_waiting(connection);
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
                     (connection->state == SESSION_OUTPUT_FULL && socket_ready &&
                      !connection_is_throttled(connection));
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
    list_init(&connection->in_throttle);
    list_init(&connection->in_worker);
    list_append(&worker->connections, &connection->in_worker);
    worker->budget.fixed += IDLE_SIZE;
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
