/* Bytes to requests, in any dialect. */
#pragma once

#include "proto/request.h"

enum framing {
    FRAMING_AUTO, /* the first byte decides */
    FRAMING_TEXT, /* classic and meta commands */
    FRAMING_BINARY,
};

/* A plain value: restoring a copy rewinds the parser. Start it zeroed but for `framing`. */
struct parser {
    uint8_t framing;        /* enum framing */
    uint8_t line_refusal;   /* enum outcome: if not OUTCOME_OK, the rest of a get line is dropped */
    uint32_t get_modifiers; /* not 0 between the keys of a get line */
    int64_t get_exptime;
};

enum {
    /* A get line up to this long is checked whole before its first key is served. */
    PARSER_HOLD_MAX = 64 * 1024,
    /* Any other line must end within this many bytes. */
    PARSER_LINE_MAX = 2048,
    /* The parser never waits for a value of this size or more; see REQUEST_VALUE_PENDING. */
    PARSER_STREAMED_VALUE_MIN = 16 * 1024,
};

/*
 * Parses one request from the front of `input`, which must not be empty, and returns the bytes
 * used, or 0 if it needs more of them. Bad input is a request too: COMMAND_REPLY or COMMAND_ABORT.
 * A caller short of memory passes a `hold_max` below PARSER_HOLD_MAX, down to PARSER_LINE_MAX, and
 * get lines and values are then streamed from that size.
 */
size_t parser_next(struct parser *parser, struct span input, size_t hold_max,
                   struct request *request);

/* Between the keys of a get line: drops the others, and answers `outcome` at the line's end. */
static inline void parser_refuse_line(struct parser *parser, enum outcome outcome)
{
    parser->line_refusal = outcome;
}
