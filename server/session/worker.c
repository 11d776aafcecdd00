#include "server/session/worker.h"

#include "server/memory/plan.h"

/* ---- The cache's upkeep ---- */

static void do_upkeep(struct job *job)
{
    struct worker *worker = container_of(job, struct worker, upkeep);
    if (cache_maintain(worker->context.thread)) {
        loop_defer(&worker->loop, job);
    }
    if (cache_may_compress(worker->context.thread)) {
        spare_time_ask(&worker->compressing);
    }
}

static bool compress(struct spare_time *spare_time)
{
    return cache_compress(container_of(spare_time, struct worker, compressing)->context.thread);
}

static void put_off_compressing(struct spare_time *spare_time)
{
    cache_put_off_compressing(container_of(spare_time, struct worker, compressing)->context.thread);
}

static void hear_cache(struct alarm *alarm)
{
    struct worker *worker = container_of(alarm, struct worker, upkeep_alarm);
    loop_defer(&worker->loop, &worker->upkeep);
}

void worker_seek_memory(struct worker *worker, uint64_t since_ms)
{
    quota_note_waiting_write(worker->quota, since_ms, worker->loop.now_ms);
    loop_retry(&worker->loop, &worker->upkeep);
}

static void seek_memory_to_read(struct reader *reader, uint64_t since_ms)
{
    worker_seek_memory(container_of(reader, struct worker, reader), since_ms);
}

/* ---- Recurring jobs ---- */

static void review_budget(struct worker *worker)
{
    budget_review(&worker->budget, worker->config, cache_room(worker->context.cache),
                  quota_uploading(worker->quota));
}

static void tick(struct job *job)
{
    struct worker *worker = container_of(job, struct worker, each_tick);
    loop_defer(&worker->loop, &worker->upkeep);
    chunk_stash_clear(&worker->stash);
    review_budget(worker);
    quota_review(worker->quota, worker->loop.now_ms);
    observe_tick(worker);
}

static void repay(struct job *job)
{
    struct worker *worker = container_of(job, struct worker, each_second);
    budget_repay(&worker->budget, worker->context.cache);
}

static void borrow(struct job *job)
{
    struct worker *worker = container_of(job, struct worker, end_of_turn);
    if (budget_borrow(&worker->budget, worker->context.cache, worker->context.thread)) {
        loop_retry(&worker->loop, &worker->upkeep);
    }
}

/* ---- The worker ---- */

bool worker_init(struct worker *worker, const struct commons *commons, unsigned index)
{
    *worker = (struct worker){
        .config = commons->config,
        .hooks = commons->hooks,
        .quota = commons->quota,
        .peers = commons->workers,
        .index = index,
        .budget.fixed = plan_worker_size(commons->config),
        .context.cache = commons->cache,
        .context.thread = cache_thread(commons->cache, index),
        .context.config = commons->config,
        .context.clock = commons->clock,
    };
    struct loop *loop = &worker->loop;
    if (!loop_init(loop)) {
        return false;
    }
    worker->reader = (struct reader){.flash = commons->flash,
                                     .thread = worker->context.thread,
                                     .loop = loop,
                                     .budget = &worker->budget,
                                     .seek_memory = seek_memory_to_read};
    reader_init(&worker->reader);
    sampler_init(&worker->sampler, index);
    review_budget(worker);
    alarm_init(&worker->upkeep_alarm, loop, hear_cache);
    job_init(&worker->upkeep, do_upkeep);
    spare_time_init(&worker->compressing, loop, (struct spare_work){compress, put_off_compressing});
    loop_recur(loop, EACH_TICK, &worker->each_tick, tick);
    loop_recur(loop, EACH_SECOND, &worker->each_second, repay);
    loop_recur(loop, END_OF_TURN, &worker->end_of_turn, borrow);
    return true;
}

void worker_destroy(struct worker *worker)
{
    chunk_stash_clear(&worker->stash);
    loop_destroy(&worker->loop);
}

void worker_enter(struct worker *worker)
{
    struct context *context = &worker->context;
    context->now = clock_seconds(context->clock, loop_read_clock(&worker->loop));
    cache_enter(context->thread, context->now);
}

void worker_take_turn(struct worker *worker)
{
    loop_wait(&worker->loop);
    worker_enter(worker);
    loop_deliver_events(&worker->loop);
    loop_run_jobs(&worker->loop);
    cache_leave(worker->context.thread);
}

void worker_run_jobs(struct worker *worker)
{
    worker_enter(worker);
    loop_defer(&worker->loop, &worker->upkeep);
    loop_run_jobs(&worker->loop);
    cache_leave(worker->context.thread);
}
