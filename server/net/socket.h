/* What the kernel knows of a stream socket's queues. Each is a system call, for any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Bytes that were sent and that the peer has not acknowledged. */
int socket_unacknowledged(int fd);

/* About how much a send would take at once. If 0, the socket will report when it has room. */
size_t socket_room(int fd);

struct socket_input {
    size_t unread;
    bool ended; /* nothing follows what is unread */
    bool failed;
};

struct socket_input socket_input(int fd);
