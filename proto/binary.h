/* The fixed header of the binary protocol, in network byte order. Private to proto/. */
#pragma once

#include <assert.h>
#include <stdint.h>

struct binary_header {
    uint8_t magic;
    uint8_t opcode;
    uint16_t key_len;
    uint8_t extras_len;
    uint8_t data_type;
    uint16_t status;
    uint32_t body_len; /* extras, key and value */
    uint32_t opaque;
    uint64_t cas;
};

static_assert(sizeof(struct binary_header) == 24, "the header is copied to and from the wire");
