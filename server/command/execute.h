/* What requests do to the cache, whatever dialect they came in. Call these inside its epoch. */
#pragma once

#include "proto/put.h"
#include "proto/request.h"
#include "server/command/context.h"

/* What came of fetching a value from disk. */
struct fetched {
    uint64_t place;
    const char *bytes; /* nullptr if it is lost */
};

/* A request on one key, and its result. Fill in the first six members. */
struct operation {
    const struct request *request;
    struct key key;
    /* Holds the value to store, if it came in pieces. A store with no value at all is refused. */
    struct blob *upload;
    const struct fetched *fetched; /* for a write that has asked for it; else nullptr */
    bool counted; /* an earlier attempt counted the access, and noted its history in `result` */
    bool overdue; /* it may wait no longer for memory */

    struct result result;  /* its value lasts until the thread's next lookup */
    struct blob *blob;     /* holds `result.value`, if that is large */
    struct blob *extended; /* what an append adds to; retain it, and making room will spare it */
    /*
     * If not 0, the value that it needs is on disk there, and has `result.value_len` bytes. A get
     * is done but for that. A write has changed nothing, and must be executed again.
     */
    uint64_t place;
    bool is_decoded; /* so `result.value` does not outlast that lookup, even if views do */
    char digits[DECIMAL_MAX];

    /* For watchers: the item that a write found. Its class is 0 if there was none. */
    uint8_t found_class;
    uint32_t found_len;
};

/* False if nothing was changed, and the operation must be tried again on its key's owner. */
bool execute(struct context *context, struct operation *operation);
enum outcome execute_flush(struct context *context, const struct request *request);

/* Whether an item with this request's key and these contents is within -I. */
bool item_fits(const struct context *context, const struct request *request, size_t value_len,
               uint32_t client_flags);
