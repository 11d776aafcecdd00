#include "server/admin/pending_call.h"

#include "server/admin/admin.h"
#include "server/base/fault.h"

enum {
    INSIDE_MAX = 2
};

struct turnstile {
    struct worker *worker;
    struct list waiting;
    unsigned inside;
    struct job each_tick; /* lets in those that had to wait for memory */
};

static void let_in(struct turnstile *turnstile)
{
    while (!list_is_empty(&turnstile->waiting) && turnstile->inside < INSIDE_MAX &&
           budget_admits_replies(&turnstile->worker->budget)) {
        struct pending_call *call =
            container_of(turnstile->waiting.next, struct pending_call, in_queue);
        list_remove(&call->in_queue);
        call->stage = CALL_INSIDE;
        turnstile->inside++;
        pending_wake(&call->pending);
    }
}

static void tick(struct job *job)
{
    let_in(container_of(job, struct turnstile, each_tick));
}

struct turnstile *turnstiles_create(const struct commons *commons)
{
    struct turnstile *turnstiles = calloc(commons->config->threads, sizeof *turnstiles);
    for (unsigned i = 0; turnstiles && i < commons->config->threads; i++) {
        turnstiles[i].worker = &commons->workers[i];
        list_init(&turnstiles[i].waiting);
        loop_recur(&commons->workers[i].loop, EACH_TICK, &turnstiles[i].each_tick, tick);
    }
    return turnstiles;
}

void *pending_call_start(const struct call *call, const struct pending_type *type, size_t size)
{
    struct pending_call *started = fallible_malloc(size);
    if (started) {
        memset(started, 0, size);
        started->request = request_for_reply(call->request);
        started->turnstile = &call->admin->turnstiles[call->session->worker->index];
        list_init(&started->in_queue);
        pending_start(&started->pending, type, call->session, size);
    }
    return started;
}

bool pending_call_may_gather(struct pending_call *call)
{
    if (call->stage == CALL_OUTSIDE) {
        list_append(&call->turnstile->waiting, &call->in_queue);
        let_in(call->turnstile);
    }
    return call->stage == CALL_INSIDE;
}

void pending_call_has_gathered(struct pending *pending)
{
    struct pending_call *call = container_of(pending, struct pending_call, pending);
    list_remove(&call->in_queue);
    call->turnstile->inside -= call->stage == CALL_INSIDE;
    call->stage = CALL_THROUGH;
    let_in(call->turnstile);
}

bool pending_call_has_toured(struct pending_call *call)
{
    if (pending_call_may_gather(call)) {
        pending_send(&call->pending, 0);
    }
    return call->stage == CALL_THROUGH;
}

void pending_call_free(struct pending *pending)
{
    pending_call_has_gathered(pending);
    free(pending);
}
