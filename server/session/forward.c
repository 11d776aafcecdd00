#include "server/session/forward.h"

#include "server/base/fault.h"
#include "server/memory/plan.h"
#include "server/session/pending.h"

struct forward {
    struct pending pending;
    struct operation operation;
    struct request request;
    char *value_copy;
    struct blob *pinned;
    struct fetch *fetch;         /* of `operation.place` */
    struct fetch *earlier_fetch; /* which the write is being executed with */
    struct fetched fetched;
    char room[];
};

static struct forward *forward_of(struct pending *pending)
{
    return container_of(pending, struct forward, pending);
}

static void pin(struct forward *forward, struct blob *blob)
{
    if (blob) {
        blob_retain(blob);
    }
    if (forward->pinned) {
        blob_release(forward->pinned);
    }
    forward->pinned = blob;
}

static void drop_fetch(struct fetch **fetch)
{
    if (*fetch) {
        fetch_destroy(*fetch);
        *fetch = nullptr;
    }
}

static void destroy(struct pending *pending)
{
    struct forward *forward = forward_of(pending);
    if (forward->operation.upload) {
        blob_release(forward->operation.upload);
    }
    if (forward->operation.blob) {
        blob_release(forward->operation.blob);
    }
    drop_fetch(&forward->fetch);
    drop_fetch(&forward->earlier_fetch);
    free(forward->value_copy);
    free(forward);
}

/* ---- Values on disk ---- */

/* On the thread that has just executed it. Without memory a get misses, and a write fails. */
static void prepare_fetch(struct forward *forward, const struct worker *worker)
{
    struct operation *operation = &forward->operation;
    forward->fetch = fetch_create(worker->reader.flash, &operation->key, operation->place,
                                  operation->result.value_len);
    if (forward->fetch) {
        forward->pending.held += fetch_size(forward->fetch);
    } else if (operation->request->command == COMMAND_GET) {
        operation->result = (struct result){.outcome = OUTCOME_NOT_FOUND};
    }
}

static void hear_fetch(void *pending)
{
    (fetch_is_large(forward_of(pending)->fetch) ? pending_wake : pending_wake_with_others)(pending);
}

static void take_fetched_value(struct operation *operation, const struct fetch *fetch)
{
    if (fetch->state != FETCH_READ) {
        operation->result = (struct result){.outcome = OUTCOME_NOT_FOUND};
        return;
    }
    operation->result.value = fetch->value;
    operation->blob = fetch->blob;
    if (fetch->blob) {
        blob_retain(fetch->blob);
    }
}

/* True if the operation is complete. A write that cannot go on keeps execute()'s error. */
static bool follow_fetch(struct forward *forward)
{
    struct pending *pending = &forward->pending;
    struct operation *operation = &forward->operation;
    struct fetch *fetch = forward->fetch;
    if (fetch->state == FETCH_IDLE) {
        drop_fetch(&forward->earlier_fetch);
        fetch_start(fetch, &pending->home->reader, hear_fetch, pending);
    }
    if (!fetch_has_ended(fetch)) {
        return false;
    }
    if (operation->request->command == COMMAND_GET) {
        take_fetched_value(operation, fetch);
        return true;
    }
    bool is_late = pending->home->loop.now_ms >= pending->started_ms + MEMORY_PATIENCE_MS;
    if (fetch->state == FETCH_NO_MEMORY || is_late) {
        return true;
    }
    forward->earlier_fetch = fetch;
    forward->fetch = nullptr;
    forward->fetched = (struct fetched){operation->place, fetch->value};
    operation->fetched = &forward->fetched;
    pending_send(pending, cache_owner(pending->home->context.thread, operation->key.hash));
    return false;
}

/* ---- Pending ---- */

static enum pending_state reply(struct pending *pending, struct session *session)
{
    struct forward *forward = forward_of(pending);
    if (forward->fetch && !follow_fetch(forward)) {
        return PENDING_WAIT;
    }
    session_complete(session, &forward->operation);
    return PENDING_DONE;
}

static struct forward *start(struct session *session, const struct pending_type *type,
                             const struct operation *operation)
{
    size_t size = sizeof(struct forward) + request_copy_size(operation->request);
    struct forward *forward = fallible_malloc(size);
    if (!forward) {
        /* An error reply could be hidden by noreply; a closed connection cannot. */
        session->replies->failed = true;
        return nullptr;
    }
    forward->operation = *operation;
    forward->value_copy = nullptr;
    forward->pinned = nullptr;
    forward->fetch = forward->earlier_fetch = nullptr;
    request_copy(&forward->request, forward->room, operation->request);
    forward->operation.request = &forward->request;
    forward->operation.key.bytes = forward->request.key;
    if (operation->upload) {
        blob_retain(operation->upload);
    }
    pending_start(&forward->pending, type, session, size);
    return forward;
}

/* The view of the value ends with this thread's next lookup. */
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
            forward->pending.held += result->value_len;
        } else {
            result->outcome = OUTCOME_NO_MEMORY;
        }
        result->value = forward->value_copy;
    }
}

static int write_on_owner(struct pending *pending, struct worker *owner)
{
    struct forward *forward = forward_of(pending);
    if (!execute(&owner->context, &forward->operation)) {
        /* Even then it waits for the partition: a refused write must remove the older value. */
        forward->operation.overdue = pending_is_overdue(pending);
        worker_seek_memory(owner, pending->started_ms);
        if (forward->operation.extended) {
            pin(forward, forward->operation.extended);
        }
        return VISIT_RETRY;
    }
    pin(forward, nullptr);
    keep_value(forward);
    if (forward->operation.place) {
        prepare_fetch(forward, owner);
    }
    return VISIT_HOME;
}

static const struct pending_type write_type = {
    .reply = reply, .visit = write_on_owner, .destroy = destroy, .patience_ms = MEMORY_PATIENCE_MS};

void forward_write(struct session *session, const struct operation *operation)
{
    struct worker *worker = session->worker;
    struct forward *forward = start(session, &write_type, operation);
    if (forward) {
        pin(forward, operation->extended);
        counter_add(&worker->counters.writes_forwarded, 1);
        pending_send(&forward->pending, cache_owner(worker->context.thread, operation->key.hash));
    }
}

static const struct pending_type read_type = {
    .reply = reply, .destroy = destroy, .may_be_passed = true};

/* Large values lie in the cache's memory, so the session's allowance does not limit them. */
static bool may_read_ahead(const struct session *session, size_t len)
{
    const struct worker *worker = session->worker;
    return len < CACHE_BLOB_MIN ||
           (!session->congested && (worker->reader.large_bytes + len) * worker->config->threads <
                                       plan_quarter(cache_room(worker->context.cache).limit));
}

void forward_fetch(struct session *session, const struct operation *operation)
{
    bool is_passed = operation->request->command == COMMAND_GET &&
                     may_read_ahead(session, operation->result.value_len);
    struct forward *forward = start(session, is_passed ? &read_type : &write_type, operation);
    if (!forward) {
        return;
    }
    struct pending *pending = &forward->pending;
    prepare_fetch(forward, session->worker);
    if (forward->fetch) {
        pending_wait(pending);
        fetch_start(forward->fetch, &session->worker->reader, hear_fetch, pending);
    }
}

static int turn_back([[maybe_unused]] struct pending *pending,
                     [[maybe_unused]] struct worker *worker)
{
    return VISIT_HOME;
}

void forward_result(struct session *session, const struct operation *operation)
{
    static const struct pending_type type = {
        .reply = reply, .visit = turn_back, .destroy = destroy, .may_be_passed = true};
    struct forward *forward = start(session, &type, operation);
    if (forward) {
        keep_value(forward);
        pending_send(&forward->pending, operation->key.hash % session->worker->config->threads);
    }
}
