/* Replies to the meta commands: a status, then what the request's flags ask for, in their order. */
#include "proto/dialects.h"
#include "proto/put.h"
#include "proto/words.h"

#define FLAG(letter) (UINT64_C(1) << ((letter) - 'A'))

static char *put_key(char *out, const struct request *request)
{
    return request->modifiers & REQUEST_BASE64_KEY ? put_base64(out, request->key, request->key_len)
                                                   : put_bytes(out, request->key, request->key_len);
}

static char *put_ttl(char *out, int64_t ttl)
{
    return ttl == TTL_FOREVER ? put_text(out, "-1") : put_decimal(out, ttl);
}

/* The flags that put something in this reply. */
static uint64_t answered_flags(const struct request *request, const struct result *result)
{
    uint64_t always = FLAG('O') | FLAG('k');
    if (request->command == COMMAND_STORE) {
        return always | FLAG('c') | FLAG('s');
    }
    if (result->outcome != OUTCOME_OK || request->command == COMMAND_DELETE) {
        return always;
    }
    if (request->command == COMMAND_ARITHMETIC) {
        return always | FLAG('c') | FLAG('t');
    }
    return always | FLAG('c') | FLAG('t') | FLAG('s') | FLAG('f') | FLAG('l') | FLAG('h');
}

static char *put_flag(char *out, struct span flag, const struct request *request,
                      const struct result *result, int64_t ttl)
{
    bool ok = result->outcome == OUTCOME_OK;
    *out++ = ' ';
    *out++ = flag.bytes[0];
    switch (flag.bytes[0]) {
    case 'O':
        return put_bytes(out, flag.bytes + 1, flag.len - 1);
    case 'k':
        out = put_key(out, request);
        return request->modifiers & REQUEST_BASE64_KEY ? put_text(out, " b") : out;
    case 'c':
        return put_decimal(out, ok ? result->cas : 0);
    case 's':
        return put_decimal(out, ok ? result->value_len : request->value_len);
    case 'f':
        return put_decimal(out, result->client_flags);
    case 'l':
        return put_decimal(out, result->idle_seconds);
    case 'h':
        return put_decimal(out, (result->flags & RESULT_FETCHED_BEFORE) != 0);
    default:
        return put_ttl(out, ttl);
    }
}

static char *put_flags(char *out, const struct request *request, const struct result *result)
{
    uint64_t answered = answered_flags(request, result);
    uint64_t sets_ttl = FLAG('T') | (result->flags & RESULT_CREATED ? FLAG('N') : 0);
    const int64_t *ttl = &result->ttl_before;
    struct span flags = request->words;
    for (struct span flag; (flag = words_next_short(&flags)).len > 0;) {
        if (answered & FLAG(flag.bytes[0])) {
            out = put_flag(out, flag, request, result, *ttl);
        } else if (sets_ttl & FLAG(flag.bytes[0])) {
            ttl = &result->ttl;
        }
    }
    if (request->command == COMMAND_GET) {
        out = result->flags & RESULT_ALREADY_WON ? put_text(out, " Z") : out;
        out = result->flags & RESULT_STALE ? put_text(out, " X") : out;
        out = result->flags & RESULT_WON ? put_text(out, " W") : out;
    }
    return out;
}

static char *put_status(char *out, const struct request *request, const struct result *result)
{
    switch (result->outcome) {
    case OUTCOME_OK:
        return result->value ? put_decimal(put_text(out, "VA "), result->value_len)
                             : put_text(out, "HD");
    case OUTCOME_NOT_FOUND:
        return request->command == COMMAND_GET ? put_text(out, "EN") : put_text(out, "NF");
    case OUTCOME_NOT_STORED:
        return put_text(out, "NS");
    default:
        return put_text(out, "EX");
    }
}

static char *put_inspection(char *out, const struct request *request, const struct result *result)
{
    if (result->outcome != OUTCOME_OK) {
        return put_text(out, "EN\r\n");
    }
    out = put_key(put_text(out, "ME "), request);
    out = put_ttl(put_text(out, " exp="), result->ttl);
    out = put_decimal(put_text(out, " la="), result->idle_seconds);
    out = put_decimal(put_text(out, " cas="), result->cas);
    out = put_text(out, result->flags & RESULT_FETCHED_BEFORE ? " fetch=yes" : " fetch=no");
    out = put_decimal(put_text(out, " cls="), result->class_id);
    out = put_decimal(put_text(out, " size="), result->number);
    return put_text(out, "\r\n");
}

char *meta_reply_head(char *out, const struct request *request, const struct result *result)
{
    if (result->outcome > OUTCOME_EXISTS) {
        return put_outcome_line(out, result->outcome);
    }
    if (request->command == COMMAND_INSPECT) {
        return put_inspection(out, request, result);
    }
    enum outcome uninteresting = request->command == COMMAND_GET ? OUTCOME_NOT_FOUND : OUTCOME_OK;
    if (request->modifiers & REQUEST_QUIET && result->outcome == uninteresting) {
        return out;
    }
    return put_text(put_flags(put_status(out, request, result), request, result), "\r\n");
}
