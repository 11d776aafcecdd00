#include "server/session/pending.h"

/* ---- Travelling ---- */

static void come_home(struct job *job)
{
    struct pending *pending = container_of(job, struct pending, job);
    pending->away = false;
    pending->home->requests_away--;
    if (pending->type->came_home) {
        pending->type->came_home(pending);
    }
    if (pending->session) {
        pending_wake(pending);
    } else {
        pending->type->destroy(pending);
    }
}

static void move(struct pending *pending, struct worker *from, struct worker *to)
{
    pending->host = to;
    if (to == from) {
        loop_defer_slice(&to->loop, &pending->job);
    } else {
        loop_post(&to->loop, &pending->job);
    }
}

static void visit(struct job *job)
{
    struct pending *pending = container_of(job, struct pending, job);
    struct worker *host = pending->host;
    int next = pending->type->visit(pending, host);
    if (next == VISIT_RETRY) {
        loop_retry(&host->loop, job);
    } else if (next != VISIT_HOME) {
        move(pending, host, &host->peers[next]);
    } else if (host == pending->home) {
        come_home(job);
    } else {
        job->run = come_home;
        move(pending, host, pending->home);
    }
}

void pending_send(struct pending *pending, unsigned worker)
{
    struct worker *home = pending->home;
    pending->away = true;
    pending->charged = pending->held;
    home->requests_away++;
    job_init(&pending->job, visit);
    move(pending, home, &home->peers[worker]);
}

bool pending_is_overdue(const struct pending *pending)
{
    return pending->host->loop.now_ms >= pending->started_ms + pending->type->patience_ms ||
           atomic_load_explicit(&pending->abandoned, memory_order_relaxed);
}

/* ---- Keeping replies in order ---- */

static void direct_replies(struct session *session)
{
    session->replies = session->pending ? &session->last_pending->later : &session->output;
}

void pending_start(struct pending *pending, const struct pending_type *type,
                   struct session *session, size_t held)
{
    const struct output *replies = session->replies;
    size_t room = replies->limit - MIN(replies->allocated + held, replies->limit);
    *pending = (struct pending){
        .type = type,
        .held = held,
        .charged = held,
        .started_ms = session->worker->loop.now_ms,
        .home = session->worker,
        .session = session,
        .later = {.stash = replies->stash, .limit = type->may_be_passed ? room : 0},
    };
    *(session->pending ? &session->last_pending->next : &session->pending) = pending;
    session->last_pending = pending;
    direct_replies(session);
}

void pending_wait(struct pending *pending)
{
    pending->later.limit -= MIN(pending->held - pending->charged, pending->later.limit);
    pending->charged = pending->held;
    pending->waiting = true;
}

void pending_wake(struct pending *pending)
{
    pending->waiting = false;
    if (!pending->away) {
        pending->charged = pending->held;
    }
    session_schedule(pending->session);
}

/* The last is sure to be woken, and so is the first. */
void pending_wake_with_others(struct pending *pending)
{
    struct session *session = pending->session;
    pending->waiting = false;
    if (pending_is_ready(session->pending) && pending_is_ready(session->last_pending)) {
        session_schedule(session);
    }
}

enum pending_state pendings_reply(struct session *session)
{
    struct pending *first = session->pending;
    session->replies = &session->output;
    enum pending_state state = first->type->reply(first, session);
    if (state == PENDING_DONE) {
        output_take(&session->output, &first->later);
        session->pending = first->next;
        first->type->destroy(first);
    } else if (!first->away) {
        first->waiting = state == PENDING_WAIT;
        first->charged = first->held;
    }
    direct_replies(session);
    return state;
}

size_t pendings_size(const struct session *session)
{
    size_t size = 0;
    for (const struct pending *pending = session->pending; pending; pending = pending->next) {
        size += pending->charged + pending->later.allocated;
    }
    return size;
}

/* Together they may hold as much as the output may. */
bool pendings_may_be_passed(struct session *session)
{
    struct pending *last = session->last_pending;
    if (!last->type->may_be_passed || last->later.failed || session->datagram) {
        return false;
    }
    size_t limit = session->output.limit;
    last->later.limit = last->later.len + limit - MIN(pendings_size(session), limit);
    return !output_is_full(&last->later);
}

void pendings_abandon(struct session *session)
{
    for (struct pending *pending; (pending = session->pending);) {
        session->pending = pending->next;
        output_clear(&pending->later);
        pending->session = nullptr;
        atomic_store_explicit(&pending->abandoned, true, memory_order_relaxed);
        if (!pending->away) {
            pending->type->destroy(pending);
        }
    }
    direct_replies(session);
}
