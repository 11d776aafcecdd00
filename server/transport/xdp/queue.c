#include "server/transport/xdp/queue.h"

#include <errno.h>
#include <linux/bpf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <xdp/xsk.h>

#include "server/transport/xdp/rules.h"

enum {
    FRAME_SIZE = QUEUE_HEADROOM + QUEUE_PAYLOAD_MAX,
    SEND_FRAMES = 512,

    /*
     * The rings that we add to have this many slots for each frame, so adding cannot fail. One is
     * too few: the kernel may hand a frame back before it frees the slot that the frame came in.
     */
    SLOTS_PER_FRAME = 2,

    REFUSALS_MAX = 100,
    KERNEL_SEND_BATCH = 32, /* what one call sends in copy mode */
};

static_assert(XDP_PACKET_HEADROOM + RULES_FRAME_MAX <= FRAME_SIZE, "an admitted frame fits");

struct queue {
    int fd;
    unsigned capacity;
    struct queue_counters *counters;
    char *area; /* the frames, shared with the kernel; rings name them by offset */
    struct xsk_umem *umem;
    struct xsk_socket *socket;

    struct xsk_ring_prod to_fill;
    struct xsk_ring_cons received;
    struct xsk_ring_prod to_send;
    struct xsk_ring_cons sent;

    unsigned queued;   /* written to `to_send`, but not yet shown to the kernel */
    unsigned refusals; /* since the device last took all that it was offered */
    bool kernel_owed;  /* shown, but it has yet to be asked to send them */
    unsigned idle_count;
    uint32_t idle[SEND_FRAMES];
};

static size_t area_size(const struct queue *queue)
{
    return (size_t)(queue->capacity + SEND_FRAMES) * FRAME_SIZE;
}

static uint64_t frame_start(uint64_t offset)
{
    return offset - offset % FRAME_SIZE;
}

/* ---- Sending ---- */

static void reclaim_sent(struct queue *queue)
{
    uint32_t first = 0;
    uint32_t count = xsk_ring_cons__peek(&queue->sent, SEND_FRAMES, &first);
    for (uint32_t i = 0; i < count; i++) {
        queue->idle[queue->idle_count++] =
            frame_start(*xsk_ring_cons__comp_addr(&queue->sent, first + i));
    }
    xsk_ring_cons__release(&queue->sent, count);
}

/*
 * In copy mode the kernel drops a frame that a full device refuses, and stops there. For TCP that
 * would cost a timeout, so a copy of it goes to the back of the queue.
 */
static void send_last_again(struct queue *queue)
{
    uint32_t taken = __atomic_load_n(queue->to_send.consumer, __ATOMIC_RELAXED);
    struct xdp_desc dropped = *xsk_ring_prod__tx_desc(&queue->to_send, taken - 1);
    if (queue->idle_count == 0 || ++queue->refusals > REFUSALS_MAX) {
        counter_add(&queue->counters->dropped_unsendable, 1);
        return;
    }
    char *copy = queue->area + queue->idle[queue->idle_count - 1];
    queue_commit(queue,
                 (struct span){memcpy(copy, queue->area + dropped.addr, dropped.len), dropped.len});
    counter_add(&queue->counters->frames_sent, -1);
}

/* Returns 0 once the kernel has taken them all, or else an errno. */
static int ask_to_send(struct queue *queue)
{
    int error = EAGAIN;
    for (unsigned i = 0; error == EAGAIN && i < SEND_FRAMES / KERNEL_SEND_BATCH; i++) {
        bool sent = !xsk_ring_prod__needs_wakeup(&queue->to_send) ||
                    sendto(queue->fd, nullptr, 0, MSG_DONTWAIT, nullptr, 0) == 0;
        error = sent ? 0 : errno;
    }
    return error;
}

bool queue_flush(struct queue *queue)
{
    if (queue->queued > 0) {
        xsk_ring_prod__submit(&queue->to_send, queue->queued);
        queue->queued = 0;
        queue->kernel_owed = true;
    }
    if (queue->kernel_owed) {
        int error = ask_to_send(queue);
        queue->kernel_owed = error == EAGAIN || error == EBUSY || error == ENOBUFS;
        queue->refusals = error ? queue->refusals : 0;
        if (error == EBUSY) {
            send_last_again(queue);
        }
    }
    reclaim_sent(queue);
    return !queue->kernel_owed;
}

char *queue_reserve(struct queue *queue)
{
    if (queue->idle_count == 0) {
        queue->kernel_owed = true; /* the link may have been down when it was last asked */
        queue_flush(queue);
    }
    return queue->idle_count ? queue->area + queue->idle[queue->idle_count - 1] + QUEUE_HEADROOM
                             : nullptr;
}

void queue_commit(struct queue *queue, struct span frame)
{
    queue->idle_count--;
    uint32_t position = 0;
    queue->queued += xsk_ring_prod__reserve(&queue->to_send, 1, &position);
    *xsk_ring_prod__tx_desc(&queue->to_send, position) =
        (struct xdp_desc){.addr = frame.bytes - queue->area, .len = frame.len};
    counter_add(&queue->counters->frames_sent, 1);
}

/* ---- Receiving ---- */

bool queue_has_frames(struct queue *queue, unsigned looks)
{
    while (looks-- > 0) {
        if (xsk_cons_nb_avail(&queue->received, 1) > 0) {
            return true;
        }
    }
    return false;
}

unsigned queue_take(struct queue *queue, struct span frames[QUEUE_BATCH_MAX])
{
    uint32_t first = 0;
    uint32_t count = xsk_ring_cons__peek(&queue->received, QUEUE_BATCH_MAX, &first);
    uint32_t first_refill = 0;
    xsk_ring_prod__reserve(&queue->to_fill, count, &first_refill);

    for (uint32_t i = 0; i < count; i++) {
        const struct xdp_desc *frame = xsk_ring_cons__rx_desc(&queue->received, first + i);
        frames[i] = (struct span){queue->area + frame->addr, frame->len};
        __builtin_prefetch(frames[i].bytes);
        __builtin_prefetch(frames[i].bytes + frames[i].len - 1);
        *xsk_ring_prod__fill_addr(&queue->to_fill, first_refill + i) = frame_start(frame->addr);
    }
    xsk_ring_cons__release(&queue->received, count);
    counter_add(&queue->counters->frames_received, count);
    return count;
}

/* Only now may the kernel write to the frames that were taken. */
void queue_give_back(struct queue *queue, unsigned count)
{
    xsk_ring_prod__submit(&queue->to_fill, count);
    if (xsk_ring_prod__needs_wakeup(&queue->to_fill)) {
        recv(queue->fd, nullptr, 0, MSG_DONTWAIT); /* the driver had run out of frames */
    }
}

/* ---- Opening ---- */

void queue_close(struct queue *queue)
{
    xsk_socket__delete(queue->socket);
    xsk_umem__delete(queue->umem);
    if (queue->area != MAP_FAILED) {
        munmap(queue->area, area_size(queue));
    }
    free(queue);
}

/* Returns 0, or a negated errno. */
static int create_socket(struct queue *queue, const char *interface, unsigned index)
{
    /* Shared, so that the process that -d forks sees the same pages as the kernel. */
    queue->area =
        mmap(nullptr, area_size(queue), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (queue->area == MAP_FAILED) {
        return -errno;
    }
    const struct xsk_umem_config frames = {
        .fill_size = SLOTS_PER_FRAME * queue->capacity,
        .comp_size = SEND_FRAMES,
        .frame_size = FRAME_SIZE,
    };
    int error = xsk_umem__create(&queue->umem, queue->area, area_size(queue), &queue->to_fill,
                                 &queue->sent, &frames);
    if (error) {
        return error;
    }
    /* With no mode among the flags, the kernel takes zero-copy where the driver has it. */
    const struct xsk_socket_config rings = {
        .rx_size = queue->capacity,
        .tx_size = SLOTS_PER_FRAME * SEND_FRAMES,
        .libxdp_flags = XSK_LIBXDP_FLAGS__INHIBIT_PROG_LOAD,
        .bind_flags = XDP_USE_NEED_WAKEUP,
    };
    return xsk_socket__create(&queue->socket, interface, index, queue->umem, &queue->received,
                              &queue->to_send, &rings);
}

static void hand_out_frames(struct queue *queue)
{
    uint32_t first = 0;
    xsk_ring_prod__reserve(&queue->to_fill, queue->capacity, &first);
    for (uint32_t i = 0; i < queue->capacity; i++) {
        *xsk_ring_prod__fill_addr(&queue->to_fill, first + i) = i * FRAME_SIZE;
    }
    xsk_ring_prod__submit(&queue->to_fill, queue->capacity);
    for (uint32_t i = 0; i < SEND_FRAMES; i++) {
        queue->idle[queue->idle_count++] = (queue->capacity + i) * FRAME_SIZE;
    }
}

struct queue *queue_open(const char *interface, unsigned index, unsigned capacity,
                         struct queue_counters *counters)
{
    struct queue *queue = calloc(1, sizeof *queue);
    if (!queue) {
        return nullptr;
    }
    queue->capacity = capacity;
    int error = create_socket(queue, interface, index);
    if (error) {
        queue_close(queue);
        errno = -error;
        return nullptr;
    }
    hand_out_frames(queue);
    queue->fd = xsk_socket__fd(queue->socket);
    queue->counters = counters;
    return queue;
}

int queue_socket(const struct queue *queue)
{
    return queue->fd;
}

struct queue_status queue_status(const struct queue *queue)
{
    struct xdp_options options = {};
    struct xdp_statistics lost = {};
    getsockopt(queue->fd, SOL_XDP, XDP_OPTIONS, &options, &(socklen_t){sizeof options});
    getsockopt(queue->fd, SOL_XDP, XDP_STATISTICS, &lost, &(socklen_t){sizeof lost});
    return (struct queue_status){options.flags & XDP_OPTIONS_ZEROCOPY,
                                 lost.rx_dropped + lost.rx_ring_full};
}
