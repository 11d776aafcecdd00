#include "proto/reply.h"

#include "proto/dialects.h"
#include "proto/put.h"

char *reply_head(char *out, const struct request *request, const struct result *result)
{
    switch (request->dialect) {
    case DIALECT_TEXT:
        return text_reply_head(out, request, result);
    case DIALECT_META:
        return meta_reply_head(out, request, result);
    default:
        return binary_reply_head(out, request, result);
    }
}

char *reply_tail(char *out, const struct request *request, const struct result *result)
{
    if (result->value && request->dialect != DIALECT_BINARY) {
        out = put_text(out, "\r\n");
    }
    if (request->modifiers & REQUEST_LAST_KEY && result->outcome < OUTCOME_FIRST_ERROR) {
        out = put_text(out, "END\r\n");
    }
    return out;
}

char *reply_stat(char *out, const struct request *request, struct span name, struct span value)
{
    if (request->dialect == DIALECT_BINARY) {
        return put_bytes(binary_reply_stat(out, request, name, value.len), value.bytes, value.len);
    }
    out = put_bytes(put_text(out, "STAT "), name.bytes, name.len);
    out = put_bytes(put_text(out, " "), value.bytes, value.len);
    return put_text(out, "\r\n");
}
