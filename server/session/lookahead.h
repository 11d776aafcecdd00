/*
 * A client that does not pipeline gives its session no batch to prefetch for. Many such clients
 * do: a transport shows each input here, loads the lot, and then serves them. Only a hint; for a
 * worker's thread, inside the cache's epoch.
 */
#pragma once

#include "server/session/session.h"

enum {
    LOOKAHEAD_INPUT_MAX = 384 /* anything longer is likely to be a batch by itself */
};

struct lookahead {
    unsigned count;
    uint64_t hashes[CACHE_PREFETCH_MAX];
};

/* Notes the key of the request that `input` starts with, if it has one. */
static inline void lookahead_add(struct lookahead *lookahead, const struct worker *worker,
                                 struct parser parser, struct span input)
{
    struct request request;
    if (input.len > 0 && input.len <= LOOKAHEAD_INPUT_MAX &&
        lookahead->count < CACHE_PREFETCH_MAX &&
        parser_next(&parser, input, PARSER_HOLD_MAX, &request) > 0 && request_has_key(&request)) {
        lookahead->hashes[lookahead->count++] =
            cache_hash(worker->context.thread, request.key, request.key_len);
    }
}

static inline void lookahead_load(const struct lookahead *lookahead, const struct worker *worker)
{
    cache_prefetch(worker->context.thread, lookahead->hashes, lookahead->count);
}
