#include "proto/request.h"

#include <string.h>

void request_check_trailer(struct request *request, const char *trailer)
{
    if (request->command == COMMAND_STORE && request_trailer_len(request) > 0 &&
        memcmp(trailer, "\r\n", 2) != 0) {
        request_answer(request, OUTCOME_BAD_CHUNK);
    }
}

size_t request_copy_size(const struct request *request)
{
    return request->key_len + request->words.len + (request->value ? request->value_len : 0);
}

static const char *keep(char **room, const char *bytes, size_t len)
{
    char *kept = *room;
    if (len > 0) {
        memcpy(kept, bytes, len);
        *room += len;
    }
    return kept;
}

void request_copy(struct request *copy, char *room, const struct request *request)
{
    memcpy(copy, request, offsetof(struct request, decoded_key));
    copy->key = keep(&room, request->key, request->key_len);
    copy->words.bytes = keep(&room, request->words.bytes, request->words.len);
    if (request->value) {
        copy->value = keep(&room, request->value, request->value_len);
    }
}

struct request request_for_reply(const struct request *request)
{
    bool binary = request->dialect == DIALECT_BINARY;
    return (struct request){
        .command = request->command,
        .dialect = request->dialect,
        .modifiers = request->modifiers,
        .opcode = binary ? request->opcode : 0,
        .opaque = binary ? request->opaque : 0,
    };
}
