#include "server/admin/prefixes.h"

#include <stdio.h>
#include <stdlib.h>

#include "proto/dump.h"
#include "server/admin/answer.h"
#include "server/admin/prefix_table.h"
#include "server/admin/slice.h"
#include "server/admin/turnstile.h"

enum {
    PREFIXES_SHOWN = 100
};

enum column {
    BYTES,
    ITEMS,
    NEVER_READ,
    TTL_MINUTE,
    TTL_HOUR,
    TTL_DAY,
    TTL_LONGER,
    TTL_NONE,
    COLUMN_COUNT,
};
_Static_assert((int)COLUMN_COUNT <= (int)PREFIX_COUNTS, "a row holds every column");

struct census {
    struct task task;
    struct visitor visitor;
    struct request request;
    struct worker *worker;
    uint64_t cursor;
    struct prefix_table table;
    uint64_t unprefixed[PREFIX_COUNTS];
    uint64_t other[PREFIX_COUNTS];

    bool walked;
};

static enum column ttl_column(const struct item *item, cache_time now)
{
    if (item->expiry == EXPIRY_NEVER) {
        return TTL_NONE;
    }
    uint32_t seconds = item->expiry - now;
    return TTL_MINUTE + (seconds > 60) + (seconds > 60 * 60) + (seconds > 24 * 60 * 60);
}

static uint64_t *counts_for(struct census *census, struct span key)
{
    const struct worker *worker = census->worker;
    struct span prefix;
    if (!prefix_of(key, worker->server->config->prefix_delimiter, &prefix)) {
        return census->unprefixed;
    }
    struct prefix_row *row = prefix_table_row(&census->table, worker->cache, prefix, census->other);
    return row ? row->counts : census->other;
}

static void count_item(void *context, const struct item *item)
{
    struct census *census = context;
    uint64_t *counts = counts_for(census, (struct span){item->key, item->key_len});
    counts[BYTES] += cache_nominal_size(census->worker->server->cache, item->key_len,
                                        item->value_len, item->client_flags);
    counts[ITEMS]++;
    counts[NEVER_READ] += !(item->marks & ITEM_FETCHED);
    counts[ttl_column(item, census->worker->now)]++;
}

static void walk(struct census *census)
{
    uint64_t slice = slice_begin();
    do {
        census->cursor =
            cache_scan(census->worker->cache, census->cursor, SLICE_STEP_ITEMS, count_item, census);
    } while (census->cursor != 0 && slice_lasts(slice));
    census->task.held = sizeof *census + census->table.row_bytes;
    census->walked = census->cursor == 0;
    if (census->walked) {
        turnstile_leave(&census->visitor);
    }
}

static void show(struct census *census, struct session *session, const char *name,
                 const struct prefix_row *row, const uint64_t *counts)
{
    if (counts[ITEMS] == 0) {
        return;
    }
    char value[DUMP_KEY_MAX + 320];
    char *out = value;
    if (row) {
        out = put_text(dump_readable_key(put_text(out, "prefix="), prefix_name(row)), " ");
    }
    out = put_decimal(put_text(out, "items="), counts[ITEMS]);
    out = put_decimal(put_text(out, " bytes="), counts[BYTES]);
    out += sprintf(out, " never_read=%.3f", (double)counts[NEVER_READ] / (double)counts[ITEMS]);
    static const char *const ttl_labels[] = {
        " ttl_1m=", " ttl_1h=", " ttl_1d=", " ttl_longer=", " ttl_none="};
    for (unsigned column = TTL_MINUTE; column <= TTL_NONE; column++) {
        out = put_decimal(put_text(out, ttl_labels[column - TTL_MINUTE]), counts[column]);
    }
    answer_stat(session, &census->request, name, (struct span){value, out - value});
}

static enum task_state step(struct task *task, struct session *session)
{
    struct census *census = container_of(task, struct census, task);
    if (!census->walked) {
        if (!turnstile_enter(&census->visitor, session)) {
            return TASK_WAIT;
        }
        walk(census);
        return TASK_MORE;
    }
    unsigned rows = prefix_table_sort(&census->table);
    for (unsigned i = 0; i < rows; i++) {
        const struct prefix_row *row = census->table.slots[i];
        if (i < PREFIXES_SHOWN) {
            char name[sizeof "prefix_" + DECIMAL_MAX];
            *put_decimal(put_text(name, "prefix_"), i + 1) = '\0';
            show(census, session, name, row, row->counts);
        } else {
            prefix_counts_add(census->other, row->counts);
        }
    }
    show(census, session, "other_prefixes", NULL, census->other);
    show(census, session, "no_prefix", NULL, census->unprefixed);
    session_answer(session, &census->request, OUTCOME_OK);
    return TASK_DONE;
}

static void destroy(struct task *task)
{
    struct census *census = container_of(task, struct census, task);
    turnstile_leave(&census->visitor);
    prefix_table_clear(&census->table);
    free(census);
}

const char *prefixes_report(const struct call *call)
{
    if (!call->config->allow_dump) {
        return "CLIENT_ERROR stats prefixes not allowed";
    }
    struct census *census = call_allocate(sizeof *census);
    if (!census) {
        return ANSWER_NO_MEMORY;
    }
    census->task = (struct task){.step = step, .destroy = destroy, .held = sizeof *census};
    census->request = call_reply_address(call);
    census->worker = call->session->worker;
    session_start_task(call->session, &census->task);
    return NULL;
}
