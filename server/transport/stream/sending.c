/* A connection's replies on their way to its carrier, and how many of them it may keep. */
#include <errno.h>

#include "server/transport/stream/connection.h"

enum {
    COPIED_REPLY_MAX = CACHE_BLOB_MIN + 1024
};

/* For when memory is short. If there is none, the connection is scheduled when there is some. */
static size_t room_to_send(struct connection *connection)
{
    if (!connection_can_send(connection)) {
        return 0;
    }
    size_t room = connection->carrier->type->room(connection);
    connection->carrier_full = room == 0;
    return room;
}

/*
 * So little output that the carrier will take it all, with the reply that passes the limit. But a
 * kernel that is short of memory takes less than it has room for, so the budget must bear it too.
 */
static size_t allowance_for(const struct budget *budget, size_t room)
{
    size_t taken = room - MIN(room, COPIED_REPLY_MAX);
    return room == 0 ? 0 : MAX(MIN(taken, budget_short_allowance(budget)), ALLOWANCE_MIN);
}

size_t connection_output_allowance(struct connection *connection)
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
    bool under_way = session->pending || session->upload;
    enum gate gate = room < COPIED_REPLY_MAX ? GATE_LEFTOVERS : GATE_REPLIES;
    return under_way || throttle_admits(connection, gate) ? allowance_for(budget, room) : 0;
}

bool connection_fill_wire(struct connection *connection)
{
    struct output *plain = &connection->session.output;
    struct cipher *cipher = connection->cipher;
    if (cipher && plain->len > 0 && !plain->failed) {
        const struct budget *budget = &connection->session.worker->budget;
        cipher->wire.limit = budget_is_short(budget) && plain->len > ALLOWANCE_MIN
                                 ? allowance_for(budget, room_to_send(connection))
                                 : budget_allowance(budget);
        if (!cipher->type->encrypt(cipher, plain)) {
            connection_close(connection, CLOSE_TLS_ERROR);
        }
    }
    if (plain->failed || connection->wire->failed) {
        connection_close(connection, CLOSE_NO_MEMORY);
    }
    return connection->wire->len > 0 && !connection->closed;
}

void connection_sent(struct connection *connection, size_t len)
{
    counter_add(&connection->session.worker->counters.bytes_written, len);
    connection->bytes_written += len;
    output_consume(connection->wire, len);
    connection->progress_ms = connection_now_ms(connection);
}

void connection_flush(struct connection *connection)
{
    while (connection_can_send(connection) && connection_fill_wire(connection)) {
        ssize_t sent = connection->carrier->type->send(connection);
        if (sent >= 0) {
            connection_sent(connection, sent);
        } else if (sent == -EAGAIN) {
            connection->carrier_full = connection->session.congested = true;
        } else if (sent != -EINTR) {
            connection_close(connection, CLOSE_ERROR);
        }
    }
}

void connection_flush_if_large(struct connection *connection)
{
    const struct output *output = &connection->session.output;
    bool large = output->len > BATCHED_SEND_MAX || output->head != output->tail ||
                 output_is_full(output) || budget_is_short(&connection->session.worker->budget);
    bool left_to_carrier =
        output->blobs > 0 && connection->carrier->sends_without_copy && !connection->cipher;
    if (large && !left_to_carrier) {
        connection_flush(connection);
    }
}
