#include <stdlib.h>

#include "proto/dump.h"
#include "server/admin/keys/prefix_table.h"
#include "server/admin/pending_call.h"
#include "server/admin/traffic/traffic.h"

enum column {
    GETS,
    HITS,
    SETS,
    DELETES,
    COLUMN_COUNT,
};

/* Each worker counts in a table of its own, so that they share no cache line. */
struct own_counts {
    struct prefix_table *table;
    unsigned resets; /* that there had been when it was begun */
};

static void forget(void *state, unsigned worker)
{
    struct own_counts *own = (struct own_counts *)state + worker;
    if (own->table) {
        prefix_table_clear(own->table);
        free(own->table);
        own->table = nullptr;
    }
}

/* Without any table from before the last `stats reset`. */
static struct own_counts *counts_of(struct own_counts *all, const struct worker *worker)
{
    struct own_counts *own = &all[worker->index];
    unsigned resets = atomic_load_explicit(&admin_of(all)->resets, memory_order_relaxed);
    if (own->resets != resets) {
        own->resets = resets;
        forget(all, worker->index);
    }
    return own;
}

static void count_request(void *state, const struct session *session,
                          const struct operation *operation)
{
    const struct worker *worker = session->worker;
    enum command command = operation->request->command;
    struct span key = {operation->key.bytes, operation->key.len};
    struct span prefix;
    if ((command != COMMAND_GET && command != COMMAND_STORE && command != COMMAND_DELETE) ||
        !prefix_of(key, worker->config->prefix_delimiter, &prefix)) {
        return;
    }
    struct own_counts *own = counts_of(state, worker);
    if (!own->table) {
        own->table = calloc(1, sizeof *own->table);
    }
    struct prefix_row *row =
        own->table ? prefix_table_row(own->table, worker->context.thread, prefix, nullptr)
                   : nullptr;
    if (row) {
        row->counts[GETS] += command == COMMAND_GET;
        row->counts[HITS] += command == COMMAND_GET && operation->result.outcome == OUTCOME_OK;
        row->counts[SETS] += command == COMMAND_STORE;
        row->counts[DELETES] += command == COMMAND_DELETE;
    }
}

/* ---- The dump ---- */

enum {
    LINE_OVERHEAD = sizeof "PREFIX  get  hit  set  del \r\n" + COLUMN_COUNT * DECIMAL_MAX
};

struct detail_dump {
    struct pending_call call;
    struct own_counts *all;
    struct prefix_table sums;
};

static struct detail_dump *dump_of(struct pending *pending)
{
    return container_of(pending, struct detail_dump, call.pending);
}

static int visit(struct pending *pending, struct worker *worker)
{
    struct prefix_table *sums = &dump_of(pending)->sums;
    const struct prefix_table *own = counts_of(dump_of(pending)->all, worker)->table;
    for (unsigned i = 0; own && i < PREFIX_SLOTS; i++) {
        const struct prefix_row *row = own->slots[i];
        struct prefix_row *sum =
            row ? prefix_table_row(sums, worker->context.thread, prefix_name(row), nullptr)
                : nullptr;
        if (sum) {
            prefix_counts_add(sum->counts, row->counts);
        }
    }
    pending->held = sizeof(struct detail_dump) + sums->row_bytes;
    return tour_onward(worker);
}

static char *put_row(char *out, const struct prefix_row *row)
{
    static const char *const labels[COLUMN_COUNT] = {" get ", " hit ", " set ", " del "};
    out = dump_plain_key(put_text(out, "PREFIX "), prefix_name(row));
    for (unsigned column = 0; column < COLUMN_COUNT; column++) {
        out = put_decimal(put_text(out, labels[column]), row->counts[column]);
    }
    return put_text(out, "\r\n");
}

/* The binary dialect carries the whole text as one statistic, so it is built in one piece. */
static enum pending_state reply(struct pending *pending, struct session *session)
{
    struct pending_call *call = &dump_of(pending)->call;
    if (!pending_call_has_toured(call)) {
        return PENDING_WAIT;
    }
    struct prefix_table *sums = &dump_of(pending)->sums;
    unsigned rows = prefix_table_sort(sums);
    char *text = malloc(3 * sums->row_bytes + rows * LINE_OVERHEAD + sizeof "END\r\n");
    if (!text) {
        session_answer(session, &call->request, OUTCOME_NO_MEMORY);
        return PENDING_DONE;
    }
    char *out = text;
    for (unsigned i = 0; i < rows; i++) {
        out = put_row(out, sums->slots[i]);
    }
    if (call->request.dialect == DIALECT_BINARY) {
        out = put_text(out, "END\r\n");
        answer_stat(session, &call->request, "detailed", (struct span){text, out - text});
    } else {
        output_append(&session->output, text, out - text);
    }
    free(text);
    session_answer(session, &call->request, OUTCOME_OK);
    return PENDING_DONE;
}

static void destroy(struct pending *pending)
{
    prefix_table_clear(&dump_of(pending)->sums);
    pending_call_free(pending);
}

/* ---- The subject ---- */

static void enable(void *state, bool enabled)
{
    atomic_store_explicit(&admin_of(state)->detail_enabled, enabled, memory_order_relaxed);
    admin_set_interests(state, enabled ? INTEREST_REQUESTS : 0);
}

static struct verdict serve(const struct call *call)
{
    static const struct pending_type type = {
        .reply = reply, .visit = visit, .came_home = pending_call_has_gathered, .destroy = destroy};
    struct span action = call->arguments[0];
    if (!call->config->allow_dump) {
        return refused("CLIENT_ERROR stats detail not allowed");
    }
    if (word_is(action, "on") || word_is(action, "off")) {
        enable(call->state, word_is(action, "on"));
        return accepted("OK");
    }
    if (!word_is(action, "dump")) {
        return refused("CLIENT_ERROR usage: stats detail on|off|dump");
    }
    struct detail_dump *dump = pending_call_start(call, &type, sizeof *dump);
    if (!dump) {
        return NO_MEMORY;
    }
    dump->all = call->state;
    return ANSWERED;
}

static void start(void *state, struct admin *admin)
{
    enable(state, admin->commons.config->detail_enabled);
}

const struct subject detail_subject = {
    .reports = (const struct call_row[]){{"detail", serve}, {nullptr, nullptr}},
    .observer.request = count_request,
    .size_per_worker = sizeof(struct own_counts),
    .start = start,
    .stop = forget,
};
