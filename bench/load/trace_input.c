#include "bench/load/trace_input.h"

#include <err.h>
#include <lzma.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    CHUNK = 1 << 16,
};

struct trace_input {
    const char *path;
    FILE *file;
    bool compressed, ended;
    lzma_stream stream; /* its input side holds the unread bytes of a plain file too */
    uint8_t chunk[CHUNK];
};

static void refill(struct trace_input *input)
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

static bool begins_with(const struct trace_input *input, const char *magic)
{
    return input->stream.avail_in >= strlen(magic) &&
           memcmp(input->chunk, magic, strlen(magic)) == 0;
}

struct trace_input *trace_input_open(const char *path)
{
    struct trace_input *input = allocate(1, sizeof *input);
    input->path = path;
    input->file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    if (!input->file) {
        err(EXIT_FAILURE, "cannot open %s", path);
    }
    refill(input);
    if (begins_with(input, "\x1f\x8b\x08") || begins_with(input, "\x28\xb5\x2f\xfd")) {
        errx(EXIT_FAILURE, "%s is compressed with gzip or zstd: unpack it into --trace -", path);
    }
    input->compressed = begins_with(input, "\3757zXZ");
    if (input->compressed &&
        lzma_stream_decoder(&input->stream, UINT64_MAX, LZMA_CONCATENATED) != LZMA_OK) {
        errx(EXIT_FAILURE, "cannot start to decompress %s", path);
    }
    return input;
}

void trace_input_close(struct trace_input *input)
{
    lzma_end(&input->stream);
    fclose(input->file);
    free(input);
}

bool trace_input_read(struct trace_input *input, struct buffer *out)
{
    lzma_stream *stream = &input->stream;
    size_t before = buffer_length(out);
    while (!input->ended && buffer_length(out) == before) {
        refill(input);
        if (!input->compressed) {
            input->ended = stream->avail_in == 0;
            buffer_put(out, stream->next_in, stream->avail_in);
            stream->avail_in = 0;
            continue;
        }
        stream->next_out = (uint8_t *)buffer_reserve(out, CHUNK);
        stream->avail_out = CHUNK;
        lzma_ret result = lzma_code(stream, stream->avail_in > 0 ? LZMA_RUN : LZMA_FINISH);
        if (result != LZMA_OK && result != LZMA_STREAM_END) {
            errx(EXIT_FAILURE, "%s: the xz data is damaged or cut short", input->path);
        }
        input->ended = result == LZMA_STREAM_END;
        out->end += CHUNK - stream->avail_out;
    }
    return buffer_length(out) > before;
}
