/*
 * One worker's reads of the flash tier's files, on their way to the kernel and back: through
 * io_uring, or libaio where that is refused. No call waits for the disk. For the worker's thread.
 */
#pragma once

#include <libaio.h>

#include "core/flash.h"
#include "server/base/list.h"

enum {
    READS_AT_ONCE = 256
};

/* It belongs to the queue from add() until it has ended. */
struct disk_read {
    const struct flash_read *what;
    char *target;
    /* `result` is a length or a negative errno. */
    void (*ended)(struct disk_read *read, long result);

    struct list in_queue; /* these two are libaio's */
    struct iocb control;
};

struct read_queue {
    const struct read_queue_type *type;
    int fd; /* readable when there is something to reap */
};

struct read_queue_type {
    /* On failure returns nullptr, with errno set. */
    struct read_queue *(*create)(const struct flash *flash, unsigned file_count);
    /* Once every read has ended. */
    void (*destroy)(struct read_queue *queue);
    /* At most READS_AT_ONCE from one submit() to the next. */
    void (*add)(struct read_queue *queue, struct disk_read *read);
    void (*submit)(struct read_queue *queue);
    void (*reap)(struct read_queue *queue);
};

extern const struct read_queue_type ring_read_queue;
extern const struct read_queue_type aio_read_queue;
