/*
 * The sockets that the server listens on. The main thread opens and closes them; in between, any
 * thread may read the list and use the descriptors.
 *
 * From opening to closing, no other server can take their addresses. Connections are accepted only
 * from listeners_admit() to listeners_refuse(), except on the metrics port.
 */
#pragma once

#include "server/config/config.h"
#include "server/transport/address.h"

/* Non-blocking and close-on-exec. Accepted TCP sockets inherit TCP_NODELAY and SO_KEEPALIVE. */
struct listener {
    int fd;
    enum transport transport;
    enum tls_mode tls;             /* always TLS_MODE_OFF for UNIX and UDP */
    enum protocol_choice protocol; /* the listener's own, or else the server's */
    char tag[LISTENER_TAG_MAX + 1];
    struct sockaddr_storage address; /* as bound, so with the real port */
    char name[ADDRESS_TEXT_SIZE];
};

struct listeners {
    struct listener *list;
    size_t count;            /* 0 under `-p 0` */
    struct listener metrics; /* for --metrics, and not in the list; otherwise its fd is -1 */
};

/* On failure, logs the cause and leaves nothing open. */
bool listeners_open(const struct config *config, struct listeners *listeners);
/* Logs the cause of a failure. */
bool listeners_admit(const struct config *config, const struct listeners *listeners);
/* For good. Also turns away the connections that wait to be accepted. */
void listeners_refuse(const struct listeners *listeners);
/* Also removes the UNIX socket's file. */
void listeners_close(struct listeners *listeners);
