#include "server/admin/turnstile.h"

#include "server/admin/state.h"

enum {
    INSIDE_MAX = 2
};

void turnstile_review(struct worker *worker)
{
    struct turnstile *turnstile = &observer_of(worker)->turnstile;
    while (!list_is_empty(&turnstile->waiting) && turnstile->inside < INSIDE_MAX &&
           throttle_is_open(worker, GATE_REPLIES)) {
        struct visitor *visitor = container_of(turnstile->waiting.next, struct visitor, in_queue);
        list_remove(&visitor->in_queue);
        visitor->inside = true;
        turnstile->inside++;
        session_wake(visitor->session);
    }
}

bool turnstile_enter(struct visitor *visitor, struct session *session)
{
    if (!visitor->worker) {
        visitor->session = session;
        visitor->worker = session->worker;
        list_init(&visitor->in_queue);
        list_append(&observer_of(visitor->worker)->turnstile.waiting, &visitor->in_queue);
        turnstile_review(visitor->worker);
    }
    return visitor->inside;
}

void turnstile_leave(struct visitor *visitor)
{
    if (visitor->worker) {
        list_remove(&visitor->in_queue);
        observer_of(visitor->worker)->turnstile.inside -= visitor->inside;
        visitor->inside = false;
        turnstile_review(visitor->worker);
    }
}
