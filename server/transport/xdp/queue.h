/*
 * An AF_XDP socket on one queue of an interface. The main thread opens and closes it; in between,
 * only one worker uses it.
 */
#pragma once

#include "core/counter.h"
#include "proto/request.h"

enum {
    QUEUE_BATCH_MAX = 64,
    QUEUE_HEADROOM = 128,
    QUEUE_PAYLOAD_MAX = 2048 - QUEUE_HEADROOM,
};

/* For all of a worker's queues. The names are those of `stats`, after `xdp_`. */
struct queue_counters {
    counter frames_received;
    counter frames_sent;
    counter dropped_malformed;
    counter dropped_checksum;
    counter dropped_unsendable;
};

/* `capacity` is a power of two: the frames that may wait. On failure errno has the cause. */
struct queue *queue_open(const char *interface, unsigned index, unsigned capacity,
                         struct queue_counters *counters);
void queue_close(struct queue *queue);
int queue_socket(const struct queue *queue);

/* Looks up to this many times, with no system call. */
bool queue_has_frames(struct queue *queue, unsigned looks);
/* Returns how many frames have arrived. They last until they are given back, all at once. */
unsigned queue_take(struct queue *queue, struct span frames[QUEUE_BATCH_MAX]);
void queue_give_back(struct queue *queue, unsigned count);

/* Room for a payload with QUEUE_HEADROOM bytes before it, or nullptr until more frames are sent. */
char *queue_reserve(struct queue *queue);
/* Queues a frame that lies in that room. */
void queue_commit(struct queue *queue, struct span frame);
/* Hands the queued frames to the kernel. False if it must be asked again. */
bool queue_flush(struct queue *queue);

struct queue_status {
    bool zero_copy;
    uint64_t dropped; /* by the kernel, because the worker fell behind */
};

/* Any thread. */
struct queue_status queue_status(const struct queue *queue);
