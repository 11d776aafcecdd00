/*
 * One io_uring instance with its receive buffers: set-up, restrictions, submission and waiting.
 * It belongs to the thread that opened it.
 */
#pragma once

#include <liburing.h>

#include "server/config/config.h"
#include "server/worker/counters.h"

enum {
    RING_BUFFER_SIZE = 8 * 1024,
    RING_BUFFER_GROUP = 0,
};

struct ring {
    struct io_uring uring;
    const struct config *config;
    struct counters *counters;
    unsigned enter_flags;
    bool has_napi;   /* the kernel can poll a NIC's queue for us */
    bool polls_napi; /* and some socket has such a queue, so the kernel does the spinning */

    /* Buffers are brought into use as they prove needed, so a calm server touches few. */
    struct io_uring_buf_ring *free_buffers;
    char *buffers;
    unsigned buffer_count;
    unsigned buffer_max;
    unsigned buffer_slots; /* a power of two; the most that the first -m could afford */
};

/* Returns NULL, or else the step that failed, with errno set and nothing left open. */
const char *ring_open(struct ring *ring, const struct config *config, struct counters *counters);
void ring_close(struct ring *ring);

/* Never fails: a full queue is submitted first. */
struct io_uring_sqe *ring_next_sqe(struct ring *ring);

/* Submits, and waits for a completion. Under --min-wait, it waits a little for `batch` of them. */
void ring_wait(struct ring *ring, int timeout_us, unsigned batch);

static inline char *ring_buffer(const struct ring *ring, unsigned id)
{
    return ring->buffers + (size_t)id * RING_BUFFER_SIZE;
}

static inline void ring_provide_buffer(struct ring *ring, unsigned id)
{
    io_uring_buf_ring_add(ring->free_buffers, ring_buffer(ring, id), RING_BUFFER_SIZE, id,
                          io_uring_buf_ring_mask(ring->buffer_slots), 0);
    io_uring_buf_ring_advance(ring->free_buffers, 1);
}

/* Brings buffers into use until there are `count`, or as many as may be. */
void ring_grow_buffers(struct ring *ring, unsigned count);
/* For when every completion has been handled. Frees buffers if -m has fallen, or tries later. */
void ring_fit_buffers(struct ring *ring, size_t memory_limit);
