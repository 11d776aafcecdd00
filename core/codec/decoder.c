#include "core/codec/decoder.h"

#include <stdlib.h>

#include "core/codec/frame.h"
#include "core/codec/packed.h"
#include "core/kernel_clock.h"

enum {
    RING_BYTES_PER_ENTRY = 256,
    TIMED_ONE_IN = 64,
};
static_assert(FRAME_HEADERS_LEN + (2 << VALUE_LEN_BITS) <= DECODER_RING_MIN, "any value fits");

/* In the ring lie the frame and then the value. The frame tells that it is the one wanted. */
struct entry {
    uint64_t position; /* counted from when the ring was new */
    uint32_t serial;   /* of the dictionary */
    uint16_t block_len;
    uint16_t plain_len;
};

struct decoder {
    ZSTD_DCtx *context;
    struct decoder_counters *counters;
    uint64_t end;
    size_t ring_size;
    char *ring;
    struct entry entries[]; /* by the address of the packed value */
};

static size_t entry_count(size_t ring_size)
{
    return ring_size / RING_BYTES_PER_ENTRY;
}

static size_t own_size(size_t ring_size)
{
    return sizeof(struct decoder) + entry_count(ring_size) * sizeof(struct entry) + ring_size;
}

size_t decoder_size(size_t ring_size)
{
    return own_size(ring_size) + ZSTD_estimateDCtxSize();
}

struct decoder *decoder_create(size_t ring_size, struct decoder_counters *counters)
{
    struct decoder *decoder = calloc(1, own_size(ring_size));
    ZSTD_DCtx *context = ZSTD_createDCtx();
    if (!decoder || !context) {
        free(decoder);
        ZSTD_freeDCtx(context);
        return nullptr;
    }
    *decoder = (struct decoder){context, counters, .ring_size = ring_size};
    decoder->ring = (char *)(decoder->entries + entry_count(ring_size));
    return decoder;
}

void decoder_destroy(struct decoder *decoder)
{
    if (decoder) {
        ZSTD_freeDCtx(decoder->context);
        free(decoder);
    }
}

static char *ring_at(const struct decoder *decoder, uint64_t position)
{
    return decoder->ring + (position & (decoder->ring_size - 1));
}

static uint64_t take_from_ring(struct decoder *decoder, size_t len)
{
    size_t left = decoder->ring + decoder->ring_size - ring_at(decoder, decoder->end);
    decoder->end += len + (len > left ? left : 0);
    return decoder->end - len;
}

static const char *decode(struct decoder *decoder, const struct dictionary *dictionary,
                          struct entry *entry, const char *block)
{
    size_t frame_len = FRAME_HEADERS_LEN + entry->block_len;
    entry->position = take_from_ring(decoder, frame_len + entry->plain_len);
    char *frame = ring_at(decoder, entry->position);
    frame_write_headers(frame, entry->block_len);
    char *plain = mempcpy(frame + FRAME_HEADERS_LEN, block, entry->block_len);
    if (ZSTD_decompress_usingDDict(decoder->context, plain, entry->plain_len, frame, frame_len,
                                   dictionary->for_decoding) != entry->plain_len) {
        memset(plain, 0, entry->plain_len);
    }
    return plain;
}

const char *decoder_unpack(struct decoder *decoder, const struct dictionary *dictionary,
                           struct item_part packed)
{
    const char *block = packed.bytes + packed_header_len(packed.bytes);
    const struct entry wanted = {.serial = dictionary->serial,
                                 .block_len = packed.bytes + packed.len - block,
                                 .plain_len = packed_plain_len(packed.bytes)};
    uint64_t spread = (uintptr_t)packed.bytes * 0x9e3779b97f4a7c15 >> 32;
    struct entry *entry = &decoder->entries[spread & (entry_count(decoder->ring_size) - 1)];
    const char *known = ring_at(decoder, entry->position) + FRAME_HEADERS_LEN;
    if (entry->position + decoder->ring_size >= decoder->end && entry->serial == wanted.serial &&
        entry->block_len == wanted.block_len && entry->plain_len == wanted.plain_len &&
        memcmp(known, block, wanted.block_len) == 0) {
        return known + wanted.block_len;
    }

    *entry = wanted;
    struct decoder_counters *counters = decoder->counters;
    counter_add(&counters->decodes, 1);
    bool timed = counter_read(&counters->decodes) % TIMED_ONE_IN == 0;
    int64_t start = timed ? time_ns(CLOCK_MONOTONIC) : 0;
    const char *plain = decode(decoder, dictionary, entry, block);
    if (timed) {
        counter_add(&counters->ns, (time_ns(CLOCK_MONOTONIC) - start) * TIMED_ONE_IN);
    }
    return plain;
}
