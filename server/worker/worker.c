#include "server/worker/worker.h"

#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "server/admin/admin.h"
#include "server/memory/plan.h"
#include "server/net/connection.h"
#include "server/net/shed.h"

enum {
    TICK_MS = 100,
    RETRY_US = 100,
    LONG_CHORES_US = 300,
    /* Far longer than cleaning takes: a write that waits this long lacks what clients hold. */
    STARVED_AFTER_MS = 2 * TICK_MS,
    MEMORY_WAIT_MAX_MS = 20 * 1000, /* time to shed those clients, if they have stalled */
    TICKS_PER_SECOND = 1000 / TICK_MS,
};

static void review_budget(struct worker *worker)
{
    const struct server *server = worker->server;
    budget_review(&worker->budget, server->config, cache_room(server->cache),
                  quota_uploading(&server->quota));
}

bool worker_init(struct worker *worker, struct server *server, unsigned index)
{
    *worker = (struct worker){
        .server = server,
        .index = index,
        .cache = cache_thread(server->cache, index),
        .requests_until_sample = 1,
        .budget.fixed = plan_worker_size(server->config),
    };
    list_init(&worker->chores);
    list_init(&worker->long_chores);
    list_init(&worker->connections);
    list_init(&worker->retried_chores);
    list_init(&worker->holders);
    list_init(&worker->tickets);
    throttle_init(&worker->throttle);
    review_budget(worker);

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

bool worker_awaits_memory(struct worker *worker, uint64_t since_ms)
{
    /* Not a difference: the time may be another worker's, and a moment ahead. */
    if (worker->now_ms >= since_ms + STARVED_AFTER_MS) {
        atomic_store_explicit(&worker->server->starved_ms, worker->now_ms, memory_order_relaxed);
    }
    worker->upkeep_due = true;
    return worker->now_ms < since_ms + MEMORY_WAIT_MAX_MS;
}

bool worker_sees_starvation(const struct worker *worker)
{
    uint64_t starved_ms = atomic_load_explicit(&worker->server->starved_ms, memory_order_relaxed);
    return starved_ms + STARVED_AFTER_MS > worker->now_ms;
}

void worker_announce(struct worker *worker, enum news news)
{
    /* Pairs with read_news(). */
    if (!atomic_fetch_or_explicit(&worker->news, news, memory_order_release)) {
        mailbox_ring(&worker->mailbox);
    }
}

static void read_news(struct worker *worker)
{
    unsigned news = atomic_exchange_explicit(&worker->news, 0, memory_order_acquire);
    worker->upkeep_due |= (news & NEWS_UPKEEP) != 0;
    if (news & NEWS_TICKETS) {
        quota_deliver(worker);
    }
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

static void run_chores(struct list *chores)
{
    struct list due;
    list_take(&due, chores);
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
    review_budget(worker);
    quota_review(&worker->server->quota, worker->now_ms);
    throttle_review(worker);
    shed_stalled(worker);
    if (++worker->ticks % TICKS_PER_SECOND == 0) {
        shed_idle(worker);
        worker->backend->type->fit(worker->backend, cache_room(worker->server->cache).limit);
        budget_repay(&worker->budget, worker->server->cache);
    }
    admin_tick(worker);
}

static int next_timeout_us(const struct worker *worker)
{
    if (!list_is_empty(&worker->chores) || !list_is_empty(&worker->long_chores) ||
        worker->is_cleaning) {
        return 0;
    }
    bool retries = worker->retries || !list_is_empty(&worker->retried_chores) || worker->upkeep_due;
    return retries ? RETRY_US : WAIT_FOREVER;
}

/* All of a turn but its events. False if there was no errand. */
static bool do_deferred_work(struct worker *worker)
{
    if (worker->upkeep_due || worker->is_cleaning) {
        worker->upkeep_due = false;
        worker->is_cleaning = cache_maintain(worker->cache);
    }
    bool any = run_errands(worker);
    if (!list_is_empty(&worker->retried_chores)) {
        run_chores(&worker->retried_chores);
    }
    if (!list_is_empty(&worker->long_chores)) {
        run_long_chores(worker);
    }
    run_chores(&worker->chores);
    return any;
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
    do_deferred_work(worker);
    worker->upkeep_due |= budget_borrow(&worker->budget, worker->server->cache, worker->cache);
    throttle_release(worker);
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
    read_news(worker);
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
    worker->upkeep_due = true;
    read_news(worker);
    bool any = do_deferred_work(worker);
    cache_leave(worker->cache);
    return any;
}
