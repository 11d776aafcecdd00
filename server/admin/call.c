#include "server/admin/call.h"

#include <stdio.h>

#include "proto/reply.h"

bool call_ratio(const struct call *call, unsigned index, double *ratio)
{
    struct span word = call->arguments[index];
    char text[32];
    snprintf(text, sizeof text, "%.*s", (int)word.len, word.bytes);
    char *end;
    *ratio = strtod(text, &end);
    return word.len > 0 && (size_t)(end - text) == word.len;
}

bool call_prefix(const struct call *call, unsigned index, unsigned end, struct key_prefix *prefix)
{
    struct span word = call->arguments[index];
    prefix->len = 0;
    if (end == index + 1 && word.len <= PROTO_KEY_MAX) {
        memcpy(prefix->bytes, word.bytes, word.len);
        prefix->len = word.len;
    } else if (end == index + 2 && word_is(call->arguments[index + 1], "b") &&
               word.len / 4 * 3 <= sizeof prefix->bytes) {
        prefix->len = word_from_base64(word, prefix->bytes);
    }
    return prefix->len > 0 && prefix->len <= PROTO_KEY_MAX;
}

void answer_line(struct session *session, const char *line)
{
    output_append(session->replies, line, strlen(line));
    output_append(session->replies, "\r\n", 2);
}

void answer_count(struct session *session, const char *word, uint64_t number)
{
    char *out = output_reserve(session->replies, strlen(word) + DECIMAL_MAX + sizeof " \r\n");
    if (out) {
        out = put_decimal(put_text(put_text(out, word), " "), number);
        output_commit(session->replies, put_text(out, "\r\n"));
    }
}

void answer_stat(struct session *session, const struct request *request, const char *name,
                 struct span value)
{
    struct span key = span_of(name);
    char *out = output_reserve(session->replies, REPLY_STAT_OVERHEAD + key.len + value.len);
    if (out) {
        output_commit(session->replies, reply_stat(out, request, key, value));
    }
}

void answer_number(struct session *session, const struct request *request, const char *name,
                   uint64_t value)
{
    char digits[DECIMAL_MAX];
    answer_stat(session, request, name, (struct span){digits, put_decimal(digits, value) - digits});
}
