/*
 * A carrier moves the bytes of one worker's connections, and decides nothing: connection.h says
 * what it may ask, and what it must tell. Only the worker's thread may call these.
 */
#pragma once

#include <netinet/in.h>

#include "proto/request.h"

struct connection;

struct carrier {
    const struct carrier_type *type;
    bool bypasses_kernel;
    bool sends_without_copy; /* so large values are better left to update() */
};

/* What has arrived and is not received yet. */
struct unread_input {
    size_t len;
    bool ended; /* nothing follows it */
    bool failed;
};

/* An address that holds less than `struct sockaddr_storage`. */
union peer_address {
    struct sockaddr any;
    struct sockaddr_in6 largest;
};

struct carrier_type {
    /* Starts or stops receiving and sending, as the connection now needs. */
    void (*update)(struct connection *connection);
    /* Offers the front of the wire at once. Returns the bytes taken, which may be none if the
     * connection has another carrier now, or a negated errno. */
    ssize_t (*send)(struct connection *connection);
    /* The connection has finished with input that was given to connection_received(). */
    void (*input_served)(struct connection *connection, struct span input);

    /* About how much send() would take. If 0, update() arranges to hear when there is room. */
    size_t (*room)(const struct connection *connection);
    /* Bytes that were sent and that the client has not acknowledged. */
    int (*unacknowledged)(const struct connection *connection);
    struct unread_input (*unread)(const struct connection *connection);
    /* Lets about this much arrive without being received, if it can. */
    void (*let_pile_up)(struct connection *connection, size_t len);
    /* False for a client that has no address, or has gone. */
    bool (*peer)(const struct connection *connection, union peer_address *peer);

    /* For a closed connection. False while it is still in use; it is then scheduled again. */
    bool (*detach)(struct connection *connection);
    /* Hangs up, with a reset if asked, and frees the connection's memory. */
    void (*release)(struct connection *connection, bool reset);
};
