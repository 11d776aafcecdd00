#include "server/session/forward.h"

#include "server/base/fault.h"
#include "server/session/pending.h"

struct forward {
    struct pending pending;
    struct operation operation;
    struct request request;
    char *value_copy;
    struct blob *pinned;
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

static void destroy(struct pending *pending)
{
    struct forward *forward = forward_of(pending);
    if (forward->operation.upload) {
        blob_release(forward->operation.upload);
    }
    if (forward->operation.blob) {
        blob_release(forward->operation.blob);
    }
    free(forward->value_copy);
    free(forward);
}

static enum pending_state reply(struct pending *pending, struct session *session)
{
    session_complete(session, &forward_of(pending)->operation);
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
    return VISIT_HOME;
}

void forward_write(struct session *session, const struct operation *operation)
{
    static const struct pending_type type = {.reply = reply,
                                             .visit = write_on_owner,
                                             .destroy = destroy,
                                             .patience_ms = MEMORY_PATIENCE_MS};
    struct worker *worker = session->worker;
    struct forward *forward = start(session, &type, operation);
    if (forward) {
        pin(forward, operation->extended);
        counter_add(&worker->counters.writes_forwarded, 1);
        pending_send(&forward->pending, cache_owner(worker->context.thread, operation->key.hash));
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
