/* The backend for where io_uring is refused: edge-triggered epoll, recv and send. */
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "server/net/connection.h"

enum {
    EVENTS_MAX = 64,
    RECEIVE_MAX = 32 * 1024,
    WATCH_TAG = 1, /* in the low bit of a pointer */
    US_PER_MS = 1000,
};

static const uint32_t input_events = EPOLLIN | EPOLLRDHUP | EPOLLET;

struct epoll {
    struct backend backend;
    int fd;
    int event_count;
    struct epoll_event events[EVENTS_MAX];

    /* Short inputs wait here for each other, so that their keys are looked up together. */
    struct lookahead lookahead;
    unsigned arrival_count;
    struct arrival {
        struct connection *connection;
        struct span input;
    } arrivals[CACHE_PREFETCH_MAX];
    size_t buffer_used;
    char buffer[RECEIVE_MAX + CACHE_PREFETCH_MAX * LOOKAHEAD_INPUT_MAX];
};

static struct epoll *epoll_of(struct backend *backend)
{
    return container_of(backend, struct epoll, backend);
}

static bool control(struct backend *backend, int operation, int fd, uint32_t events,
                    uintptr_t target)
{
    struct epoll_event event = {.events = events, .data.u64 = target};
    return epoll_ctl(epoll_of(backend)->fd, operation, fd, &event) == 0;
}

static struct backend *create(struct worker *worker, const char **step)
{
    *step = "epoll_create";
    struct epoll *epoll = calloc(1, sizeof *epoll);
    if (!epoll) {
        return NULL;
    }
    epoll->backend = (struct backend){&epoll_backend, worker};
    epoll->fd = epoll_create1(EPOLL_CLOEXEC);
    if (epoll->fd < 0) {
        free(epoll);
        return NULL;
    }
    return &epoll->backend;
}

static void destroy(struct backend *backend)
{
    close(epoll_of(backend)->fd);
    free(epoll_of(backend));
}

static void fit(struct backend *backend, size_t memory_limit)
{
    (void)backend;
    (void)memory_limit; /* one small buffer serves all */
}

static bool add_watch(struct backend *backend, struct fd_watch *watch)
{
    return control(backend, EPOLL_CTL_ADD, watch->fd, EPOLLIN, (uintptr_t)watch | WATCH_TAG);
}

static bool attach(struct backend *backend, struct connection *connection)
{
    return control(backend, EPOLL_CTL_ADD, connection->session.fd, input_events,
                   (uintptr_t)connection);
}

static bool detach(struct backend *backend, struct connection *connection)
{
    (void)backend;
    (void)connection;
    return true; /* closing the socket removes it from the set */
}

static void serve_arrivals(struct epoll *epoll)
{
    lookahead_load(&epoll->lookahead, epoll->backend.worker);
    for (unsigned i = 0; i < epoll->arrival_count; i++) {
        connection_received(epoll->arrivals[i].connection, epoll->arrivals[i].input);
        connection_flush(epoll->arrivals[i].connection);
    }
    epoll->arrival_count = epoll->lookahead.count = epoll->buffer_used = 0;
}

static void add_arrival(struct epoll *epoll, struct connection *connection, struct span input)
{
    epoll->arrivals[epoll->arrival_count++] = (struct arrival){connection, input};
    epoll->buffer_used += input.len;
    connection_look_ahead(connection, input, &epoll->lookahead);
    if (input.len > LOOKAHEAD_INPUT_MAX || epoll->arrival_count == CACHE_PREFETCH_MAX) {
        serve_arrivals(epoll);
    }
}

/* serve_arrivals() must follow. */
static void receive(struct epoll *epoll, struct connection *connection)
{
    if (!connection->io.readable || !connection_wants_input(connection)) {
        return;
    }
    struct iovec room = connection_input_room(connection);
    if (room.iov_len == 0) {
        room.iov_base = epoll->buffer + epoll->buffer_used;
        room.iov_len = connection_receive_max(connection, RECEIVE_MAX);
    }
    ssize_t len = recv(connection->session.fd, room.iov_base, room.iov_len, MSG_DONTWAIT);
    if (len > 0) {
        /* A short read has emptied the socket, except of an end that was already announced. */
        connection->io.readable = (size_t)len == room.iov_len || connection->io.hung_up;
        add_arrival(epoll, connection, (struct span){room.iov_base, len});
    } else if (len < 0 && (errno == EAGAIN || errno == EINTR)) {
        connection->io.readable = errno == EINTR;
    } else {
        connection->io.readable = false;
        connection_hung_up(connection, len == 0 ? 0 : errno);
    }
    connection_schedule(connection);
}

static void update(struct backend *backend, struct connection *connection)
{
    connection_flush(connection);
    /* Only once it is needed: a UNIX socket reports room every time its peer reads. */
    if (connection->socket_full && !connection->io.watching_output) {
        connection->io.watching_output = true;
        if (!control(backend, EPOLL_CTL_MOD, connection->session.fd, input_events | EPOLLOUT,
                     (uintptr_t)connection)) {
            connection_close(connection, CLOSE_NO_MEMORY);
        }
    }
    receive(epoll_of(backend), connection);
    serve_arrivals(epoll_of(backend));
}

static void wait_for_events(struct backend *backend, int timeout_us)
{
    /* epoll_pwait2() is finer, but the sandboxes that refuse io_uring tend to refuse it too. */
    struct epoll *epoll = epoll_of(backend);
    int timeout_ms = timeout_us == WAIT_FOREVER ? -1 : (timeout_us + US_PER_MS - 1) / US_PER_MS;
    epoll->event_count = epoll_wait(epoll->fd, epoll->events, EVENTS_MAX, timeout_ms);
}

static void serve_event(struct epoll *epoll, struct connection *connection, uint32_t events)
{
    const uint32_t ended = EPOLLRDHUP | EPOLLHUP | EPOLLERR;
    connection->io.hung_up |= (events & ended) != 0;
    connection->io.readable |= (events & (EPOLLIN | ended)) != 0;
    connection->socket_full &= !(events & (EPOLLOUT | EPOLLHUP | EPOLLERR));
    receive(epoll, connection);
    connection_schedule(connection);
}

static void dispatch(struct backend *backend)
{
    struct epoll *epoll = epoll_of(backend);
    for (int i = 0; i < epoll->event_count; i++) {
        uintptr_t target = epoll->events[i].data.u64;
        if (target & WATCH_TAG) {
            struct fd_watch *watch = (struct fd_watch *)(target - WATCH_TAG);
            watch->ready(watch);
        } else {
            serve_event(epoll, (struct connection *)target, epoll->events[i].events);
        }
    }
    serve_arrivals(epoll);
}

const struct backend_type epoll_backend = {
    .name = "epoll",
    .create = create,
    .destroy = destroy,
    .fit = fit,
    .watch = add_watch,
    .attach = attach,
    .update = update,
    .detach = detach,
    .wait = wait_for_events,
    .dispatch = dispatch,
};
