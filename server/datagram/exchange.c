#include "server/datagram/exchange.h"

#include <string.h>

#include "server/datagram/service.h"

enum {
    /* A sender's address can be forged, so one datagram must not buy unlimited traffic. */
    REPLY_BYTES_MAX = 2 * 1024 * 1024,
    /* Commands served and datagrams queued before other clients get a turn. */
    STEPS_PER_TURN = 128,
};

_Static_assert(REPLY_BYTES_MAX / UDP_REPLY_PAYLOAD_MAX < UINT16_MAX, "the total has 16 bits");

void exchange_begin(struct exchange *exchange, struct lane *lane, const union route *route,
                    uint16_t request_id, struct span payload)
{
    struct session *session = &exchange->session;
    session_init(session, lane->service->worker, &exchange->driver, lane->watch.fd, lane->protocol);
    session->datagram = true;
    exchange->lane = lane;
    exchange->route = *route;
    exchange->input = payload;
    exchange->header = (struct udp_header){.request_id = request_id};
    exchange->allowance = REPLY_BYTES_MAX;
}

/* Moves `len` bytes from the front of the output to `out`. */
static void take_output(struct output *output, char *out, size_t len)
{
    while (len > 0) {
        struct blob *blob;
        struct span piece = output_front(output, &blob);
        size_t taken = MIN(piece.len, len);
        out = mempcpy(out, piece.bytes, taken);
        output_consume(output, taken);
        len -= taken;
    }
}

/* Replaces the reply with an error, and leaves any further commands unserved. */
static void refuse_reply(struct exchange *exchange)
{
    static const char error[] = "SERVER_ERROR reply too large for UDP, use TCP\r\n";
    struct session *session = &exchange->session;
    if (session->task) {
        session->task->destroy(session->task);
        session->task = NULL;
    }
    output_clear(&session->output);
    if (exchange->request.dialect == DIALECT_BINARY) {
        exchange->request.key_len = 0; /* it may point into input that has gone */
        session_answer(session, &exchange->request, OUTCOME_TOO_LARGE);
    } else {
        output_append(&session->output, error, sizeof error - 1);
    }
    session->ended = true;
    exchange->allowance = session->output.len;
    counter_add(&exchange->lane->service->counters.udp_replies_too_large, 1);
}

/* False if the lane is full. */
static bool queue_datagram(struct exchange *exchange)
{
    struct lane *lane = exchange->lane;
    struct output *output = &exchange->session.output;
    struct udp_header *header = &exchange->header;
    char *out = lane->type->reserve(lane);
    if (!out) {
        return false;
    }
    if (header->total == 0) {
        header->sequence = 0;
        header->total = udp_datagram_count(output->len);
    }
    size_t len = MIN(output->len, UDP_REPLY_PAYLOAD_MAX);
    take_output(output, udp_put_header(out, *header), len);
    lane->type->commit(lane, &exchange->route, UDP_HEADER_LEN + len);

    exchange->allowance -= len;
    if (++header->sequence == header->total) {
        header->total = 0;
    }
    counter_add(&lane->service->counters.udp_datagrams_sent, 1);
    counter_add(&exchange->session.worker->counters.bytes_written, UDP_HEADER_LEN + len);
    return true;
}

static void serve_command(struct exchange *exchange)
{
    struct session *session = &exchange->session;
    struct request *request = &exchange->request;
    struct span *input = &exchange->input;
    size_t len = parser_next(&session->parser, *input, PARSER_HOLD_MAX, request);
    if (len == 0 || (request->options & OPTION_VALUE_PENDING)) {
        /* The rest will never come: the next datagram may be anyone's. */
        counter_add(&exchange->lane->service->counters.udp_dropped_malformed, 1);
        session->ended = true;
        return;
    }
    *input = (struct span){input->bytes + len, input->len - len};
    session_run(session, request, NULL);
}

enum exchange_state exchange_advance(struct exchange *exchange)
{
    struct session *session = &exchange->session;
    for (unsigned steps = 0; steps < STEPS_PER_TURN; steps++) {
        if (session->output.failed) {
            return EXCHANGE_FAILED;
        }
        if (session->task) {
            /* The first datagram gives the total, so nothing leaves until the task is done. */
            enum session_state state = session_serve(session, &(struct span){"", 0});
            if (state == SESSION_WAITING && !session->task->endless) {
                return EXCHANGE_WAITING;
            }
            if (state == SESSION_YIELDED && !session->task->endless) {
                return EXCHANGE_YIELDED;
            }
            if (session->task) {
                refuse_reply(exchange);
            }
        } else if (session->output.len > exchange->allowance) {
            refuse_reply(exchange);
        } else if (session->output.len > 0) {
            if (!queue_datagram(exchange)) {
                return EXCHANGE_BLOCKED;
            }
        } else if (exchange->input.len > 0 && !session->ended) {
            serve_command(exchange);
        } else {
            output_clear(&session->output); /* a quiet command reserves room and writes nothing */
            return EXCHANGE_DONE;
        }
    }
    return EXCHANGE_YIELDED;
}
