/* The binary dialect. */
#include "bench/load/content.h"
#include "bench/load/protocol.h"

#include <endian.h>

enum {
    MAGIC_REQUEST = 0x80,
    MAGIC_RESPONSE = 0x81,
    OPCODE_GET = 0x00,
};

enum {
    STATUS_OK = 0x00,
    STATUS_NOT_FOUND = 0x01,
    STATUS_EXISTS = 0x02,
    STATUS_TOO_LARGE = 0x03,
    STATUS_NOT_STORED = 0x05,
    STATUS_OUT_OF_MEMORY = 0x82,
};

/* Big-endian, as on the wire. */
struct header {
    uint8_t magic, opcode;
    uint16_t key_length;
    uint8_t extras_length, data_type;
    uint16_t status;
    uint32_t body_length, opaque;
    uint64_t cas;
};

/* Extras are counted in 32-bit words. Where there are any, the last is the expiry. */
static const struct {
    uint8_t opcode, extra_words;
} forms[OPERATION_COUNT] = {
    [OP_GET] = {OPCODE_GET, 0}, [OP_GETS] = {OPCODE_GET, 0}, [OP_SET] = {0x01, 2},
    [OP_ADD] = {0x02, 2},       [OP_APPEND] = {0x0e, 0},     [OP_INCR] = {0x05, 5},
    [OP_DELETE] = {0x04, 0},    [OP_TOUCH] = {0x1c, 1},
};

static void encode_binary(struct buffer *out, const struct command *command)
{
    unsigned words = forms[command->operation].extra_words;
    uint32_t extras[5] = {};
    if (command->operation == OP_INCR) {
        extras[1] = htobe32(1);
        extras[4] = UINT32_MAX; /* do not create a missing counter, as in the other dialects */
    } else if (words > 0) {
        extras[0] = htobe32(command->version); /* the flags, unless the expiry is all there is */
        extras[words - 1] = htobe32(command->ttl);
    }
    uint32_t value_size = command_stores(command) ? content_value_size(command) : 0;
    struct header header = {
        .magic = MAGIC_REQUEST,
        .opcode = forms[command->operation].opcode,
        .key_length = htobe16(command->key_size),
        .extras_length = words * sizeof *extras,
        .body_length = htobe32(words * sizeof *extras + command->key_size + value_size),
    };
    buffer_put(out, &header, sizeof header);
    buffer_put(out, extras, header.extras_length);
    content_write_key(command, buffer_extend(out, command->key_size));
    if (value_size > 0) {
        content_write_value(command, buffer_extend(out, value_size));
    }
}

static enum answer_kind kind_of(const struct header *header)
{
    switch (be16toh(header->status)) {
    case STATUS_OK:
        return header->opcode == OPCODE_GET ? ANSWER_VALUE : ANSWER_DONE;
    case STATUS_NOT_FOUND:
    case STATUS_EXISTS:
    case STATUS_NOT_STORED:
        return ANSWER_MISS;
    case STATUS_TOO_LARGE:
    case STATUS_OUT_OF_MEMORY:
        return ANSWER_FAILED;
    default:
        return ANSWER_REJECTED;
    }
}

static ssize_t parse_binary(const char *bytes, size_t length, struct answer *answer)
{
    struct header header;
    if (length > 0 && (uint8_t)*bytes != MAGIC_RESPONSE) {
        return PARSE_MALFORMED;
    }
    if (length < sizeof header) {
        return PARSE_INCOMPLETE;
    }
    memcpy(&header, bytes, sizeof header);
    size_t body = be32toh(header.body_length);
    size_t before_value = header.extras_length + be16toh(header.key_length);
    if (body < before_value || body - before_value > VALUE_SIZE_MAX) {
        return PARSE_MALFORMED;
    }
    if (length < sizeof header + body) {
        return PARSE_INCOMPLETE;
    }
    uint32_t flags = 0;
    memcpy(&flags, bytes + sizeof header, header.extras_length == sizeof flags ? sizeof flags : 0);
    *answer = (struct answer){
        .flags = be32toh(flags),
        .kind = kind_of(&header),
        .value = bytes + sizeof header + before_value,
        .value_length = body - before_value,
    };
    return (ssize_t)(sizeof header + body);
}

const struct protocol binary_protocol = {encode_binary, parse_binary};
