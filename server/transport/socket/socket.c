#include "server/transport/socket/socket.h"

#include <errno.h>
#include <limits.h>
#include <linux/sock_diag.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "server/base/fault.h"

enum {
    SEND_PIECES_MAX = 64,
    /* However small its buffer, an empty socket is as ready as it will ever be. */
    EMPTY_ROOM_MIN = 20 * 1024,
    FALSE_ROOM = 1 << 20,
};

ssize_t socket_send(struct connection *connection)
{
    struct iovec pieces[SEND_PIECES_MAX];
    size_t count = output_gather(connection->wire, pieces, SEND_PIECES_MAX);
    if (fault_strikes(FAULT_SHORT_SEND)) {
        count = 1;
        pieces[0].iov_len -= pieces[0].iov_len / 2;
    }
    const int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
    const struct msghdr message = {.msg_iov = pieces, .msg_iovlen = count};
    int fd = socket_of(connection);
    ssize_t sent = count == 1 ? send(fd, pieces[0].iov_base, pieces[0].iov_len, flags)
                              : sendmsg(fd, &message, flags);
    return sent < 0 ? -errno : sent;
}

static int queue_length(int fd, unsigned long request)
{
    int len;
    return ioctl(fd, request, &len) == 0 ? len : 0;
}

static int ready_events(int fd, short wanted)
{
    struct pollfd polled = {.fd = fd, .events = wanted};
    return poll(&polled, 1, 0) > 0 ? polled.revents : 0;
}

int socket_unacknowledged(const struct connection *connection)
{
    return queue_length(socket_of(connection), SIOCOUTQ);
}

size_t socket_room(const struct connection *connection)
{
    int fd = socket_of(connection);
    uint32_t memory[SK_MEMINFO_VARS] = {};
    socklen_t size = sizeof memory;
    getsockopt(fd, SOL_SOCKET, SO_MEMINFO, memory, &size);
    /* TCP counts in the first and UNIX sockets in the second, both with the kernel's overhead. */
    size_t queued = MAX(memory[SK_MEMINFO_WMEM_QUEUED], memory[SK_MEMINFO_WMEM_ALLOC]);
    size_t room = memory[SK_MEMINFO_SNDBUF] - MIN(queued, memory[SK_MEMINFO_SNDBUF]);
    /* Asking also makes the kernel tell epoll when there is room again. */
    if (room <= queued / 2 && !ready_events(fd, POLLOUT)) {
        return 0;
    }
    room += fault_strikes(FAULT_FALSE_ROOM) ? FALSE_ROOM : 0;
    return queued == 0 ? MAX(room / 2, EMPTY_ROOM_MIN) : room / 2 + 1;
}

struct unread_input socket_unread(const struct connection *connection)
{
    int fd = socket_of(connection);
    /* Before the length, which is then final if the input has ended. */
    int events = ready_events(fd, POLLRDHUP);
    return (struct unread_input){
        .len = queue_length(fd, SIOCINQ),
        .ended = events & (POLLRDHUP | POLLHUP),
        .failed = events & POLLERR,
    };
}

/* Unlike SO_RCVBUF, this is not capped by rmem_max and leaves the kernel's own tuning on. */
void socket_let_pile_up(struct connection *connection, size_t len)
{
    int fd = socket_of(connection);
    setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &(int){(int)MIN(len + len / 4, INT_MAX)}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &(int){1}, sizeof(int));
    recv(fd, &(char){}, 1, MSG_PEEK | MSG_DONTWAIT); /* announces the wider window */
}

bool socket_peer(const struct connection *connection, union peer_address *peer)
{
    *peer = (union peer_address){.largest = {}};
    return connection->listener->transport == TRANSPORT_TCP &&
           getpeername(socket_of(connection), &peer->any, &(socklen_t){sizeof *peer}) == 0;
}

void socket_release(struct connection *connection, bool reset)
{
    struct socket_connection *socket =
        container_of(connection, struct socket_connection, connection);
    if (socket->carrier->borrower) {
        socket->carrier->borrower->forget(socket);
    }
    if (reset) {
        /* Otherwise the kernel would keep megabytes for a client that is not reading. */
        const struct linger at_once = {.l_onoff = 1};
        setsockopt(socket_of(connection), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    }
    close(socket_of(connection));
    free(connection);
}

/* ---- Joining and leaving a carrier ---- */

static void attach(struct socket_connection *socket)
{
    if (!socket->carrier->attach(socket)) {
        connection_close(&socket->connection, CLOSE_NO_MEMORY);
    }
}

void socket_open(struct socket_connection *socket, struct socket_carrier *carrier,
                 struct origin origin)
{
    socket->source.fd = origin.id;
    socket->carrier = carrier;
    connection_open(&socket->connection, &carrier->carrier, origin);
    attach(socket);
}

bool socket_lend(struct socket_connection *socket)
{
    socket->lent = true;
    return socket->carrier->carrier.type->detach(&socket->connection);
}

void socket_reclaim(struct socket_connection *socket)
{
    socket->lent = false;
    socket->connection.carrier = &socket->carrier->carrier;
    attach(socket);
    connection_schedule(&socket->connection);
}

void socket_arrive(struct socket_connection *socket, struct streams *streams,
                   struct socket_carrier *carrier)
{
    if (!carrier || streams->closing) {
        atomic_fetch_sub_explicit(&streams->count, 1, memory_order_relaxed);
        if (socket->connection.session.login) {
            streams->worker->hooks->forget_login(socket->connection.session.login);
        }
        close(socket->source.fd);
        free(socket);
        return;
    }
    socket->carrier = carrier;
    connection_arrive(&socket->connection, streams, &carrier->carrier);
    socket_reclaim(socket);
}
