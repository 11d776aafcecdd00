#include "server/command/forward.h"

#include "server/base/fault.h"

struct forward {
    struct errand errand;
    uint64_t started_ms;
    struct worker *origin;
    struct operation operation;
    struct request request;
    char *value_copy;
    atomic_bool abandoned; /* by its session; relaxed, since it only shortens a wait */

    /* The origin's thread alone uses these. */
    struct task task;
    struct session *session; /* NULL once the session has gone */
    bool returned;

    char room[];
};

static void forward_free(struct forward *forward)
{
    if (forward->operation.upload) {
        blob_release(forward->operation.upload);
    }
    if (forward->operation.blob) {
        blob_release(forward->operation.blob);
    }
    free(forward->value_copy);
    free(forward);
}

static bool come_back(struct errand *errand, struct worker *origin)
{
    (void)origin;
    struct forward *forward = container_of(errand, struct forward, errand);
    forward->returned = true;
    if (forward->session) {
        session_wake(forward->session);
    } else {
        forward_free(forward);
    }
    return true;
}

/* The owner's view of the value ends with its next lookup. */
static void keep_value(struct forward *forward)
{
    struct operation *operation = &forward->operation;
    struct result *result = &operation->result;
    if (operation->blob) {
        blob_retain(operation->blob);
    } else if (result->value && result->value != operation->digits) {
        forward->value_copy = fallible_malloc(result->value_len + 1);
        if (forward->value_copy) {
            memcpy(forward->value_copy, result->value, result->value_len);
        } else {
            result->outcome = OUTCOME_NO_MEMORY;
        }
        result->value = forward->value_copy;
    }
}

static bool run_on_owner(struct errand *errand, struct worker *owner)
{
    struct forward *forward = container_of(errand, struct forward, errand);
    if (!execute(owner, &forward->operation)) {
        /* Even then it waits for the partition: a refused write must remove the older value. */
        forward->operation.overdue =
            !worker_awaits_memory(owner, forward->started_ms) ||
            atomic_load_explicit(&forward->abandoned, memory_order_relaxed);
        return false;
    }
    keep_value(forward);
    errand->run = come_back;
    if (forward->origin == owner) {
        return come_back(errand, owner);
    }
    worker_post(forward->origin, errand);
    return true;
}

static enum task_state await_return(struct task *task, struct session *session)
{
    struct forward *forward = container_of(task, struct forward, task);
    if (!forward->returned) {
        return TASK_WAIT;
    }
    session_complete(session, &forward->operation);
    return TASK_DONE;
}

static void let_go(struct task *task)
{
    struct forward *forward = container_of(task, struct forward, task);
    forward->session = NULL;
    atomic_store_explicit(&forward->abandoned, true, memory_order_relaxed);
    if (forward->returned) {
        forward_free(forward);
    }
}

void forward_operation(struct session *session, const struct operation *operation)
{
    struct worker *worker = session->worker;
    size_t size = sizeof(struct forward) + request_copy_size(operation->request);
    struct forward *forward = fallible_malloc(size);
    if (!forward) {
        /* An error reply could be hidden by noreply; a closed connection cannot. */
        session->output.failed = true;
        return;
    }
    *forward = (struct forward){
        .errand.run = run_on_owner,
        .started_ms = worker->now_ms,
        .origin = worker,
        .operation = *operation,
        .task = {.step = await_return, .destroy = let_go, .held = size},
        .session = session,
    };
    request_copy(&forward->request, forward->room, operation->request);
    forward->operation.request = &forward->request;
    forward->operation.key.bytes = forward->request.key;
    if (operation->upload) {
        blob_retain(operation->upload);
    }

    counter_add(&worker->counters.writes_forwarded, 1);
    session_start_task(session, &forward->task);
    unsigned owner = cache_owner(worker->cache, operation->key.hash);
    worker_post(&worker->server->workers[owner], &forward->errand);
}
