/* Connections over the kernel's stream sockets: what their two carriers share. */
#pragma once

#include "server/transport/stream/connection.h"

struct socket_connection {
    struct connection connection;
    struct event_source source; /* its fd is the socket */
};

/* One worker's. Only its thread may call these, while its loop runs. */
struct socket_carrier {
    struct carrier carrier;
    /* Opens a connection on the socket that is its id. False if there is no memory. */
    bool (*adopt)(struct socket_carrier *carrier, struct origin origin);
    /* Once it has no connections, and its loop has stopped. */
    void (*destroy)(struct socket_carrier *carrier);
};

/* For a loop that runs on the backend that they name. NULL if there is no memory. */
struct socket_carrier *ring_carrier_create(struct streams *streams);
struct socket_carrier *epoll_carrier_create(struct streams *streams);

static inline int socket_of(const struct connection *connection)
{
    return container_of(connection, struct socket_connection, connection)->source.fd;
}

/* These are as in `struct carrier_type`. */
ssize_t socket_send(struct connection *connection);
size_t socket_room(const struct connection *connection);
int socket_unacknowledged(const struct connection *connection);
struct unread_input socket_unread(const struct connection *connection);
void socket_let_pile_up(const struct connection *connection, size_t len);
bool socket_peer(const struct connection *connection, union peer_address *peer);
/* For a connection that starts memory from malloc(). */
void socket_release(struct connection *connection, bool reset);

#define SOCKET_OPERATIONS                                                              \
    .send = socket_send, .room = socket_room, .unacknowledged = socket_unacknowledged, \
    .unread = socket_unread, .let_pile_up = socket_let_pile_up, .peer = socket_peer,   \
    .release = socket_release
