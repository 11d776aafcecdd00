#include "server/net/acceptor.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/net/connection.h"
#include "server/process/log.h"

enum {
    PAUSE_MS = 10,
    ACCEPTS_PER_POLL = 64, /* then other listeners, and signals, get their turn */
};

static void refuse(struct server *server, int fd)
{
    static const char refusal[] = "ERROR Too many open connections\r\n";
    counter_add(&server->accepted.rejected_connections, 1);
    send(fd, refusal, sizeof refusal - 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    close(fd);
}

struct vacancy {
    struct worker *idlest;
    unsigned connections; /* of all the workers */
};

static struct vacancy find_vacancy(const struct server *server)
{
    struct vacancy vacancy = {server->workers, 0};
    unsigned fewest = UINT_MAX;
    for (unsigned i = 0; i < server->config->threads; i++) {
        struct worker *worker = &server->workers[i];
        unsigned count = atomic_load_explicit(&worker->connection_count, memory_order_relaxed);
        vacancy.connections += count;
        if (count < fewest) {
            fewest = count;
            vacancy.idlest = worker;
        }
    }
    return vacancy;
}

static void admit(struct server *server, int fd, const struct listener *listener)
{
    struct vacancy vacancy = find_vacancy(server);
    if (vacancy.connections >= server->config->max_connections) {
        log_seldom("refusing connections, since %u are open; raise -c", vacancy.connections);
        refuse(server, fd);
        return;
    }
    counter_add(&server->accepted.total_connections, 1);
    if (!connection_hand_over(vacancy.idlest, fd, listener)) {
        close(fd);
    }
}

/* False if the process is out of descriptors or memory, so that trying again at once would spin. */
static bool accept_waiting(struct server *server, const struct listener *listener)
{
    if (atomic_load_explicit(&find_vacancy(server).idlest->budget.overdrawn,
                             memory_order_relaxed)) {
        errno = ENOMEM;
        return false;
    }
    for (unsigned i = 0; i < ACCEPTS_PER_POLL; i++) {
        int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            return errno != EMFILE && errno != ENFILE && errno != ENOBUFS && errno != ENOMEM;
        }
        admit(server, fd, listener);
    }
    return true;
}

static void note_pause(struct acceptor_counters *counters, bool paused)
{
    bool was_paused = atomic_exchange_explicit(&counters->paused, paused, memory_order_relaxed);
    if (paused && !was_paused) {
        counter_add(&counters->listen_disabled_num, 1);
        log_verbose(1, "not accepting connections for now: %m");
    }
}

/* The first entry of `polled` is the interrupt; the others match the listeners. */
static void accept_until_interrupted(struct server *server, struct pollfd *polled)
{
    const struct listeners *listeners = &server->listeners;
    for (bool paused = false; !polled[0].revents;) {
        /* accept() reports the file limit even when no one waits; that pause must end too. */
        if (poll(polled, listeners->count + 1, paused ? 0 : -1) < 0) {
            continue;
        }
        paused = false;
        for (size_t i = 0; i < listeners->count && !paused; i++) {
            paused = polled[i + 1].revents && !accept_waiting(server, &listeners->list[i]);
        }
        note_pause(&server->accepted, paused);
        if (paused) {
            uint64_t start = steady_ns();
            poll(polled, 1, PAUSE_MS);
            counter_add(&server->accepted.time_in_listen_disabled_us,
                        (steady_ns() - start) / NS_PER_US);
        }
    }
}

bool acceptor_run(struct server *server, int interrupt_fd)
{
    const struct listeners *listeners = &server->listeners;
    struct pollfd *polled = calloc(listeners->count + 1, sizeof *polled);
    if (!polled) {
        return false;
    }
    polled[0] = (struct pollfd){.fd = interrupt_fd, .events = POLLIN};
    for (size_t i = 0; i < listeners->count; i++) {
        const struct listener *listener = &listeners->list[i];
        polled[i + 1].fd = listener->transport == TRANSPORT_UDP ? -1 : listener->fd;
        polled[i + 1].events = POLLIN;
    }
    accept_until_interrupted(server, polled);
    free(polled);
    return true;
}
