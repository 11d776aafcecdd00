#include "server/transport/socket/acceptor.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/base/log.h"

enum {
    PAUSE_MS = 10,
    ACCEPTS_PER_POLL = 64, /* then other listeners, and signals, get their turn */
};

/* ---- On the worker ---- */

struct handover {
    struct job job;
    struct acceptor *acceptor;
    struct origin origin;
};

static bool adopt(const struct acceptor *acceptor, struct origin origin)
{
    if (origin.listener->tls != TLS_MODE_OFF) {
        origin.cipher = tls_link_create(acceptor->tls, origin.listener->tls);
        if (!origin.cipher) {
            return false;
        }
    }
    struct socket_carrier *carrier = acceptor->carriers[origin.streams->worker->index];
    bool adopted = carrier->adopt(carrier, origin);
    if (!adopted && origin.cipher) {
        origin.cipher->type->destroy(origin.cipher);
    }
    return adopted;
}

static void welcome(struct job *job)
{
    struct handover *handover = container_of(job, struct handover, job);
    struct streams *streams = handover->origin.streams;
    if (streams->closing || !adopt(handover->acceptor, handover->origin)) {
        counter_add(&streams->counters.closed[CLOSE_NO_MEMORY], 1);
        atomic_fetch_sub_explicit(&streams->count, 1, memory_order_relaxed);
        close(handover->origin.id);
    }
    free(handover);
}

/* ---- On the main thread ---- */

static void hand_over(struct acceptor *acceptor, struct origin origin)
{
    struct handover *handover = malloc(sizeof *handover);
    if (!handover) {
        close(origin.id);
        return;
    }
    *handover = (struct handover){.job.run = welcome, .acceptor = acceptor, .origin = origin};
    atomic_fetch_add_explicit(&origin.streams->count, 1, memory_order_relaxed);
    loop_post(&origin.streams->worker->loop, &handover->job);
}

static void refuse(struct acceptor *acceptor, int fd)
{
    static const char refusal[] = "ERROR Too many open connections\r\n";
    counter_add(&acceptor->rejected_connections, 1);
    send(fd, refusal, sizeof refusal - 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    close(fd);
}

struct vacancy {
    struct streams *idlest;
    unsigned connections; /* of all the workers */
};

static struct vacancy find_vacancy(const struct acceptor *acceptor)
{
    struct vacancy vacancy = {acceptor->streams, 0};
    unsigned fewest = UINT_MAX;
    for (unsigned i = 0; i < acceptor->config->threads; i++) {
        unsigned count = streams_count(&acceptor->streams[i]);
        vacancy.connections += count;
        if (count < fewest) {
            fewest = count;
            vacancy.idlest = &acceptor->streams[i];
        }
    }
    return vacancy;
}

static void admit(struct acceptor *acceptor, int fd, const struct listener *listener)
{
    struct vacancy vacancy = find_vacancy(acceptor);
    if (vacancy.connections >= acceptor->config->max_connections) {
        log_seldom("refusing connections, since %u are open; raise -c", vacancy.connections);
        refuse(acceptor, fd);
        return;
    }
    counter_add(&acceptor->total_connections, 1);
    hand_over(acceptor, (struct origin){vacancy.idlest, listener, .id = fd});
}

/* False if the process is out of descriptors or memory, so that trying again at once would spin. */
static bool accept_waiting(struct acceptor *acceptor, const struct listener *listener)
{
    if (atomic_load_explicit(&find_vacancy(acceptor).idlest->worker->budget.overdrawn,
                             memory_order_relaxed)) {
        errno = ENOMEM;
        return false;
    }
    for (unsigned i = 0; i < ACCEPTS_PER_POLL; i++) {
        int fd = accept4(listener->fd, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            return errno != EMFILE && errno != ENFILE && errno != ENOBUFS && errno != ENOMEM;
        }
        admit(acceptor, fd, listener);
    }
    return true;
}

static void note_pause(struct acceptor *acceptor, bool paused)
{
    bool was_paused = atomic_exchange_explicit(&acceptor->paused, paused, memory_order_relaxed);
    if (paused && !was_paused) {
        counter_add(&acceptor->listen_disabled_num, 1);
        log_verbose(1, "not accepting connections for now: %m");
    }
}

/* The first entry of `polled` is the interrupt; the others match the listeners. */
static void accept_until_interrupted(struct acceptor *acceptor, struct pollfd *polled)
{
    const struct listeners *listeners = acceptor->listeners;
    for (bool paused = false; !polled[0].revents;) {
        /* accept() reports the file limit even when no one waits; that pause must end too. */
        if (poll(polled, listeners->count + 1, paused ? 0 : -1) < 0) {
            continue;
        }
        paused = false;
        for (size_t i = 0; i < listeners->count && !paused; i++) {
            paused = polled[i + 1].revents && !accept_waiting(acceptor, &listeners->list[i]);
        }
        note_pause(acceptor, paused);
        if (paused) {
            uint64_t start = steady_ns();
            poll(polled, 1, PAUSE_MS);
            counter_add(&acceptor->time_in_listen_disabled_us, (steady_ns() - start) / NS_PER_US);
        }
    }
}

bool acceptor_run(struct acceptor *acceptor, int interrupt_fd)
{
    const struct listeners *listeners = acceptor->listeners;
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
    accept_until_interrupted(acceptor, polled);
    free(polled);
    return true;
}
