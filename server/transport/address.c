#include "server/transport/address.h"

#include <arpa/inet.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/un.h>

unsigned address_port(const struct sockaddr *address)
{
    return ntohs(address->sa_family == AF_INET6 ? ((const struct sockaddr_in6 *)address)->sin6_port
                                                : ((const struct sockaddr_in *)address)->sin_port);
}

void address_format(char text[ADDRESS_TEXT_SIZE], enum transport transport,
                    const struct sockaddr *address, socklen_t length)
{
    const char *scheme = transport == TRANSPORT_UDP ? "udp" : "tcp";
    char host[INET6_ADDRSTRLEN];
    if (transport == TRANSPORT_UNIX) {
        /* A client's socket usually has no name, and a full-length path has no terminator. */
        int path_length = (int)length - (int)offsetof(struct sockaddr_un, sun_path);
        snprintf(text, ADDRESS_TEXT_SIZE, "unix:%.*s", path_length > 0 ? path_length : 0,
                 ((const struct sockaddr_un *)address)->sun_path);
    } else if (length >= sizeof(struct sockaddr_in6) && address->sa_family == AF_INET6) {
        inet_ntop(AF_INET6, &((const struct sockaddr_in6 *)address)->sin6_addr, host, sizeof host);
        snprintf(text, ADDRESS_TEXT_SIZE, "%s6:[%s]:%u", scheme, host, address_port(address));
    } else if (length >= sizeof(struct sockaddr_in) && address->sa_family == AF_INET) {
        inet_ntop(AF_INET, &((const struct sockaddr_in *)address)->sin_addr, host, sizeof host);
        snprintf(text, ADDRESS_TEXT_SIZE, "%s:%s:%u", scheme, host, address_port(address));
    } else {
        snprintf(text, ADDRESS_TEXT_SIZE, "%s:unknown", scheme);
    }
}
