/* What each dialect offers to parser.c and reply.c. Private to proto/. */
#pragma once

#include "proto/parser.h"

enum {
    BINARY_REQUEST_MAGIC = 0x80
};

/* These return the length of the request up to its value, or 0 if that is incomplete. */
size_t text_parse(struct parser *parser, struct span input, size_t hold_max,
                  struct request *request);
size_t text_parse_keys(struct parser *parser, struct span input, struct request *request);
size_t binary_parse(struct span input, struct request *request);

/* Reads the words after the name of a meta command, whose `command` is already set. */
void meta_parse(struct span words, struct request *request);

/* Reads the length of a value, and marks the value as pending. */
bool text_expect_value(struct span word, struct request *request);

char *text_reply_head(char *out, const struct request *request, const struct result *result);
char *meta_reply_head(char *out, const struct request *request, const struct result *result);
char *binary_reply_head(char *out, const struct request *request, const struct result *result);
char *binary_reply_stat(char *out, const struct request *request, struct span name,
                        size_t value_len);

/* How the dialects spell an outcome where the command makes no difference. */
struct outcome_spelling {
    const char *line;
    uint16_t binary_status;
    const char *binary_body;
};

extern const struct outcome_spelling outcome_spellings[OUTCOME_COUNT];

char *put_outcome_line(char *out, enum outcome outcome);
