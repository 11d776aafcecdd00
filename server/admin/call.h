/* One use of an operator's command, and the tables that name them. For the session's own worker. */
#pragma once

#include "proto/words.h"
#include "server/session/session.h"

enum {
    CALL_ARGUMENTS_MAX = 16
};

/* It points into the input, so a pending call must copy what it needs. */
struct call {
    struct session *session;
    const struct request *request;
    const struct config *config;
    struct admin *admin;
    void *state; /* its subject's */
    /* The words after the command's name; those past `count` are empty. */
    struct span arguments[CALL_ARGUMENTS_MAX];
    unsigned count;
};

/* How a call ends: with a line in the text dialect, and with a status in the binary one. */
struct verdict {
    const char *line; /* nullptr if it has answered, or is pending */
    enum outcome outcome;
};

static inline struct verdict accepted(const char *line)
{
    return (struct verdict){line, OUTCOME_OK};
}

/* memcached's status for a `stats` command that it does not take. */
static inline struct verdict refused(const char *line)
{
    return (struct verdict){line, OUTCOME_NOT_FOUND};
}

static inline struct verdict accepted_if(bool condition, const char *refusal)
{
    return condition ? accepted("OK") : refused(refusal);
}

#define BAD_FORMAT_LINE "CLIENT_ERROR bad command line format"
#define ANSWERED accepted(nullptr)
#define BAD_FORMAT refused(BAD_FORMAT_LINE)
#define NEEDS_STREAM refused("CLIENT_ERROR this command needs a stream connection")
#define NO_MEMORY ((struct verdict){"SERVER_ERROR out of memory", OUTCOME_NO_MEMORY})

struct call_row {
    const char *name; /* its words; nullptr ends a table */
    struct verdict (*serve)(const struct call *call);
};

/* These are false for an argument that is missing. */
static inline bool call_u32(const struct call *call, unsigned index, uint32_t *number)
{
    return index < call->count && word_to_u32(call->arguments[index], number);
}

static inline bool call_i32(const struct call *call, unsigned index, int64_t *number)
{
    return index < call->count && word_to_i32(call->arguments[index], number);
}

bool call_ratio(const struct call *call, unsigned index, double *ratio);

struct key_prefix {
    char bytes[PROTO_KEY_MAX + 2]; /* base64 decodes three bytes at a time */
    uint32_t len;
};

/* Reads `<prefix> [b]`, where `b` means base64, from the arguments in [index, end). */
bool call_prefix(const struct call *call, unsigned index, unsigned end, struct key_prefix *prefix);

/* ---- Answering ---- */

static inline struct span span_of(const char *text)
{
    return (struct span){text, strlen(text)};
}

/* Adds CRLF. */
void answer_line(struct session *session, const char *line);
/* A line of one word and one number. */
void answer_count(struct session *session, const char *word, uint64_t number);

void answer_stat(struct session *session, const struct request *request, const char *name,
                 struct span value);
void answer_number(struct session *session, const struct request *request, const char *name,
                   uint64_t value);
