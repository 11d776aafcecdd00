#include "server/app/process/announce.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "server/base/log.h"

enum {
    TEXT_SIZE = 4096
};

static void append(char text[TEXT_SIZE], const char *more)
{
    size_t length = strlen(text);
    snprintf(text + length, TEXT_SIZE - length, "%s", more);
}

void announce_in_log(const struct config *config, const struct listeners *listeners,
                     const char *backend)
{
    char places[TEXT_SIZE] = "";
    for (size_t i = 0; i < listeners->count; i++) {
        append(places, i ? ", " : "");
        append(places, listeners->list[i].name);
        append(places, listeners->list[i].tls == TLS_MODE_OFF ? "" : " (TLS)");
    }
    if (listeners->count == 0) {
        append(places, "nothing");
    } else if (config->address_count == 0 && !config->unix_path) {
        append(places, " (this machine only; use -l ADDRESS or -l 0.0.0.0 to serve others)");
    }
    if (listeners->metrics.fd >= 0) {
        append(places, "; metrics on ");
        append(places, listeners->metrics.name);
    }
    log_info("version %s, %zu MiB, %u %s worker%s, listening on %s", RINGCACHE_VERSION,
             config->memory_limit >> 20, config->threads, backend, config->threads == 1 ? "" : "s",
             places);
}

/* Whoever waits for the file sees all of it or none. Returns it open, or -1 with errno set. */
static int publish(const char *path, const char *text)
{
    struct stat status;
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        errno = EEXIST;
        return -1;
    }
    char draft[PATH_MAX];
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0 ||
        (fchmod(fd, 0644) == 0 && dprintf(fd, "%s", text) >= 0 && rename(draft, path) == 0)) {
        return fd;
    }
    int cause = errno;
    close(fd);
    unlink(draft);
    errno = cause;
    return -1;
}

static void warn_unwritten(const char *path)
{
    log_warning("cannot write %s: %s", path,
                errno == EEXIST ? "it is not a regular file" : strerror(errno));
}

int announce_pid(const char *path, struct identity user)
{
    char text[sizeof "-2147483648\n"];
    snprintf(text, sizeof text, "%d\n", getpid());
    struct identity starter = identity_use_for_files(user);
    int fd = publish(path, text);
    identity_use_for_files(starter);
    fd = fd < 0 ? publish(path, text) : fd;
    if (fd < 0) {
        warn_unwritten(path);
    }
    return fd;
}

void announce_ports(const struct listeners *listeners)
{
    const char *path = getenv("MEMCACHED_PORT_FILENAME");
    if (!path) {
        return;
    }
    char text[TEXT_SIZE] = "";
    for (size_t i = 0; i < listeners->count; i++) {
        const struct listener *listener = &listeners->list[i];
        if (listener->transport != TRANSPORT_UNIX) {
            char line[sizeof "TCP INET6: 4294967295\n"];
            snprintf(line, sizeof line, "%s %s: %u\n",
                     listener->transport == TRANSPORT_UDP ? "UDP" : "TCP",
                     listener->address.ss_family == AF_INET6 ? "INET6" : "INET",
                     address_port((const struct sockaddr *)&listener->address));
            append(text, line);
        }
    }
    int fd = publish(path, text);
    if (fd < 0) {
        warn_unwritten(path);
    } else {
        close(fd);
    }
}

/* One datagram, sent by hand: libsystemd and what it links would add to every server's RSS. */
void announce_to_service_manager(const char *state)
{
    const char *path = getenv("NOTIFY_SOCKET");
    if (!path) {
        return;
    }
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strnlen(path, sizeof address.sun_path);
    memcpy(address.sun_path, path, length);
    if (path[0] == '@') {
        address.sun_path[0] = '\0'; /* the abstract namespace */
    }
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || sendto(fd, state, strlen(state), 0, (struct sockaddr *)&address,
                         offsetof(struct sockaddr_un, sun_path) + length) < 0) {
        log_warning("cannot notify the service manager at %s: %m", path);
    }
    if (fd >= 0) {
        close(fd);
    }
}
