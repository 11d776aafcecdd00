/* Sockets under the epoll backend: edge-triggered events, recv and send. */
#include <errno.h>
#include <sys/epoll.h>

#include "server/base/fault.h"
#include "server/transport/socket/socket.h"

enum {
    RECEIVE_MAX = 32 * 1024
};

static const uint32_t input_events = EPOLLIN | EPOLLRDHUP | EPOLLET;

struct epoll_carrier {
    struct socket_carrier sockets;
    struct backend *backend;
    size_t buffer_used; /* by inputs that wait to be served */
    char buffer[RECEIVE_MAX + CACHE_PREFETCH_MAX * LOOKAHEAD_INPUT_MAX];
};

struct epoll_socket {
    struct socket_connection socket;
    bool readable;
    bool hung_up;
    bool watching_output;
};

static struct epoll_carrier *carrier_of(const struct connection *connection)
{
    return container_of(container_of(connection, struct socket_connection, connection)->carrier,
                        struct epoll_carrier, sockets);
}

static void receive(struct epoll_socket *self)
{
    struct connection *connection = &self->socket.connection;
    struct epoll_carrier *carrier = carrier_of(connection);
    if (!self->readable || self->socket.lent || !connection_wants_input(connection)) {
        return;
    }
    if (connection->streams->input_count == 0) {
        carrier->buffer_used = 0;
    }
    struct iovec room = connection_input_room(connection);
    if (room.iov_len == 0) {
        room.iov_base = carrier->buffer + carrier->buffer_used;
        room.iov_len = connection_receive_max(connection, RECEIVE_MAX);
    }
    ssize_t len = recv(socket_of(connection), room.iov_base, room.iov_len, MSG_DONTWAIT);
    if (len > 0) {
        /* A short read has emptied the socket, except of an end that was already announced. */
        self->readable = (size_t)len == room.iov_len || self->hung_up;
        carrier->buffer_used += len;
        connection_received(connection, (struct span){room.iov_base, len});
    } else if (len < 0 && (errno == EAGAIN || errno == EINTR)) {
        self->readable = errno == EINTR;
    } else {
        self->readable = false;
        connection_hung_up(connection, len == 0 ? 0 : errno);
    }
    connection_schedule(connection);
}

static void serve_events(struct event_source *source)
{
    const uint32_t ended = EPOLLRDHUP | EPOLLHUP | EPOLLERR;
    struct epoll_socket *self = container_of(source, struct epoll_socket, socket.source);
    self->hung_up |= (source->events & ended) != 0;
    self->readable |= (source->events & (EPOLLIN | ended)) != 0;
    self->socket.connection.carrier_full &= !(source->events & (EPOLLOUT | EPOLLHUP | EPOLLERR));
    receive(self);
    connection_schedule(&self->socket.connection);
}

static void update(struct connection *connection)
{
    struct epoll_socket *self = container_of(connection, struct epoll_socket, socket.connection);
    if (self->socket.lent) {
        return;
    }
    connection_flush(connection);
    /* Only once it is needed: a UNIX socket reports room every time its peer reads. */
    if (connection->carrier_full && !self->watching_output) {
        self->watching_output = true;
        if (!epoll_control(carrier_of(connection)->backend, EPOLL_CTL_MOD, &self->socket.source,
                           input_events | EPOLLOUT)) {
            connection_close(connection, CLOSE_NO_MEMORY);
        }
    }
    receive(self);
    streams_serve_inputs(connection->streams);
}

/* Sends are not batched here, so waiting would gain nothing. */
static void input_served(struct connection *connection, [[maybe_unused]] struct span input)
{
    connection_flush(connection);
    socket_input_served(container_of(connection, struct socket_connection, connection));
}

static bool attach(struct socket_connection *socket)
{
    container_of(socket, struct epoll_socket, socket)->watching_output = false;
    return epoll_control(carrier_of(&socket->connection)->backend, EPOLL_CTL_ADD, &socket->source,
                         input_events);
}

static bool detach(struct connection *connection)
{
    /* Otherwise closing the socket will remove it from the set. */
    struct socket_connection *socket =
        container_of(connection, struct socket_connection, connection);
    if (socket->lent) {
        epoll_control(carrier_of(connection)->backend, EPOLL_CTL_DEL, &socket->source, 0);
    }
    return true;
}

static const struct carrier_type type = {
    .update = update, .input_served = input_served, .detach = detach, SOCKET_OPERATIONS};

static bool adopt(struct socket_carrier *sockets, struct origin origin)
{
    struct epoll_socket *self = fallible_malloc(sizeof *self);
    if (!self) {
        return false;
    }
    *self = (struct epoll_socket){.socket.source.ready = serve_events};
    socket_open(&self->socket, sockets, origin);
    return true;
}

static void destroy(struct socket_carrier *sockets)
{
    free(container_of(sockets, struct epoll_carrier, sockets));
}

struct socket_carrier *epoll_carrier_create(struct streams *streams)
{
    struct epoll_carrier *carrier = calloc(1, sizeof *carrier);
    if (!carrier) {
        return nullptr;
    }
    carrier->sockets = (struct socket_carrier){
        .carrier.type = &type, .adopt = adopt, .attach = attach, .destroy = destroy};
    carrier->backend = streams->worker->loop.backend;
    return &carrier->sockets;
}
