#include "server/worker/worker.h"

#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "server/admin/admin.h"
#include "server/base/allocator.h"
#include "server/command/upload.h"
#include "server/net/connection.h"
#include "server/net/shed.h"

enum {
    TICK_MS = 100,
    RETRY_US = 100,
    LONG_CHORES_US = 300,
    UPLOAD_RETRY_US = 2000,
    TICKS_PER_SECOND = 1000 / TICK_MS,
};

bool worker_init(struct worker *worker, struct server *server, unsigned index)
{
    *worker = (struct worker){
        .server = server,
        .index = index,
        .cache = cache_thread(server->cache, index),
        .requests_until_sample = 1,
    };
    list_init(&worker->chores);
    list_init(&worker->long_chores);
    list_init(&worker->connections);
    list_init(&worker->waiting_uploads);
    budget_init(&worker->budget, server->config);

    /* A timer of its own, so that waiting for requests does not set and cancel one each time. */
    const struct timespec period = {.tv_nsec = TICK_MS * NS_PER_MS};
    worker->timer.fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    return mailbox_open(&worker->mailbox) && worker->timer.fd >= 0 &&
           timerfd_settime(worker->timer.fd, 0, &(struct itimerspec){period, period}, NULL) == 0;
}

void worker_destroy(struct worker *worker)
{
    chunk_stash_clear(&worker->stash);
    mailbox_close(&worker->mailbox);
    close(worker->timer.fd);
}

void worker_enter(struct worker *worker)
{
    uint64_t steady = steady_ns();
    worker->now_ms = steady / NS_PER_MS;
    worker->now = clock_seconds(&worker->server->clock, steady);
    cache_enter(worker->cache, worker->now);
}

/* Those that must be tried again keep their order, ahead of any that come later. */
static bool run_errands(struct worker *worker)
{
    struct errand *const batches[] = {worker->retries, mailbox_collect(&worker->mailbox)};
    struct errand **end = &worker->retries;
    for (size_t i = 0; i < 2; i++) {
        for (struct errand *errand = batches[i], *next; errand; errand = next) {
            next = errand->next;
            if (!errand->run(errand, worker)) {
                *end = errand;
                end = &errand->next;
            }
        }
    }
    *end = NULL;
    return batches[0] || batches[1];
}

static void run_first(struct list *chores)
{
    struct chore *chore = container_of(chores->next, struct chore, node);
    list_remove(&chore->node);
    chore->run(chore);
}

static void run_chores(struct worker *worker)
{
    struct list due;
    list_take(&due, &worker->chores);
    while (!list_is_empty(&due)) {
        run_first(&due);
    }
}

static void run_long_chores(struct worker *worker)
{
    uint64_t end = steady_ns() + (uint64_t)LONG_CHORES_US * NS_PER_US;
    do {
        run_first(&worker->long_chores);
    } while (!list_is_empty(&worker->long_chores) && steady_ns() < end);
}

static void tick(struct worker *worker)
{
    worker->tick_due = false;
    worker->upkeep_due = true;
    chunk_stash_clear(&worker->stash);
    shed_stalled(worker);
    if (++worker->ticks % TICKS_PER_SECOND == 0) {
        shed_idle(worker);
    }
    admin_tick(worker);
}

static int next_timeout_us(const struct worker *worker)
{
    if (!list_is_empty(&worker->chores) || !list_is_empty(&worker->long_chores) ||
        worker->upkeep_due) {
        return 0;
    }
    if (worker->retries) {
        return RETRY_US;
    }
    return list_is_empty(&worker->waiting_uploads) ? WAIT_FOREVER : UPLOAD_RETRY_US;
}

static void take_turn(struct worker *worker)
{
    struct backend *backend = worker->backend;
    backend->type->wait(backend, next_timeout_us(worker));
    worker_enter(worker);
    backend->type->dispatch(backend);
    if (worker->tick_due) {
        tick(worker);
    }
    if (worker->upkeep_due) {
        worker->upkeep_due = cache_maintain(worker->cache);
    }
    run_errands(worker);
    if (!list_is_empty(&worker->waiting_uploads)) {
        upload_admit_waiting(worker);
    }
    if (!list_is_empty(&worker->long_chores)) {
        run_long_chores(worker);
    }
    run_chores(worker);
    shed_over_budget(worker);
    if (budget_is_short(&worker->budget)) {
        allocator_trim();
    }
    cache_leave(worker->cache);
}

/* Both an eventfd and a timerfd stay readable until their count is read. */
static void clear_count(int fd)
{
    eventfd_t count;
    eventfd_read(fd, &count);
}

static void hear_bell(struct fd_watch *watch)
{
    struct worker *worker = container_of(watch, struct worker, bell);
    clear_count(watch->fd);
    worker->upkeep_due |= atomic_exchange_explicit(&worker->woken, false, memory_order_relaxed);
}

static void hear_timer(struct fd_watch *watch)
{
    clear_count(watch->fd);
    container_of(watch, struct worker, timer)->tick_due = true;
}

bool worker_start(struct worker *worker)
{
    struct backend *backend = worker->backend;
    worker->bell = (struct fd_watch){worker->mailbox.bell, hear_bell};
    worker->timer.ready = hear_timer;
    return backend->type->watch(backend, &worker->bell) &&
           backend->type->watch(backend, &worker->timer);
}

void worker_run(struct worker *worker)
{
    while (!atomic_load_explicit(&worker->stopping, memory_order_relaxed)) {
        take_turn(worker);
    }
    list_for_each (node, &worker->connections) {
        struct connection *connection = container_of(node, struct connection, in_worker);
        if (!connection->closed) {
            connection_flush(connection); /* such as the reply to `shutdown` */
        }
        connection_close(connection, CLOSE_NORMAL);
    }
    while (!list_is_empty(&worker->connections)) {
        take_turn(worker);
    }
}

bool worker_finish_errands(struct worker *worker)
{
    worker_enter(worker);
    cache_maintain(worker->cache);
    bool any = run_errands(worker);
    cache_leave(worker->cache);
    return any;
}
