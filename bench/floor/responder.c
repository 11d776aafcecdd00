#include "bench/floor/responder.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    LONGEST_LINE = 1 << 21,
};

/* `space` is before the first key. The values' bytes are whatever the buffer last held. */
static void answer_get(const char *space, const char *end, size_t value_size, struct buffer *out)
{
    while (space < end) {
        const char *next = memchr(space + 1, ' ', end - space - 1);
        next = next ? next : end;
        buffer_put_text(out, "VALUE");
        buffer_put(out, space, next - space);
        buffer_put_text(out, " 0 ");
        buffer_put_number(out, value_size);
        buffer_put_text(out, "\r\n");
        buffer_extend(out, value_size);
        buffer_put_text(out, "\r\n");
        space = next;
    }
    buffer_put_text(out, "END\r\n");
}

/* `length` includes the CRLF. */
static void answer_line(struct responder *responder, const char *line, size_t length,
                        size_t value_size, struct buffer *out)
{
    bool has_key = length >= strlen("get k\r\n");
    if (has_key && memcmp(line, "get ", 4) == 0) {
        answer_get(line + 3, line + length - 2, value_size, out);
    } else if (has_key && memcmp(line, "set ", 4) == 0) {
        const char *size = (const char *)memrchr(line, ' ', length) + 1;
        responder->data_to_skip =
            (isdigit((unsigned char)*size) ? strtoul(size, nullptr, 10) : 0) + 2;
    } else {
        buffer_put_text(out, "ERROR\r\n");
    }
}

bool responder_feed(struct responder *responder, const char *bytes, size_t length,
                    size_t value_size, struct buffer *out)
{
    struct buffer *partial = &responder->partial_line;
    for (size_t used; length > 0; bytes += used, length -= used) {
        if (responder->data_to_skip > 0) {
            used = MIN(length, responder->data_to_skip);
            responder->data_to_skip -= used;
            if (responder->data_to_skip == 0) {
                buffer_put_text(out, "STORED\r\n");
            }
            continue;
        }
        const char *newline = memchr(bytes, '\n', length);
        used = newline ? (size_t)(newline + 1 - bytes) : length;
        if (newline && buffer_length(partial) == 0) {
            answer_line(responder, bytes, used, value_size, out);
            continue;
        }
        buffer_put(partial, bytes, used);
        if (newline) {
            answer_line(responder, buffer_data(partial), buffer_length(partial), value_size, out);
            buffer_consume(partial, buffer_length(partial));
        }
    }
    return buffer_length(partial) <= LONGEST_LINE;
}
