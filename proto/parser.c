#include "proto/parser.h"

#include "proto/dialects.h"

static size_t parse_head(struct parser *parser, struct span input, size_t hold_max,
                         struct request *request)
{
    if (parser->framing == FRAMING_AUTO) {
        bool binary = (unsigned char)input.bytes[0] == BINARY_REQUEST_MAGIC;
        parser->framing = binary ? FRAMING_BINARY : FRAMING_TEXT;
    }
    if (parser->framing == FRAMING_BINARY) {
        return binary_parse(input, request);
    }
    if (parser->get_modifiers) {
        return text_parse_keys(parser, input, request);
    }
    return text_parse(parser, input, hold_max, request);
}

size_t parser_next(struct parser *parser, struct span input, size_t hold_max,
                   struct request *request)
{
    request->dialect = DIALECT_TEXT;
    request->modifiers = 0;
    request->key_len = 0;
    request->value = nullptr;
    request->words.len = 0;

    size_t head_len = parse_head(parser, input, hold_max, request);
    if (!(request->modifiers & REQUEST_VALUE_PENDING)) {
        return head_len;
    }

    size_t whole_len = head_len + request->value_len + request_trailer_len(request);
    if (whole_len > input.len) {
        bool stream =
            request->value_len >= PARSER_STREAMED_VALUE_MIN || request->value_len >= hold_max;
        return stream ? head_len : 0;
    }
    request->modifiers &= ~REQUEST_VALUE_PENDING;
    request->value = input.bytes + head_len;
    request_check_trailer(request, request->value + request->value_len);
    return whole_len;
}
