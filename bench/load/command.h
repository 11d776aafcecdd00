/* One operation on one key, from the moment it is chosen until its reply is judged. */
#pragma once

#include <stdint.h>

enum operation {
    OP_GET,
    OP_GETS,
    OP_SET,
    OP_ADD,
    OP_APPEND,
    OP_INCR,
    OP_DELETE,
    OP_TOUCH,
    OPERATION_COUNT,
};

extern const char *const operation_names[OPERATION_COUNT];

struct records;

struct command {
    const struct records *records; /* what its values are; nullptr for random bytes */
    uint64_t started;              /* when it was sent, or in an open loop when it was due */
    uint32_t key;                  /* the number that the key's text and value derive from */
    uint32_t value_size;
    uint32_t ttl;
    uint32_t version; /* see versions.h; 0 if they are not kept */
    uint8_t key_size;
    uint8_t operation;
    bool counter : 1;    /* the key holds a number, for incr */
    bool first : 1;      /* it opens a request; a multi-key get is one request */
    bool last : 1;       /* it closes a request */
    bool first_time : 1; /* a trace names this key for the first time */
    bool supersedes : 1; /* no earlier write of its key was in flight when it was sent */
    bool overtook : 1;   /* a get that was sent before the set that fills its key */
};

static inline bool command_reads(const struct command *command)
{
    return command->operation == OP_GET || command->operation == OP_GETS;
}

static inline bool command_stores(const struct command *command)
{
    return command->operation == OP_SET || command->operation == OP_ADD ||
           command->operation == OP_APPEND;
}
