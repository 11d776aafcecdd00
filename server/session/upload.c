#include "server/session/upload.h"

#include "server/base/fault.h"

enum {
    FIRST_PART_MIN = 1024,
    GROWTH = 4, /* so the copies add up to a third of the value */
    /* A client is brisk if it needs no longer than this, and a millisecond for so many bytes. */
    BRISK_MS = 50,
    BRISK_BYTES_PER_MS = 10 * 1000,
    PROGRESS_STEPS = 32,
    /* What a transport may have taken from the socket, and not yet shown. */
    UNSEEN_INPUT_MAX = 256 * 1024,
};

struct upload {
    struct session *session;
    struct ticket ticket;
    struct job resume;
    struct blob *blob;
    size_t capacity; /* of the blob */
    size_t granted;  /* the capacity that the quota allows, which the cache may not have yet */
    size_t received;
    size_t next_step;
    uint64_t began_ms;
    uint64_t granted_ms;
    bool discarding;
    bool is_express;
    char trailer[2];
    struct request request;
    char room[];
};

static struct worker *worker_of(const struct upload *upload)
{
    return upload->session->worker;
}

static void resume(struct job *job)
{
    struct session *session = container_of(job, struct upload, resume)->session;
    session->awaits_memory = false;
    session_schedule(session);
}

void upload_begin(struct session *session, const struct request *request)
{
    struct worker *worker = session->worker;
    struct upload *upload = fallible_malloc(sizeof *upload + request_copy_size(request));
    if (!upload) {
        session->replies->failed = true;
        return;
    }
    *upload = (struct upload){
        .session = session,
        .began_ms = worker->loop.now_ms,
        .discarding =
            request->command != COMMAND_STORE || !session->logged_in || session->datagram ||
            !item_fits(&worker->context, request, request->value_len, request->client_flags),
    };
    job_init(&upload->resume, resume);
    ticket_init(&upload->ticket, worker->quota, &worker->loop, &upload->resume);
    request_copy(&upload->request, upload->room, request);
    upload->request.modifiers &= ~REQUEST_VALUE_PENDING;
    session->upload = upload;
}

static void discard(struct upload *upload)
{
    if (upload->blob) {
        blob_release(upload->blob);
        upload->blob = nullptr;
    }
    ticket_release(&upload->ticket);
    upload->discarding = true;
}

void upload_destroy(struct upload *upload)
{
    discard(upload);
    job_cancel(&upload->resume);
    free(upload);
}

/* ---- Finding memory ---- */

static bool was_brisk(const struct upload *upload, uint64_t since_ms)
{
    return worker_of(upload)->loop.now_ms - since_ms <=
           BRISK_MS + upload->received / BRISK_BYTES_PER_MS;
}

/* Asks the quota for a part that holds `needed` bytes, or else for the whole. */
static void ask(struct upload *upload, size_t needed)
{
    struct session *session = upload->session;
    size_t whole = upload->request.value_len;
    if (!was_brisk(upload, upload->began_ms)) {
        session->pace = PACE_SLOW;
    }
    size_t part = whole;
    while (part / GROWTH >= MAX(needed, FIRST_PART_MIN)) {
        part /= GROWTH;
    }
    /* A cache that may not evict has little room, which parts could take from each other. */
    bool in_parts = part < whole && session->pace != PACE_BRISK && session->worker->config->evict &&
                    !ticket_finds_calm(&upload->ticket, whole);
    if (in_parts && ticket_resize_part(&upload->ticket, part)) {
        upload->granted = part;
        upload->granted_ms = session->worker->loop.now_ms;
        return;
    }
    ticket_ask(&upload->ticket, SHARE_VALUES, whole, session->pace);
    counter_add(&session->worker->counters.uploads_delayed,
                ticket_state(&upload->ticket) == TICKET_WAITING);
}

static void move_to(struct upload *upload, struct blob *blob)
{
    if (upload->blob) {
        memcpy(blob_bytes(blob), blob_bytes(upload->blob), upload->received);
        blob_release(upload->blob);
        if (ticket_state(&upload->ticket) == TICKET_GRANTED) {
            ticket_shrink(&upload->ticket, upload->granted);
        }
    }
    upload->blob = blob;
    upload->capacity = upload->granted;
}

/* Makes room for more bytes, up to `needed` in all, or gives the value up. False if it must wait.
 */
static bool grow(struct upload *upload, size_t needed)
{
    struct worker *worker = worker_of(upload);
    if (upload->granted == upload->capacity && ticket_state(&upload->ticket) == TICKET_IDLE) {
        ask(upload, needed);
    }
    enum ticket_state state = ticket_state(&upload->ticket);
    if (state == TICKET_WAITING) {
        return false;
    }
    if (state == TICKET_GRANTED && upload->granted < upload->request.value_len) {
        upload->granted = upload->request.value_len;
        upload->granted_ms = worker->loop.now_ms;
    }

    struct blob *blob;
    enum cache_status status =
        state == TICKET_REFUSED ? CACHE_NO_MEMORY
                                : cache_blob_create(worker->context.thread, upload->granted, &blob);
    if (status == CACHE_RETRY && worker->loop.now_ms < upload->granted_ms + MEMORY_PATIENCE_MS) {
        worker_seek_memory(worker, upload->granted_ms);
        loop_retry(&worker->loop, &upload->resume);
        return false;
    }
    if (status == CACHE_OK) {
        move_to(upload, blob);
    } else {
        discard(upload);
    }
    return true;
}

const struct ticket *upload_ticket(const struct upload *upload)
{
    return &upload->ticket;
}

size_t upload_note_input(struct upload *upload, size_t at_hand, bool ended)
{
    size_t missing = upload->request.value_len - upload->received;
    if (ended && at_hand + UNSEEN_INPUT_MAX < missing) {
        discard(upload);
        resume(&upload->resume);
    } else if ((ended || at_hand >= missing) && !upload->is_express) {
        upload->is_express = true;
        ticket_hurry(&upload->ticket);
    }
    return ticket_may_pile_up(&upload->ticket) && !upload->is_express ? missing : 0;
}

/* ---- Taking bytes ---- */

struct iovec upload_room(const struct upload *upload)
{
    if (!upload->blob || upload->received >= upload->capacity) {
        return (struct iovec){nullptr, 0};
    }
    return (struct iovec){blob_bytes(upload->blob) + upload->received,
                          upload->capacity - upload->received};
}

static void finish(struct session *session, struct upload *upload)
{
    session->upload = nullptr;
    if (upload->blob) {
        /* After a wait, bytes that had piled up in the socket say nothing of the client, but for a
         * trial. */
        if (was_brisk(upload, upload->began_ms) || ticket_may_pile_up(&upload->ticket)) {
            session->pace = PACE_BRISK;
        } else if (!was_brisk(upload, upload->granted_ms)) {
            session->pace = PACE_SLOW;
        }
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

    size_t needed = MIN(upload->received + taken, value_len);
    while (!upload->discarding && (!upload->blob || needed > upload->capacity)) {
        if (!grow(upload, needed)) {
            session->awaits_memory = true;
            return 0;
        }
    }
    struct iovec room = upload_room(upload);
    if (room.iov_len > 0 && room.iov_base != input.bytes) {
        memcpy(room.iov_base, input.bytes, MIN(taken, room.iov_len));
    }
    for (size_t at = MAX(upload->received, value_len); at < upload->received + taken; at++) {
        upload->trailer[at - value_len] = input.bytes[at - upload->received];
    }

    upload->received += taken;
    if (upload->received >= upload->next_step && ticket_state(&upload->ticket) == TICKET_GRANTED) {
        upload->next_step = upload->received + value_len / PROGRESS_STEPS;
        ticket_note_progress(&upload->ticket);
    }
    if (upload->received == whole_len) {
        finish(session, upload);
    }
    return taken;
}
