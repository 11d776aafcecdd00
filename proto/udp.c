#include "proto/udp.h"

#include <endian.h>
#include <string.h>

struct wire_header {
    uint16_t request_id;
    uint16_t sequence;
    uint16_t total;
    uint16_t reserved;
};

static_assert(sizeof(struct wire_header) == UDP_HEADER_LEN, "the header has no padding");

bool udp_parse_request(struct span datagram, uint16_t *request_id, struct span *payload)
{
    struct wire_header wire;
    if (datagram.len <= sizeof wire) {
        return false;
    }
    memcpy(&wire, datagram.bytes, sizeof wire);
    *request_id = be16toh(wire.request_id);
    *payload = (struct span){datagram.bytes + sizeof wire, datagram.len - sizeof wire};
    /* memcached reads neither of the other two, so clients may have left anything there. */
    return be16toh(wire.total) == 1;
}

char *udp_put_header(char *out, struct udp_header header)
{
    struct wire_header wire = {
        .request_id = htobe16(header.request_id),
        .sequence = htobe16(header.sequence),
        .total = htobe16(header.total),
    };
    return mempcpy(out, &wire, sizeof wire);
}
