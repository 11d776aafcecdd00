/*
 * Requests are served in batches, because a lookup is two cache misses and little else: parse and
 * hash a batch, let the cache load all that it will read at once, then execute in order.
 */
#include "server/session/session.h"

#include "proto/reply.h"
#include "server/base/fault.h"
#include "server/base/log.h"
#include "server/command/count.h"
#include "server/session/command_log.h"
#include "server/session/forward.h"
#include "server/session/pending.h"
#include "server/session/upload.h"

enum {
    BATCH_MAX = CACHE_PREFETCH_MAX,
    BORROWED_VALUE_MIN = 2048,    /* a shorter one costs less to copy than to send as a piece */
    LONELY_VALUE_MIN = 64 * 1024, /* worth a send of its own */
};

struct slot {
    uint64_t hash;
    struct request request;
};

void session_init(struct session *session, struct worker *worker, struct job *driver, int id,
                  enum protocol_choice protocol)
{
    static const uint8_t framings[] = {
        [PROTOCOL_AUTO] = FRAMING_AUTO,
        [PROTOCOL_ASCII] = FRAMING_TEXT,
        [PROTOCOL_BINARY] = FRAMING_BINARY,
    };
    *session = (struct session){
        .worker = worker,
        .driver = driver,
        .parser.framing = framings[protocol],
        .hold_max = PARSER_HOLD_MAX,
        .output = {.stash = &worker->stash, .limit = ALLOWANCE_MAX},
        .borrows_from = SIZE_MAX,
        .replies = &session->output,
        .id = id,
        .logged_in = !worker->hooks->login.serve,
    };
}

void session_destroy(struct session *session)
{
    pendings_abandon(session);
    if (session->upload) {
        upload_destroy(session->upload);
    }
    if (session->login) {
        session->worker->hooks->forget_login(session->login);
    }
    output_clear(&session->output);
}

/* ---- Replies ---- */

[[gnu::noinline]] static void reply_without_copying(struct session *session,
                                                    const struct operation *operation)
{
    struct output *output = session->replies;
    const struct request *request = operation->request;
    const struct result *result = &operation->result;
    if (!operation->blob) {
        session->has_borrowed = true;
        cache_keep_views(session->worker->context.thread, true);
    }
    char text[REPLY_HEAD_MAX];
    output_append(output, text, reply_head(text, request, result) - text);
    output_attach(output, (struct span){result->value, result->value_len}, operation->blob);
    size_t tail_len = reply_tail(text, request, result) - text;
    if (tail_len > 0) {
        output_append(output, text, tail_len);
    }
    if (session->congested && result->value_len >= LONELY_VALUE_MIN) {
        output->limit = MIN(output->limit, output->len);
    }
}

void session_reply(struct session *session, const struct request *request,
                   const struct result *result)
{
    size_t value_len = result->value ? result->value_len : 0;
    struct output *output = session->replies;
    char *out = output_reserve(output, REPLY_HEAD_MAX + value_len + REPLY_TAIL_MAX);
    if (!out) {
        return;
    }
    out = reply_head(out, request, result);
    if (result->value) {
        out = put_bytes(out, result->value, value_len);
    }
    output_commit(output, reply_tail(out, request, result));
}

void session_answer(struct session *session, const struct request *request, enum outcome outcome)
{
    session_reply(session, request, &(struct result){.outcome = outcome});
}

/* A pending request's value is about to be freed, and a reply behind one is not sent soon. */
static bool is_worth_borrowing(const struct session *session, const struct operation *operation)
{
    const struct result *result = &operation->result;
    return result->value && result->value_len >= BORROWED_VALUE_MIN && !operation->is_decoded &&
           session->output.len + result->value_len > session->borrows_from && !session->pending;
}

void session_end_borrowing(struct session *session)
{
    if (session->has_borrowed) {
        output_copy_borrowed(&session->output);
        cache_keep_views(session->worker->context.thread, false);
        session->has_borrowed = false;
    }
}

void session_complete(struct session *session, const struct operation *operation)
{
    struct worker *worker = session->worker;
    if (operation->blob || is_worth_borrowing(session, operation)) {
        reply_without_copying(session, operation);
    } else {
        session_reply(session, operation->request, &operation->result);
    }
    count_operation(&worker->context, operation);
    if (request_is_observed(worker->hooks, &worker->sampler)) {
        observe_request(session, operation);
    }
}

/* ---- One request ---- */

/* Flattened: calls between these small steps would cost as much as the steps. */
[[gnu::flatten]] static void run_on_key(struct session *session, const struct request *request,
                                        uint64_t hash, struct blob *upload)
{
    struct operation operation;
    operation.request = request;
    operation.key = (struct key){request->key, hash, request->key_len};
    operation.upload = upload;
    operation.fetched = nullptr;
    operation.counted = operation.overdue = false;
    if (!execute(&session->worker->context, &operation)) {
        forward_write(session, &operation);
    } else if (operation.place) {
        forward_fetch(session, &operation);
    } else if (fault_strikes(FAULT_LATE_REPLY)) {
        forward_result(session, &operation);
    } else {
        session_complete(session, &operation);
    }
}

void session_run(struct session *session, const struct request *request, struct blob *upload)
{
    struct context *context = &session->worker->context;
    const struct hooks *hooks = session->worker->hooks;
    const struct handler *handler =
        session->logged_in ? &hooks->commands[request->command] : &hooks->login;
    if (request->command == COMMAND_QUIT || request->command == COMMAND_ABORT) {
        session_answer(session, request, request->outcome);
        session->aborted = request->command == COMMAND_ABORT;
        session->ended = true;
    } else if (handler->serve) {
        handler->serve(handler->owner, session, request);
    } else if (request_has_key(request)) {
        run_on_key(session, request, cache_hash(context->thread, request->key, request->key_len),
                   upload);
    } else if (request->command == COMMAND_FLUSH) {
        session_answer(session, request, execute_flush(context, request));
    } else if (request->command == COMMAND_REPLY) {
        session_answer(session, request, request->outcome);
    } else {
        session_answer(session, request, OUTCOME_UNKNOWN_COMMAND);
    }
}

/* ---- Batches ---- */

[[gnu::flatten]] static unsigned parse_batch(struct session *session, struct span *input,
                                             struct slot *batch, unsigned max)
{
    struct span rest = *input;
    unsigned count = 0;
    while (rest.len > 0 && count < max) {
        struct request *request = &batch[count].request;
        size_t len = parser_next(&session->parser, rest, session->hold_max, request);
        if (len == 0) {
            break;
        }
        count++;
        rest = (struct span){rest.bytes + len, rest.len - len};
        if (request->modifiers & REQUEST_VALUE_PENDING) {
            break;
        }
    }
    *input = rest;
    return count;
}

static void prefetch_batch(const struct cache_thread *cache, struct slot *batch, unsigned count)
{
    uint64_t hashes[BATCH_MAX];
    unsigned keys = 0;
    for (struct slot *slot = batch; slot < batch + count; slot++) {
        if (request_has_key(&slot->request)) {
            slot->hash = cache_hash(cache, slot->request.key, slot->request.key_len);
            hashes[keys++] = slot->hash;
        }
    }
    if (keys > 1) {
        cache_prefetch(cache, hashes, keys);
    }
}

static void serve_slot(struct session *session, const struct slot *slot)
{
    const struct request *request = &slot->request;
    if (request->modifiers & REQUEST_VALUE_PENDING) {
        upload_begin(session, request);
    } else if (request_has_key(request) && session->logged_in) {
        run_on_key(session, request, slot->hash, nullptr);
    } else {
        session_run(session, request, nullptr);
    }
}

/* Returns the number of requests served: none if the first is incomplete. */
static unsigned serve_batch(struct session *session, struct span *input, unsigned max)
{
    struct slot batch[BATCH_MAX];
    const struct parser parser_before = session->parser;
    const struct span input_before = *input;
    unsigned count = parse_batch(session, input, batch, max);
    if (count == 0) {
        return 0;
    }
    prefetch_batch(session->worker->context.thread, batch, count);

    /* Behind a pending request that may not be passed, there is no room for a reply. */
    unsigned served = 0;
    do {
        serve_slot(session, &batch[served++]);
    } while (served < count && !session->ended && !session->replies->failed &&
             !output_is_full(session->replies));

    if (served < count) {
        /* Finding the place again is cheaper than noting it after every request. */
        session->parser = parser_before;
        *input = input_before;
        parse_batch(session, input, batch, served);
    }
    return served;
}

static unsigned serve_sampled_batch(struct session *session, struct span *input, unsigned max)
{
    struct worker *worker = session->worker;
    bool timed = batch_is_observed(&worker->sampler);
    uint64_t start = timed ? steady_ns() : 0;
    unsigned served = serve_batch(session, input, max);
    if (timed) {
        observe_batch(worker, steady_ns() - start, served);
    }
    return served;
}

/* Returns the number of requests served, as serve_batch() does. */
[[gnu::noinline]] static unsigned serve_logged(struct session *session, struct span *input)
{
    const struct parser parser = session->parser;
    const struct span request = *input;
    unsigned served = serve_batch(session, input, 1);
    if (served > 0) {
        log_request(session, parser, request);
    }
    return served;
}

/* False, with the reason in `state`, if neither a pending request nor a new one can go on. */
static bool can_go_on(struct session *session, struct span input, enum session_state *state)
{
    const struct pending *first = session->pending;
    bool has_input = input.len > 0 && !session->ended && !session->awaits_memory;
    if (session->output.failed || (session->ended && !first)) {
        *state = SESSION_ENDED;
    } else if (first && !pending_is_ready(first) &&
               !(has_input && pendings_may_be_passed(session))) {
        *state = SESSION_WAITING;
    } else if (!first && !has_input) {
        *state = session->awaits_memory ? SESSION_WAITING : SESSION_NEEDS_INPUT;
    } else if (output_is_full(&session->output)) {
        *state = SESSION_OUTPUT_FULL;
    } else {
        return true;
    }
    return false;
}

static enum session_state serve_until_stopped(struct session *session, struct span *input,
                                              unsigned requests)
{
    const bool logs = log_verbosity() >= 2;
    enum session_state state;
    while (can_go_on(session, *input, &state)) {
        size_t earlier_output = session->output.len;
        if (session->pending && pending_is_ready(session->pending)) {
            if (pendings_reply(session) == PENDING_MORE) {
                return SESSION_YIELDED;
            }
        } else if (session->upload) {
            size_t taken = upload_take(session, *input);
            *input = (struct span){input->bytes + taken, input->len - taken};
        } else if (requests == 0) {
            return SESSION_SERVED_ENOUGH;
        } else {
            unsigned served = logs ? serve_logged(session, input)
                                   : serve_sampled_batch(session, input, MIN(requests, BATCH_MAX));
            if (served == 0) {
                return session->pending ? SESSION_WAITING : SESSION_NEEDS_INPUT;
            }
            requests -= served;
            session->served += served;
        }
        if (logs) {
            log_reply(session, earlier_output);
        }
    }
    return state;
}

enum session_state session_serve(struct session *session, struct span *input, unsigned requests)
{
    session->older_output = session->output.len;
    enum session_state state = serve_until_stopped(session, input, requests);
    /* It will never be served, and keeping it would hide the client's hanging up. */
    if (session->pending && session->pending->type->endless) {
        *input = (struct span){input->bytes + input->len, 0};
    }
    /* Quiet commands reserve room and then write nothing. */
    if (session->output.len == 0) {
        output_clear(&session->output);
    }
    return state;
}
