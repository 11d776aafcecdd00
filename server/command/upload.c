#include "server/command/upload.h"

#include "server/base/fault.h"

enum {
    WAIT_MAX_MS = 30 * 1000,
    /* A byte a second is not progress while others wait for the quota; a step of this many is. */
    PROGRESS_STEPS = 128,
};

struct upload {
    struct session *session;
    struct list waiting;
    struct blob *blob; /* NULL while waiting, and if the value is being thrown away */
    size_t received;
    size_t next_step;
    uint64_t progress_ms;
    char trailer[2];
    struct request request;
    char room[];
};

/* False if it must wait. */
static bool claim_blob(struct upload *upload)
{
    struct worker *worker = upload->session->worker;
    struct blob *blob;
    enum cache_status status = cache_blob_create(worker->cache, upload->request.value_len, &blob);
    if (status == CACHE_RETRY && worker->now_ms < upload->progress_ms + WAIT_MAX_MS) {
        atomic_store_explicit(&worker->server->upload_waited_ms, worker->now_ms,
                              memory_order_relaxed);
        return false;
    }
    upload->blob = status == CACHE_OK ? blob : NULL;
    upload->progress_ms = worker->now_ms;
    return true;
}

void upload_begin(struct session *session, const struct request *request)
{
    struct worker *worker = session->worker;
    struct upload *upload = fallible_malloc(sizeof *upload + request_copy_size(request));
    if (!upload) {
        session->output.failed = true;
        return;
    }
    *upload = (struct upload){.session = session, .progress_ms = worker->now_ms};
    list_init(&upload->waiting);
    request_copy(&upload->request, upload->room, request);
    upload->request.options &= ~OPTION_VALUE_PENDING;
    session->upload = upload;

    bool wanted = request->command == COMMAND_STORE && session->logged_in &&
                  item_fits(worker, request, request->value_len, request->client_flags);
    if (wanted && !claim_blob(upload)) {
        counter_add(&worker->counters.uploads_delayed, 1);
        struct list *queue = &worker->waiting_uploads;
        list_append(session->has_uploaded ? queue->next : queue, &upload->waiting);
        session->waiting = true;
    }
}

void upload_destroy(struct upload *upload)
{
    list_remove(&upload->waiting);
    if (upload->blob) {
        blob_release(upload->blob);
    }
    free(upload);
}

struct iovec upload_room(const struct upload *upload)
{
    if (!upload->blob || upload->received >= upload->request.value_len) {
        return (struct iovec){NULL, 0};
    }
    return (struct iovec){blob_bytes(upload->blob) + upload->received,
                          upload->request.value_len - upload->received};
}

static void finish(struct session *session, struct upload *upload)
{
    session->upload = NULL;
    if (upload->blob) {
        session->has_uploaded = true;
        request_check_trailer(&upload->request, upload->trailer);
    }
    session_run(session, &upload->request, upload->blob);
    upload_destroy(upload);
}

size_t upload_take(struct session *session, struct span input)
{
    struct upload *upload = session->upload;
    size_t value_len = upload->request.value_len;
    size_t whole_len = value_len + request_trailer_len(&upload->request);
    size_t taken = MIN(input.len, whole_len - upload->received);

    struct iovec room = upload_room(upload);
    if (room.iov_len > 0 && room.iov_base != input.bytes) {
        memcpy(room.iov_base, input.bytes, MIN(taken, room.iov_len));
    }
    for (size_t at = MAX(upload->received, value_len); at < upload->received + taken; at++) {
        upload->trailer[at - value_len] = input.bytes[at - upload->received];
    }

    upload->received += taken;
    if (upload->received >= upload->next_step) {
        upload->next_step = upload->received + value_len / PROGRESS_STEPS;
        upload->progress_ms = session->worker->now_ms;
    }
    if (upload->received == whole_len) {
        finish(session, upload);
    }
    return taken;
}

bool upload_holds_memory(const struct upload *upload)
{
    return upload->blob != NULL;
}

uint64_t upload_progress_ms(const struct upload *upload)
{
    return upload->progress_ms;
}

/*
 * Takes from both ends in turn. In strict order a newcomer would wait while a crowd of stalled
 * clients is admitted and shed, a few at a time; newest first would starve the oldest. A client
 * that has finished an upload joins at the front, where a crowd that comes later cannot bury it.
 */
void upload_admit_waiting(struct worker *worker)
{
    struct list *queue = &worker->waiting_uploads;
    for (unsigned refusals = 0; refusals < 2 && !list_is_empty(queue);) {
        bool newest = worker->newest_upload_first != (refusals == 1);
        struct upload *upload =
            container_of(newest ? queue->previous : queue->next, struct upload, waiting);
        if (claim_blob(upload)) {
            worker->newest_upload_first = !newest;
            list_remove(&upload->waiting);
            session_wake(upload->session);
            refusals = 0;
        } else {
            refusals++;
        }
    }
}
