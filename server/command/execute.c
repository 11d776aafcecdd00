#include "server/command/execute.h"

#include <ctype.h>
#include <unistd.h>

#include "proto/words.h"
#include "server/base/fault.h"
#include "server/worker/worker.h"

enum {
    FAULT_PAUSE_US = 20 * 1000
};

/* One operation's hold on its key's partition. */
struct transaction {
    struct worker *worker;
    struct operation *operation;
    const struct request *request;
    const struct item *current; /* NULL if the key has no live item */
    bool retry;
};

static bool has(const struct request *request, enum request_option option)
{
    return (request->options & option) != 0;
}

static cache_time expiry_of(const struct worker *worker, int64_t exptime)
{
    return exptime == 0 ? EXPIRY_NEVER : clock_expiry(&worker->server->clock, worker->now, exptime);
}

static int64_t ttl_of(const struct worker *worker, cache_time expiry)
{
    return expiry == EXPIRY_NEVER ? TTL_FOREVER : MAX((int64_t)expiry - worker->now, 0);
}

bool item_fits(const struct worker *worker, const struct request *request, size_t value_len,
               uint32_t client_flags)
{
    const struct server *server = worker->server;
    return cache_nominal_size(server->cache, request->key_len, value_len, client_flags) <=
           server->config->item_size_max;
}

static void describe(const struct worker *worker, const struct item *item, struct result *result)
{
    result->class_id = item->class_id;
    result->value_len = item->value_len;
    result->client_flags = item->client_flags;
    result->cas = item->cas;
    result->ttl = ttl_of(worker, item->expiry);
}

/* Notes what was true of the item before this request came. */
static void note_history(const struct worker *worker, const struct item *item,
                         struct result *result)
{
    result->flags = item->marks & ITEM_FETCHED ? RESULT_FETCHED_BEFORE : 0;
    /* Another worker's clock may be a moment ahead. */
    result->idle_seconds = worker->now - MIN(item->last_access, worker->now);
}

/* Tokens are all 0 under -C, and then none matches. */
static bool token_matches(const struct request *request, const struct item *item)
{
    return request->cas != 0 && request->cas == item->cas;
}

static bool fails_comparison(const struct transaction *transaction)
{
    return has(transaction->request, OPTION_COMPARE) &&
           !token_matches(transaction->request, transaction->current);
}

/* On success the new item is current, and is described in the result. */
static enum outcome put(struct transaction *transaction, struct item_draft *draft)
{
    const struct item *stored;
    draft->cas = transaction->request->new_cas;
    enum cache_status status = cache_put(transaction->worker->cache, draft, &stored);
    if (status != CACHE_OK) {
        transaction->retry = status == CACHE_RETRY && !transaction->operation->overdue;
        return OUTCOME_NO_MEMORY;
    }
    transaction->current = stored;
    describe(transaction->worker, stored, &transaction->operation->result);
    return OUTCOME_OK;
}

/* ---- get, gat, touch, mg ---- */

/* Whether this request earns the right to recompute the item, which had `expiry_before`. */
static bool wins(const struct worker *worker, const struct request *request,
                 const struct item *item, cache_time expiry_before)
{
    if (item->marks & ITEM_WON) {
        return false;
    }
    cache_time expiry = has(request, OPTION_RECACHE_AFTER_TOUCH) ? item->expiry : expiry_before;
    return (has(request, OPTION_CLAIM_STALE) && item->marks & ITEM_STALE) ||
           (has(request, OPTION_RECACHE) && expiry != EXPIRY_NEVER &&
            expiry < expiry_of(worker, request->recache_exptime));
}

static void deliver(const struct worker *worker, const struct item *item,
                    struct operation *operation)
{
    const struct request *request = operation->request;
    struct result *result = &operation->result;
    describe(worker, item, result);
    result->flags |= item->marks & ITEM_STALE ? RESULT_STALE : 0;
    if (item->marks & ITEM_WON && !(result->flags & RESULT_WON)) {
        result->flags |= RESULT_ALREADY_WON;
    }
    bool client_has_it = has(request, OPTION_COMPARE) && request->cas == item->cas;
    if (has(request, OPTION_WANT_VALUE) && !client_has_it) {
        struct value value = cache_value(item);
        result->value = value.bytes;
        operation->blob = value.blob;
    }
}

/* False if the request turns out to need a write. */
static bool get_without_lock(struct worker *worker, struct operation *operation)
{
    const struct request *request = operation->request;
    struct result *result = &operation->result;
    struct item item;
    bool found = has(request, OPTION_NO_BUMP) ? cache_peek(worker->cache, &operation->key, &item)
                                              : cache_get(worker->cache, &operation->key, &item);
    if (!found) {
        result->outcome = OUTCOME_NOT_FOUND;
        return !has(request, OPTION_VIVIFY);
    }
    note_history(worker, &item, result);
    if (wins(worker, request, &item, item.expiry)) {
        operation->counted = true;
        return false;
    }
    deliver(worker, &item, operation);
    result->ttl_before = result->ttl;
    result->outcome = OUTCOME_OK;
    return true;
}

static int64_t vivified_exptime(const struct request *request)
{
    bool touched = has(request, OPTION_TOUCH) && !has(request, OPTION_VIVIFY_OVERRIDES_TOUCH);
    return touched ? request->exptime : request->vivify_exptime;
}

static enum outcome vivify(struct transaction *transaction, struct item_draft *draft)
{
    struct result *result = &transaction->operation->result;
    if (!has(transaction->request, OPTION_VIVIFY)) {
        return OUTCOME_NOT_FOUND;
    }
    result->flags = RESULT_CREATED;
    result->idle_seconds = 0;
    result->ttl_before = TTL_FOREVER;
    draft->is_claim = true;
    draft->expiry = expiry_of(transaction->worker, vivified_exptime(transaction->request));
    return put(transaction, draft);
}

static enum outcome get(struct transaction *transaction)
{
    struct worker *worker = transaction->worker;
    struct operation *operation = transaction->operation;
    const struct request *request = transaction->request;
    bool bump = !has(request, OPTION_NO_BUMP);

    if (!transaction->current) {
        struct item_draft draft = {.marks = ITEM_WON | (bump ? ITEM_FETCHED : 0)};
        enum outcome outcome = vivify(transaction, &draft);
        if (outcome == OUTCOME_OK) {
            operation->result.flags |= RESULT_WON;
            deliver(worker, transaction->current, operation);
        }
        return outcome;
    }

    const struct item *item = transaction->current;
    cache_time expiry_before = item->expiry;
    operation->result.ttl_before = ttl_of(worker, expiry_before);
    if (!operation->counted) {
        note_history(worker, item, &operation->result);
        if (bump) {
            cache_count_access(worker->cache);
        }
    }
    if (has(request, OPTION_TOUCH)) {
        cache_set_expiry(worker->cache, expiry_of(worker, request->exptime));
    }
    if (wins(worker, request, item, expiry_before)) {
        cache_mark_won(worker->cache);
        operation->result.flags |= RESULT_WON;
    }
    deliver(worker, item, operation);
    return OUTCOME_OK;
}

/* ---- set, add, replace, append, prepend, cas, ms ---- */

static enum outcome prepare_concatenation(const struct transaction *transaction,
                                          struct item_draft *draft)
{
    const struct request *request = transaction->request;
    const struct item *current = transaction->current;
    if (!current) {
        if (!has(request, OPTION_VIVIFY)) {
            return OUTCOME_NOT_STORED;
        }
        draft->expiry = expiry_of(transaction->worker, request->vivify_exptime);
        return OUTCOME_OK;
    }
    if (fails_comparison(transaction)) {
        return OUTCOME_EXISTS;
    }
    size_t len = (size_t)current->value_len + request->value_len;
    if (!item_fits(transaction->worker, request, len, current->client_flags)) {
        return OUTCOME_NOT_STORED;
    }
    struct item_part added = draft->parts[0];
    bool append = request->mode == STORE_APPEND;
    *draft = (struct item_draft){.client_flags = current->client_flags, .expiry = current->expiry};
    draft->uploaded = transaction->operation->upload ? added.len : 0;
    draft->parts[append ? 0 : 1] =
        (struct item_part){cache_value(current).bytes, current->value_len};
    draft->parts[append ? 1 : 0] = added;
    return OUTCOME_OK;
}

static enum outcome prepare_swap(const struct transaction *transaction, struct item_draft *draft)
{
    const struct item *current = transaction->current;
    if (!current) {
        return OUTCOME_NOT_FOUND;
    }
    if (token_matches(transaction->request, current)) {
        return OUTCOME_OK;
    }
    /* A late value is better than none, but someone should still recompute it. */
    uint64_t token = transaction->request->cas;
    if (has(transaction->request, OPTION_INVALIDATE) && token != 0 && token < current->cas) {
        draft->expiry = current->expiry;
        draft->marks = ITEM_STALE | (current->marks & ITEM_WON);
        return OUTCOME_OK;
    }
    return OUTCOME_EXISTS;
}

/* Decides whether the store goes ahead, and amends the draft as its mode demands. */
static enum outcome prepare_store(const struct transaction *transaction, struct item_draft *draft)
{
    switch (transaction->request->mode) {
    case STORE_SET:
        return OUTCOME_OK;
    case STORE_ADD:
        return transaction->current ? OUTCOME_NOT_STORED : OUTCOME_OK;
    case STORE_REPLACE:
        return transaction->current ? OUTCOME_OK : OUTCOME_NOT_STORED;
    case STORE_CAS:
        return prepare_swap(transaction, draft);
    default:
        return prepare_concatenation(transaction, draft);
    }
}

/* The client meant to replace the old value, so that must not go on being served. */
static enum outcome refuse_store(const struct transaction *transaction, enum outcome outcome)
{
    if (transaction->current && !transaction->retry &&
        has(transaction->request, OPTION_DROP_IF_REFUSED)) {
        cache_remove(transaction->worker->cache);
    }
    return outcome;
}

static enum outcome store(struct transaction *transaction)
{
    const struct request *request = transaction->request;
    struct blob *upload = transaction->operation->upload;
    if (!item_fits(transaction->worker, request, request->value_len, request->client_flags)) {
        return refuse_store(transaction, OUTCOME_TOO_LARGE);
    }
    if (!upload && !request->value) {
        return refuse_store(transaction, OUTCOME_NO_MEMORY_TO_STORE);
    }

    struct item_draft draft = {
        .parts = {{upload ? blob_bytes(upload) : request->value, request->value_len}},
        .blob = request->value_len >= CACHE_BLOB_MIN ? upload : NULL,
        .client_flags = request->client_flags,
        .expiry = expiry_of(transaction->worker, request->exptime),
        .is_claim = request->mode != STORE_SET,
    };
    enum outcome outcome = prepare_store(transaction, &draft);
    if (outcome == OUTCOME_OK && put(transaction, &draft) != OUTCOME_OK) {
        return refuse_store(transaction, OUTCOME_NO_MEMORY_TO_STORE);
    }
    return outcome;
}

/* ---- delete, md ---- */

static enum outcome erase(struct transaction *transaction)
{
    const struct request *request = transaction->request;
    const struct item *current = transaction->current;
    if (!current) {
        return OUTCOME_NOT_FOUND;
    }
    if (fails_comparison(transaction)) {
        return OUTCOME_EXISTS;
    }
    if (!has(request, OPTION_INVALIDATE | OPTION_KEEP_EMPTY)) {
        cache_remove(transaction->worker->cache);
        return OUTCOME_OK;
    }

    struct item_draft draft = {.client_flags = request->client_flags};
    if (!has(request, OPTION_KEEP_EMPTY)) {
        draft = (struct item_draft){
            .parts = {{cache_value(current).bytes, current->value_len}},
            .blob = cache_value(current).blob,
            .client_flags = current->client_flags,
            .expiry = current->expiry,
            .marks = current->marks & ITEM_FETCHED,
        };
    }
    draft.marks |= has(request, OPTION_INVALIDATE) ? ITEM_STALE : 0;
    if (has(request, OPTION_TOUCH)) {
        draft.expiry = expiry_of(transaction->worker, request->exptime);
    }
    /* With no room for the marked item, an invalidated value must still not pass for fresh. */
    if (put(transaction, &draft) != OUTCOME_OK && !transaction->retry) {
        cache_remove(transaction->worker->cache);
    }
    return OUTCOME_OK;
}

/* ---- incr, decr, ma ---- */

enum {
    COUNTER_LEN_MAX = 512 /* no number needs more; a longer value loses its padding */
};

/* Reads what strtoull() would, and allows anything after white space, as memcached does. */
static bool read_counter(const struct item *item, uint64_t *number)
{
    const char *at = cache_value(item).bytes;
    const char *end = at + item->value_len;
    while (at < end && isspace((unsigned char)*at)) {
        at++;
    }
    at += at < end && *at == '+';
    const char *stop = at;
    while (stop < end && *stop != '\0' && !isspace((unsigned char)*stop)) {
        stop++;
    }
    return stop > at && word_to_u64((struct span){at, stop - at}, number);
}

static struct item_part spell_counter(struct operation *operation, uint64_t number)
{
    operation->result.number = number;
    char *end = put_decimal(operation->digits, number);
    return (struct item_part){operation->digits, end - operation->digits};
}

static enum outcome update_counter(struct transaction *transaction, struct item_draft *draft)
{
    const struct request *request = transaction->request;
    const struct item *current = transaction->current;
    uint64_t number;
    /* memcached looks at the token only if there is a value. */
    if (current->value_len > 0 && fails_comparison(transaction)) {
        return OUTCOME_EXISTS;
    }
    if (!read_counter(current, &number)) {
        return OUTCOME_NOT_NUMERIC;
    }
    number = has(request, OPTION_DECREMENT) ? number - MIN(number, request->delta)
                                            : number + request->delta;
    draft->parts[0] = spell_counter(transaction->operation, number);
    draft->client_flags = current->client_flags;
    draft->expiry = has(request, OPTION_TOUCH) ? expiry_of(transaction->worker, request->exptime)
                                               : current->expiry;
    transaction->operation->result.ttl_before = ttl_of(transaction->worker, current->expiry);

    /* memcached rewrites in place a number that fits, so the length and the marks stay. */
    char padding[COUNTER_LEN_MAX];
    if (draft->parts[0].len <= current->value_len && current->value_len <= sizeof padding) {
        draft->parts[1] = (struct item_part){padding, current->value_len - draft->parts[0].len};
        memset(padding, ' ', draft->parts[1].len);
        draft->marks = current->marks;
    }
    enum outcome outcome = put(transaction, draft);
    draft->parts[1].bytes = NULL;
    return outcome;
}

static enum outcome calculate(struct transaction *transaction)
{
    struct operation *operation = transaction->operation;
    struct item_draft draft = {0};
    enum outcome outcome;
    if (transaction->current) {
        outcome = update_counter(transaction, &draft);
    } else {
        draft.parts[0] = spell_counter(operation, transaction->request->initial);
        outcome = vivify(transaction, &draft);
    }
    if (outcome == OUTCOME_OK && has(transaction->request, OPTION_WANT_VALUE)) {
        operation->result.value = operation->digits;
        operation->result.value_len = draft.parts[0].len;
    }
    return outcome;
}

/* ---- me ---- */

static enum outcome inspect(struct worker *worker, struct operation *operation)
{
    struct item item;
    if (!cache_peek(worker->cache, &operation->key, &item)) {
        return OUTCOME_NOT_FOUND;
    }
    note_history(worker, &item, &operation->result);
    describe(worker, &item, &operation->result);
    operation->result.number =
        cache_nominal_size(worker->server->cache, item.key_len, item.value_len, item.client_flags);
    return OUTCOME_OK;
}

/* ---- Dispatch ---- */

static enum outcome apply(struct transaction *transaction)
{
    switch (transaction->request->command) {
    case COMMAND_STORE:
        return store(transaction);
    case COMMAND_DELETE:
        return erase(transaction);
    case COMMAND_ARITHMETIC:
        return calculate(transaction);
    default:
        return get(transaction);
    }
}

/* Kept apart, so that reads do not pay for its stack frame. */
__attribute__((noinline)) static bool transact(struct worker *worker, struct operation *operation)
{
    struct transaction transaction = {worker, operation, operation->request, NULL, false};
    if (cache_begin(worker->cache, &operation->key, &transaction.current) != CACHE_OK) {
        return false;
    }
    if (fault_strikes(FAULT_PAUSE)) {
        usleep(FAULT_PAUSE_US);
    }
    operation->found_class = transaction.current ? transaction.current->class_id : 0;
    operation->found_len = transaction.current ? transaction.current->value_len : 0;
    operation->result.class_id = operation->found_class;
    operation->result.outcome = apply(&transaction);
    cache_end(worker->cache);
    return !transaction.retry;
}

bool execute(struct worker *worker, struct operation *operation)
{
    const struct request *request = operation->request;
    operation->blob = NULL;
    operation->result.value = NULL;
    operation->result.class_id = 0;
    if (!operation->counted) {
        operation->result.flags = 0;
        if (request->command == COMMAND_GET && !has(request, OPTION_TOUCH) &&
            get_without_lock(worker, operation)) {
            return true;
        }
    }
    if (request->command == COMMAND_INSPECT) {
        operation->result.outcome = inspect(worker, operation);
        return true;
    }
    return transact(worker, operation);
}
