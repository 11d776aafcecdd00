/* Answers text-protocol gets and sets without storing anything. One thread. */
#pragma once

#include "bench/load/buffer.h"

/* One connection's state. */
struct responder {
    struct buffer partial_line;
    size_t data_to_skip;
};

/* Appends the replies to `out`. Every get hits, with `value_size` bytes of no meaning.
 * Returns false if a line never ends. */
bool responder_feed(struct responder *responder, const char *bytes, size_t length,
                    size_t value_size, struct buffer *out);
