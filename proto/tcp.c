#include "proto/tcp.h"

#include <netinet/in.h>
#include <string.h>

enum {
    HEADER_WORDS_SHIFT = 12,
    FLAG_BITS = (1 << HEADER_WORDS_SHIFT) - 1,
    /* Two no-ops, then the option's kind and length: the layout that RFC 7323 recommends. */
    TIMESTAMP_LEAD = 0x0101080a,
    SACK_KIND = 5,
    /* Linux lets a timestamp be this much older than the last. */
    TIMESTAMP_SLACK = 1,
};

struct header {
    uint16_t source;
    uint16_t destination;
    uint32_t seq;
    uint32_t ack;
    uint16_t words_and_flags;
    uint16_t window;
    uint16_t checksum;
    uint16_t urgent;
    /* Optional. */
    uint32_t timestamp_lead;
    uint32_t timestamp;
    uint32_t timestamp_echo;
};

#define BARE_HEADER_LEN offsetof(struct header, timestamp_lead)

/* ---- The wire ---- */

enum frame_verdict tcp_parse(struct packet *packet, struct tcp_segment *segment)
{
    struct span payload = packet->payload;
    struct header header = {};
    if (payload.len >= sizeof header) {
        memcpy(&header, payload.bytes, sizeof header);
    } else {
        memcpy(&header, payload.bytes, payload.len);
    }
    size_t header_len = (size_t)(ntohs(header.words_and_flags) >> HEADER_WORDS_SHIFT) * 4;
    if (header_len < BARE_HEADER_LEN || header_len > payload.len) {
        return FRAME_MALFORMED;
    }
    packet->route.client.port = header.source;
    packet->route.server.port = header.destination;
    bool has_timestamp =
        header_len >= sizeof header && header.timestamp_lead == htonl(TIMESTAMP_LEAD);
    size_t known_len = has_timestamp ? sizeof header : BARE_HEADER_LEN;
    const char sack_lead[] = {1, 1, SACK_KIND, (char)(header_len - known_len - 2)};
    bool has_sack = header_len > known_len &&
                    memcmp(payload.bytes + known_len, sack_lead, sizeof sack_lead) == 0;
    *segment = (struct tcp_segment){
        .seq = ntohl(header.seq),
        .ack = ntohl(header.ack),
        .flags = ntohs(header.words_and_flags) & FLAG_BITS,
        .window = ntohs(header.window),
        .has_timestamp = has_timestamp,
        .has_sack = has_sack,
        .has_other_options = header_len > known_len && !has_sack,
        .timestamp = has_timestamp ? ntohl(header.timestamp) : 0,
        .timestamp_echo = has_timestamp ? ntohl(header.timestamp_echo) : 0,
        .data = {payload.bytes + header_len, payload.len - header_len},
    };
    return frame_checksum(&packet->route, IPPROTO_TCP, payload) == 0 ? FRAME_VALID
                                                                     : FRAME_BAD_CHECKSUM;
}

struct span tcp_wrap(const struct tcp_segment *segment, const struct frame_route *route)
{
    size_t header_len = segment->has_timestamp ? sizeof(struct header) : BARE_HEADER_LEN;
    const struct header header = {
        .source = route->server.port,
        .destination = route->client.port,
        .seq = htonl(segment->seq),
        .ack = htonl(segment->ack),
        .words_and_flags = htons(header_len / 4 << HEADER_WORDS_SHIFT | segment->flags),
        .window = htons(segment->window),
        .timestamp_lead = htonl(TIMESTAMP_LEAD),
        .timestamp = htonl(segment->timestamp),
        .timestamp_echo = htonl(segment->timestamp_echo),
    };
    char *start = (char *)segment->data.bytes - header_len;
    size_t len = header_len + segment->data.len;
    if (segment->has_timestamp) {
        memcpy(start, &header, sizeof header);
    } else {
        memcpy(start, &header, BARE_HEADER_LEN);
    }
    uint16_t checksum = frame_checksum(route, IPPROTO_TCP, (struct span){start, len});
    memcpy(start + offsetof(struct header, checksum), &checksum, sizeof checksum);
    return frame_wrap(start, len, IPPROTO_TCP, route);
}

/* ---- The connection ---- */

/* Negative if `a` comes before `b`, since these numbers wrap. */
static int32_t distance(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b);
}

/* The tests of RFC 5961 and RFC 7323, which keep a blind forger from having any effect. */
static bool is_stray(const struct tcp_state *state, const struct tcp_segment *segment)
{
    int64_t ahead = distance(segment->seq, state->rcv_nxt);
    if (ahead > state->rcv_wnd || ahead < -(int64_t)state->rcv_wnd - 1) {
        return true;
    }
    if (segment->flags & TCP_RST) {
        return ahead < 0;
    }
    return !(segment->flags & TCP_ACK) || distance(segment->ack, state->snd_nxt) > 0 ||
           state->snd_nxt - segment->ack >
               tcp_in_flight(state) + (uint64_t)state->snd_wnd + UINT16_MAX;
}

enum tcp_verdict tcp_receive(struct tcp_state *state, const struct tcp_segment *segment)
{
    /* A client that has restarted begins anywhere. */
    if (!(segment->flags & TCP_SYN) && is_stray(state, segment)) {
        return TCP_STRAY;
    }
    if (segment->flags & (TCP_FIN | TCP_SYN | TCP_RST)) {
        return TCP_CLOSING;
    }
    int32_t ahead = distance(segment->seq, state->rcv_nxt);
    if (ahead != 0) {
        return ahead < 0 && ahead + (int64_t)segment->data.len <= 0 ? TCP_REPEAT : TCP_GAP;
    }
    /* With all acknowledged, it only tells of a segment that came twice (RFC 2883). */
    if (segment->has_sack && segment->ack != state->snd_nxt) {
        return TCP_GAP;
    }
    if (segment->flags & ~(TCP_ACK | TCP_PSH) || segment->has_other_options ||
        segment->has_timestamp != state->has_timestamps || segment->data.len > state->rcv_wnd) {
        return TCP_UNUSUAL;
    }
    if (state->has_timestamps &&
        distance(segment->timestamp, state->ts_recent) < -TIMESTAMP_SLACK) {
        return TCP_STRAY;
    }
    state->ts_recent = segment->timestamp;
    state->rcv_nxt += segment->data.len;
    if (distance(segment->ack, state->snd_una) >= 0) {
        state->snd_una = segment->ack;
        state->snd_wnd = (uint32_t)segment->window << state->snd_shift;
    }
    return TCP_IN_ORDER;
}

struct tcp_segment tcp_send(struct tcp_state *state, struct span data, uint32_t now)
{
    struct tcp_segment segment = {
        .seq = state->snd_nxt,
        .ack = state->rcv_nxt,
        .flags = TCP_ACK | (data.len > 0 ? TCP_PSH : 0),
        .window = state->rcv_wnd >> state->rcv_shift,
        .has_timestamp = state->has_timestamps,
        .timestamp = now,
        .timestamp_echo = state->ts_recent,
        .data = data,
    };
    state->snd_nxt += data.len;
    return segment;
}
