#include "server/session/command_log.h"

#include <string.h>

#include "server/base/log.h"

enum {
    SHOWN_MAX = 400,
    BINARY_OPCODE_AT = 1,
    BINARY_STATUS_AT = 6,
};

static void log_line(const struct session *session, char direction, struct span text)
{
    size_t len = 0;
    while (len < MIN(text.len, SHOWN_MAX) && text.bytes[len] != '\r' && text.bytes[len] != '\n') {
        len++;
    }
    log_info("%c%d %.*s", direction, session->id, (int)len, text.bytes);
}

void log_request(const struct session *session, struct parser parser, struct span input)
{
    struct request request;
    if (session->parser.framing == FRAMING_BINARY) {
        parser_next(&parser, input, session->hold_max, &request);
        log_info("<%d binary opcode 0x%02x %.*s", session->id,
                 input.len > BINARY_OPCODE_AT ? (uint8_t)input.bytes[BINARY_OPCODE_AT] : 0,
                 request.key_len, request.key_len ? request.key : "");
    } else if (!session->logged_in) {
        log_info("<%d a command before the login", session->id); /* it may be a stray password */
    } else if (!parser.get_modifiers) {
        log_line(session, '<', input);
    }
}

void log_reply(const struct session *session, size_t offset)
{
    static const char end[] = "\r\nEND\r\n";
    const struct output *output = &session->output;
    char text[SHOWN_MAX];
    size_t len = output_peek(output, offset, text, sizeof text);
    if (len == 0) {
        return;
    }
    if (session->parser.framing == FRAMING_BINARY) {
        log_info(">%d binary status 0x%02x", session->id,
                 len > BINARY_STATUS_AT + 1 ? (uint8_t)text[BINARY_STATUS_AT + 1] : 0);
        return;
    }
    log_line(session, '>', (struct span){text, len});
    if (len > strlen(end) && output_peek(output, output->len - strlen(end), text, strlen(end)) &&
        memcmp(text, end, strlen(end)) == 0) {
        log_info(">%d END", session->id);
    }
}
