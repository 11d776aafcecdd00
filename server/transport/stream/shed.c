#include "server/transport/stream/shed.h"

#include "server/base/log.h"
#include "server/session/upload.h"
#include "server/transport/stream/connection.h"
#include "server/transport/stream/spool.h"

enum {
    MS_PER_SECOND = 1000,
    /*
     * How long a client may stand still while others wait for its memory. TCP itself is silent for
     * seconds, when it backs off or when a slow reader has not yet freed a large part of its
     * window.
     */
    GRACE_MS = 10 * 1000,
    HANDSHAKE_GRACE_MS = 30 * 1000, /* a client that opens thousands takes long to get round them */
    LINE_GRACE_MS = 1000,           /* for the client of a line that is too long to begin reading */
    ASK_CARRIER_AFTER_MS = 250,
    VISITS_PER_TICK = 256,
};

/* What others are waiting for. */
struct pressure {
    bool on_buffers;
    bool on_values;
    bool on_lines;
    bool on_replied_values;
};

static struct pressure pressure_of(struct streams *streams)
{
    const struct worker *worker = streams->worker;
    struct quota *quota = worker->quota;
    bool starved = quota_starves_writes(quota, worker->loop.now_ms);
    return (struct pressure){
        .on_buffers = throttle_holds_back(&streams->throttle) || !budget_covers(&worker->budget, 0),
        .on_values = starved || quota_is_contended(quota, SHARE_VALUES),
        .on_lines = starved || quota_is_contended(quota, SHARE_LINES),
        .on_replied_values = starved || quota_awaits_readers(quota),
    };
}

static bool is_in_the_way(const struct connection *connection, struct pressure pressure)
{
    const struct session *session = &connection->session;
    const struct holding *held = &connection->held;
    const struct ticket *ticket = session->upload ? upload_ticket(session->upload) : nullptr;
    return (pressure.on_buffers && held->input + held->output + held->unfinished > 0) ||
           (pressure.on_values && ticket &&
            (ticket_state(ticket) == TICKET_GRANTED || ticket->part)) ||
           (pressure.on_lines && connection->spool) ||
           (pressure.on_replied_values && session->output.blobs > 0);
}

static bool awaits_reader(const struct connection *connection)
{
    return connection->wire->len > 0 || connection->carrier_full;
}

/* Whether it is the client that keeps the connection waiting, and not the server. */
static bool awaits_client(const struct connection *connection)
{
    if (connection->spool && ticket_state(&connection->spool->ticket) == TICKET_WAITING) {
        return false;
    }
    return awaits_reader(connection) ||
           (connection->state == SESSION_NEEDS_INPUT && !connection_is_throttled(connection));
}

/* Returns for how long the client has kept us waiting. */
static uint64_t measure_stall(struct connection *connection)
{
    uint64_t now_ms = connection_now_ms(connection);
    if (!awaits_client(connection)) {
        connection->progress_ms = now_ms;
    }
    /* A full socket reports room only when a third of it is free, long after a client has moved. */
    if (awaits_reader(connection) && now_ms - connection->progress_ms >= ASK_CARRIER_AFTER_MS) {
        int unacknowledged = connection->carrier->type->unacknowledged(connection);
        if (unacknowledged != connection->unacknowledged) {
            connection->unacknowledged = unacknowledged;
            connection->progress_ms = now_ms;
        }
    }
    return now_ms - connection->progress_ms;
}

static enum close_reason stall_of(const struct connection *connection)
{
    if (awaits_reader(connection)) {
        return CLOSE_NOT_READING;
    }
    return connection->session.upload ? CLOSE_STALLED_UPLOAD : CLOSE_STALLED_REQUEST;
}

static void visit(struct connection *connection, struct pressure pressure)
{
    const struct config *config = connection->session.worker->config;
    uint64_t timeout_ms = (uint64_t)config->stall_timeout * MS_PER_SECOND;
    uint64_t stall_ms = measure_stall(connection);
    bool handshaking = connection->cipher && connection->cipher->handshaking;
    if (connection->spool && spool_is_full(connection->spool) && stall_ms >= LINE_GRACE_MS) {
        spool_refuse(connection->spool, &connection->backlog);
        connection->progress_ms = connection_now_ms(connection);
    } else if ((timeout_ms > 0 && stall_ms >= timeout_ms) ||
               (stall_ms >= (handshaking ? HANDSHAKE_GRACE_MS : GRACE_MS) &&
                is_in_the_way(connection, pressure))) {
        log_verbose(1, "closing stalled connection %d", connection->session.id);
        connection_close(connection, stall_of(connection));
        return;
    }
    connection_review(connection);
}

void shed_stalled(struct streams *streams)
{
    struct list *holders = &streams->holders;
    if (list_is_empty(holders)) {
        return;
    }
    struct pressure pressure = pressure_of(streams);
    /* Those visited go to the back, so that a long list is covered over several ticks. */
    const struct list *last = holders->previous;
    bool done = false;
    for (unsigned visits = 0; visits < VISITS_PER_TICK && !done; visits++) {
        struct list *node = holders->next;
        done = node == last;
        list_remove(node);
        list_append(holders, node);
        visit(container_of(node, struct connection, in_holders), pressure);
    }
}

void shed_idle(struct streams *streams)
{
    uint64_t timeout_ms = (uint64_t)streams->worker->config->idle_timeout * MS_PER_SECOND;
    if (timeout_ms == 0) {
        return;
    }
    list_for_each (node, &streams->connections) {
        struct connection *connection = container_of(node, struct connection, in_streams);
        const struct session *session = &connection->session;
        bool busy = session->pending || session->upload || awaits_reader(connection) ||
                    connection_is_throttled(connection) || streams->throttle.pauses_input;
        uint64_t last_ms = MAX(connection->active_ms, connection->progress_ms);
        if (!busy && connection_now_ms(connection) - last_ms > timeout_ms) {
            connection_close(connection, CLOSE_IDLE);
        }
    }
}
