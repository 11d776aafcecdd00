/* The requests in flight on one connection, and the judging of their replies. It does no I/O.
 * A conversation belongs to one thread. */
#pragma once

#include "bench/load/options.h"
#include "bench/load/tally.h"

struct conversation {
    const struct options *options;
    struct tally *tally;
    struct buffer output;
    /* A ring of the commands that await their answers. */
    struct command *commands;
    unsigned capacity, oldest, count;
    unsigned requests;
    bool awaits_end; /* every key of a text get has hit, and its END is still to come */
    uint64_t get_started;
};

/* `capacity` is the most commands that will be in flight. */
struct conversation conversation_make(const struct options *options, struct tally *tally,
                                      unsigned capacity);
void conversation_free(struct conversation *conversation);

/* Encodes a command into `output` and remembers it. */
void conversation_ask(struct conversation *conversation, const struct command *command);

/* Judges the whole answers in `bytes` and returns their length. Look-aside may add to `output`.
 * A reply that makes no sense ends the program, since no later one could be matched. */
size_t conversation_hear(struct conversation *conversation, const char *bytes, size_t length,
                         uint64_t now);

/* Counts the requests in flight as lost. */
void conversation_abandon(struct conversation *conversation);
