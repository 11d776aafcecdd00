/*
 * As much of TCP as a calm connection needs: segments that come in order and are acknowledged in
 * time. There is no handshake, reassembly, retransmission or congestion control here, only a
 * verdict that says when one of them is called for.
 */
#pragma once

#include "proto/frame.h"

enum {
    TCP_HEADERS_MAX = FRAME_IP_HEADERS_MAX + 20 + 12, /* with a timestamp */
};

enum tcp_flag {
    TCP_FIN = 0x01,
    TCP_SYN = 0x02,
    TCP_RST = 0x04,
    TCP_PSH = 0x08,
    TCP_ACK = 0x10,
};

/* In the host's byte order. */
struct tcp_segment {
    uint32_t seq;
    uint32_t ack;
    uint16_t flags;  /* enum tcp_flag, and the other seven bits */
    uint16_t window; /* not scaled */
    bool has_timestamp;
    bool has_sack;
    bool has_other_options;
    uint32_t timestamp;
    uint32_t timestamp_echo;
    struct span data;
};

/* Fills in the packet's ports, even if the checksum is bad. */
enum frame_verdict tcp_parse(struct packet *packet, struct tcp_segment *segment);
/* Writes up to TCP_HEADERS_MAX bytes before the segment's data, and returns the frame. */
struct span tcp_wrap(const struct tcp_segment *segment, const struct frame_route *route);

/* The server's end of an established connection. The names are those of RFC 9293 and RFC 7323. */
struct tcp_state {
    uint32_t snd_una;
    uint32_t snd_nxt;
    uint32_t snd_wnd;
    uint32_t rcv_nxt;
    uint32_t rcv_wnd; /* it never changes, since all data is taken at once */
    uint32_t ts_recent;
    uint8_t snd_shift;
    uint8_t rcv_shift;
    bool has_timestamps;
};

enum tcp_verdict {
    TCP_IN_ORDER, /* the state has moved on, and the data is the stream's next */
    TCP_STRAY,    /* it cannot belong to this connection as it stands: drop it */
    TCP_REPEAT,   /* all of it has come before: acknowledge it again */
    /* For the rest, it takes a whole TCP. */
    TCP_GAP,     /* something was lost, or is late */
    TCP_CLOSING, /* FIN, RST or SYN */
    TCP_UNUSUAL, /* ECN, urgent data or an option */
};

/* Changes the state only if the verdict is TCP_IN_ORDER. */
enum tcp_verdict tcp_receive(struct tcp_state *state, const struct tcp_segment *segment);
/* Makes `data`, which may be empty, the stream's next segment. `now` is the timestamp clock. */
struct tcp_segment tcp_send(struct tcp_state *state, struct span data, uint32_t now);

static inline uint32_t tcp_in_flight(const struct tcp_state *state)
{
    return state->snd_nxt - state->snd_una;
}
