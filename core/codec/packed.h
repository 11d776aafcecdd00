/*
 * A packed value: one compressed block of zstd's format (RFC 8878), behind this header.
 *
 *   | long 1 | dictionary 5 | length, bits 0-9 |    and if it is long:    | length, bits 10-17 |
 *
 * The headers of a frame and of its block would add nine bytes, and say nothing that this does not.
 */
#pragma once

#include "core/item.h"

enum {
    DICTIONARY_SLOTS = 32,
    PACKED_LONG = 1 << 7,
    PACKED_SHORT_BITS = 10,
    PACKED_HEADER_MAX = 3,
    PACKED_LEN_MIN = 3,
    PACKED_LEN_AVOIDED = 8, /* which leaves that length free to mean something else */
};

static inline unsigned packed_header_len(const char *packed)
{
    return packed[0] & PACKED_LONG ? PACKED_HEADER_MAX : PACKED_HEADER_MAX - 1;
}

static inline unsigned packed_slot(const char *packed)
{
    return (uint8_t)packed[0] >> 2 & (DICTIONARY_SLOTS - 1);
}

static inline uint32_t packed_plain_len(const char *packed)
{
    uint32_t low = (packed[0] & 3) << 8 | (uint8_t)packed[1];
    return packed[0] & PACKED_LONG ? low | (uint8_t)packed[2] << PACKED_SHORT_BITS : low;
}

/* Returns where the block goes. */
static inline char *packed_write_header(char *out, unsigned slot, uint32_t plain_len,
                                        uint32_t block_len)
{
    bool is_long =
        plain_len >> PACKED_SHORT_BITS || block_len + PACKED_HEADER_MAX - 1 == PACKED_LEN_AVOIDED;
    out[0] = (char)((is_long ? PACKED_LONG : 0) | slot << 2 | (plain_len >> 8 & 3));
    out[1] = (char)plain_len;
    out[2] = (char)(plain_len >> PACKED_SHORT_BITS);
    return out + packed_header_len(out);
}
