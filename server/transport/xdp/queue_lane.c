#include "server/transport/xdp/queue_lane.h"

#include <errno.h>
#include <linux/bpf.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <xdp/xsk.h>

#include "proto/udp.h"

enum {
    FRAME_SIZE = 2048,
    RECEIVE_FRAMES = 1024,
    SEND_FRAMES = 512,
    AREA_SIZE = (RECEIVE_FRAMES + SEND_FRAMES) * FRAME_SIZE,

    /*
     * The rings that we add to have this many slots for each frame, so adding cannot fail. One is
     * too few: the kernel may hand a frame back before it frees the slot that the frame came in.
     */
    SLOTS_PER_FRAME = 2,

    DATAGRAM_OFFSET = 64,   /* in a frame to send; its headers end there */
    KERNEL_SEND_BATCH = 32, /* what one call sends in copy mode */
};

_Static_assert(XDP_PACKET_HEADROOM + RULES_FRAME_MAX <= FRAME_SIZE, "an admitted frame fits");
_Static_assert((int)FRAME_HEADERS_MAX <= DATAGRAM_OFFSET, "the headers fit");

struct queue_lane {
    struct lane lane;
    char *area; /* the frames, shared with the kernel; rings name them by offset */
    struct xsk_umem *umem;
    struct xsk_socket *socket;

    struct xsk_ring_prod to_fill;
    struct xsk_ring_cons received;
    struct xsk_ring_prod to_send;
    struct xsk_ring_cons sent;

    unsigned queued;  /* written to `to_send`, but not yet shown to the kernel */
    bool kernel_owed; /* shown, but it has yet to be asked to send them */
    unsigned idle_count;
    uint32_t idle[SEND_FRAMES];
};

static struct queue_lane *queue_lane_of(struct lane *lane)
{
    return container_of(lane, struct queue_lane, lane);
}

static uint64_t frame_start(uint64_t offset)
{
    return offset - offset % FRAME_SIZE;
}

/* ---- Sending ---- */

static void reclaim_sent(struct queue_lane *self)
{
    uint32_t first = 0;
    uint32_t count = xsk_ring_cons__peek(&self->sent, SEND_FRAMES, &first);
    for (uint32_t i = 0; i < count; i++) {
        self->idle[self->idle_count++] =
            frame_start(*xsk_ring_cons__comp_addr(&self->sent, first + i));
    }
    xsk_ring_cons__release(&self->sent, count);
}

/* False if the kernel stopped early, and should be asked again. */
static bool ask_to_send(struct queue_lane *self)
{
    if (!xsk_ring_prod__needs_wakeup(&self->to_send) ||
        sendto(self->lane.source.fd, NULL, 0, MSG_DONTWAIT, NULL, 0) == 0) {
        return true;
    }
    if (errno == EBUSY) {
        counter_add(&self->lane.service->counters.udp_dropped_unsendable, 1);
    }
    return errno != EAGAIN && errno != EBUSY && errno != ENOBUFS;
}

static bool flush(struct lane *lane)
{
    struct queue_lane *self = queue_lane_of(lane);
    if (self->queued > 0) {
        xsk_ring_prod__submit(&self->to_send, self->queued);
        self->queued = 0;
        self->kernel_owed = true;
    }
    for (unsigned i = 0; self->kernel_owed && i < SEND_FRAMES / KERNEL_SEND_BATCH; i++) {
        self->kernel_owed = !ask_to_send(self);
    }
    reclaim_sent(self);
    return !self->kernel_owed;
}

static char *reserve(struct lane *lane)
{
    struct queue_lane *self = queue_lane_of(lane);
    if (self->idle_count == 0) {
        self->kernel_owed = true; /* the link may have been down when it was last asked */
        flush(lane);
    }
    return self->idle_count ? self->area + self->idle[self->idle_count - 1] + DATAGRAM_OFFSET
                            : NULL;
}

static void commit(struct lane *lane, const union route *route, size_t len)
{
    struct queue_lane *self = queue_lane_of(lane);
    char *datagram = self->area + self->idle[--self->idle_count] + DATAGRAM_OFFSET;
    struct span frame = frame_wrap_reply(datagram, len, &route->frame);

    uint32_t position = 0;
    self->queued += xsk_ring_prod__reserve(&self->to_send, 1, &position);
    *xsk_ring_prod__tx_desc(&self->to_send, position) =
        (struct xdp_desc){.addr = frame.bytes - self->area, .len = frame.len};
    counter_add(&lane->service->counters.xdp_frames_sent, 1);
}

/* ---- Receiving ---- */

/* False if the frame is dropped. */
static bool unwrap(struct datagram_counters *counters, struct span frame, struct datagram *datagram)
{
    enum frame_verdict verdict = frame_parse(frame, &datagram->route.frame, &datagram->bytes);
    counter_add(&counters->xdp_frames_received, 1);
    if (verdict == FRAME_MALFORMED) {
        counter_add(&counters->xdp_dropped_malformed, 1);
    } else if (verdict == FRAME_BAD_CHECKSUM) {
        counter_add(&counters->xdp_dropped_checksum, 1);
    }
    return verdict == FRAME_VALID;
}

static uint32_t take_frames(struct queue_lane *self, struct span frames[DATAGRAMS_MAX])
{
    uint32_t first = 0;
    uint32_t count = xsk_ring_cons__peek(&self->received, DATAGRAMS_MAX, &first);
    uint32_t first_refill = 0;
    xsk_ring_prod__reserve(&self->to_fill, count, &first_refill);

    for (uint32_t i = 0; i < count; i++) {
        const struct xdp_desc *frame = xsk_ring_cons__rx_desc(&self->received, first + i);
        frames[i] = (struct span){self->area + frame->addr, frame->len};
        __builtin_prefetch(frames[i].bytes);
        __builtin_prefetch(frames[i].bytes + frames[i].len - 1);
        *xsk_ring_prod__fill_addr(&self->to_fill, first_refill + i) = frame_start(frame->addr);
    }
    xsk_ring_cons__release(&self->received, count);
    return count;
}

/* Only now may the kernel write to the frames that were taken. */
static void return_frames(struct queue_lane *self, uint32_t count)
{
    xsk_ring_prod__submit(&self->to_fill, count);
    if (xsk_ring_prod__needs_wakeup(&self->to_fill)) {
        recv(self->lane.source.fd, NULL, 0, MSG_DONTWAIT); /* the driver had run out of frames */
    }
}

static void receive(struct event_source *source)
{
    struct queue_lane *self = container_of(source, struct queue_lane, lane.source);
    struct span frames[DATAGRAMS_MAX];
    uint32_t count = take_frames(self, frames);
    struct datagram datagrams[DATAGRAMS_MAX];
    unsigned valid = 0;
    for (uint32_t i = 0; i < count; i++) {
        valid += unwrap(&self->lane.service->counters, frames[i], &datagrams[valid]);
    }
    service_answer(&self->lane, datagrams, valid);
    return_frames(self, count);
}

static void discard(struct lane *lane)
{
    struct queue_lane *self = queue_lane_of(lane);
    struct span frames[DATAGRAMS_MAX];
    for (unsigned i = 0; i < RECEIVE_FRAMES / DATAGRAMS_MAX; i++) {
        return_frames(self, take_frames(self, frames));
    }
}

/* ---- Opening ---- */

static void close_lane(struct lane *lane)
{
    struct queue_lane *self = queue_lane_of(lane);
    xsk_socket__delete(self->socket);
    xsk_umem__delete(self->umem);
    if (self->area != MAP_FAILED) {
        munmap(self->area, AREA_SIZE);
    }
    free(self);
}

static const struct lane_type queue_lane_type = {reserve, commit, flush, discard, close_lane};

/* Returns 0, or a negated errno. */
static int create_socket(struct queue_lane *self, const char *interface, unsigned queue)
{
    /* Shared, so that the process that -d forks sees the same pages as the kernel. */
    self->area = mmap(NULL, AREA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (self->area == MAP_FAILED) {
        return -errno;
    }
    const struct xsk_umem_config frames = {
        .fill_size = SLOTS_PER_FRAME * RECEIVE_FRAMES,
        .comp_size = SEND_FRAMES,
        .frame_size = FRAME_SIZE,
    };
    int error =
        xsk_umem__create(&self->umem, self->area, AREA_SIZE, &self->to_fill, &self->sent, &frames);
    if (error) {
        return error;
    }
    /* With no mode among the flags, the kernel takes zero-copy where the driver has it. */
    const struct xsk_socket_config rings = {
        .rx_size = RECEIVE_FRAMES,
        .tx_size = SLOTS_PER_FRAME * SEND_FRAMES,
        .libxdp_flags = XSK_LIBXDP_FLAGS__INHIBIT_PROG_LOAD,
        .bind_flags = XDP_USE_NEED_WAKEUP,
    };
    return xsk_socket__create(&self->socket, interface, queue, self->umem, &self->received,
                              &self->to_send, &rings);
}

static void hand_out_frames(struct queue_lane *self)
{
    uint32_t first = 0;
    xsk_ring_prod__reserve(&self->to_fill, RECEIVE_FRAMES, &first);
    for (uint32_t i = 0; i < RECEIVE_FRAMES; i++) {
        *xsk_ring_prod__fill_addr(&self->to_fill, first + i) = i * FRAME_SIZE;
    }
    xsk_ring_prod__submit(&self->to_fill, RECEIVE_FRAMES);
    for (uint32_t i = 0; i < SEND_FRAMES; i++) {
        self->idle[self->idle_count++] = (RECEIVE_FRAMES + i) * FRAME_SIZE;
    }
}

struct lane *queue_lane_open(const struct interface *interface, unsigned queue)
{
    struct queue_lane *self = calloc(1, sizeof *self);
    if (!self) {
        return NULL;
    }
    int error = create_socket(self, interface->name, queue);
    if (error) {
        close_lane(&self->lane);
        errno = -error;
        return NULL;
    }
    hand_out_frames(self);
    self->lane = (struct lane){
        .type = &queue_lane_type,
        .source = {.fd = xsk_socket__fd(self->socket), .ready = receive},
        .protocol = interface->protocol,
    };
    return &self->lane;
}
