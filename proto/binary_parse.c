/* Requests in the binary protocol. */
#include <endian.h>
#include <string.h>

#include "proto/binary.h"
#include "proto/dialects.h"

enum {
    BODY_MAX = 1024 * 1024 * 1024
};

/* What the body of a request must hold. */
enum shape {
    SHAPE_UNKNOWN_OPCODE,
    SHAPE_EMPTY,
    SHAPE_KEY,
    SHAPE_KEY_VALUE,
    SHAPE_STORE,   /* flags, exptime, key, value */
    SHAPE_TOUCH,   /* exptime, key */
    SHAPE_COUNTER, /* delta, initial, exptime, key */
    SHAPE_FLUSH,   /* an exptime, or nothing */
    SHAPE_STAT,    /* a key, or nothing */
};

struct opcode {
    uint8_t shape;
    uint8_t command;
    uint8_t detail; /* the store mode, or the outcome of a plain reply */
    uint32_t modifiers;
};

enum {
    QUIET = REQUEST_QUIET,
    GET = REQUEST_WANT_VALUE,
    GETK = GET | REQUEST_WANT_KEY,
    TOUCH = REQUEST_TOUCH,
};

static const struct opcode opcodes[UINT8_MAX + 1] = {
    [0x00] = {SHAPE_KEY, COMMAND_GET, 0, GET},
    [0x01] = {SHAPE_STORE, COMMAND_STORE, STORE_SET, REQUEST_DROP_IF_REFUSED},
    [0x02] = {SHAPE_STORE, COMMAND_STORE, STORE_ADD, 0},
    [0x03] = {SHAPE_STORE, COMMAND_STORE, STORE_REPLACE, 0},
    [0x04] = {SHAPE_KEY, COMMAND_DELETE, 0, 0},
    [0x05] = {SHAPE_COUNTER, COMMAND_ARITHMETIC, 0, 0},
    [0x06] = {SHAPE_COUNTER, COMMAND_ARITHMETIC, 0, REQUEST_DECREMENT},
    [0x07] = {SHAPE_EMPTY, COMMAND_QUIT, OUTCOME_OK, 0},
    [0x08] = {SHAPE_FLUSH, COMMAND_FLUSH, 0, 0},
    [0x09] = {SHAPE_KEY, COMMAND_GET, 0, GET | QUIET},
    [0x0a] = {SHAPE_EMPTY, COMMAND_REPLY, OUTCOME_NOOP, 0},
    [0x0b] = {SHAPE_EMPTY, COMMAND_REPLY, OUTCOME_VERSION, 0},
    [0x0c] = {SHAPE_KEY, COMMAND_GET, 0, GETK},
    [0x0d] = {SHAPE_KEY, COMMAND_GET, 0, GETK | QUIET},
    [0x0e] = {SHAPE_KEY_VALUE, COMMAND_STORE, STORE_APPEND, 0},
    [0x0f] = {SHAPE_KEY_VALUE, COMMAND_STORE, STORE_PREPEND, 0},
    [0x10] = {SHAPE_STAT, COMMAND_STATS, 0, 0},
    [0x11] = {SHAPE_STORE, COMMAND_STORE, STORE_SET, REQUEST_DROP_IF_REFUSED | QUIET},
    [0x12] = {SHAPE_STORE, COMMAND_STORE, STORE_ADD, QUIET},
    [0x13] = {SHAPE_STORE, COMMAND_STORE, STORE_REPLACE, QUIET},
    [0x14] = {SHAPE_KEY, COMMAND_DELETE, 0, QUIET},
    [0x15] = {SHAPE_COUNTER, COMMAND_ARITHMETIC, 0, QUIET},
    [0x16] = {SHAPE_COUNTER, COMMAND_ARITHMETIC, 0, REQUEST_DECREMENT | QUIET},
    [0x17] = {SHAPE_EMPTY, COMMAND_QUIT, OUTCOME_OK, QUIET},
    [0x18] = {SHAPE_FLUSH, COMMAND_FLUSH, 0, QUIET},
    [0x19] = {SHAPE_KEY_VALUE, COMMAND_STORE, STORE_APPEND, QUIET},
    [0x1a] = {SHAPE_KEY_VALUE, COMMAND_STORE, STORE_PREPEND, QUIET},
    [0x1c] = {SHAPE_TOUCH, COMMAND_GET, 0, TOUCH},
    [0x1d] = {SHAPE_TOUCH, COMMAND_GET, 0, TOUCH | GET},
    [0x1e] = {SHAPE_TOUCH, COMMAND_GET, 0, TOUCH | GET | QUIET},
    [0x20] = {SHAPE_EMPTY, COMMAND_SASL_LIST, 0, 0},
    [0x21] = {SHAPE_KEY_VALUE, COMMAND_SASL_START, 0, 0},
    [0x22] = {SHAPE_KEY_VALUE, COMMAND_SASL_STEP, 0, 0},
    [0x23] = {SHAPE_TOUCH, COMMAND_GET, 0, TOUCH | GETK},
    [0x24] = {SHAPE_TOUCH, COMMAND_GET, 0, TOUCH | GETK | QUIET},
};

static uint32_t read_u32(const char *bytes)
{
    uint32_t number;
    memcpy(&number, bytes, sizeof number);
    return be32toh(number);
}

static uint64_t read_u64(const char *bytes)
{
    return (uint64_t)read_u32(bytes) << 32 | read_u32(bytes + 4);
}

static bool has_shape(enum shape shape, size_t extras_len, size_t key_len, size_t value_len)
{
    switch (shape) {
    case SHAPE_EMPTY:
        return extras_len == 0 && key_len == 0 && value_len == 0;
    case SHAPE_KEY:
        return extras_len == 0 && key_len > 0 && value_len == 0;
    case SHAPE_KEY_VALUE:
        return extras_len == 0 && key_len > 0;
    case SHAPE_STORE:
        return extras_len == 8 && key_len > 0;
    case SHAPE_TOUCH:
        return extras_len == 4 && key_len > 0 && value_len == 0;
    case SHAPE_COUNTER:
        return extras_len == 20 && key_len > 0 && value_len == 0;
    case SHAPE_FLUSH:
        return (extras_len == 0 || extras_len == 4) && key_len == 0 && value_len == 0;
    case SHAPE_STAT:
        return extras_len == 0 && value_len == 0;
    default:
        return true;
    }
}

static void read_extras(enum shape shape, struct span extras, struct request *request)
{
    switch (shape) {
    case SHAPE_STORE:
        request->client_flags = read_u32(extras.bytes);
        request->exptime = read_u32(extras.bytes + 4);
        request->mode = request->cas ? STORE_CAS : request->mode;
        request->modifiers |= REQUEST_VALUE_PENDING;
        break;
    case SHAPE_KEY_VALUE:
        request->client_flags = 0;
        request->exptime = 0;
        request->modifiers |= REQUEST_VALUE_PENDING;
        break;
    case SHAPE_TOUCH:
    case SHAPE_FLUSH:
        request->exptime = extras.len > 0 ? read_u32(extras.bytes) : 0;
        break;
    case SHAPE_COUNTER:
        request->delta = read_u64(extras.bytes);
        request->initial = read_u64(extras.bytes + 8);
        request->vivify_exptime = read_u32(extras.bytes + 16);
        request->modifiers |= request->vivify_exptime != UINT32_MAX ? REQUEST_VIVIFY : 0;
        break;
    case SHAPE_STAT:
        request->words = (struct span){request->key, request->key_len};
        break;
    case SHAPE_UNKNOWN_OPCODE:
        request_answer(request, OUTCOME_UNKNOWN_COMMAND);
        request->modifiers |= REQUEST_VALUE_PENDING;
        break;
    default:
        break;
    }
}

/* Framing cannot be trusted after a malformed request, so the connection ends. */
static size_t give_up(struct span input, enum outcome outcome, struct request *request)
{
    request->command = COMMAND_ABORT;
    request->outcome = outcome;
    return input.len;
}

size_t binary_parse(struct span input, struct request *request)
{
    struct binary_header header;
    if (input.len < sizeof header) {
        return 0;
    }
    memcpy(&header, input.bytes, sizeof header);
    request->dialect = DIALECT_BINARY;
    request->opcode = header.opcode;
    request->opaque = header.opaque;

    const struct opcode *row = &opcodes[header.opcode];
    size_t key_len = be16toh(header.key_len);
    size_t body_len = be32toh(header.body_len);
    if (header.magic != BINARY_REQUEST_MAGIC) {
        return give_up(input, OUTCOME_SILENCE, request);
    }
    if (header.extras_len + key_len > body_len) {
        return give_up(input, OUTCOME_UNKNOWN_COMMAND, request);
    }
    size_t value_len = body_len - header.extras_len - key_len;
    if (body_len > BODY_MAX || key_len > PROTO_KEY_MAX ||
        !has_shape(row->shape, header.extras_len, key_len, value_len)) {
        return give_up(input, OUTCOME_BAD_FORMAT, request);
    }
    size_t head_len = sizeof header + header.extras_len + key_len;
    if (input.len < head_len) {
        return 0;
    }

    struct span extras = {input.bytes + sizeof header, header.extras_len};
    request->command = row->command;
    request->mode = request->outcome = row->detail;
    request->modifiers = row->modifiers;
    request->key = extras.bytes + extras.len;
    request->key_len = (uint8_t)key_len;
    request->value_len = (uint32_t)value_len;
    request->cas = be64toh(header.cas);
    request->new_cas = 0;
    if (request->cas && row->command != COMMAND_GET) {
        request->modifiers |= REQUEST_COMPARE;
    }
    read_extras(row->shape, extras, request);
    return head_len;
}
