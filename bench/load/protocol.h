/* The client's side of memcached's three dialects. Stateless, so any thread. */
#pragma once

#include "bench/load/buffer.h"
#include "bench/load/command.h"

#include <sys/types.h>

enum answer_kind {
    ANSWER_VALUE,
    ANSWER_END,      /* closes a text get */
    ANSWER_DONE,     /* stored, deleted, touched or incremented */
    ANSWER_MISS,     /* no such key, or an add or append that did not apply */
    ANSWER_FAILED,   /* the server could not do it: out of memory, too large */
    ANSWER_REJECTED, /* the server does not understand or allow the command */
};

struct answer {
    enum answer_kind kind;
    const char *key; /* only in the text dialect, where misses are silent */
    size_t key_length;
    const char *value; /* for the last two kinds, the server's message */
    size_t value_length;
    uint32_t flags; /* of a value */
};

enum {
    PARSE_INCOMPLETE = 0,
    PARSE_MALFORMED = -1,
};

struct protocol {
    void (*encode)(struct buffer *out, const struct command *command);
    /* Returns the length of the answer at the start of `bytes`, or one of the above. */
    ssize_t (*parse)(const char *bytes, size_t length, struct answer *answer);
};

extern const struct protocol text_protocol, meta_protocol, binary_protocol;
