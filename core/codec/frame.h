/* The headers that zstd needs around a packed value's block: RFC 8878, section 3.1.1. */
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

#include "core/codec/dictionary.h"

enum {
    FRAME_HEADERS_LEN = 9,
    FRAME_WINDOW_AT = 5,
};

/* A frame with no size, checksum or dictionary's number, whose one block is compressed. */
static inline void frame_write_headers(char out[FRAME_HEADERS_LEN], uint32_t block_len)
{
    enum {
        WINDOW = (VALUE_LEN_BITS - 10) << 3,
        LAST_AND_COMPRESSED = 1 | 2 << 1,
    };
    uint64_t first = htole64(ZSTD_MAGICNUMBER | (uint64_t)WINDOW << 8 * FRAME_WINDOW_AT);
    uint32_t block = htole32(LAST_AND_COMPRESSED | block_len << 3);
    memcpy(mempcpy(out, &first, FRAME_WINDOW_AT + 1), &block, 3);
}
