/*
 * The io_uring backend: one ring with its receive buffers. It takes operations of any kind, and
 * tells each one's completion of the result. It belongs to the thread that created it.
 */
#pragma once

#include <liburing.h>

#include "server/base/list.h"
#include "server/loop/backend.h"

enum {
    RING_BUFFER_SIZE = 8 * 1024,
    RING_BUFFER_GROUP = 0,
    RING_BUFFERS_FOR_FEW = 32, /* a few clients that send a lot are served no faster with more */
};

/* Embed one in whatever an operation is for. It must last until the operation's last result. */
struct completion {
    void (*done)(struct completion *completion, const struct io_uring_cqe *cqe);
};

/* For an operation that posts no result if it succeeds. `done` then gets nullptr. */
struct quiet_completion {
    struct completion completion;
    struct list in_ring;
};

struct ring {
    struct backend backend;
    struct io_uring uring;
    const struct config *config;
    struct ring_counters *counters;
    unsigned enter_flags;
    unsigned expected;   /* under --min-wait, the next wait lingers for this many results */
    struct list quiet;   /* completions that have not been told how they went */
    unsigned file_slots; /* a descriptor below this can be registered, under its own number */
    bool has_napi;       /* the kernel can poll a NIC's queue for us */
    bool polls_napi;     /* and some socket has such a queue, so the kernel does the spinning */

    /* Buffers are brought into use as they prove needed, so a calm server touches few. */
    struct io_uring_buf_ring *free_buffers;
    char *buffers;
    unsigned buffer_count;
    unsigned buffers_provided; /* the rest have yet to be used */
    unsigned buffer_max;
    unsigned buffer_slots; /* a power of two; the most that the first -m could afford */
};

static inline struct ring *ring_of(struct backend *backend)
{
    return container_of(backend, struct ring, backend);
}

/* Never fails: a full queue is submitted first. Prepare it, and then give it its completion. */
struct io_uring_sqe *ring_next_sqe(struct ring *ring);

static inline void ring_complete_with(struct io_uring_sqe *sqe, struct completion *completion)
{
    io_uring_sqe_set_data(sqe, completion);
}

/*
 * For an operation that ends as it is submitted, and not under --sqpoll. Its success ends no wait,
 * and is told before any other result of the next turn.
 */
void ring_complete_quietly(struct ring *ring, struct io_uring_sqe *sqe,
                           struct quiet_completion *completion);

/* Lets operations name the descriptor with IOSQE_FIXED_FILE. Undo it before closing. */
bool ring_register_file(struct ring *ring, int fd);
void ring_unregister_file(struct ring *ring, int fd);

/* The operation still gets its last result. */
void ring_cancel(struct ring *ring, struct completion *completion);

static inline char *ring_buffer(const struct ring *ring, unsigned id)
{
    return ring->buffers + (size_t)id * RING_BUFFER_SIZE;
}

static inline bool ring_owns_buffer(const struct ring *ring, const char *bytes, unsigned *id)
{
    size_t index = ((uintptr_t)bytes - (uintptr_t)ring->buffers) / RING_BUFFER_SIZE;
    *id = index;
    return index < ring->buffer_slots;
}

/* Gives a buffer back to the kernel, which uses them in the order that it gets them. */
void ring_provide_buffer(struct ring *ring, unsigned id);
/* Brings buffers into use until there are `count`, or as many as may be. */
void ring_grow_buffers(struct ring *ring, unsigned count);
/* For when every completion has been handled. Frees buffers if -m has fallen, or tries later. */
void ring_fit_buffers(struct ring *ring, size_t memory_limit);
