/* A socket to the server: TCP, UNIX, UDP or TLS, behind one pair of calls. An endpoint is shared
 * and read-only; a link belongs to one thread. Errors end the program with their cause. */
#pragma once

#include "bench/load/options.h"

#include <openssl/types.h>
#include <sys/socket.h>

enum {
    /* link_receive needs this much room: the largest datagram, and several TLS records. */
    LINK_RECEIVE_MIN = 1 << 16,
};

struct endpoint {
    const struct options *options;
    struct sockaddr_storage address;
    socklen_t address_length;
    SSL_CTX *tls;
    char name[320];
};

struct link {
    const struct endpoint *endpoint;
    int fd;
    SSL *tls;
    uint16_t request_id, next_datagram; /* UDP only */
};

void endpoint_open(struct endpoint *endpoint, const struct options *options);
void endpoint_close(struct endpoint *endpoint);

/* Blocks until connected. */
void link_open(struct link *link, const struct endpoint *endpoint);
void link_close(struct link *link);

/* Neither blocks: each returns the bytes moved, which may be 0. Over UDP a send is one request,
 * and what is received is the reply to the latest. */
size_t link_send(struct link *link, const char *bytes, size_t length);
size_t link_receive(struct link *link, char *bytes, size_t room);
