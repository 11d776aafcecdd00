/* A ring of its own, since only a whole ring can be restricted to reading certain files. */
#include <errno.h>
#include <liburing.h>

#include "server/disk/queue.h"

struct ring_queue {
    struct read_queue queue;
    struct io_uring uring;
};

static struct io_uring *uring_of(struct read_queue *queue)
{
    return &container_of(queue, struct ring_queue, queue)->uring;
}

static int restrict_to_files(struct io_uring *uring, const struct flash *flash, unsigned file_count)
{
    const struct io_uring_restriction allowed[] = {
        {.opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_READ},
        {.opcode = IORING_RESTRICTION_SQE_FLAGS_REQUIRED, .sqe_flags = IOSQE_FIXED_FILE},
    };
    int descriptors[FLASH_FILES_MAX];
    for (unsigned i = 0; i < file_count; i++) {
        descriptors[i] = flash_descriptor(flash, i);
    }
    int error = io_uring_register_files(uring, descriptors, file_count);
    if (error == 0) {
        error = io_uring_register(uring->ring_fd, IORING_REGISTER_RESTRICTIONS, allowed,
                                  sizeof allowed / sizeof *allowed);
    }
    return error ? error
                 : io_uring_register(uring->ring_fd, IORING_REGISTER_ENABLE_RINGS, nullptr, 0);
}

static void destroy(struct read_queue *queue)
{
    io_uring_queue_exit(uring_of(queue));
    free(container_of(queue, struct ring_queue, queue));
}

static struct read_queue *create(const struct flash *flash, unsigned file_count)
{
    struct ring_queue *ring = malloc(sizeof *ring);
    if (!ring) {
        return nullptr;
    }
    int error = io_uring_queue_init(READS_AT_ONCE, &ring->uring,
                                    IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_COOP_TASKRUN |
                                        IORING_SETUP_SUBMIT_ALL | IORING_SETUP_R_DISABLED);
    if (error) {
        free(ring);
    } else {
        ring->queue = (struct read_queue){&ring_read_queue, ring->uring.ring_fd};
        error = restrict_to_files(&ring->uring, flash, file_count);
        if (error == 0) {
            return &ring->queue;
        }
        destroy(&ring->queue);
    }
    errno = -error;
    return nullptr;
}

static void add(struct read_queue *queue, struct disk_read *read)
{
    struct io_uring_sqe *sqe = io_uring_get_sqe(uring_of(queue));
    if (!sqe) {
        read->ended(read, -EAGAIN); /* the kernel lacked memory for the last submission */
        return;
    }
    io_uring_prep_read(sqe, (int)read->what->file, read->target, read->what->len,
                       read->what->offset);
    sqe->flags = IOSQE_FIXED_FILE;
    io_uring_sqe_set_data(sqe, read);
}

static void submit(struct read_queue *queue)
{
    if (io_uring_sq_ready(uring_of(queue)) > 0) {
        io_uring_submit(uring_of(queue));
    }
}

static void reap(struct read_queue *queue)
{
    struct io_uring *uring = uring_of(queue);
    for (struct io_uring_cqe *cqe; io_uring_peek_cqe(uring, &cqe) == 0;) {
        struct disk_read *read = io_uring_cqe_get_data(cqe);
        long result = cqe->res;
        io_uring_cqe_seen(uring, cqe);
        read->ended(read, result);
    }
}

const struct read_queue_type ring_read_queue = {create, destroy, add, submit, reap};
