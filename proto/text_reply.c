/* Replies to the classic commands. */
#include "proto/dialects.h"
#include "proto/put.h"

static char *put_value_line(char *out, const struct request *request, const struct result *result)
{
    out = put_bytes(put_text(out, "VALUE "), request->key, request->key_len);
    out = put_decimal(put_text(out, " "), result->client_flags);
    out = put_decimal(put_text(out, " "), result->value_len);
    if (request->modifiers & REQUEST_WANT_CAS) {
        out = put_decimal(put_text(out, " "), result->cas);
    }
    return put_text(out, "\r\n");
}

static char *put_success(char *out, enum command command)
{
    switch (command) {
    case COMMAND_STORE:
        return put_text(out, "STORED\r\n");
    case COMMAND_GET:
        return put_text(out, "TOUCHED\r\n");
    case COMMAND_DELETE:
        return put_text(out, "DELETED\r\n");
    case COMMAND_ARITHMETIC:
        return out; /* the value is the whole reply */
    case COMMAND_STATS:
        return put_text(out, "END\r\n");
    default:
        return put_outcome_line(out, OUTCOME_OK);
    }
}

char *text_reply_head(char *out, const struct request *request, const struct result *result)
{
    if (request->command == COMMAND_GET && request->modifiers & REQUEST_WANT_VALUE &&
        result->outcome < OUTCOME_FIRST_ERROR) {
        return result->value ? put_value_line(out, request, result) : out;
    }
    if (request->modifiers & REQUEST_QUIET) {
        return out;
    }
    return result->outcome == OUTCOME_OK ? put_success(out, request->command)
                                         : put_outcome_line(out, result->outcome);
}
