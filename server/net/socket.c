#include "server/net/socket.h"

#include <linux/sock_diag.h>
#include <linux/sockios.h>
#include <poll.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>

/* However small its buffer, an empty socket is as ready as it will ever be. */
enum {
    EMPTY_ROOM_MIN = 20 * 1024
};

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

int socket_unacknowledged(int fd)
{
    return queue_length(fd, SIOCOUTQ);
}

size_t socket_room(int fd)
{
    uint32_t memory[SK_MEMINFO_VARS] = {0};
    socklen_t size = sizeof memory;
    getsockopt(fd, SOL_SOCKET, SO_MEMINFO, memory, &size);
    /* TCP counts in the first and UNIX sockets in the second, both with the kernel's overhead. */
    size_t queued = MAX(memory[SK_MEMINFO_WMEM_QUEUED], memory[SK_MEMINFO_WMEM_ALLOC]);
    size_t room = memory[SK_MEMINFO_SNDBUF] - MIN(queued, memory[SK_MEMINFO_SNDBUF]);
    /* Asking also makes the kernel tell epoll when there is room again. */
    if (room <= queued / 2 && !ready_events(fd, POLLOUT)) {
        return 0;
    }
    return queued == 0 ? MAX(room / 2, EMPTY_ROOM_MIN) : room / 2 + 1;
}

struct socket_input socket_input(int fd)
{
    /* Before the length, which is then final if the input has ended. */
    int events = ready_events(fd, POLLRDHUP);
    return (struct socket_input){
        .unread = queue_length(fd, SIOCINQ),
        .ended = events & (POLLRDHUP | POLLHUP),
        .failed = events & POLLERR,
    };
}
