/* The backend for where io_uring is refused. */
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <unistd.h>

#include "server/base/list.h"
#include "server/loop/backend.h"

enum {
    EVENTS_MAX = 64,
    US_PER_MS = 1000,
};

struct epoll {
    struct backend backend;
    int fd;
    int event_count;
    struct epoll_event events[EVENTS_MAX];
};

static struct epoll *epoll_of(struct backend *backend)
{
    return container_of(backend, struct epoll, backend);
}

static struct backend *create([[maybe_unused]] const struct config *config,
                              [[maybe_unused]] struct ring_counters *counters, const char **step)
{
    *step = "epoll_create";
    struct epoll *epoll = malloc(sizeof *epoll);
    if (!epoll) {
        return nullptr;
    }
    *epoll = (struct epoll){.backend = {&epoll_backend}, .fd = epoll_create1(EPOLL_CLOEXEC)};
    if (epoll->fd < 0) {
        free(epoll);
        return nullptr;
    }
    return &epoll->backend;
}

static void destroy(struct backend *backend)
{
    close(epoll_of(backend)->fd);
    free(epoll_of(backend));
}

bool epoll_control(struct backend *backend, int operation, struct event_source *source,
                   uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = source};
    return epoll_ctl(epoll_of(backend)->fd, operation, source->fd, &event) == 0;
}

static bool add_source(struct backend *backend, struct event_source *source)
{
    return epoll_control(backend, EPOLL_CTL_ADD, source, EPOLLIN);
}

static void wait_for_events(struct backend *backend, int timeout_us)
{
    /* epoll_pwait2() is finer, but the sandboxes that refuse io_uring tend to refuse it too. */
    struct epoll *epoll = epoll_of(backend);
    int timeout_ms = timeout_us == WAIT_FOREVER ? -1 : howmany(timeout_us, US_PER_MS);
    epoll->event_count = epoll_wait(epoll->fd, epoll->events, EVENTS_MAX, timeout_ms);
}

static unsigned dispatch(struct backend *backend)
{
    struct epoll *epoll = epoll_of(backend);
    for (int i = 0; i < epoll->event_count; i++) {
        struct event_source *source = epoll->events[i].data.ptr;
        source->events = epoll->events[i].events;
        source->ready(source);
    }
    return epoll->event_count > 0 ? epoll->event_count : 0;
}

const struct backend_type epoll_backend = {
    .name = "epoll",
    .create = create,
    .destroy = destroy,
    .add_source = add_source,
    .wait = wait_for_events,
    .dispatch = dispatch,
};
