#include "server/transport/stream/connection.h"

#include <limits.h>

#include "server/base/log.h"
#include "server/session/pending.h"
#include "server/session/upload.h"
#include "server/transport/stream/spool.h"

enum {
    /* After sending this much in a row, a connection lets the others have their turn. */
    TURN_BYTES_MAX = 256 * 1024,
    /* Below this, a receive of its own costs more than copying. */
    RECEIVE_IN_PLACE_MIN = 16 * 1024,
    READ_AHEAD_MAX = 4 * 1024,
    /* A request that is under way is always read further, so it is charged for that at once. */
    INPUT_CHARGE_MIN = PARSER_LINE_MAX + RATION_MIN,
    UPLOAD_SIZE = 1024, /* without its value */
    /* With its carrier's part, a cipher that has yet to start, and the allocator's rounding. */
    IDLE_SIZE = sizeof(struct connection) + 384,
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
    if (connection->cipher) {
        held.output += connection->wire->allocated;
        held.ciphers = connection->cipher->size;
        held.unfinished = connection->cipher->unfinished ? held.ciphers : 0;
    }
    if (connection->spool) {
        held.set_aside = connection->spool->bytes.allocated;
    }
    if (session->pending) {
        *(session->pending->type->endless ? &held.set_aside : &held.output) +=
            pendings_size(session);
    }
    return held;
}

static void account(struct connection *connection)
{
    struct worker *worker = worker_of(connection);
    struct holding held = holding_of(connection);
    budget_charge(&worker->budget, &connection->held, held);

    /* One that has closed is charged too, since a turn may close thousands before it frees any. */
    bool midway = held.input + held.output + held.unfinished > 0 || connection->carrier_full;
    if (!midway || connection->closed) {
        list_remove(&connection->in_holders);
    } else if (list_is_empty(&connection->in_holders)) {
        connection->progress_ms = worker->loop.now_ms;
        list_append(&connection->streams->holders, &connection->in_holders);
    }
}

/* ---- Closing ---- */

void connection_close(struct connection *connection, enum close_reason reason)
{
    if (connection->closed) {
        return;
    }
    connection->closed = true;
    connection->close_reason = reason;
    counter_add(&connection->streams->counters.closed[reason], 1);
    observe_connection(worker_of(connection)->hooks, connection);
    backlog_keep_last(&connection->backlog, 0);
    list_remove(&connection->in_holders);
    list_remove(&connection->in_throttle);
    job_cancel(&connection->job); /* it may be queued behind long work */
    connection_schedule(connection);
}

static void leave_worker(struct connection *connection)
{
    struct budget *budget = &worker_of(connection)->budget;
    budget_charge(budget, &connection->held, (struct holding){});
    budget->fixed -= IDLE_SIZE;
    job_cancel(&connection->job);
    list_remove(&connection->in_holders);
    streams_remove(connection->streams, connection);
}

static void destroy(struct connection *connection)
{
#define X(id, stat, reset) reset,
    static const bool resets[] = {CLOSE_REASONS(X)};
#undef X
    log_verbose(2, "connection %d closed", connection->session.id);
    spool_destroy(connection->spool);
    session_destroy(&connection->session);
    if (connection->cipher) {
        connection->cipher->type->destroy(connection->cipher);
    }
    /* Before the client can see the close, so that it finds room if it connects again. */
    leave_worker(connection);
    connection->carrier->type->release(connection, resets[connection->close_reason]);
}

/* ---- Serving ---- */

static enum session_state serve_some(struct connection *connection, struct span *input)
{
    struct stream_counters *counters = &connection->streams->counters;
    unsigned requests = worker_of(connection)->config->requests_per_event;
    uint32_t served_before = connection->session.served;
    enum session_state state =
        session_serve(&connection->session, input, requests > 0 ? requests : UINT_MAX);
    counter_add(connection->carrier->bypasses_kernel ? &counters->requests_past_kernel
                                                     : &counters->requests_through_kernel,
                connection->session.served - served_before);
    if (state == SESSION_SERVED_ENOUGH) {
        counter_add(&counters->conn_yields, 1);
        return SESSION_YIELDED;
    }
    return state;
}

/* Serves for as long as the carrier takes the replies and it is this connection's turn. */
static void serve(struct connection *connection, struct span *input)
{
    struct session *session = &connection->session;
    struct worker *worker = session->worker;
    int64_t turn_end = counter_read(&worker->counters.bytes_written) + TURN_BYTES_MAX;
    for (size_t allowance; (allowance = connection_output_allowance(connection)) > 0;) {
        session->output.limit = allowance;
        /* A value that is longer than this goes into the cache's memory as it comes. */
        size_t share = MAX(connection_receive_max(connection, PARSER_HOLD_MAX), ALLOWANCE_MIN);
        session->hold_max = MIN(share, budget_hold_max(&worker->budget));
        session->borrows_from = connection_can_send(connection) ? BATCHED_SEND_MAX : SIZE_MAX;
        connection->state = serve_some(connection, input);
        connection_flush_if_large(connection);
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
    connection->backlog = (struct backlog){};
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
    return connection->state == SESSION_OUTPUT_FULL && connection->session.parser.get_modifiers &&
           !connection_can_send(connection) && !memchr(unserved.bytes, '\n', unserved.len);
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
    connection->spool = nullptr;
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
    char plain[CIPHER_RECORD_MAX];
    for (bool more = true; more && !connection->closed;) {
        ssize_t len = connection->cipher->type->decrypt(connection->cipher, &ciphertext, plain);
        more = len > 0;
        if (len > 0) {
            take_plain(connection, (struct span){plain, len});
        } else if (len == CIPHER_CLOSED) {
            connection->input_ended = true;
        } else if (len == CIPHER_FAILED) {
            connection_flush(connection); /* the alert tells the client why */
            connection_close(connection, CLOSE_TLS_ERROR);
        }
    }
}

/* A handshake, or a record that has not all come, makes a cipher several times as large. */
static bool may_decrypt(struct connection *connection, struct span ciphertext)
{
    if (connection->cipher->size == 0) {
        return throttle_admits(connection, GATE_HANDSHAKES);
    }
    bool under_way =
        !list_is_empty(&connection->in_holders) || connection->state != SESSION_NEEDS_INPUT;
    return under_way || connection->cipher->type->ends_with_record(ciphertext) ||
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
    connection->progress_ms = connection_now_ms(connection);
    decrypt(connection, backlog_span(&backlog));
    backlog_keep_last(&backlog, 0);
}

void connection_serve_input(struct connection *connection, struct span input)
{
    struct worker *worker = worker_of(connection);
    connection_schedule(connection);
    if (connection->closed) {
        return;
    }
    counter_add(&worker->counters.bytes_read, input.len);
    connection->bytes_read += input.len;
    connection->active_ms = connection->progress_ms = worker->loop.now_ms;
    if (connection->cipher) {
        take_ciphertext(connection, input);
    } else {
        take_plain(connection, input);
    }
    account(connection);
}

void connection_hung_up(struct connection *connection, int error)
{
    streams_serve_inputs(connection->streams); /* what came before may be quiet writes */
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
        bool paused =
            connection->streams->throttle.pauses_input && list_is_empty(&connection->in_holders);
        /* TLS answers some records by itself, so its wire can fill with no request served. */
        return !paused &&
               (!connection->cipher || connection->wire->len < 2 * (size_t)ALLOWANCE_MAX);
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
    /* No event tells of a new loan, or of a carrier that had some room and now has more. */
    if (connection->spool ||
        (connection_is_throttled(connection) && connection->gate == GATE_LEFTOVERS)) {
        connection_schedule(connection);
    }
    if (!upload_waits(connection) && !connection_is_throttled(connection)) {
        return;
    }
    struct unread_input input = connection->carrier->type->unread(connection);
    bool forsaken = input.ended && connection->cipher && connection->cipher->size == 0;
    if (input.failed || forsaken) {
        connection_close(connection, CLOSE_ERROR);
    } else if (upload_waits(connection)) {
        size_t at_hand = backlog_len(&connection->backlog) + input.len;
        at_hand += connection->cipher && connection->cipher->unfinished ? CIPHER_RECORD_MAX : 0;
        size_t wanted = upload_note_input(connection->session.upload, at_hand, input.ended);
        if (wanted > 0) {
            connection->carrier->type->let_pile_up(connection, wanted);
        }
    }
}

size_t connection_receive_max(const struct connection *connection, size_t most)
{
    const struct worker *worker = worker_of(connection);
    if (!budget_rations_input(&worker->budget)) {
        return most;
    }
    unsigned connections = streams_count(connection->streams);
    return MIN(most, budget_ration(&worker->budget, connections));
}

struct iovec connection_input_room(const struct connection *connection)
{
    const struct upload *upload = connection->session.upload;
    bool possible = upload && !connection->cipher && connection->state == SESSION_NEEDS_INPUT;
    struct iovec room = possible ? upload_room(upload) : (struct iovec){nullptr, 0};
    size_t worthwhile = connection_receive_max(connection, RECEIVE_IN_PLACE_MIN);
    return room.iov_len >= worthwhile ? room : (struct iovec){nullptr, 0};
}

/* All that a client sent before it hung up is still served: it may have been quiet writes. */
static bool has_no_more_to_serve(const struct connection *connection)
{
    const struct pending *pending = connection->session.pending;
    return connection->state == SESSION_ENDED ||
           (connection->input_ended && !connection->keeps_ciphertext &&
            (connection->state == SESSION_NEEDS_INPUT || (pending && pending->type->endless)));
}

static void close_when_sent(struct connection *connection)
{
    if (connection->cipher && connection->session.output.len == 0) {
        connection->cipher->type->finish(connection->cipher);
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

static void advance(struct job *job)
{
    struct connection *connection = container_of(job, struct connection, job);
    if (connection->keeps_ciphertext && connection->has_pass && !connection->closed) {
        decrypt_backlog(connection);
    }
    if (!connection->closed && connection->state != SESSION_NEEDS_INPUT) {
        serve_waiting(connection);
    }
    connection_fill_wire(connection);
    if (!connection->closed && has_no_more_to_serve(connection)) {
        close_when_sent(connection);
    }
    if (!connection->closed) {
        connection->carrier->type->update(connection);
    }
    if (connection->closed) {
        if (connection->carrier->type->detach(connection)) {
            destroy(connection);
        } else {
            account(connection);
        }
        return;
    }

    account(connection);
    /* Otherwise the carrier schedules it when it has taken something. */
    bool can_send = connection_can_send(connection);
    bool can_serve =
        connection->state == SESSION_YIELDED || (connection->state == SESSION_OUTPUT_FULL &&
                                                 can_send && !connection_is_throttled(connection));
    if (can_serve && connection->session.pending) {
        loop_defer_slice(&worker_of(connection)->loop, job);
    } else if (can_serve || (can_send && has_no_more_to_serve(connection))) {
        connection_schedule(connection);
    }
}

/* ---- Opening and moving ---- */

void connection_arrive(struct connection *connection, struct streams *streams,
                       struct carrier *carrier)
{
    connection->streams = streams;
    connection->carrier = carrier;
    connection->session.worker = streams->worker;
    connection->session.output.stash = &streams->worker->stash;
    list_append(&streams->connections, &connection->in_streams);
    streams->worker->budget.fixed += IDLE_SIZE;
    connection_schedule(connection);
}

void connection_open(struct connection *connection, struct carrier *carrier, struct origin origin)
{
    struct worker *worker = origin.streams->worker;
    *connection = (struct connection){
        .cipher = origin.cipher,
        .wire = origin.cipher ? &origin.cipher->wire : &connection->session.output,
        .listener = origin.listener,
        .state = SESSION_NEEDS_INPUT,
        .active_ms = worker->loop.now_ms,
    };
    session_init(&connection->session, worker, &connection->job, origin.id,
                 origin.listener->protocol);
    job_init(&connection->job, advance);
    list_init(&connection->in_holders);
    list_init(&connection->in_throttle);
    list_init(&connection->in_streams);
    connection_arrive(connection, origin.streams, carrier);
    log_verbose(2, "connection %d opened on %s", origin.id, origin.listener->name);
    observe_connection(worker->hooks, connection);
}

bool connection_may_move(const struct connection *connection)
{
    const struct session *session = &connection->session;
    return !connection->closed && !connection->input_ended && !connection->cipher &&
           connection->state == SESSION_NEEDS_INPUT && connection_can_send(connection) &&
           session->output.allocated + connection->backlog.capacity == 0 && !session->upload &&
           !connection->spool && !connection_is_throttled(connection);
}

void connection_depart(struct connection *connection, struct streams *to)
{
    atomic_fetch_add_explicit(&to->count, 1, memory_order_relaxed);
    leave_worker(connection);
}
