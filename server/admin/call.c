#include "server/admin/call.h"

#include "server/admin/answer.h"
#include "server/base/fault.h"

/* If `words` start with all of `name`, takes those off. An empty name matches only no words. */
static bool take_name(struct span *words, const char *name)
{
    struct span wanted = span_of(name);
    struct span rest = *words;
    do {
        struct span expected = words_next(&wanted);
        struct span word = words_next(&rest);
        if (word.len != expected.len || memcmp(word.bytes, expected.bytes, word.len) != 0) {
            return false;
        }
    } while (wanted.len > 0);
    *words = rest;
    return true;
}

const char *call_dispatch(const struct call_row *table, struct session *session,
                          const struct request *request)
{
    struct span words = request->words.len > 0 ? request->words : span_of("");
    const struct call_row *row = table;
    while (row->name && !take_name(&words, row->name)) {
        row++;
    }
    if (!row->name) {
        return "ERROR";
    }

    const struct server *server = session->worker->server;
    struct call call = {session, request, server->config, server->admin, .count = 0};
    for (unsigned i = 0; i < CALL_ARGUMENTS_MAX; i++) {
        call.arguments[i] = words_next(&words);
        call.count += call.arguments[i].len > 0;
    }
    return words_next(&words).len > 0 ? ANSWER_BAD_FORMAT : row->serve(&call);
}

struct request call_reply_address(const struct call *call)
{
    const struct request *request = call->request;
    bool binary = request->dialect == DIALECT_BINARY;
    return (struct request){
        .command = request->command,
        .dialect = request->dialect,
        .options = request->options,
        .opcode = binary ? request->opcode : 0,
        .opaque = binary ? request->opaque : 0,
    };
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

void *call_allocate(size_t size)
{
    void *memory = fallible_malloc(size);
    return memory ? memset(memory, 0, size) : NULL;
}
