/*
 * Any bytes as a frame, and then as a script of segments for one connection, which are wrapped,
 * perhaps damaged, parsed and judged. Whatever they are, the stream that comes out is the client's.
 */
#include <stdlib.h>
#include <string.h>

#include "proto/tcp.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The numbers are relative to the connection's, and `far` makes one of them wild. */
struct step {
    int16_t seq;
    int16_t ack;
    int8_t timestamp;
    uint8_t far;
    uint8_t flags;
    uint8_t len;
    uint16_t window;
    uint16_t damaged_at;
    uint8_t damage;
    uint8_t reply_len;
};

static void require(bool condition)
{
    if (!condition) {
        abort();
    }
}

static char stream_byte(uint32_t seq)
{
    return (char)(seq * 31 + (seq >> 8));
}

static enum frame_verdict parse(struct span frame, struct tcp_segment *segment)
{
    struct packet packet;
    enum frame_verdict verdict = frame_parse(frame, &packet);
    verdict = verdict == FRAME_VALID ? tcp_parse(&packet, segment) : verdict;
    require(verdict != FRAME_VALID ||
            (segment->data.bytes >= frame.bytes &&
             segment->data.bytes + segment->data.len <= frame.bytes + frame.len));
    return verdict;
}

static void judge(struct tcp_state *state, const struct tcp_segment *segment)
{
    struct tcp_state before;
    memcpy(&before, state, sizeof before);
    if (tcp_receive(state, segment) != TCP_IN_ORDER) {
        require(state->rcv_nxt == before.rcv_nxt && state->snd_una == before.snd_una &&
                state->snd_wnd == before.snd_wnd && state->ts_recent == before.ts_recent);
        return;
    }
    require(state->rcv_nxt - before.rcv_nxt == segment->data.len &&
            state->snd_nxt == before.snd_nxt);
    require(tcp_in_flight(state) <= tcp_in_flight(&before));
    require((segment->flags | TCP_PSH) == (TCP_ACK | TCP_PSH));
    for (size_t i = 0; i < segment->data.len; i++) {
        require(segment->data.bytes[i] == stream_byte(before.rcv_nxt + i));
    }
}

static void play(struct tcp_state *state, const struct step *step, bool ipv6)
{
    /* Of the exact size, so that AddressSanitizer sees a read past the end. */
    char *buffer = malloc(TCP_HEADERS_MAX + step->len);
    uint32_t far = (uint32_t)step->far << 24;
    struct tcp_segment sent = {
        .seq = state->rcv_nxt + step->seq + (step->far % 2 ? far : 0),
        .ack = state->snd_nxt + step->ack + (step->far % 2 ? 0 : far),
        .flags = step->flags ^ TCP_ACK,
        .window = step->window,
        .has_timestamp = state->has_timestamps != (step->timestamp == INT8_MAX),
        .timestamp = state->ts_recent + step->timestamp,
        .data = {buffer + TCP_HEADERS_MAX, step->len},
    };
    for (unsigned i = 0; i < step->len; i++) {
        buffer[TCP_HEADERS_MAX + i] = stream_byte(sent.seq + i);
    }
    struct span frame = tcp_wrap(&sent, &(struct frame_route){.ipv6 = ipv6});
    char *victim = (char *)frame.bytes + step->damaged_at % frame.len;
    *victim = (char)(*victim ^ step->damage);

    struct tcp_segment parsed;
    if (parse(frame, &parsed) == FRAME_VALID) {
        require(step->damage || (parsed.seq == sent.seq && parsed.ack == sent.ack &&
                                 parsed.flags == sent.flags && parsed.data.len == step->len));
        judge(state, &parsed);
    } else {
        require(step->damage != 0);
    }
    tcp_send(state, (struct span){buffer, step->reply_len}, 0);
    free(buffer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct tcp_segment segment;
    parse((struct span){(const char *)data, size}, &segment);

    /* Both directions are about to wrap. */
    struct tcp_state state = {
        .snd_una = UINT32_MAX - 300,
        .snd_nxt = UINT32_MAX - 300,
        .rcv_nxt = UINT32_MAX - 500,
        .rcv_wnd = 4096,
        .snd_shift = size % 15,
        .has_timestamps = size % 2,
    };
    for (struct step step; size >= sizeof step; data += sizeof step, size -= sizeof step) {
        memcpy(&step, data, sizeof step);
        play(&state, &step, size % 4 < 2);
    }
    return 0;
}
