#include "server/admin/trip.h"

static void end(struct trip *trip)
{
    turnstile_leave(&trip->visitor);
    trip->type->destroy(trip);
}

static bool arrive_home(struct errand *errand, struct worker *home)
{
    (void)home;
    struct trip *trip = container_of(errand, struct trip, errand);
    trip->away = false;
    if (trip->session) {
        trip->task.held = trip->held;
        session_wake(trip->session);
        turnstile_leave(&trip->visitor); /* its connection is charged from here on */
    } else {
        end(trip);
    }
    return true;
}

static bool visit(struct errand *errand, struct worker *worker)
{
    struct trip *trip = container_of(errand, struct trip, errand);
    int next = trip->type->visit(trip, worker);
    if (next == TRIP_RETRY) {
        return false;
    }
    if (next == TRIP_HOME) {
        errand->run = arrive_home;
    }
    worker_post(next == TRIP_HOME ? trip->home : &worker->server->workers[next], errand);
    return true;
}

static void set_out(struct trip *trip)
{
    trip->has_left = trip->away = true;
    worker_post(&trip->home->server->workers[0], &trip->errand);
}

static enum task_state step(struct task *task, struct session *session)
{
    struct trip *trip = container_of(task, struct trip, task);
    if (!trip->has_left && turnstile_enter(&trip->visitor, session)) {
        set_out(trip);
    }
    return !trip->has_left || trip->away ? TASK_WAIT : trip->type->report(trip, session);
}

static void let_go(struct task *task)
{
    struct trip *trip = container_of(task, struct trip, task);
    trip->session = NULL;
    if (!trip->away) {
        end(trip);
    }
}

void trip_start(struct trip *trip, const struct trip_type *type, const struct call *call)
{
    trip->type = type;
    trip->request = call_reply_address(call);
    trip->errand.run = visit;
    trip->task = (struct task){.step = step, .destroy = let_go, .held = trip->held};
    trip->home = call->session->worker;
    trip->session = call->session;
    session_start_task(call->session, &trip->task);
    if (type->changes_cache) {
        set_out(trip);
    }
}
