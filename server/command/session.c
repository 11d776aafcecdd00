/*
 * Requests are served in batches, because a lookup is two cache misses and little else: parse and
 * hash a batch, let the cache load all that it will read at once, then execute in order.
 */
#include "server/command/session.h"

#include "proto/reply.h"
#include "server/admin/admin.h"
#include "server/admin/observe.h"
#include "server/command/command_log.h"
#include "server/command/forward.h"
#include "server/command/tally.h"
#include "server/command/upload.h"
#include "server/process/log.h"
#include "server/security/login.h"

enum {
    BATCH_MAX = CACHE_PREFETCH_MAX,
    BORROWED_VALUE_MIN = 2048,    /* a shorter one costs less to copy than to send as a piece */
    LONELY_VALUE_MIN = 64 * 1024, /* worth a send of its own */
    BATCHES_PER_TIMING = 61,      /* a prime, so as not to fall in step with a client's pattern */
};

struct slot {
    uint64_t hash;
    struct request request;
};

void session_init(struct session *session, struct worker *worker, struct chore *driver, int fd,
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
        .fd = fd,
        .logged_in = worker->server->realm == NULL,
    };
}

void session_destroy(struct session *session)
{
    if (session->task) {
        session->task->destroy(session->task);
    }
    if (session->upload) {
        upload_destroy(session->upload);
    }
    login_destroy(session->login);
    output_clear(&session->output);
}

/* ---- Replies ---- */

__attribute__((noinline)) static void reply_without_copying(struct session *session,
                                                            const struct operation *operation)
{
    struct output *output = &session->output;
    const struct request *request = operation->request;
    const struct result *result = &operation->result;
    if (!operation->blob) {
        session->has_borrowed = true;
        cache_keep_views(session->worker->cache, true);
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
    char *out = output_reserve(&session->output, REPLY_HEAD_MAX + value_len + REPLY_TAIL_MAX);
    if (!out) {
        return;
    }
    out = reply_head(out, request, result);
    if (result->value) {
        out = put_bytes(out, result->value, value_len);
    }
    output_commit(&session->output, reply_tail(out, request, result));
}

void session_answer(struct session *session, const struct request *request, enum outcome outcome)
{
    session_reply(session, request, &(struct result){.outcome = outcome});
}

/* Under a task the value is a forwarded write's copy, which is about to be freed. */
static bool is_worth_borrowing(const struct session *session, const struct result *result)
{
    return result->value && result->value_len >= BORROWED_VALUE_MIN &&
           session->output.len + result->value_len > session->borrows_from && !session->task;
}

void session_end_borrowing(struct session *session)
{
    if (session->has_borrowed) {
        output_copy_borrowed(&session->output);
        cache_keep_views(session->worker->cache, false);
        session->has_borrowed = false;
    }
}

void session_complete(struct session *session, const struct operation *operation)
{
    struct worker *worker = session->worker;
    if (operation->blob || is_worth_borrowing(session, &operation->result)) {
        reply_without_copying(session, operation);
    } else {
        session_reply(session, operation->request, &operation->result);
    }
    tally(worker, operation);
    if (--worker->requests_until_sample == 0 ||
        atomic_load_explicit(&worker->server->observe_all, memory_order_relaxed)) {
        observe_request(session, operation);
    }
}

/* ---- One request ---- */

/* Flattened: calls between these small steps would cost as much as the steps. */
__attribute__((flatten)) static void run_on_key(struct session *session,
                                                const struct request *request, uint64_t hash,
                                                struct blob *upload)
{
    struct operation operation;
    operation.request = request;
    operation.key = (struct key){request->key, hash, request->key_len};
    operation.upload = upload;
    operation.counted = operation.overdue = false;
    if (execute(session->worker, &operation)) {
        session_complete(session, &operation);
    } else {
        forward_operation(session, &operation);
    }
}

static enum outcome flush_cache(struct worker *worker, const struct request *request)
{
    counter_add(&worker->counters.cmd_flush, 1);
    if (!worker->server->config->allow_flush) {
        return OUTCOME_FLUSH_FORBIDDEN;
    }
    cache_time when = clock_expiry(&worker->server->clock, worker->now, request->exptime);
    cache_flush(worker->cache, MAX(when, worker->now));
    return OUTCOME_OK;
}

void session_run(struct session *session, const struct request *request, struct blob *upload)
{
    if (request->command == COMMAND_QUIT || request->command == COMMAND_ABORT) {
        session_answer(session, request, request->outcome);
        session->aborted = request->command == COMMAND_ABORT;
        session->ended = true;
    } else if (!session->logged_in || request->command >= COMMAND_SASL_LIST) {
        login_serve(session, request);
    } else if (request_has_key(request)) {
        uint64_t hash = cache_hash(session->worker->cache, request->key, request->key_len);
        run_on_key(session, request, hash, upload);
    } else if (request->command == COMMAND_FLUSH) {
        session_answer(session, request, flush_cache(session->worker, request));
    } else if (request->command == COMMAND_STATS) {
        admin_serve_stats(session, request);
    } else if (request->command == COMMAND_OPERATOR) {
        admin_serve_operator(session, request);
    } else {
        session_answer(session, request, request->outcome);
    }
}

/* ---- Batches ---- */

__attribute__((flatten)) static unsigned parse_batch(struct session *session, struct span *input,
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
        if (request->options & OPTION_VALUE_PENDING) {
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
    if (request->options & OPTION_VALUE_PENDING) {
        upload_begin(session, request);
    } else if (request_has_key(request) && session->logged_in) {
        run_on_key(session, request, slot->hash, NULL);
    } else {
        session_run(session, request, NULL);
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
    prefetch_batch(session->worker->cache, batch, count);

    unsigned served = 0;
    do {
        serve_slot(session, &batch[served++]);
    } while (served < count && !session->task && !session->ended && !session->output.failed &&
             !output_is_full(&session->output));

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
    bool timed = worker->batches_until_timing-- == 0;
    uint64_t start = timed ? steady_ns() : 0;
    unsigned served = serve_batch(session, input, max);
    if (timed) {
        worker->batches_until_timing = BATCHES_PER_TIMING - 1;
        if (served > 0) {
            observe_batch(worker, steady_ns() - start, served);
        }
    }
    return served;
}

/* False if the task has more to do in a later turn. */
static bool step_task(struct session *session)
{
    struct task *task = session->task;
    enum task_state state = task->step(task, session);
    if (state == TASK_DONE) {
        session->task = NULL;
        task->destroy(task);
    }
    session->waiting = state == TASK_WAIT;
    return state != TASK_MORE;
}

/* Returns the number of requests served, as serve_batch() does. */
__attribute__((noinline)) static unsigned serve_logged(struct session *session, struct span *input)
{
    const struct parser parser = session->parser;
    const struct span request = *input;
    unsigned served = serve_batch(session, input, 1);
    if (served > 0) {
        log_request(session, parser, request);
    }
    return served;
}

static enum session_state serve_until_stopped(struct session *session, struct span *input)
{
    const bool logs = log_verbosity() >= 2;
    unsigned per_turn = session->worker->server->config->requests_per_event;
    for (unsigned quota = per_turn > 0 ? per_turn : UINT_MAX;;) {
        if (session->ended || session->output.failed) {
            return SESSION_ENDED;
        }
        if (session->waiting) {
            return SESSION_WAITING;
        }
        if (!session->task && input->len == 0) {
            return SESSION_NEEDS_INPUT;
        }
        if (output_is_full(&session->output)) {
            return SESSION_OUTPUT_FULL;
        }

        size_t earlier_output = session->output.len;
        if (session->task) {
            if (!step_task(session)) {
                return SESSION_YIELDED;
            }
        } else if (session->upload) {
            size_t taken = upload_take(session, *input);
            *input = (struct span){input->bytes + taken, input->len - taken};
        } else if (quota == 0) {
            counter_add(&session->worker->counters.conn_yields, 1);
            return SESSION_YIELDED;
        } else {
            unsigned served = logs ? serve_logged(session, input)
                                   : serve_sampled_batch(session, input, MIN(quota, BATCH_MAX));
            if (served == 0) {
                return SESSION_NEEDS_INPUT;
            }
            quota -= served;
        }
        if (logs) {
            log_reply(session, earlier_output);
        }
    }
}

enum session_state session_serve(struct session *session, struct span *input)
{
    session->older_output = session->output.len;
    enum session_state state = serve_until_stopped(session, input);
    /* Quiet commands reserve room and then write nothing. */
    if (session->output.len == 0) {
        output_clear(&session->output);
    }
    return state;
}
