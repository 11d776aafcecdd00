/* One use of an operator's command, and the tables that name them. For the session's own worker. */
#pragma once

#include "proto/words.h"
#include "server/command/session.h"

enum {
    CALL_ARGUMENTS_MAX = 16
};

/* It points into the input, so a task must copy what it needs. */
struct call {
    struct session *session;
    const struct request *request;
    const struct config *config;
    struct admin *admin;
    /* The words after the command's name; those past `count` are empty. */
    struct span arguments[CALL_ARGUMENTS_MAX];
    unsigned count;
};

/* Returns the line to answer, or NULL if it has answered or started a task. */
typedef const char *call_handler(const struct call *call);

struct call_row {
    const char *name; /* its words; NULL ends a table */
    call_handler *serve;
};

/* Serves the request with the first row that its words start with; "ERROR" if there is none. */
const char *call_dispatch(const struct call_row *table, struct session *session,
                          const struct request *request);

/* These are false for an argument that is missing. */
static inline bool call_u32(const struct call *call, unsigned index, uint32_t *number)
{
    return index < call->count && word_to_u32(call->arguments[index], number);
}

static inline bool call_i32(const struct call *call, unsigned index, int64_t *number)
{
    return index < call->count && word_to_i32(call->arguments[index], number);
}

/* As much of the request as a reply needs, and nothing that points into the input. */
struct request call_reply_address(const struct call *call);

struct key_prefix {
    char bytes[PROTO_KEY_MAX + 2]; /* base64 decodes three bytes at a time */
    uint32_t len;
};

/* Reads `<prefix> [b]`, where `b` means base64, from the arguments in [index, end). */
bool call_prefix(const struct call *call, unsigned index, unsigned end, struct key_prefix *prefix);

/* Zeroed memory for a command's state, or NULL. */
void *call_allocate(size_t size);
