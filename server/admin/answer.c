#include "server/admin/answer.h"

#include "proto/reply.h"

void answer_line(struct session *session, const char *line)
{
    output_append(&session->output, line, strlen(line));
    output_append(&session->output, "\r\n", 2);
}

void answer_count(struct session *session, const char *word, uint64_t number)
{
    char *out = output_reserve(&session->output, strlen(word) + DECIMAL_MAX + sizeof " \r\n");
    if (out) {
        out = put_decimal(put_text(put_text(out, word), " "), number);
        output_commit(&session->output, put_text(out, "\r\n"));
    }
}

void answer_stat(struct session *session, const struct request *request, const char *name,
                 struct span value)
{
    struct span key = span_of(name);
    char *out = output_reserve(&session->output, REPLY_STAT_OVERHEAD + key.len + value.len);
    if (out) {
        output_commit(&session->output, reply_stat(out, request, key, value));
    }
}

void answer_number(struct session *session, const struct request *request, const char *name,
                   uint64_t value)
{
    char digits[DECIMAL_MAX];
    answer_stat(session, request, name, (struct span){digits, put_decimal(digits, value) - digits});
}
