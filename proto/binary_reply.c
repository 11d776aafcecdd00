/* Replies in the binary protocol. */
#include <endian.h>

#include "proto/binary.h"
#include "proto/dialects.h"
#include "proto/put.h"
#include "proto/reply.h"

enum {
    BINARY_REPLY_MAGIC = 0x81
};

struct body {
    uint8_t extras_len;
    size_t key_len;
    size_t value_len;
};

static char *put_header(char *out, const struct request *request, enum outcome outcome,
                        struct body body, uint64_t cas)
{
    struct binary_header header = {
        .magic = BINARY_REPLY_MAGIC,
        .opcode = request->opcode,
        .key_len = htobe16((uint16_t)body.key_len),
        .extras_len = body.extras_len,
        .status = htobe16(outcome_spellings[outcome].binary_status),
        .body_len = htobe32((uint32_t)(body.extras_len + body.key_len + body.value_len)),
        .opaque = request->opaque,
        .cas = htobe64(cas),
    };
    return put_bytes(out, &header, sizeof header);
}

static char *put_retrieval(char *out, const struct request *request, const struct result *result)
{
    struct body body = {
        .key_len = request->modifiers & REQUEST_WANT_KEY ? request->key_len : 0,
        .value_len = result->value ? result->value_len : 0,
    };
    if (result->outcome == OUTCOME_OK) {
        uint32_t flags = htobe32(result->client_flags);
        body.extras_len = sizeof flags;
        out = put_header(out, request, OUTCOME_OK, body, result->cas);
        out = put_bytes(out, &flags, sizeof flags);
    } else {
        out = put_header(out, request, result->outcome, body, 0);
    }
    return body.key_len > 0 ? put_bytes(out, request->key, body.key_len) : out;
}

static char *put_update(char *out, const struct request *request, const struct result *result)
{
    uint64_t number = 0;
    struct body body = {};
    if (request->command == COMMAND_ARITHMETIC) {
        number = htobe64(result->number);
        body.value_len = sizeof number;
    }
    out = put_header(out, request, OUTCOME_OK, body, result->cas);
    return put_bytes(out, &number, body.value_len);
}

/* The body is the outcome's message, or the result's value if it has one. */
static char *put_message(char *out, const struct request *request, const struct result *result)
{
    enum outcome outcome = result->outcome;
    if (outcome == OUTCOME_NOT_STORED && request->mode == STORE_ADD) {
        outcome = OUTCOME_EXISTS;
    } else if (outcome == OUTCOME_NOT_STORED && request->mode == STORE_REPLACE) {
        outcome = OUTCOME_NOT_FOUND;
    }
    const char *message = outcome_spellings[outcome].binary_body;
    if (!message) {
        return out;
    }
    struct body body = {.value_len = result->value ? result->value_len : strlen(message)};
    out = put_header(out, request, outcome, body, 0);
    return result->value ? out : put_text(out, message);
}

char *binary_reply_head(char *out, const struct request *request, const struct result *result)
{
    bool ok = result->outcome == OUTCOME_OK;
    bool missed = result->outcome == OUTCOME_NOT_FOUND;
    bool retrieval = request->command == COMMAND_GET;
    if (request->modifiers & REQUEST_QUIET && (retrieval ? missed : ok)) {
        return out;
    }
    if (retrieval && (ok || (missed && request->modifiers & REQUEST_WANT_KEY))) {
        return put_retrieval(out, request, result);
    }
    if (ok && (request->command == COMMAND_STORE || request->command == COMMAND_ARITHMETIC)) {
        return put_update(out, request, result);
    }
    return put_message(out, request, result);
}

char *binary_reply_stat(char *out, const struct request *request, struct span name,
                        size_t value_len)
{
    struct body body = {.key_len = name.len, .value_len = value_len};
    return put_bytes(put_header(out, request, OUTCOME_OK, body, 0), name.bytes, name.len);
}

struct request reply_binary_origin(const char header[REPLY_BINARY_HEADER_LEN])
{
    struct binary_header fields;
    memcpy(&fields, header, sizeof fields);
    return (struct request){
        .command = COMMAND_REPLY,
        .dialect = DIALECT_BINARY,
        .opcode = fields.opcode,
        .opaque = fields.opaque,
    };
}
