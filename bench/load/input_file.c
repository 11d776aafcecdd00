#include "bench/load/input_file.h"

#include <err.h>
#include <lzma.h>
#include <stdio.h>
#include <stdlib.h>
#include <zstd.h>

enum {
    CHUNK = 1 << 16,
};

struct input_file {
    const char *path;
    FILE *file;
    bool is_xz, ended;
    lzma_stream stream; /* its input side holds the unread bytes of any file */
    ZSTD_DStream *zstd; /* nullptr unless it is that */
    bool zstd_in_frame;
    uint8_t chunk[CHUNK];
};

static void refill(struct input_file *input)
{
    if (input->stream.avail_in > 0) {
        return;
    }
    input->stream.next_in = input->chunk;
    input->stream.avail_in = fread(input->chunk, 1, CHUNK, input->file);
    if (ferror(input->file)) {
        err(EXIT_FAILURE, "cannot read %s", input->path);
    }
}

static bool begins_with(const struct input_file *input, const char *magic)
{
    return input->stream.avail_in >= strlen(magic) &&
           memcmp(input->chunk, magic, strlen(magic)) == 0;
}

struct input_file *input_file_open(const char *path)
{
    struct input_file *input = allocate(1, sizeof *input);
    input->path = path;
    input->file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    if (!input->file) {
        err(EXIT_FAILURE, "cannot open %s", path);
    }
    refill(input);
    if (begins_with(input, "\x1f\x8b\x08")) {
        errx(EXIT_FAILURE, "%s is compressed with gzip: unpack it into a pipe, and name -", path);
    }
    input->is_xz = begins_with(input, "\3757zXZ");
    /* pzstd begins with a frame that is to be skipped. */
    bool is_zstd = begins_with(input, "\x28\xb5\x2f\xfd") || begins_with(input, "\x50\x2a\x4d\x18");
    input->zstd = is_zstd ? ZSTD_createDStream() : nullptr;
    if (input->zstd) {
        ZSTD_DCtx_setParameter(input->zstd, ZSTD_d_windowLogMax,
                               ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
    }
    if ((is_zstd && !input->zstd) ||
        (input->is_xz &&
         lzma_stream_decoder(&input->stream, UINT64_MAX, LZMA_CONCATENATED) != LZMA_OK)) {
        errx(EXIT_FAILURE, "cannot start to decompress %s", path);
    }
    return input;
}

void input_file_close(struct input_file *input)
{
    lzma_end(&input->stream);
    ZSTD_freeDStream(input->zstd);
    fclose(input->file);
    free(input);
}

static void read_xz(struct input_file *input, struct buffer *out)
{
    lzma_stream *stream = &input->stream;
    stream->next_out = (uint8_t *)buffer_reserve(out, CHUNK);
    stream->avail_out = CHUNK;
    lzma_ret result = lzma_code(stream, stream->avail_in > 0 ? LZMA_RUN : LZMA_FINISH);
    if (result != LZMA_OK && result != LZMA_STREAM_END) {
        errx(EXIT_FAILURE, "%s: the xz data is damaged or cut short", input->path);
    }
    input->ended = result == LZMA_STREAM_END;
    out->end += CHUNK - stream->avail_out;
}

static void read_zstd(struct input_file *input, struct buffer *out)
{
    ZSTD_inBuffer from = {input->stream.next_in, input->stream.avail_in, 0};
    ZSTD_outBuffer to = {buffer_reserve(out, CHUNK), CHUNK, 0};
    size_t result = ZSTD_decompressStream(input->zstd, &to, &from);
    input->ended = from.size == 0 && to.pos == 0;
    if (ZSTD_isError(result) || (input->ended && input->zstd_in_frame)) {
        errx(EXIT_FAILURE, "%s: the zstd data is damaged or cut short", input->path);
    }
    input->zstd_in_frame = result > 0;
    input->stream.next_in += from.pos;
    input->stream.avail_in -= from.pos;
    out->end += to.pos;
}

static void read_plain(struct input_file *input, struct buffer *out)
{
    input->ended = input->stream.avail_in == 0;
    buffer_put(out, input->stream.next_in, input->stream.avail_in);
    input->stream.avail_in = 0;
}

bool input_file_read(struct input_file *input, struct buffer *out)
{
    size_t before = buffer_length(out);
    while (!input->ended && buffer_length(out) == before) {
        refill(input);
        (input->is_xz ? read_xz : input->zstd ? read_zstd : read_plain)(input, out);
    }
    return buffer_length(out) > before;
}

static bool skip(struct input_file *input, struct buffer *out, const char *mark)
{
    size_t length = strlen(mark);
    while (buffer_length(out) < length && input_file_read(input, out)) {
    }
    bool found = buffer_length(out) >= length && memcmp(buffer_data(out), mark, length) == 0;
    buffer_consume(out, found ? length : 0);
    return found;
}

void input_file_skip_mark(struct input_file *input, struct buffer *out)
{
    if (skip(input, out, "\xff\xfe") || skip(input, out, "\xfe\xff")) {
        errx(EXIT_FAILURE, "%s is UTF-16 text: save it as UTF-8", input->path);
    }
    skip(input, out, "\xef\xbb\xbf");
}
