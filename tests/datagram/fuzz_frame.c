/*
 * Any bytes as a frame, and then as a datagram in a sound frame. Checksums would stop nearly every
 * mutation at the door, so the second half also damages frames that the fuzzer could never guess.
 */
#include <stdlib.h>
#include <string.h>

#include "proto/frame.h"
#include "proto/udp.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
    IPV4_ADDRESS_LEN = 4
};

/* The front of an input; the rest is a datagram. */
struct recipe {
    struct frame_end client;
    struct frame_end server;
    uint8_t ipv6;
    uint8_t damage;
    uint16_t damaged_at;
};

static void require(bool condition)
{
    if (!condition) {
        abort();
    }
}

static bool lies_within(struct span part, struct span whole)
{
    return part.bytes >= whole.bytes && part.bytes + part.len <= whole.bytes + whole.len;
}

static enum frame_verdict parse_all_layers(struct span frame)
{
    struct packet packet;
    struct span datagram;
    enum frame_verdict verdict = frame_parse(frame, &packet);
    verdict = verdict == FRAME_VALID ? frame_parse_udp(&packet, &datagram) : verdict;
    if (verdict == FRAME_VALID) {
        require(lies_within(datagram, frame));
        uint16_t request_id;
        struct span payload;
        if (udp_parse_request(datagram, &request_id, &payload)) {
            require(payload.len > 0 && lies_within(payload, datagram));
        }
    }
    return verdict;
}

/* One whose reply is itself a valid request. */
static struct frame_route route_of(const struct recipe *recipe)
{
    struct frame_route route = {recipe->client, recipe->server, recipe->ipv6 & 1};
    route.server.mac[0] &= ~1U;
    route.server.port |= 1;
    if (!route.ipv6) {
        memset(route.client.ip + IPV4_ADDRESS_LEN, 0, sizeof route.client.ip - IPV4_ADDRESS_LEN);
        memset(route.server.ip + IPV4_ADDRESS_LEN, 0, sizeof route.server.ip - IPV4_ADDRESS_LEN);
    }
    return route;
}

static void wrap_and_damage(const struct recipe *recipe, struct span datagram)
{
    /* Of the exact size, so that AddressSanitizer sees a read past the end. */
    char *buffer = malloc(FRAME_UDP_HEADERS_MAX + datagram.len);
    char *copy = memcpy(buffer + FRAME_UDP_HEADERS_MAX, datagram.bytes, datagram.len);
    struct frame_route route = route_of(recipe);
    struct span frame = frame_wrap_udp(copy, datagram.len, &route);

    struct packet packet;
    struct span parsed;
    require(frame_parse(frame, &packet) == FRAME_VALID &&
            frame_parse_udp(&packet, &parsed) == FRAME_VALID);
    struct frame_route back = packet.route;
    require(parsed.bytes == copy && parsed.len == datagram.len && back.ipv6 == route.ipv6);
    require(memcmp(&back.client, &route.server, sizeof back.client) == 0);
    require(memcmp(&back.server, &route.client, sizeof back.server) == 0);

    size_t position = recipe->damaged_at % frame.len;
    require(parse_all_layers((struct span){frame.bytes, position}) == FRAME_MALFORMED);

    char *victim = buffer + (frame.bytes - buffer) + position;
    *victim = (char)(*victim ^ recipe->damage);
    enum frame_verdict verdict = parse_all_layers(frame);
    require(victim < copy || recipe->damage == 0 || verdict == FRAME_BAD_CHECKSUM);
    free(buffer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *bytes = (const char *)data;
    parse_all_layers((struct span){bytes, size});

    struct recipe recipe;
    if (size >= sizeof recipe && size - sizeof recipe <= UDP_REPLY_DATAGRAM_MAX) {
        memcpy(&recipe, data, sizeof recipe);
        wrap_and_damage(&recipe, (struct span){bytes + sizeof recipe, size - sizeof recipe});
    }
    return 0;
}
