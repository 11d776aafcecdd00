#include "server/admin/detail.h"

#include <stdlib.h>

#include "proto/dump.h"
#include "server/admin/answer.h"
#include "server/admin/prefix_table.h"
#include "server/admin/state.h"
#include "server/admin/trip.h"
#include "server/admin/watch.h"

enum column {
    GETS,
    HITS,
    SETS,
    DELETES,
    COLUMN_COUNT,
};

void detail_forget(struct observer *observer)
{
    if (observer->detail) {
        prefix_table_clear(observer->detail);
        free(observer->detail);
        observer->detail = NULL;
    }
}

/* The worker's observer, without any table from before the last `stats reset`. */
static struct observer *current_observer(struct worker *worker)
{
    struct observer *observer = observer_of(worker);
    unsigned generation =
        atomic_load_explicit(&worker->server->admin->detail_generation, memory_order_relaxed);
    if (observer->detail_generation != generation) {
        observer->detail_generation = generation;
        detail_forget(observer);
    }
    return observer;
}

void detail_note(struct worker *worker, const struct operation *operation)
{
    enum command command = operation->request->command;
    struct span key = {operation->key.bytes, operation->key.len};
    struct span prefix;
    if ((command != COMMAND_GET && command != COMMAND_STORE && command != COMMAND_DELETE) ||
        !prefix_of(key, worker->server->config->prefix_delimiter, &prefix)) {
        return;
    }
    struct observer *observer = current_observer(worker);
    if (!observer->detail) {
        observer->detail = calloc(1, sizeof *observer->detail);
    }
    struct prefix_row *row =
        observer->detail ? prefix_table_row(observer->detail, worker->cache, prefix, NULL) : NULL;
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
    struct trip trip;
    struct prefix_table sums;
};

static int visit(struct trip *trip, struct worker *worker)
{
    struct prefix_table *sums = &container_of(trip, struct detail_dump, trip)->sums;
    const struct prefix_table *own = current_observer(worker)->detail;
    for (unsigned i = 0; own && i < PREFIX_SLOTS; i++) {
        const struct prefix_row *row = own->slots[i];
        struct prefix_row *sum =
            row ? prefix_table_row(sums, worker->cache, prefix_name(row), NULL) : NULL;
        if (sum) {
            prefix_counts_add(sum->counts, row->counts);
        }
    }
    trip->held = sizeof(struct detail_dump) + sums->row_bytes;
    return trip_onward(worker);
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
static enum task_state report(struct trip *trip, struct session *session)
{
    struct prefix_table *sums = &container_of(trip, struct detail_dump, trip)->sums;
    unsigned rows = prefix_table_sort(sums);
    char *text = malloc(3 * sums->row_bytes + rows * LINE_OVERHEAD + sizeof "END\r\n");
    if (!text) {
        session_answer(session, &trip->request, OUTCOME_NO_MEMORY);
        return TASK_DONE;
    }
    char *out = text;
    for (unsigned i = 0; i < rows; i++) {
        out = put_row(out, sums->slots[i]);
    }
    if (trip->request.dialect == DIALECT_BINARY) {
        out = put_text(out, "END\r\n");
        answer_stat(session, &trip->request, "detailed", (struct span){text, out - text});
    } else {
        output_append(&session->output, text, out - text);
    }
    free(text);
    session_answer(session, &trip->request, OUTCOME_OK);
    return TASK_DONE;
}

static void destroy(struct trip *trip)
{
    struct detail_dump *dump = container_of(trip, struct detail_dump, trip);
    prefix_table_clear(&dump->sums);
    free(dump);
}

const char *detail_serve(const struct call *call)
{
    static const struct trip_type type = {.visit = visit, .report = report, .destroy = destroy};
    struct span action = call->arguments[0];
    if (!call->config->allow_dump) {
        return "CLIENT_ERROR stats detail not allowed";
    }
    if (word_is(action, "on") || word_is(action, "off")) {
        atomic_store_explicit(&call->admin->detail_enabled, word_is(action, "on"),
                              memory_order_relaxed);
        watch_update_demand(call->admin);
        return "OK";
    }
    if (!word_is(action, "dump")) {
        return "CLIENT_ERROR usage: stats detail on|off|dump";
    }
    struct detail_dump *dump = call_allocate(sizeof *dump);
    if (!dump) {
        return ANSWER_NO_MEMORY;
    }
    dump->trip.held = sizeof *dump;
    trip_start(&dump->trip, &type, call);
    return NULL;
}
