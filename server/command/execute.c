#include "server/command/execute.h"

#include <ctype.h>
#include <sys/param.h>
#include <unistd.h>

#include "proto/words.h"
#include "server/base/fault.h"

enum {
    FAULT_PAUSE_US = 20 * 1000
};

/* One operation's hold on its key's partition. */
struct attempt {
    struct context *context;
    struct operation *operation;
    const struct request *request;
    const struct item *current; /* nullptr if the key has no live item */
    bool retry;
};

static bool has(const struct request *request, enum request_modifier option)
{
    return (request->modifiers & option) != 0;
}

static cache_time expiry_of(const struct context *context, int64_t exptime)
{
    return exptime == 0 ? EXPIRY_NEVER : clock_expiry(context->clock, context->now, exptime);
}

static int64_t ttl_of(const struct context *context, cache_time expiry)
{
    return expiry == EXPIRY_NEVER ? TTL_FOREVER : MAX((int64_t)expiry - context->now, 0);
}

bool item_fits(const struct context *context, const struct request *request, size_t value_len,
               uint32_t client_flags)
{
    return cache_nominal_size(context->cache, request->key_len, value_len, client_flags) <=
           context->config->item_size_max;
}

static void describe(const struct context *context, const struct item *item, struct result *result)
{
    result->class_id = item->class_id;
    result->value_len = item->value_len;
    result->client_flags = item->client_flags;
    result->cas = item->cas;
    result->ttl = ttl_of(context, item->expiry);
}

/* Notes what was true of the item before this request came. */
static void note_history(const struct context *context, const struct item *item,
                         struct result *result)
{
    result->flags = item->marks & ITEM_FETCHED ? RESULT_FETCHED_BEFORE : 0;
    /* Another worker's clock may be a moment ahead. */
    result->idle_seconds = context->now - MIN(item->last_access, context->now);
}

/* Tokens are all 0 under -C, and then none matches. */
static bool token_matches(const struct request *request, const struct item *item)
{
    return request->cas != 0 && request->cas == item->cas;
}

static bool fails_comparison(const struct attempt *attempt)
{
    return has(attempt->request, REQUEST_COMPARE) &&
           !token_matches(attempt->request, attempt->current);
}

/* On success the new item is current, and is described in the result. */
static enum outcome put(struct attempt *attempt, struct item_draft *draft)
{
    const struct item *stored;
    draft->cas = attempt->request->new_cas;
    enum cache_status status = cache_put(attempt->context->thread, draft, &stored);
    if (status != CACHE_OK) {
        attempt->retry = status == CACHE_RETRY && !attempt->operation->overdue;
        return OUTCOME_NO_MEMORY;
    }
    attempt->current = stored;
    describe(attempt->context, stored, &attempt->operation->result);
    return OUTCOME_OK;
}

/* For a write that builds on the current value. False if that must be fetched first. */
static bool read_current(const struct attempt *attempt, struct value *value)
{
    struct operation *operation = attempt->operation;
    *value = cache_value(attempt->context->thread, attempt->current);
    if (!value->place) {
        return true;
    }
    if (operation->fetched && operation->fetched->place == value->place) {
        value->bytes = operation->fetched->bytes;
        return true;
    }
    operation->place = value->place;
    operation->result.value_len = attempt->current->value_len;
    return false;
}

/* The client is told that there is no such item, so there must be none. */
static void remove_if_lost(struct attempt *attempt)
{
    const struct fetched *fetched = attempt->operation->fetched;
    if (attempt->current && !fetched->bytes &&
        cache_value(attempt->context->thread, attempt->current).place == fetched->place) {
        cache_remove(attempt->context->thread);
        attempt->current = nullptr;
    }
}

/* ---- get, gat, touch, mg ---- */

/* Whether this request earns the right to recompute the item, which had `expiry_before`. */
static bool wins(const struct context *context, const struct request *request,
                 const struct item *item, cache_time expiry_before)
{
    if (item->marks & ITEM_WON) {
        return false;
    }
    cache_time expiry = has(request, REQUEST_RECACHE_AFTER_TOUCH) ? item->expiry : expiry_before;
    return (has(request, REQUEST_CLAIM_STALE) && item->marks & ITEM_STALE) ||
           (has(request, REQUEST_RECACHE) && expiry != EXPIRY_NEVER &&
            expiry < expiry_of(context, request->recache_exptime));
}

static void deliver(const struct context *context, const struct item *item,
                    struct operation *operation)
{
    const struct request *request = operation->request;
    struct result *result = &operation->result;
    describe(context, item, result);
    result->flags |= item->marks & ITEM_STALE ? RESULT_STALE : 0;
    if (item->marks & ITEM_WON && !(result->flags & RESULT_WON)) {
        result->flags |= RESULT_ALREADY_WON;
    }
    bool client_has_it = has(request, REQUEST_COMPARE) && request->cas == item->cas;
    if (has(request, REQUEST_WANT_VALUE) && !client_has_it) {
        struct value value = cache_value(context->thread, item);
        result->value = value.bytes;
        operation->is_decoded = value.is_decoded;
        operation->blob = value.blob;
        operation->place = value.place;
    }
}

/* False if the request turns out to need a write. */
static bool get_without_lock(struct context *context, struct operation *operation)
{
    const struct request *request = operation->request;
    struct result *result = &operation->result;
    struct item item;
    bool found = has(request, REQUEST_NO_BUMP) ? cache_peek(context->thread, &operation->key, &item)
                                               : cache_get(context->thread, &operation->key, &item);
    if (!found) {
        result->outcome = OUTCOME_NOT_FOUND;
        return !has(request, REQUEST_VIVIFY);
    }
    note_history(context, &item, result);
    if (wins(context, request, &item, item.expiry)) {
        operation->counted = true;
        return false;
    }
    deliver(context, &item, operation);
    result->ttl_before = result->ttl;
    result->outcome = OUTCOME_OK;
    return true;
}

static int64_t vivified_exptime(const struct request *request)
{
    bool touched = has(request, REQUEST_TOUCH) && !has(request, REQUEST_VIVIFY_OVERRIDES_TOUCH);
    return touched ? request->exptime : request->vivify_exptime;
}

static enum outcome vivify(struct attempt *attempt, struct item_draft *draft)
{
    struct result *result = &attempt->operation->result;
    if (!has(attempt->request, REQUEST_VIVIFY)) {
        return OUTCOME_NOT_FOUND;
    }
    result->flags = RESULT_CREATED;
    result->idle_seconds = 0;
    result->ttl_before = TTL_FOREVER;
    draft->is_claim = true;
    draft->expiry = expiry_of(attempt->context, vivified_exptime(attempt->request));
    return put(attempt, draft);
}

static enum outcome get(struct attempt *attempt)
{
    struct context *context = attempt->context;
    struct operation *operation = attempt->operation;
    const struct request *request = attempt->request;
    bool bump = !has(request, REQUEST_NO_BUMP);

    if (!attempt->current) {
        struct item_draft draft = {.marks = ITEM_WON | (bump ? ITEM_FETCHED : 0)};
        enum outcome outcome = vivify(attempt, &draft);
        if (outcome == OUTCOME_OK) {
            operation->result.flags |= RESULT_WON;
            deliver(context, attempt->current, operation);
        }
        return outcome;
    }

    const struct item *item = attempt->current;
    cache_time expiry_before = item->expiry;
    operation->result.ttl_before = ttl_of(context, expiry_before);
    if (!operation->counted) {
        note_history(context, item, &operation->result);
        if (bump) {
            cache_count_access(context->thread);
        }
    }
    if (has(request, REQUEST_TOUCH)) {
        cache_set_expiry(context->thread, expiry_of(context, request->exptime));
    }
    if (wins(context, request, item, expiry_before)) {
        cache_mark_won(context->thread);
        operation->result.flags |= RESULT_WON;
    }
    deliver(context, item, operation);
    return OUTCOME_OK;
}

/* ---- set, add, replace, append, prepend, cas, ms ---- */

static enum outcome prepare_concatenation(const struct attempt *attempt, struct item_draft *draft)
{
    const struct request *request = attempt->request;
    const struct item *current = attempt->current;
    if (!current) {
        if (!has(request, REQUEST_VIVIFY)) {
            return OUTCOME_NOT_STORED;
        }
        draft->expiry = expiry_of(attempt->context, request->vivify_exptime);
        return OUTCOME_OK;
    }
    if (fails_comparison(attempt)) {
        return OUTCOME_EXISTS;
    }
    size_t len = (size_t)current->value_len + request->value_len;
    if (!item_fits(attempt->context, request, len, current->client_flags)) {
        return OUTCOME_NOT_STORED;
    }
    struct value value;
    if (!read_current(attempt, &value)) {
        return OUTCOME_NO_MEMORY_TO_STORE;
    }
    struct item_part added = draft->parts[0];
    bool append = request->mode == STORE_APPEND;
    *draft = (struct item_draft){.client_flags = current->client_flags, .expiry = current->expiry};
    attempt->operation->extended = value.blob;
    draft->held = (attempt->operation->upload ? added.len : 0) +
                  (current->value_len >= CACHE_BLOB_MIN ? current->value_len : 0);
    draft->parts[append ? 0 : 1] = (struct item_part){value.bytes, current->value_len};
    draft->parts[append ? 1 : 0] = added;
    return OUTCOME_OK;
}

static enum outcome prepare_swap(const struct attempt *attempt, struct item_draft *draft)
{
    const struct item *current = attempt->current;
    if (!current) {
        return OUTCOME_NOT_FOUND;
    }
    if (token_matches(attempt->request, current)) {
        return OUTCOME_OK;
    }
    /* A late value is better than none, but someone should still recompute it. */
    uint64_t token = attempt->request->cas;
    if (has(attempt->request, REQUEST_INVALIDATE) && token != 0 && token < current->cas) {
        draft->expiry = current->expiry;
        draft->marks = ITEM_STALE | (current->marks & ITEM_WON);
        return OUTCOME_OK;
    }
    return OUTCOME_EXISTS;
}

/* Decides whether the store goes ahead, and amends the draft as its mode demands. */
static enum outcome prepare_store(const struct attempt *attempt, struct item_draft *draft)
{
    switch (attempt->request->mode) {
    case STORE_SET:
        return OUTCOME_OK;
    case STORE_ADD:
        return attempt->current ? OUTCOME_NOT_STORED : OUTCOME_OK;
    case STORE_REPLACE:
        return attempt->current ? OUTCOME_OK : OUTCOME_NOT_STORED;
    case STORE_CAS:
        return prepare_swap(attempt, draft);
    default:
        return prepare_concatenation(attempt, draft);
    }
}

/* The client meant to replace the old value, so that must not go on being served. */
static enum outcome refuse_store(const struct attempt *attempt, enum outcome outcome)
{
    if (attempt->current && !attempt->retry && has(attempt->request, REQUEST_DROP_IF_REFUSED)) {
        cache_remove(attempt->context->thread);
    }
    return outcome;
}

static enum outcome store(struct attempt *attempt)
{
    const struct request *request = attempt->request;
    struct blob *upload = attempt->operation->upload;
    if (!item_fits(attempt->context, request, request->value_len, request->client_flags)) {
        return refuse_store(attempt, OUTCOME_TOO_LARGE);
    }
    if (!upload && !request->value) {
        return refuse_store(attempt, OUTCOME_NO_MEMORY_TO_STORE);
    }

    struct item_draft draft = {
        .parts = {{upload ? blob_bytes(upload) : request->value, request->value_len}},
        .blob = request->value_len >= CACHE_BLOB_MIN ? upload : nullptr,
        .client_flags = request->client_flags,
        .expiry = expiry_of(attempt->context, request->exptime),
        .is_claim = request->mode != STORE_SET,
    };
    enum outcome outcome = prepare_store(attempt, &draft);
    if (outcome == OUTCOME_OK && put(attempt, &draft) != OUTCOME_OK) {
        return refuse_store(attempt, OUTCOME_NO_MEMORY_TO_STORE);
    }
    return outcome;
}

/* ---- delete, md ---- */

static enum outcome erase(struct attempt *attempt)
{
    const struct request *request = attempt->request;
    const struct item *current = attempt->current;
    if (!current) {
        return OUTCOME_NOT_FOUND;
    }
    if (fails_comparison(attempt)) {
        return OUTCOME_EXISTS;
    }
    if (!has(request, REQUEST_INVALIDATE | REQUEST_KEEP_EMPTY)) {
        cache_remove(attempt->context->thread);
        return OUTCOME_OK;
    }

    struct item_draft draft = {.client_flags = request->client_flags};
    if (!has(request, REQUEST_KEEP_EMPTY)) {
        struct value value = cache_value(attempt->context->thread, current);
        draft = (struct item_draft){
            .parts = {{value.bytes, current->value_len}},
            .blob = value.blob,
            .place = value.place,
            .client_flags = current->client_flags,
            .expiry = current->expiry,
            .marks = current->marks & ITEM_FETCHED,
        };
    }
    draft.marks |= has(request, REQUEST_INVALIDATE) ? ITEM_STALE : 0;
    if (has(request, REQUEST_TOUCH)) {
        draft.expiry = expiry_of(attempt->context, request->exptime);
    }
    /* With no room for the marked item, an invalidated value must still not pass for fresh. */
    if (put(attempt, &draft) != OUTCOME_OK && !attempt->retry) {
        cache_remove(attempt->context->thread);
    }
    return OUTCOME_OK;
}

/* ---- incr, decr, ma ---- */

enum {
    COUNTER_LEN_MAX = 512 /* no number needs more; a longer value loses its padding */
};

/* Reads what strtoull() would, and allows anything after white space, as memcached does. */
static bool read_counter(const char *at, size_t len, uint64_t *number)
{
    const char *end = at + len;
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

static enum outcome update_counter(struct attempt *attempt, struct item_draft *draft)
{
    const struct request *request = attempt->request;
    const struct item *current = attempt->current;
    uint64_t number;
    /* memcached looks at the token only if there is a value. */
    if (current->value_len > 0 && fails_comparison(attempt)) {
        return OUTCOME_EXISTS;
    }
    struct value value;
    if (!read_current(attempt, &value)) {
        return OUTCOME_NO_MEMORY;
    }
    if (!read_counter(value.bytes, current->value_len, &number)) {
        return OUTCOME_NOT_NUMERIC;
    }
    number = has(request, REQUEST_DECREMENT) ? number - MIN(number, request->delta)
                                             : number + request->delta;
    draft->parts[0] = spell_counter(attempt->operation, number);
    draft->client_flags = current->client_flags;
    draft->expiry = has(request, REQUEST_TOUCH) ? expiry_of(attempt->context, request->exptime)
                                                : current->expiry;
    attempt->operation->result.ttl_before = ttl_of(attempt->context, current->expiry);

    /* memcached rewrites in place a number that fits, so the length and the marks stay. */
    char padding[COUNTER_LEN_MAX];
    if (draft->parts[0].len <= current->value_len && current->value_len <= sizeof padding) {
        draft->parts[1] = (struct item_part){padding, current->value_len - draft->parts[0].len};
        memset(padding, ' ', draft->parts[1].len);
        draft->marks = current->marks;
    }
    enum outcome outcome = put(attempt, draft);
    draft->parts[1].bytes = nullptr;
    return outcome;
}

static enum outcome calculate(struct attempt *attempt)
{
    struct operation *operation = attempt->operation;
    struct item_draft draft = {};
    enum outcome outcome;
    if (attempt->current) {
        outcome = update_counter(attempt, &draft);
    } else {
        draft.parts[0] = spell_counter(operation, attempt->request->initial);
        outcome = vivify(attempt, &draft);
    }
    if (outcome == OUTCOME_OK && has(attempt->request, REQUEST_WANT_VALUE)) {
        operation->result.value = operation->digits;
        operation->result.value_len = draft.parts[0].len;
    }
    return outcome;
}

/* ---- me ---- */

static enum outcome inspect(struct context *context, struct operation *operation)
{
    struct item item;
    if (!cache_peek(context->thread, &operation->key, &item)) {
        return OUTCOME_NOT_FOUND;
    }
    note_history(context, &item, &operation->result);
    describe(context, &item, &operation->result);
    operation->result.number =
        cache_nominal_size(context->cache, item.key_len, item.value_len, item.client_flags);
    return OUTCOME_OK;
}

/* ---- Dispatch ---- */

static enum outcome apply(struct attempt *attempt)
{
    switch (attempt->request->command) {
    case COMMAND_STORE:
        return store(attempt);
    case COMMAND_DELETE:
        return erase(attempt);
    case COMMAND_ARITHMETIC:
        return calculate(attempt);
    default:
        return get(attempt);
    }
}

/* Kept apart, so that reads do not pay for its stack frame. */
[[gnu::noinline]] static bool execute_with_lock(struct context *context,
                                                struct operation *operation)
{
    struct attempt attempt = {context, operation, operation->request, nullptr, false};
    if (cache_begin(context->thread, &operation->key, &attempt.current) != CACHE_OK) {
        return false;
    }
    if (fault_strikes(FAULT_PAUSE)) {
        usleep(FAULT_PAUSE_US);
    }
    if (operation->fetched) {
        remove_if_lost(&attempt);
    }
    operation->found_class = attempt.current ? attempt.current->class_id : 0;
    operation->found_len = attempt.current ? attempt.current->value_len : 0;
    operation->result.class_id = operation->found_class;
    operation->result.outcome = apply(&attempt);
    cache_end(context->thread);
    return !attempt.retry;
}

bool execute(struct context *context, struct operation *operation)
{
    const struct request *request = operation->request;
    operation->blob = operation->extended = nullptr;
    operation->place = 0;
    operation->is_decoded = false;
    operation->result.value = nullptr;
    operation->result.class_id = 0;
    if (!operation->counted) {
        operation->result.flags = 0;
        if (request->command == COMMAND_GET && !has(request, REQUEST_TOUCH) &&
            get_without_lock(context, operation)) {
            return true;
        }
    }
    if (request->command == COMMAND_INSPECT) {
        operation->result.outcome = inspect(context, operation);
        return true;
    }
    return execute_with_lock(context, operation);
}

enum outcome execute_flush(struct context *context, const struct request *request)
{
    counter_add(&context->counters.cmd_flush, 1);
    if (!context->config->allow_flush) {
        return OUTCOME_FLUSH_FORBIDDEN;
    }
    cache_time when = clock_expiry(context->clock, context->now, request->exptime);
    cache_flush(context->thread, MAX(when, context->now));
    return OUTCOME_OK;
}
