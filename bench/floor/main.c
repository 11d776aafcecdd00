/* ringcache-floor: an io_uring server that stores nothing. What a request costs here is the
 * kernel's share, of which a cache on sockets can avoid next to nothing.
 * It listens on loopback only. */
#include "bench/floor/responder.h"
#include "bench/load/quantity.h"

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <liburing.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    RING_ENTRIES = 4096,
    BUFFER_COUNT = 256,
    BUFFER_SIZE = 16384,
    BUFFER_GROUP = 0,
    LARGEST_VALUE = 1 << 20,
};

/* Kept in the low bits of a completion's user data, under the connection's address. */
enum event {
    ACCEPTED,
    RECEIVED,
    SENT,
    EVENT_MASK = 3,
};

struct connection {
    int fd;
    bool receiving;
    struct responder responder;
    /* The kernel reads `sending` while later replies gather in `waiting`. */
    struct buffer sending, waiting;
};

struct floor {
    struct io_uring ring;
    struct io_uring_buf_ring *buffer_ring;
    char *buffers;
    int listener;
    size_t value_size;
};

static void check(int result, const char *action)
{
    if (result < 0) {
        errx(EXIT_FAILURE, "%s: %s", action, strerror(-result));
    }
}

static struct io_uring_sqe *next_sqe(struct floor *floor, void *connection, enum event event)
{
    struct io_uring_sqe *sqe;
    while (!(sqe = io_uring_get_sqe(&floor->ring))) {
        check(io_uring_submit(&floor->ring), "io_uring_submit");
    }
    io_uring_sqe_set_data64(sqe, (uintptr_t)connection | event);
    return sqe;
}

static void provide_buffer(struct floor *floor, unsigned id)
{
    io_uring_buf_ring_add(floor->buffer_ring, floor->buffers + (size_t)id * BUFFER_SIZE,
                          BUFFER_SIZE, id, io_uring_buf_ring_mask(BUFFER_COUNT), 0);
    io_uring_buf_ring_advance(floor->buffer_ring, 1);
}

static void start_accepting(struct floor *floor)
{
    io_uring_prep_multishot_accept(next_sqe(floor, nullptr, ACCEPTED), floor->listener, nullptr,
                                   nullptr, 0);
}

static void start_receiving(struct floor *floor, struct connection *connection)
{
    struct io_uring_sqe *sqe = next_sqe(floor, connection, RECEIVED);
    io_uring_prep_recv_multishot(sqe, connection->fd, nullptr, 0, 0);
    sqe->flags |= IOSQE_BUFFER_SELECT;
    sqe->buf_group = BUFFER_GROUP;
    connection->receiving = true;
}

static void start_sending(struct floor *floor, struct connection *connection)
{
    io_uring_prep_send(next_sqe(floor, connection, SENT), connection->fd,
                       buffer_data(&connection->sending), buffer_length(&connection->sending), 0);
}

/* With no send in flight: sends what waits, or frees a connection that has ended. */
static void carry_on(struct floor *floor, struct connection *connection)
{
    if (buffer_length(&connection->waiting) > 0) {
        struct buffer emptied = connection->sending;
        connection->sending = connection->waiting;
        connection->waiting = emptied;
        start_sending(floor, connection);
    } else if (!connection->receiving) {
        close(connection->fd);
        buffer_free(&connection->responder.partial_line);
        buffer_free(&connection->sending);
        buffer_free(&connection->waiting);
        free(connection);
    }
}

static void on_accepted(struct floor *floor, const struct io_uring_cqe *cqe)
{
    check(cqe->res, "accept");
    struct connection *connection = allocate(1, sizeof *connection);
    connection->fd = cqe->res;
    start_receiving(floor, connection);
    if (!(cqe->flags & IORING_CQE_F_MORE)) {
        start_accepting(floor);
    }
}

static void on_received(struct floor *floor, struct connection *connection,
                        const struct io_uring_cqe *cqe)
{
    if (cqe->flags & IORING_CQE_F_BUFFER) {
        unsigned id = cqe->flags >> IORING_CQE_BUFFER_SHIFT;
        if (cqe->res > 0 &&
            !responder_feed(&connection->responder, floor->buffers + (size_t)id * BUFFER_SIZE,
                            cqe->res, floor->value_size, &connection->waiting)) {
            shutdown(connection->fd, SHUT_RDWR);
        }
        provide_buffer(floor, id);
    }
    if (!(cqe->flags & IORING_CQE_F_MORE)) {
        connection->receiving = false;
        if (cqe->res > 0 || cqe->res == -ENOBUFS) {
            start_receiving(floor, connection);
        }
    }
    if (buffer_length(&connection->sending) == 0) {
        carry_on(floor, connection);
    }
}

static void on_sent(struct floor *floor, struct connection *connection, int result)
{
    struct buffer *sending = &connection->sending;
    buffer_consume(sending, result > 0 ? (size_t)result : buffer_length(sending));
    if (buffer_length(sending) > 0) {
        start_sending(floor, connection);
    } else {
        carry_on(floor, connection);
    }
}

[[noreturn]] static void serve(struct floor *floor)
{
    start_accepting(floor);
    for (;;) {
        int result = io_uring_submit_and_wait(&floor->ring, 1);
        check(result == -EINTR ? 0 : result, "io_uring_submit_and_wait");
        unsigned head, count = 0;
        struct io_uring_cqe *cqe;
        io_uring_for_each_cqe(&floor->ring, head, cqe)
        {
            enum event event = cqe->user_data & EVENT_MASK;
            struct connection *connection = (void *)(uintptr_t)(cqe->user_data - event);
            if (event == ACCEPTED) {
                on_accepted(floor, cqe);
            } else if (event == RECEIVED) {
                on_received(floor, connection, cqe);
            } else {
                on_sent(floor, connection, cqe->res);
            }
            count++;
        }
        io_uring_cq_advance(&floor->ring, count);
    }
}

static void open_ring(struct floor *floor)
{
    check(io_uring_queue_init(RING_ENTRIES, &floor->ring,
                              IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN),
          "cannot set up io_uring");
    check(io_uring_register_ring_fd(&floor->ring), "cannot register the ring");
    floor->buffers = allocate(BUFFER_COUNT, BUFFER_SIZE);
    floor->buffer_ring = mmap(nullptr, BUFFER_COUNT * sizeof(struct io_uring_buf),
                              PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (floor->buffer_ring == MAP_FAILED) {
        err(EXIT_FAILURE, "mmap");
    }
    struct io_uring_buf_reg registration = {
        .ring_addr = (uintptr_t)floor->buffer_ring,
        .ring_entries = BUFFER_COUNT,
        .bgid = BUFFER_GROUP,
    };
    check(io_uring_register_buf_ring(&floor->ring, &registration, 0), "cannot provide buffers");
    for (unsigned id = 0; id < BUFFER_COUNT; id++) {
        provide_buffer(floor, id);
    }
}

static int listen_on_loopback(uint16_t port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons(port),
        .sin_addr = {htonl(INADDR_LOOPBACK)},
    };
    int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    /* Accepted sockets inherit TCP_NODELAY. */
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0) {
        err(EXIT_FAILURE, "cannot listen on port %u", port);
    }
    return fd;
}

int main(int argc, char **argv)
{
    double port, value_size;
    if (argc != 3 || !quantity_parse(argv[1], UNIT_NONE, &port) || port < 1 || port > UINT16_MAX ||
        !quantity_parse(argv[2], UNIT_BYTES, &value_size) || value_size > LARGEST_VALUE) {
        errx(2, "usage: ringcache-floor PORT VALUE_SIZE (at most 1m)");
    }
    struct floor floor = {.value_size = (size_t)value_size};
    open_ring(&floor);
    floor.listener = listen_on_loopback((uint16_t)port);
    serve(&floor);
}
