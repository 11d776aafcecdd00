/*
 * The one request type that all three dialects parse into, and the result that they encode.
 * Everything in proto/ is pure: any thread may call it on data of its own.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Clients parse the version and gate features on it, so this is the one we emulate. */
#define PROTOCOL_VERSION "1.6.45"

enum {
    PROTO_KEY_MAX = 250
};

struct span {
    const char *bytes;
    size_t len;
};

enum dialect {
    DIALECT_TEXT,
    DIALECT_META,
    DIALECT_BINARY,
};

enum command {
    /* These name one key. A get of many keys is one request for each. */
    COMMAND_GET, /* also touch, gat and mg */
    COMMAND_STORE,
    COMMAND_DELETE,
    COMMAND_ARITHMETIC,
    COMMAND_INSPECT,

    COMMAND_REPLY, /* nothing to do but answer with `outcome`: no-ops, version and bad input */
    COMMAND_QUIT,  /* the same, then close */
    COMMAND_ABORT, /* the same, because the input makes no sense */
    COMMAND_FLUSH,
    COMMAND_STATS,    /* `words` holds the arguments */
    COMMAND_OPERATOR, /* any other text line, whole, in `words` */
    COMMAND_SASL_LIST,
    COMMAND_SASL_START, /* the mechanism is the key */
    COMMAND_SASL_STEP,
};

enum {
    COMMAND_COUNT = COMMAND_SASL_STEP + 1
};

enum store_mode {
    STORE_SET,
    STORE_ADD,
    STORE_REPLACE,
    STORE_APPEND,
    STORE_PREPEND,
    STORE_CAS,
};

enum request_modifier {
    /* What to do. */
    REQUEST_TOUCH = 1 << 0,   /* give the item `exptime` */
    REQUEST_COMPARE = 1 << 1, /* the item's token must equal `cas`; a get omits the value if so */
    REQUEST_VIVIFY = 1 << 2,  /* on a miss, create the item with `vivify_exptime` */
    REQUEST_VIVIFY_OVERRIDES_TOUCH = 1 << 3,
    REQUEST_RECACHE = 1 << 4, /* win if the item expires before `recache_exptime` */
    REQUEST_RECACHE_AFTER_TOUCH = 1 << 5,
    REQUEST_CLAIM_STALE = 1 << 6, /* win if the item is stale */
    REQUEST_INVALIDATE = 1 << 7,
    REQUEST_KEEP_EMPTY = 1 << 8, /* delete the value, not the item */
    REQUEST_NO_BUMP = 1 << 9,
    REQUEST_DECREMENT = 1 << 10,
    REQUEST_DROP_IF_REFUSED = 1 << 11, /* a store that does not fit removes the older value */

    /* What to answer. */
    REQUEST_WANT_VALUE = 1 << 12,
    REQUEST_WANT_CAS = 1 << 13,
    REQUEST_WANT_KEY = 1 << 14,
    REQUEST_QUIET = 1 << 15,
    REQUEST_LAST_KEY = 1 << 16, /* ends a text get */
    REQUEST_BASE64_KEY = 1 << 17,

    /* `value_len` bytes, then request_trailer_len(), follow in the input and are not parsed. */
    REQUEST_VALUE_PENDING = 1 << 18,
};

enum outcome {
    OUTCOME_OK,
    OUTCOME_NOT_FOUND,
    OUTCOME_NOT_STORED,
    OUTCOME_EXISTS,
    OUTCOME_NOOP,
    OUTCOME_VERSION,
    OUTCOME_SILENCE,
    OUTCOME_LOGGED_IN,
    OUTCOME_LOGIN_CONTINUES,

    OUTCOME_FIRST_ERROR,
    OUTCOME_UNKNOWN_COMMAND = OUTCOME_FIRST_ERROR,
    OUTCOME_BAD_FORMAT,
    OUTCOME_BAD_CHUNK,
    OUTCOME_BAD_EXPTIME,
    OUTCOME_BAD_DELTA,
    OUTCOME_NOT_NUMERIC,
    OUTCOME_TOO_LARGE,
    OUTCOME_NO_MEMORY_TO_STORE,
    OUTCOME_NO_MEMORY,
    OUTCOME_LINE_TOO_LONG,
    OUTCOME_FLUSH_FORBIDDEN,
    OUTCOME_NOT_LOGGED_IN,
    OUTCOME_LOGIN_FAILED,
    OUTCOME_LOGIN_MALFORMED,
    OUTCOME_LOGIN_TOO_LONG,
    OUTCOME_META_TOO_MANY_FLAGS,
    OUTCOME_META_DUPLICATE_FLAG,
    OUTCOME_META_UNKNOWN_FLAG,
    OUTCOME_META_BAD_TOKEN,
    OUTCOME_META_BAD_KEY,
    OUTCOME_META_BAD_INITIAL,
    OUTCOME_META_BAD_DELTA,
    OUTCOME_META_LONG_OPAQUE,
    OUTCOME_META_BAD_STORE_MODE,
    OUTCOME_META_BAD_ARITHMETIC_MODE,
    OUTCOME_META_BAD_ARITHMETIC_FLAG,
    OUTCOME_COUNT,
};

/*
 * Points into the input. Parsers fill in only what the command and its modifiers call for.
 * An exptime is as the client sent it: 0 for never, seconds from now, a Unix time, or negative.
 */
struct request {
    uint8_t command; /* enum command */
    uint8_t dialect; /* enum dialect */
    uint8_t mode;    /* enum store_mode */
    uint8_t outcome; /* enum outcome, for COMMAND_REPLY, COMMAND_QUIT and COMMAND_ABORT */
    uint8_t key_len;
    uint8_t opcode;     /* binary */
    uint32_t modifiers; /* enum request_modifier */
    uint32_t opaque;    /* binary */
    const char *key;
    const char *value;
    uint32_t value_len;
    uint32_t client_flags;
    struct span words; /* meta: the flags, which the reply walks again */
    int64_t exptime;
    uint64_t cas;
    uint64_t new_cas; /* 0 unless the client chose the next token */

    uint64_t delta;
    uint64_t initial;
    int64_t vivify_exptime;
    int64_t recache_exptime;
    char decoded_key[192]; /* what 250 characters of base64 can hold */
};

enum result_flag {
    RESULT_FETCHED_BEFORE = 1 << 0,
    RESULT_STALE = 1 << 1,
    RESULT_WON = 1 << 2,
    RESULT_ALREADY_WON = 1 << 3,
    RESULT_CREATED = 1 << 4,
};

enum {
    TTL_FOREVER = -1
};

/* The fields after `value_len` describe the item, and count only if the outcome is OUTCOME_OK. */
struct result {
    uint8_t outcome;   /* enum outcome */
    uint8_t flags;     /* enum result_flag */
    uint8_t class_id;  /* 0 unless an item was found or stored */
    const char *value; /* nullptr unless the reply carries it */
    uint32_t value_len;
    uint32_t client_flags;
    uint64_t cas;
    uint64_t number; /* the new value of a counter; the nominal size of an inspected item */
    int64_t ttl;
    int64_t ttl_before; /* meta flags act in order, so `t` may come before the one that sets it */
    uint32_t idle_seconds;
};

static inline bool request_has_key(const struct request *request)
{
    return request->command <= COMMAND_INSPECT;
}

/* The text dialects end a value with CRLF. */
static inline size_t request_trailer_len(const struct request *request)
{
    return request->dialect == DIALECT_BINARY ? 0 : 2;
}

/* Turns the request into one that only answers `outcome`. */
static inline void request_answer(struct request *request, enum outcome outcome)
{
    request->command = COMMAND_REPLY;
    request->outcome = outcome;
}

/* Refuses the request unless its value is followed by what the dialect demands. */
void request_check_trailer(struct request *request, const char *trailer);

/* As much of a request with no key as its reply needs, and nothing that points into the input. */
struct request request_for_reply(const struct request *request);

/* A copy outlives the input: it keeps what it points to in request_copy_size() bytes at `room`. */
size_t request_copy_size(const struct request *request);
void request_copy(struct request *copy, char *room, const struct request *request);
