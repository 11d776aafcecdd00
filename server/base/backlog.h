/*
 * Input that has arrived but cannot be served yet: the start of a request, or whatever follows one
 * that must wait. An empty backlog holds no memory. Start one zeroed; it belongs to one thread.
 */
#pragma once

#include "proto/request.h"

struct backlog {
    char *bytes;
    uint32_t start;
    uint32_t end;
    uint32_t capacity;
};

static inline size_t backlog_len(const struct backlog *backlog)
{
    return backlog->end - backlog->start;
}

static inline struct span backlog_span(const struct backlog *backlog)
{
    return (struct span){backlog->bytes ? backlog->bytes + backlog->start : "",
                         backlog_len(backlog)};
}

/* False if there is no memory. */
bool backlog_append(struct backlog *backlog, struct span input);
/* Drops all but the last `len` bytes. */
void backlog_keep_last(struct backlog *backlog, size_t len);
