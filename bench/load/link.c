#include "bench/load/link.h"

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

/* Big-endian, before the payload of every datagram. */
struct udp_frame {
    uint16_t request_id, sequence, total, reserved;
};

[[noreturn]] static void fail_tls(const char *action, const char *subject)
{
    unsigned long code = ERR_get_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    errx(EXIT_FAILURE, "%s %s: %s", action, subject,
         reason ? reason : "the server closed the connection or did not answer");
}

static SSL_CTX *make_tls_context(const struct options *options)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    if (!context) {
        fail_tls("cannot set up", "TLS");
    }
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
    if (!(options->tls_ca ? SSL_CTX_load_verify_file(context, options->tls_ca)
                          : SSL_CTX_set_default_verify_paths(context))) {
        fail_tls("cannot load", options->tls_ca ? options->tls_ca : "the system's certificates");
    }
    X509_VERIFY_PARAM *checks = SSL_CTX_get0_param(context);
    if (!X509_VERIFY_PARAM_set1_ip_asc(checks, options->host) &&
        !X509_VERIFY_PARAM_set1_host(checks, options->host, 0)) {
        fail_tls("cannot verify", options->host);
    }
    if (options->tls_cert) {
        const char *key = options->tls_key ? options->tls_key : options->tls_cert;
        if (!SSL_CTX_use_certificate_chain_file(context, options->tls_cert)) {
            fail_tls("cannot load", options->tls_cert);
        }
        if (!SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM)) {
            fail_tls("cannot load a key from", key);
        }
    }
    return context;
}

static void resolve_path(struct endpoint *endpoint, const char *path)
{
    struct sockaddr_un *address = (struct sockaddr_un *)&endpoint->address;
    if (strlen(path) >= sizeof address->sun_path) {
        errx(EXIT_USAGE, "the socket path %s is too long", path);
    }
    address->sun_family = AF_UNIX;
    memcpy(address->sun_path, path, strlen(path));
    endpoint->address_length = sizeof *address;
    snprintf(endpoint->name, sizeof endpoint->name, "%s", path);
}

static void resolve_host(struct endpoint *endpoint, const char *host, unsigned port)
{
    char service[16];
    snprintf(service, sizeof service, "%u", port);
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM};
    int error = getaddrinfo(host, service, &hints, &found);
    if (error) {
        errx(EXIT_FAILURE, "cannot resolve %s: %s", host, gai_strerror(error));
    }
    /* A server on "localhost" more often has the IPv4 address than the IPv6 one. */
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next) {
        chosen = chosen->ai_next;
    }
    memcpy(&endpoint->address, chosen->ai_addr, chosen->ai_addrlen);
    endpoint->address_length = chosen->ai_addrlen;
    freeaddrinfo(found);
    snprintf(endpoint->name, sizeof endpoint->name, "%s port %u", host, port);
}

void endpoint_open(struct endpoint *endpoint, const struct options *options)
{
    *endpoint = (struct endpoint){.options = options};
    if (options->socket_path) {
        resolve_path(endpoint, options->socket_path);
    } else {
        resolve_host(endpoint, options->host, options->port);
    }
    if (options->tls) {
        endpoint->tls = make_tls_context(options);
    }
}

void endpoint_close(struct endpoint *endpoint)
{
    SSL_CTX_free(endpoint->tls);
}

static void shake_hands(struct link *link)
{
    link->tls = SSL_new(link->endpoint->tls);
    if (link->tls && SSL_set_fd(link->tls, link->fd) && SSL_connect(link->tls) == 1) {
        return;
    }
    long verdict = link->tls ? SSL_get_verify_result(link->tls) : X509_V_OK;
    if (verdict != X509_V_OK) {
        errx(EXIT_FAILURE, "cannot trust the certificate of %s: %s; see --tls-ca and --host",
             link->endpoint->name, X509_verify_cert_error_string(verdict));
    }
    fail_tls("no TLS handshake with", link->endpoint->name);
}

void link_open(struct link *link, const struct endpoint *endpoint)
{
    const struct options *options = endpoint->options;
    int fd = socket(endpoint->address.ss_family, options->udp ? SOCK_DGRAM : SOCK_STREAM, 0);
    if (fd < 0) {
        err(EXIT_FAILURE, "cannot open a socket (compare --connections with ulimit -Hn)");
    }
    *link = (struct link){.endpoint = endpoint, .fd = fd};

    struct timeval patience = {(time_t)options->timeout,
                               (suseconds_t)(fmod(options->timeout, 1) * 1e6)};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    if (!options->udp && !options->socket_path) {
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        /* Closing with a reset leaves no port in TIME_WAIT; churn would use them all up. */
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    }
    if (connect(fd, (const struct sockaddr *)&endpoint->address, endpoint->address_length) < 0) {
        errno = errno == EINPROGRESS ? ETIMEDOUT : errno;
        err(EXIT_FAILURE, "cannot connect to %s", endpoint->name);
    }
    if (endpoint->tls) {
        shake_hands(link);
    }
    fcntl(fd, F_SETFL, O_NONBLOCK);
}

void link_close(struct link *link)
{
    SSL_free(link->tls);
    close(link->fd);
}

static size_t socket_result(const struct link *link, ssize_t result)
{
    if (result < 0 && errno != EAGAIN && errno != EINTR) {
        err(EXIT_FAILURE, "lost the connection to %s", link->endpoint->name);
    }
    return result < 0 ? 0 : result;
}

static size_t tls_result(const struct link *link, int result, size_t moved)
{
    int error = SSL_get_error(link->tls, result);
    if (error != SSL_ERROR_NONE && error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE) {
        fail_tls("lost the connection to", link->endpoint->name);
    }
    return moved;
}

static size_t send_datagram(struct link *link, const char *bytes, size_t length)
{
    struct udp_frame frame = {.request_id = htons(++link->request_id), .total = htons(1)};
    struct iovec parts[] = {{&frame, sizeof frame}, {(void *)bytes, length}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    link->next_datagram = 0;
    return socket_result(link, sendmsg(link->fd, &message, 0)) > 0 ? length : 0;
}

/* Drops a datagram that is late or out of order; its request then counts as lost. */
static size_t receive_datagram(struct link *link, char *bytes, size_t room)
{
    struct udp_frame frame = {};
    struct iovec parts[] = {{&frame, sizeof frame}, {bytes, room}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    size_t length = socket_result(link, recvmsg(link->fd, &message, 0));
    if (length < sizeof frame || ntohs(frame.request_id) != link->request_id ||
        ntohs(frame.sequence) != link->next_datagram) {
        return 0;
    }
    link->next_datagram++;
    return length - sizeof frame;
}

size_t link_send(struct link *link, const char *bytes, size_t length)
{
    if (link->tls) {
        size_t sent = 0;
        int result = SSL_write_ex(link->tls, bytes, length, &sent);
        return tls_result(link, result, sent);
    }
    if (link->endpoint->options->udp) {
        return send_datagram(link, bytes, length);
    }
    return socket_result(link, send(link->fd, bytes, length, 0));
}

size_t link_receive(struct link *link, char *bytes, size_t room)
{
    if (link->tls) {
        /* Without read-ahead OpenSSL takes one record, so epoll still sees any others. */
        size_t received = 0;
        int result = SSL_read_ex(link->tls, bytes, room, &received);
        return tls_result(link, result, received);
    }
    if (link->endpoint->options->udp) {
        return receive_datagram(link, bytes, room);
    }
    ssize_t received = recv(link->fd, bytes, room, 0);
    if (received == 0) {
        errx(EXIT_FAILURE, "%s closed the connection", link->endpoint->name);
    }
    return socket_result(link, received);
}
