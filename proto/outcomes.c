/* Clients match these strings, so they are memcached's to the byte. */
#include "proto/dialects.h"
#include "proto/put.h"

#define INVALID(text) "CLIENT_ERROR " text, 0x04, "Invalid arguments"
#define DENIED(text) "CLIENT_ERROR " text, 0x20, "Auth failure."

const struct outcome_spelling outcome_spellings[OUTCOME_COUNT] = {
    [OUTCOME_OK] = {"OK", 0x00, ""},
    [OUTCOME_NOT_FOUND] = {"NOT_FOUND", 0x01, "Not found"},
    [OUTCOME_EXISTS] = {"EXISTS", 0x02, "Data exists for key."},
    [OUTCOME_NOT_STORED] = {"NOT_STORED", 0x05, "Not stored."},
    [OUTCOME_NOOP] = {"MN", 0x00, ""},
    [OUTCOME_VERSION] = {"VERSION " PROTOCOL_VERSION, 0x00, PROTOCOL_VERSION},
    [OUTCOME_SILENCE] = {nullptr, 0x00, nullptr},
    [OUTCOME_LOGGED_IN] = {"STORED", 0x00, "Authenticated"},
    [OUTCOME_LOGIN_CONTINUES] = {nullptr, 0x21, ""},

    [OUTCOME_UNKNOWN_COMMAND] = {"ERROR", 0x81, "Unknown command"},
    [OUTCOME_BAD_FORMAT] = {INVALID("bad command line format")},
    [OUTCOME_BAD_CHUNK] = {INVALID("bad data chunk")},
    [OUTCOME_BAD_EXPTIME] = {INVALID("invalid exptime argument")},
    [OUTCOME_BAD_DELTA] = {INVALID("invalid numeric delta argument")},
    [OUTCOME_NOT_NUMERIC] = {"CLIENT_ERROR cannot increment or decrement non-numeric value", 0x06,
                             "Non-numeric server-side value for incr or decr"},
    [OUTCOME_TOO_LARGE] = {"SERVER_ERROR object too large for cache", 0x03, "Too large."},
    [OUTCOME_NO_MEMORY_TO_STORE] = {"SERVER_ERROR out of memory storing object", 0x82,
                                    "Out of memory allocating item"},
    [OUTCOME_NO_MEMORY] = {"SERVER_ERROR out of memory", 0x82, "Out of memory"},
    [OUTCOME_LINE_TOO_LONG] = {"SERVER_ERROR get line too long, read replies or send fewer keys",
                               0x03, "Too large."},
    [OUTCOME_FLUSH_FORBIDDEN] = {DENIED("flush_all not allowed")},
    [OUTCOME_NOT_LOGGED_IN] = {DENIED("unauthenticated")},
    [OUTCOME_LOGIN_FAILED] = {DENIED("authentication failure")},
    [OUTCOME_LOGIN_MALFORMED] = {DENIED("bad authentication token format")},
    [OUTCOME_LOGIN_TOO_LONG] = {DENIED("auth token too long")},
    [OUTCOME_META_TOO_MANY_FLAGS] = {INVALID("options flags are too long")},
    [OUTCOME_META_DUPLICATE_FLAG] = {INVALID("duplicate flag")},
    [OUTCOME_META_UNKNOWN_FLAG] = {INVALID("invalid flag")},
    [OUTCOME_META_BAD_TOKEN] = {INVALID("bad token in command line format")},
    [OUTCOME_META_BAD_KEY] = {INVALID("error decoding key")},
    [OUTCOME_META_BAD_INITIAL] = {INVALID("invalid numeric initial value")},
    [OUTCOME_META_BAD_DELTA] = {INVALID("invalid numeric delta value")},
    [OUTCOME_META_LONG_OPAQUE] = {INVALID("opaque token too long")},
    [OUTCOME_META_BAD_STORE_MODE] = {INVALID("invalid mode for ms M token")},
    [OUTCOME_META_BAD_ARITHMETIC_MODE] = {INVALID("invalid mode for ma M token")},
    [OUTCOME_META_BAD_ARITHMETIC_FLAG] = {INVALID("invalid or duplicate flag")},
};

char *put_outcome_line(char *out, enum outcome outcome)
{
    const char *line = outcome_spellings[outcome].line;
    return line ? put_text(put_text(out, line), "\r\n") : out;
}
