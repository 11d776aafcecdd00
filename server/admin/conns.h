/* `stats conns`: the listeners, and every worker's connections. For any worker. */
#pragma once

#include <netinet/in.h>

#include "server/admin/call.h"
#include "server/net/connection.h"

call_handler conns_report;

/* Keeps the reports that are under way off a connection that is about to go. */
void conns_note_close(const struct connection *connection);

/* An address that holds less than `struct sockaddr_storage`; a UNIX client has no name. */
union peer_address {
    struct sockaddr any;
    struct sockaddr_in6 largest;
};

/* False for a UNIX socket, and for a client that has gone. */
bool conns_peer(const struct connection *connection, union peer_address *peer);
