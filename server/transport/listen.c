#include "server/transport/listen.h"

#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "server/base/identity.h"
#include "server/base/log.h"

/* The kernel tears a killed server's rings down in the background, and its sockets with them. */
enum {
    BIND_ATTEMPTS = 100,
    BIND_PAUSE_USEC = 20 * 1000
};

/* One address to listen on. */
struct endpoint {
    enum transport transport;
    const struct sockaddr *address;
    socklen_t length;
};

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

static bool configure(const struct config *config, int fd, const struct endpoint *endpoint)
{
    if (endpoint->transport == TRANSPORT_UNIX) {
        return true;
    }
    if ((endpoint->address->sa_family == AF_INET6 &&
         !set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1)) ||
        (config->socket_mark && !set_option(fd, SOL_SOCKET, SO_MARK, (int)config->socket_mark))) {
        return false;
    }
    if (endpoint->transport == TRANSPORT_UDP) {
        /* wmem_max caps the buffer. */
        return set_option(fd, SOL_SOCKET, SO_SNDBUF, INT_MAX / 2);
    }
    return set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1) &&
           set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
}

/* Removes the file of a UNIX socket, but only if it is a socket and its server is gone. */
static void remove_if_abandoned(const struct endpoint *endpoint)
{
    const char *path = ((const struct sockaddr_un *)endpoint->address)->sun_path;
    struct stat status;
    if (lstat(path, &status) < 0 || !S_ISSOCK(status.st_mode)) {
        return;
    }
    /* A live stream socket answers a datagram probe with EPROTOTYPE, and never notices it. */
    int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (probe >= 0) {
        if (connect(probe, endpoint->address, endpoint->length) < 0 && errno == ECONNREFUSED) {
            unlink(path);
        }
        close(probe);
    }
}

/*
 * TCP needs SO_REUSEADDR to bind or listen past an earlier server's closing connections. But any
 * two sockets that have it can share a port while neither listens, so it is off in between.
 */
static bool allow_reuse(int fd, enum transport transport, bool allowed)
{
    return transport != TRANSPORT_TCP || set_option(fd, SOL_SOCKET, SO_REUSEADDR, allowed);
}

/* First without reuse: the kernel remembers a port first bound with it as one that is shared. */
static bool bind_exclusively(int fd, const struct endpoint *endpoint)
{
    if (endpoint->transport == TRANSPORT_UNIX) {
        remove_if_abandoned(endpoint);
    }
    bool bound = bind(fd, endpoint->address, endpoint->length) == 0;
    if (!bound && endpoint->transport == TRANSPORT_TCP) {
        allow_reuse(fd, TRANSPORT_TCP, true);
        bound = bind(fd, endpoint->address, endpoint->length) == 0;
        allow_reuse(fd, TRANSPORT_TCP, false);
    }
    return bound;
}

static bool bind_patiently(int fd, const struct endpoint *endpoint)
{
    for (int attempt = 1;; attempt++) {
        if (bind_exclusively(fd, endpoint)) {
            return true;
        }
        if (errno != EADDRINUSE || attempt == BIND_ATTEMPTS) {
            return false;
        }
        usleep(BIND_PAUSE_USEC);
    }
}

/* Fills in the listener's socket, address and name. On failure errno has the cause. */
static bool open_socket(const struct config *config, const struct endpoint *endpoint,
                        struct listener *listener)
{
    int type = endpoint->transport == TRANSPORT_UDP ? SOCK_DGRAM : SOCK_STREAM;
    int fd = socket(endpoint->address->sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        return false;
    }
    struct sockaddr *bound = (struct sockaddr *)&listener->address;
    socklen_t length = sizeof listener->address;
    if (!configure(config, fd, endpoint) || !bind_patiently(fd, endpoint) ||
        getsockname(fd, bound, &length) < 0) {
        int cause = errno;
        close(fd);
        errno = cause;
        return false;
    }
    listener->fd = fd;
    listener->transport = endpoint->transport;
    address_format(listener->name, endpoint->transport, bound, length);
    return true;
}

static bool report_named_failure(const char *name, int cause)
{
    log_error("cannot listen on %s: %s%s", name, strerror(cause),
              cause == EADDRINUSE ? "; stop what is using it, or choose another" : "");
    return false;
}

static bool report_failure(const struct endpoint *endpoint, int cause)
{
    char name[ADDRESS_TEXT_SIZE];
    address_format(name, endpoint->transport, endpoint->address, endpoint->length);
    return report_named_failure(name, cause);
}

static bool admit_clients(const struct config *config, const struct listener *listener)
{
    return listener->transport == TRANSPORT_UDP ||
           (allow_reuse(listener->fd, listener->transport, true) &&
            listen(listener->fd, (int)config->backlog) == 0) ||
           report_named_failure(listener->name, errno);
}

static void refuse_clients(const struct listener *listener)
{
    if (listener->transport == TRANSPORT_UDP) {
        return;
    }
    allow_reuse(listener->fd, listener->transport, false);
    shutdown(listener->fd, SHUT_RD);
    /* TCP resets the connections that were waiting, but a UNIX socket leaves them queued. */
    for (int fd; (fd = accept4(listener->fd, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
        close(fd);
    }
}

static bool add_listener(const struct config *config, struct listeners *listeners,
                         const struct listen_address *entry, const struct endpoint *endpoint)
{
    struct listener listener = {
        .tls = endpoint->transport == TRANSPORT_TCP ? entry->tls : TLS_MODE_OFF,
        .protocol = entry->protocol,
    };
    memcpy(listener.tag, entry->tag, sizeof listener.tag);

    /* "-l 127.0.0.1 -l localhost" names one address twice. */
    for (size_t i = 0; i < listeners->count; i++) {
        const struct listener *other = &listeners->list[i];
        if (other->transport == endpoint->transport && other->tls == listener.tls &&
            other->protocol == listener.protocol &&
            memcmp(&other->address, endpoint->address, endpoint->length) == 0) {
            return true;
        }
    }

    struct listener *list = reallocarray(listeners->list, listeners->count + 1, sizeof *list);
    if (!list) {
        return false;
    }
    listeners->list = list;
    if (!open_socket(config, endpoint, &listener)) {
        return false;
    }
    list[listeners->count++] = listener;
    return true;
}

/* With no host, the result is every interface if `flags` has AI_PASSIVE, and otherwise loopback. */
static struct addrinfo *resolve(const char *host, int port, int flags)
{
    char service[sizeof "-2147483648"];
    snprintf(service, sizeof service, "%d", port == PORT_ANY ? 0 : port);
    struct addrinfo hints = {.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found = nullptr;
    int error = getaddrinfo(host, service, &hints, &found);
    if (error) {
        log_error("cannot listen on %s: %s", host ? host : "*", gai_strerror(error));
    }
    return error ? nullptr : found;
}

static bool ipv6_is_off(void)
{
    const struct sockaddr_in6 loopback = {.sin6_family = AF_INET6,
                                          .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool off = fd < 0 || bind(fd, (const struct sockaddr *)&loopback, sizeof loopback) < 0;
    if (fd >= 0) {
        close(fd);
    }
    return off;
}

/* One list of addresses may serve machines with and without IPv6. Any other gap is a mistake. */
static bool skip_missing(const struct endpoint *endpoint, int cause)
{
    if (endpoint->address->sa_family != AF_INET6 || !ipv6_is_off()) {
        return report_failure(endpoint, cause);
    }
    char name[ADDRESS_TEXT_SIZE];
    address_format(name, endpoint->transport, endpoint->address, endpoint->length);
    log_warning("skipping %s, since IPv6 is off", name);
    return true;
}

/* A name may resolve to a family that this machine lacks; one address that works is enough. */
static bool open_entry(const struct config *config, struct listeners *listeners,
                       const struct listen_address *entry, enum transport transport, int port)
{
    struct addrinfo *found = resolve(entry->host, entry->port == PORT_OFF ? port : entry->port,
                                     config->address_count ? AI_PASSIVE : 0);
    bool opened = false;
    for (const struct addrinfo *next = found; next; next = next->ai_next) {
        struct endpoint endpoint = {transport, next->ai_addr, next->ai_addrlen};
        if (add_listener(config, listeners, entry, &endpoint)) {
            opened = true;
        } else if (errno != EAFNOSUPPORT && errno != EADDRNOTAVAIL) {
            opened = report_failure(&endpoint, errno);
            break;
        } else if (!opened && !next->ai_next) {
            opened = skip_missing(&endpoint, errno);
        }
    }
    if (found) {
        freeaddrinfo(found);
    }
    return opened;
}

static bool open_network(const struct config *config, struct listeners *listeners,
                         enum transport transport, int port)
{
    if (port == PORT_OFF) {
        return true;
    }
    const struct listen_address loopback = {
        .tls = config->tls.enabled ? TLS_MODE_DEFAULT : TLS_MODE_OFF,
        .protocol = config->protocol,
    };
    const struct listen_address *entries = config->address_count ? config->addresses : &loopback;
    size_t count_before = listeners->count;
    for (unsigned i = 0; i < MAX(config->address_count, 1); i++) {
        if (!open_entry(config, listeners, &entries[i], transport, port)) {
            return false;
        }
    }
    if (listeners->count == count_before) {
        log_error("cannot listen on any address; give -l an IPv4 one");
    }
    return listeners->count > count_before;
}

static bool open_unix(const struct config *config, struct listeners *listeners)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(config->unix_path) >= sizeof address.sun_path) {
        log_error("-s %s: a socket's path can have at most %zu bytes", config->unix_path,
                  sizeof address.sun_path - 1);
        return false;
    }
    memcpy(address.sun_path, config->unix_path, strlen(config->unix_path));
    struct endpoint endpoint = {TRANSPORT_UNIX, (struct sockaddr *)&address, sizeof address};
    struct listen_address entry = {.protocol = config->protocol};

    /* The file is born with its owner and mode, so there is no moment in which they are wrong. */
    struct identity owner;
    if (!identity_find(config->user, &owner)) {
        return false;
    }
    struct identity previous = identity_use_for_files(owner);
    mode_t previous_mask = umask(~config->unix_mode & 0777);
    bool opened =
        add_listener(config, listeners, &entry, &endpoint) || report_failure(&endpoint, errno);
    umask(previous_mask);
    identity_use_for_files(previous);
    return opened;
}

/* There is one socket, so of a name's addresses IPv4 goes first: every scraper can reach it. */
static bool open_metrics(const struct config *config, struct listener *listener)
{
    struct addrinfo *found =
        resolve(config->metrics_address.host, config->metrics_address.port, AI_PASSIVE);
    if (!found) {
        return false;
    }
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next) {
        chosen = chosen->ai_next;
    }
    struct endpoint endpoint = {TRANSPORT_TCP, chosen->ai_addr, chosen->ai_addrlen};
    bool opened = open_socket(config, &endpoint, listener) || report_failure(&endpoint, errno);
    freeaddrinfo(found);
    return opened && admit_clients(config, listener);
}

bool listeners_open(const struct config *config, struct listeners *listeners)
{
    *listeners = (struct listeners){.metrics.fd = -1};
    bool opened = config->unix_path
                      ? open_unix(config, listeners)
                      : open_network(config, listeners, TRANSPORT_TCP, config->tcp_port) &&
                            open_network(config, listeners, TRANSPORT_UDP, config->udp_port);
    if (opened && (!config->metrics || open_metrics(config, &listeners->metrics))) {
        return true;
    }
    listeners_close(listeners);
    return false;
}

bool listeners_admit(const struct config *config, const struct listeners *listeners)
{
    for (size_t i = 0; i < listeners->count; i++) {
        if (!admit_clients(config, &listeners->list[i])) {
            return false;
        }
    }
    return true;
}

void listeners_refuse(const struct listeners *listeners)
{
    for (size_t i = 0; i < listeners->count; i++) {
        refuse_clients(&listeners->list[i]);
    }
}

void listeners_close(struct listeners *listeners)
{
    for (size_t i = 0; i < listeners->count; i++) {
        const struct listener *listener = &listeners->list[i];
        /* Before the close, while no successor can have taken the path. */
        if (listener->transport == TRANSPORT_UNIX) {
            unlink(((const struct sockaddr_un *)&listener->address)->sun_path);
        }
        close(listener->fd);
    }
    if (listeners->metrics.fd >= 0) {
        close(listeners->metrics.fd);
    }
    free(listeners->list);
    *listeners = (struct listeners){.metrics.fd = -1};
}
