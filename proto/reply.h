/*
 * Results to bytes. A reply is a head, the result's value if it has one, and a tail; the caller
 * moves the value, so that a large one need not be copied. Each call returns the end of what it
 * wrote, which may be nothing.
 */
#pragma once

#include "proto/request.h"

enum {
    REPLY_HEAD_MAX = 640, /* the longest is an mg with every flag and a base64 key */
    REPLY_TAIL_MAX = 8,
};

char *reply_head(char *out, const struct request *request, const struct result *result);
char *reply_tail(char *out, const struct request *request, const struct result *result);

enum {
    REPLY_BINARY_HEADER_LEN = 24
};

/* As much of the request that a binary reply answers as another answer to it needs. */
struct request reply_binary_origin(const char header[REPLY_BINARY_HEADER_LEN]);

/*
 * One statistic, in at most REPLY_STAT_OVERHEAD bytes more than its name and value. The list ends
 * with the reply to a COMMAND_STATS whose outcome is OUTCOME_OK.
 */
enum {
    REPLY_STAT_OVERHEAD = 24
};
char *reply_stat(char *out, const struct request *request, struct span name, struct span value);
