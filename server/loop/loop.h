/*
 * One thread's event loop. Each turn it waits for its backend, delivers the events, and then runs
 * the jobs that are due. Nothing in a turn may block. Only the loop's own thread may call these,
 * except where noted.
 */
#pragma once

#include "core/counter.h"
#include "server/base/list.h"
#include "server/loop/backend.h"

/* Embed one in whatever it works on. It is in one queue at most: queueing it again does nothing. */
struct job {
    struct list node;
    void (*run)(struct job *job);
};

static inline void job_init(struct job *job, void (*run)(struct job *job))
{
    list_init(&job->node);
    job->run = run;
}

/* Not for one that was posted and has yet to run. */
static inline void job_cancel(struct job *job)
{
    list_remove(&job->node);
}

/* When a recurring job runs. A turn passes them in this order. */
enum moment {
    AFTER_EVENTS,
    EACH_TICK, /* ten times a second */
    EACH_SECOND,
    END_OF_TURN,
    MOMENT_COUNT,
};

struct loop {
    struct backend *backend; /* nullptr while the loop is stopped */
    uint64_t now_ms;         /* steady, as of the start of the turn */
    bool hurried;            /* set it to keep the next wait from sleeping */

    bool had_events; /* in this turn */

    struct list jobs;
    struct list slices;
    struct list retries;
    struct list recurring[MOMENT_COUNT];

    struct event_source timer;
    struct event_source bell; /* an eventfd, which serves both backends */
    bool tick_due;
    unsigned ticks;

    struct ring_counters counters;                 /* other threads read these */
    alignas(CACHE_LINE) struct list *_Atomic mail; /* and write this: posted jobs, newest first */
};

/* Before and after its thread runs. Sets errno on failure; destroy it in either case. */
bool loop_init(struct loop *loop);
void loop_destroy(struct loop *loop);

/* Returns nullptr, or else the step that failed, with errno set. Stop it in either case. */
const char *loop_start(struct loop *loop, const struct backend_type *type,
                       const struct config *config);
/* It may be started again, on another backend. */
void loop_stop(struct loop *loop);

/* A turn is these three. Between the first two the caller may prepare for the work. */
void loop_wait(struct loop *loop);
void loop_deliver_events(struct loop *loop);
void loop_run_jobs(struct loop *loop); /* this one also works while the loop is stopped */

/* Returns the time in nanoseconds, and brings `now_ms` up to it. */
uint64_t loop_read_clock(struct loop *loop);

/* The source lasts, and must stay valid, until the loop stops. */
static inline bool loop_add_source(struct loop *loop, struct event_source *source)
{
    return loop->backend->type->add_source(loop->backend, source);
}

/* ---- Queueing jobs ---- */

/* For the end of this turn, or of the next if another such job queues it. */
static inline void loop_defer(struct loop *loop, struct job *job)
{
    list_append(&loop->jobs, &job->node);
}

/* For the next slice of long work. However many there are, they add little to a turn. */
static inline void loop_defer_slice(struct loop *loop, struct job *job)
{
    list_append(&loop->slices, &job->node);
}

/* For what cannot go on yet and will get no event. These keep their order, and soon run again. */
static inline void loop_retry(struct loop *loop, struct job *job)
{
    list_append(&loop->retries, &job->node);
}

/* Whether a job that runs at the end of this turn would keep nothing waiting. */
static inline bool loop_is_idle(const struct loop *loop)
{
    return !loop->had_events && list_is_empty(&loop->jobs) && list_is_empty(&loop->slices);
}

/* Until it is cancelled. */
static inline void loop_recur(struct loop *loop, enum moment moment, struct job *job,
                              void (*run)(struct job *job))
{
    job_init(job, run);
    list_append(&loop->recurring[moment], &job->node);
}

/* ---- Between threads ---- */

/* Any thread. Hands over a job that is in no queue, with all that the caller has written to it. */
void loop_post(struct loop *loop, struct job *job);
/* Any thread. Ends the loop's wait. */
void loop_interrupt(struct loop *loop);

/* A job that stays with its loop, and that any thread may ask for, as often as it likes. */
struct alarm {
    struct job job;
    struct loop *loop;
    void (*heard)(struct alarm *alarm);
    atomic_bool raised;
};

void alarm_init(struct alarm *alarm, struct loop *loop, void (*heard)(struct alarm *alarm));
/* Any thread. `heard` runs afterwards, at least once. */
void alarm_raise(struct alarm *alarm);
/* For once no thread can be raising it. It may then be freed. */
void alarm_cancel(struct alarm *alarm);
