#include "core/codec/encoder.h"

#include <stdlib.h>

#include "core/base/arithmetic.h"
#include "core/codec/frame.h"
#include "core/codec/packed.h"

enum {
    VALUE_MIN = 32,
    GLANCES = 4,
    GLANCE_LEN = 16,
    SAVING_MIN = 8, /* bytes, and as one part in this many: less does not repay the decoding */
};

struct encoder {
    ZSTD_CCtx *context;
    char frame[ZSTD_COMPRESSBOUND(1 << VALUE_LEN_BITS)];
};

struct encoder *encoder_create(void)
{
    struct encoder *encoder = malloc(sizeof *encoder);
    ZSTD_CCtx *context = ZSTD_createCCtx();
    if (!encoder || !context) {
        free(encoder);
        ZSTD_freeCCtx(context);
        return nullptr;
    }
    ZSTD_CCtx_setParameter(context, ZSTD_c_contentSizeFlag, 0);
    ZSTD_CCtx_setParameter(context, ZSTD_c_dictIDFlag, 0);
    /* For a longer value it would first copy the dictionary's tables. */
    ZSTD_CCtx_setParameter(context, ZSTD_c_forceAttachDict, ZSTD_dictForceAttach);
    encoder->context = context;
    return encoder;
}

void encoder_destroy(struct encoder *encoder)
{
    if (encoder) {
        ZSTD_freeCCtx(encoder->context);
        free(encoder);
    }
}

size_t encoder_size(void)
{
    return sizeof(struct encoder) + ZSTD_estimateCCtxSize_usingCParams(encoding_parameters);
}

/* Of 64 random bytes about 57 differ, and of text under 40. Parts of a value may be either. */
bool value_may_shrink(struct item_part value)
{
    if (value.len < VALUE_MIN) {
        return false;
    }
    unsigned part = value.len / GLANCES;
    unsigned len = smaller(part, GLANCE_LEN);
    bool seen[UINT8_MAX + 1] = {};
    unsigned repeats = 0;
    for (unsigned glance = 0; glance < GLANCES; glance++) {
        const uint8_t *bytes = (const uint8_t *)value.bytes + glance * part + (part - len) / 2;
        for (unsigned i = 0; i < len; i++) {
            repeats += seen[bytes[i]];
            seen[bytes[i]] = true;
        }
    }
    return repeats > GLANCES * len / 4;
}

uint32_t encoder_pack(struct encoder *encoder, const struct dictionary *dictionary,
                      struct item_part value, char *out)
{
    ZSTD_CCtx_reset(encoder->context, ZSTD_reset_session_only);
    ZSTD_CCtx_refCDict(encoder->context, dictionary->for_encoding);
    size_t len = ZSTD_compress2(encoder->context, encoder->frame, sizeof encoder->frame,
                                value.bytes, value.len);
    if (ZSTD_isError(len) || len <= FRAME_HEADERS_LEN) {
        return 0;
    }
    uint32_t block_len = len - FRAME_HEADERS_LEN;
    char headers[FRAME_HEADERS_LEN];
    frame_write_headers(headers, block_len);
    headers[FRAME_WINDOW_AT] = encoder->frame[FRAME_WINDOW_AT]; /* ours may be the larger */
    if (memcmp(headers, encoder->frame, sizeof headers) != 0 ||
        block_len + PACKED_HEADER_MAX + larger(value.len / SAVING_MIN, SAVING_MIN) > value.len) {
        return 0;
    }
    char *block = packed_write_header(out, dictionary->slot, value.len, block_len);
    return (char *)mempcpy(block, encoder->frame + FRAME_HEADERS_LEN, block_len) - out;
}
