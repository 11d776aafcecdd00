#include "server/loop/loop.h"

#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "server/base/clock.h"

enum {
    TICK_MS = 100,
    TICKS_PER_SECOND = 1000 / TICK_MS,
    RETRY_US = 100,
    SLICES_PER_TURN_US = 300,
};

/* ---- Starting and stopping ---- */

/* Both an eventfd and a timerfd stay readable until their count is read. */
static void clear_count(struct event_source *source)
{
    eventfd_t count;
    eventfd_read(source->fd, &count);
}

static void note_tick(struct event_source *source)
{
    clear_count(source);
    container_of(source, struct loop, timer)->tick_due = true;
}

bool loop_init(struct loop *loop)
{
    *loop = (struct loop){
        .bell = {.fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), .ready = clear_count},
        /* A timer of its own, so that waiting for requests does not set and cancel one each time.
         */
        .timer = {.fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC),
                  .ready = note_tick},
    };
    list_init(&loop->jobs);
    list_init(&loop->slices);
    list_init(&loop->retries);
    for (unsigned moment = 0; moment < MOMENT_COUNT; moment++) {
        list_init(&loop->recurring[moment]);
    }
    const struct timespec period = {.tv_nsec = TICK_MS * NS_PER_MS};
    return loop->bell.fd >= 0 && loop->timer.fd >= 0 &&
           timerfd_settime(loop->timer.fd, 0, &(struct itimerspec){period, period}, nullptr) == 0;
}

void loop_destroy(struct loop *loop)
{
    close(loop->bell.fd);
    close(loop->timer.fd);
}

const char *loop_start(struct loop *loop, const struct backend_type *type,
                       const struct config *config)
{
    const char *step = nullptr;
    loop->backend = type->create(config, &loop->counters, &step);
    if (!loop->backend) {
        return step;
    }
    return loop_add_source(loop, &loop->bell) && loop_add_source(loop, &loop->timer)
               ? nullptr
               : "polling its own descriptors";
}

void loop_stop(struct loop *loop)
{
    if (loop->backend) {
        loop->backend->type->destroy(loop->backend);
        loop->backend = nullptr;
    }
}

/* ---- Between threads ---- */

void loop_interrupt(struct loop *loop)
{
    eventfd_write(loop->bell.fd, 1);
}

void loop_post(struct loop *loop, struct job *job)
{
    struct list *newest = atomic_load_explicit(&loop->mail, memory_order_relaxed);
    do {
        job->node.next = newest;
        /* Release: pairs with collect_mail(). */
    } while (!atomic_compare_exchange_weak_explicit(&loop->mail, &newest, &job->node,
                                                    memory_order_release, memory_order_relaxed));
    /* Whoever posted first has interrupted, and the loop takes everything at once. */
    if (!newest) {
        loop_interrupt(loop);
    }
}

/* Posted jobs go behind those that are being retried, so that none overtakes an earlier one. */
static void collect_mail(struct loop *loop)
{
    if (!atomic_load_explicit(&loop->mail, memory_order_relaxed)) {
        return;
    }
    /* Acquire: pairs with loop_post(). */
    struct list *node = atomic_exchange_explicit(&loop->mail, nullptr, memory_order_acquire);
    for (struct list *later = &loop->retries, *earlier; node; later = node, node = earlier) {
        earlier = node->next;
        list_init(node);
        list_append(later, node);
    }
}

static void hear(struct job *job)
{
    struct alarm *alarm = container_of(job, struct alarm, job);
    /* Both orders pair with alarm_raise(), which may post the job again from here on. */
    atomic_exchange_explicit(&alarm->raised, false, memory_order_acq_rel);
    alarm->heard(alarm);
}

void alarm_init(struct alarm *alarm, struct loop *loop, void (*heard)(struct alarm *alarm))
{
    *alarm = (struct alarm){.loop = loop, .heard = heard};
    job_init(&alarm->job, hear);
}

void alarm_raise(struct alarm *alarm)
{
    if (!atomic_exchange_explicit(&alarm->raised, true, memory_order_acq_rel)) {
        loop_post(alarm->loop, &alarm->job);
    }
}

void alarm_cancel(struct alarm *alarm)
{
    if (atomic_load_explicit(&alarm->raised, memory_order_relaxed)) {
        collect_mail(alarm->loop);
        job_cancel(&alarm->job);
        atomic_store_explicit(&alarm->raised, false, memory_order_relaxed);
    }
}

/* ---- A turn ---- */

uint64_t loop_read_clock(struct loop *loop)
{
    uint64_t steady = steady_ns();
    loop->now_ms = steady / NS_PER_MS;
    return steady;
}

void loop_wait(struct loop *loop)
{
    bool busy = loop->hurried || !list_is_empty(&loop->jobs) || !list_is_empty(&loop->slices);
    int timeout_us = busy ? 0 : list_is_empty(&loop->retries) ? WAIT_FOREVER : RETRY_US;
    loop->hurried = false;
    loop->backend->type->wait(loop->backend, timeout_us);
}

static void run_recurring(struct loop *loop, enum moment moment)
{
    list_for_each (node, &loop->recurring[moment]) {
        struct job *job = container_of(node, struct job, node);
        job->run(job);
    }
}

void loop_deliver_events(struct loop *loop)
{
    loop->had_events = loop->backend->type->dispatch(loop->backend) > 0;
    run_recurring(loop, AFTER_EVENTS);
    if (loop->tick_due) {
        loop->tick_due = false;
        run_recurring(loop, EACH_TICK);
        if (++loop->ticks % TICKS_PER_SECOND == 0) {
            run_recurring(loop, EACH_SECOND);
        }
    }
}

static void run_first(struct list *queue)
{
    struct job *job = container_of(queue->next, struct job, node);
    list_remove(&job->node);
    job->run(job);
}

/* Those that it queues there again wait for the next turn. */
static void run_all(struct list *queue)
{
    struct list due;
    list_take(&due, queue);
    while (!list_is_empty(&due)) {
        run_first(&due);
    }
}

static void run_slices(struct loop *loop)
{
    uint64_t end = steady_ns() + (uint64_t)SLICES_PER_TURN_US * NS_PER_US;
    do {
        run_first(&loop->slices);
    } while (!list_is_empty(&loop->slices) && steady_ns() < end);
}

void loop_run_jobs(struct loop *loop)
{
    collect_mail(loop);
    run_all(&loop->retries);
    if (!list_is_empty(&loop->slices)) {
        run_slices(loop);
    }
    run_all(&loop->jobs);
    run_recurring(loop, END_OF_TURN);
}
