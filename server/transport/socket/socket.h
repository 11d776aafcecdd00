/* Connections over the kernel's stream sockets: what their two carriers share. */
#pragma once

#include "server/transport/stream/connection.h"

/* What a borrower knows of a socket. It starts zeroed, and moves with the connection. */
struct socket_loan {
    struct flow *flow;
    struct job *move;
    uint64_t read_elsewhere; /* of the connection's bytes, those that the socket has not counted */
    uint32_t traffic;        /* in both directions, as of the last input; it wraps */
    uint16_t calm_inputs;
    uint8_t backoff;
    bool unwanted; /* so the borrower hears no more of it */
};

struct socket_connection {
    struct connection connection;
    struct event_source source; /* its fd is the socket */
    struct socket_carrier
        *carrier; /* the connection's too, unless a borrower has given it another */
    bool lent;    /* it is neither read nor written */
    struct socket_loan loan;
};

/* Something that may take connections from their sockets for a while. */
struct borrower {
    void (*note_input)(struct borrower *borrower, struct socket_connection *socket);
    void (*forget)(struct socket_connection *socket); /* which is about to be freed */
};

/* One worker's. Only its thread may call these, while its loop runs. */
struct socket_carrier {
    struct carrier carrier;
    /* Opens a connection on the socket that is its id. False if there is no memory. */
    bool (*adopt)(struct socket_carrier *carrier, struct origin origin);
    /* Undoes detach(). False if there is no memory. */
    bool (*attach)(struct socket_connection *socket);
    /* Once it has no connections, and its loop has stopped. */
    void (*destroy)(struct socket_carrier *carrier);
    struct borrower *borrower; /* may be nullptr */
};

/* For a loop that runs on the backend that they name. nullptr if there is no memory. */
struct socket_carrier *ring_carrier_create(struct streams *streams);
struct socket_carrier *epoll_carrier_create(struct streams *streams);

static inline int socket_of(const struct connection *connection)
{
    return container_of(connection, struct socket_connection, connection)->source.fd;
}

/* ---- For borrowers ---- */

/* For one that is not sending. False while the kernel may still deliver input: then ask again. */
bool socket_lend(struct socket_connection *socket);
void socket_reclaim(struct socket_connection *socket);
/* For a lent one, after connection_depart(). `carrier` is nullptr if its worker has stopped. */
void socket_arrive(struct socket_connection *socket, struct streams *streams,
                   struct socket_carrier *carrier);

/* ---- For the carriers ---- */

void socket_open(struct socket_connection *socket, struct socket_carrier *carrier,
                 struct origin origin);

static inline void socket_input_served(struct socket_connection *socket)
{
    struct borrower *borrower = socket->carrier->borrower;
    if (borrower && !socket->loan.unwanted) {
        borrower->note_input(borrower, socket);
    }
}

/* These are as in `struct carrier_type`. */
ssize_t socket_send(struct connection *connection);
size_t socket_room(const struct connection *connection);
int socket_unacknowledged(const struct connection *connection);
struct unread_input socket_unread(const struct connection *connection);
void socket_let_pile_up(struct connection *connection, size_t len);
bool socket_peer(const struct connection *connection, union peer_address *peer);
/* For a connection that starts memory from malloc(). */
void socket_release(struct connection *connection, bool reset);

#define SOCKET_OPERATIONS                                                              \
    .send = socket_send, .room = socket_room, .unacknowledged = socket_unacknowledged, \
    .unread = socket_unread, .let_pile_up = socket_let_pile_up, .peer = socket_peer,   \
    .release = socket_release
