/*
 * Bytes waiting to be sent: a queue of chunks, each followed by at most one attached value,
 * which is not copied. Queued bytes never move, so the kernel may read them while more are added.
 * An empty queue holds no memory. Start one zeroed but for `limit` and `stash`; it belongs to one
 * thread.
 */
#pragma once

#include <sys/uio.h>

#include "core/item.h"
#include "proto/request.h"

struct chunk {
    struct chunk *next;
    struct span attached;
    struct blob *blob; /* holds `attached`, unless that is borrowed */
    uint32_t start;
    uint32_t end;
    uint32_t capacity;
    char bytes[];
};

/* Emptied chunks, kept for reuse: a turn needs more at once than malloc's thread cache holds. */
struct chunk_stash {
    struct chunk *top;
    unsigned count;
};

void chunk_stash_clear(struct chunk_stash *stash);

struct output {
    struct chunk_stash *stash; /* may be nullptr */
    struct chunk *head;
    struct chunk *tail;
    size_t len;
    size_t allocated; /* the chunks' size, blobs aside */
    size_t limit;     /* writers should pause at this length; nothing is refused */
    unsigned blobs;
    bool failed; /* bytes were lost for want of memory, so nothing more may be sent */
};

static inline bool output_is_full(const struct output *output)
{
    return output->len >= output->limit;
}

[[gnu::noinline]] char *output_grow(struct output *output, size_t room);

/* Gives `room` bytes to write to, or nullptr. Commit the end of what was written. */
static inline char *output_reserve(struct output *output, size_t room)
{
    struct chunk *tail = output->tail;
    bool fits = tail && tail->capacity - tail->end >= room && tail->attached.len == 0;
    return fits ? tail->bytes + tail->end : output_grow(output, room);
}

static inline void output_commit(struct output *output, const char *end)
{
    size_t len = end - (output->tail->bytes + output->tail->end);
    output->tail->end += len;
    output->len += len;
}

void output_append(struct output *output, const void *bytes, size_t len);
/* The same for bytes that may be split, so that no chunk is left part empty. */
void output_fill(struct output *output, struct span bytes);
/*
 * Retains `blob`, which holds `value`, until that is consumed. With no blob the value is borrowed:
 * it must last until output_copy_borrowed(), and the kernel must not be left reading it.
 */
void output_attach(struct output *output, struct span value, struct blob *blob);
void output_copy_borrowed(struct output *output);
/* Moves all of `from`, which has the same stash, to the end of `output`. */
void output_take(struct output *output, struct output *from);

/* The first contiguous piece of a queue that is not empty, and the blob it lies in, or nullptr. */
struct span output_front(const struct output *output, struct blob **blob);
/* Describes up to `max` pieces from the front; returns how many. */
size_t output_gather(const struct output *output, struct iovec *pieces, size_t max);
/* Copies up to `max` bytes from `offset` on; returns how many. */
size_t output_peek(const struct output *output, size_t offset, char *to, size_t max);
/* Moves `len` bytes from the front to `to`. */
void output_read(struct output *output, void *to, size_t len);
void output_consume(struct output *output, size_t len);
void output_clear(struct output *output);
