#include <stdio.h>

#include "proto/dump.h"
#include "server/admin/keys/keys.h"
#include "server/admin/keys/prefix_table.h"
#include "server/admin/pending_call.h"
#include "server/loop/slice.h"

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
static_assert((int)COLUMN_COUNT <= (int)PREFIX_COUNTS, "a row holds every column");

struct census {
    struct pending_call call;
    uint64_t cursor;
    struct prefix_table table;
    uint64_t unprefixed[PREFIX_COUNTS];
    uint64_t other[PREFIX_COUNTS];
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
    const struct worker *worker = census->call.pending.home;
    struct span prefix;
    if (!prefix_of(key, worker->config->prefix_delimiter, &prefix)) {
        return census->unprefixed;
    }
    struct prefix_row *row =
        prefix_table_row(&census->table, worker->context.thread, prefix, census->other);
    return row ? row->counts : census->other;
}

static void count_item(void *context, const struct item *item)
{
    struct census *census = context;
    uint64_t *counts = counts_for(census, (struct span){item->key, item->key_len});
    counts[BYTES] += cache_nominal_size(census->call.pending.home->context.cache, item->key_len,
                                        item->value_len, item->client_flags);
    counts[ITEMS]++;
    counts[NEVER_READ] += !(item->marks & ITEM_FETCHED);
    counts[ttl_column(item, census->call.pending.home->context.now)]++;
}

static void walk(struct census *census)
{
    uint64_t slice = slice_begin();
    do {
        census->cursor = cache_scan(census->call.pending.home->context.thread, census->cursor,
                                    SLICE_STEP_ITEMS, count_item, census);
    } while (census->cursor != 0 && slice_lasts(slice));
    census->call.pending.held = sizeof *census + census->table.row_bytes;
    if (census->cursor == 0) {
        pending_call_has_gathered(&census->call.pending);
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
    answer_stat(session, &census->call.request, name, (struct span){value, out - value});
}

static enum pending_state reply(struct pending *pending, struct session *session)
{
    struct census *census = container_of(pending, struct census, call.pending);
    if (census->call.stage != CALL_THROUGH) {
        if (!pending_call_may_gather(&census->call)) {
            return PENDING_WAIT;
        }
        walk(census);
        return PENDING_MORE;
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
    show(census, session, "other_prefixes", nullptr, census->other);
    show(census, session, "no_prefix", nullptr, census->unprefixed);
    session_answer(session, &census->call.request, OUTCOME_OK);
    return PENDING_DONE;
}

static void destroy(struct pending *pending)
{
    prefix_table_clear(&container_of(pending, struct census, call.pending)->table);
    pending_call_free(pending);
}

static struct verdict take_census(const struct call *call)
{
    static const struct pending_type type = {.reply = reply, .destroy = destroy};
    if (!call->config->allow_dump) {
        return refused("CLIENT_ERROR stats prefixes not allowed");
    }
    return pending_call_start(call, &type, sizeof(struct census)) ? ANSWERED : NO_MEMORY;
}

const struct subject prefixes_subject = {
    .reports = (const struct call_row[]){{"prefixes", take_census}, {nullptr, nullptr}},
};
