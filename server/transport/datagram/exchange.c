#include "server/transport/datagram/exchange.h"

#include "proto/reply.h"
#include "server/session/pending.h"
#include "server/transport/datagram/service.h"

enum {
    /* A sender's address can be forged, so one datagram must not buy unlimited traffic. */
    REPLY_BYTES_MAX = 2 * 1024 * 1024,
    /* Commands served and datagrams queued before other clients get a turn. */
    STEPS_PER_TURN = 128,
};

static_assert(REPLY_BYTES_MAX / UDP_REPLY_PAYLOAD_MAX < UINT16_MAX, "the total has 16 bits");

void exchange_begin(struct exchange *exchange, struct lane *lane, const union route *route,
                    uint16_t request_id, struct span payload)
{
    struct session *session = &exchange->session;
    session_init(session, lane->service->worker, &exchange->driver, lane->id, lane->protocol);
    session->datagram = true;
    exchange->lane = lane;
    exchange->route = *route;
    exchange->input = payload;
    exchange->header = (struct udp_header){.request_id = request_id};
    exchange->bytes_left = REPLY_BYTES_MAX;
}

/* Replaces the reply with an error, and leaves any further commands unserved. */
static void refuse_reply(struct exchange *exchange)
{
    static const char error[] = "SERVER_ERROR reply too large for UDP, use TCP\r\n";
    struct session *session = &exchange->session;
    char header[REPLY_BINARY_HEADER_LEN];
    output_peek(&session->output, 0, header, sizeof header);
    pendings_abandon(session);
    output_clear(&session->output);
    if (session->parser.framing == FRAMING_BINARY) {
        const struct request request = reply_binary_origin(header);
        session_answer(session, &request, OUTCOME_TOO_LARGE);
    } else {
        output_append(&session->output, error, sizeof error - 1);
    }
    session->ended = true;
    exchange->bytes_left = session->output.len;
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
    output_read(output, udp_put_header(out, *header), len);
    lane->type->commit(lane, &exchange->route, UDP_HEADER_LEN + len);

    exchange->bytes_left -= len;
    if (++header->sequence == header->total) {
        header->total = 0;
    }
    counter_add(&lane->service->counters.udp_datagrams_sent, 1);
    counter_add(&exchange->session.worker->counters.bytes_written, UDP_HEADER_LEN + len);
    return true;
}

/* Serves one command, or goes on with the one that is pending. */
static enum session_state serve(struct exchange *exchange)
{
    struct session *session = &exchange->session;
    enum session_state state = session_serve(session, &exchange->input, session->pending ? 0 : 1);
    if (state == SESSION_NEEDS_INPUT && (exchange->input.len > 0 || session->upload)) {
        /* The rest will never come: the next datagram may be anyone's. */
        counter_add(&exchange->lane->service->counters.udp_dropped_malformed, 1);
        session->ended = true;
    } else if (state == SESSION_OUTPUT_FULL && session->pending) {
        refuse_reply(exchange);
    }
    return state;
}

enum exchange_state exchange_advance(struct exchange *exchange)
{
    struct session *session = &exchange->session;
    for (unsigned steps = 0; steps < STEPS_PER_TURN; steps++) {
        if (session->output.failed) {
            return EXCHANGE_FAILED;
        }
        /* The first datagram gives the total, so none leaves until the reply is whole. */
        if (session->output.len > 0 && !session->pending) {
            if (session->output.len > exchange->bytes_left) {
                refuse_reply(exchange);
            } else if (!queue_datagram(exchange)) {
                return EXCHANGE_BLOCKED;
            }
        } else if (session->pending || (exchange->input.len > 0 && !session->ended)) {
            enum session_state state = serve(exchange);
            if (state == SESSION_WAITING || state == SESSION_YIELDED) {
                return state == SESSION_WAITING ? EXCHANGE_WAITING : EXCHANGE_YIELDED;
            }
        } else {
            session_destroy(session);
            return EXCHANGE_DONE;
        }
    }
    return EXCHANGE_YIELDED;
}
