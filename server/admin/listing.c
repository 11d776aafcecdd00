#include "server/admin/listing.h"

#include <stdlib.h>

#include "core/stats.h"
#include "proto/dump.h"
#include "server/admin/answer.h"
#include "server/admin/slice.h"
#include "server/admin/state.h"

#define ANSWER_BAD_CLASS "BADCLASS invalid class id"
#define ALL_CLASSES UINT64_MAX

_Static_assert(CACHE_CLASS_COUNT <= 64, "a set of classes is one word");

struct listing {
    dump_format *format;
    const char *last_line;
    uint64_t classes; /* a bit for each */
    struct key_prefix prefix;
    uint64_t lines_wanted;
    /* It may stop only where a cursor can resume, so a few more lines than wanted may come. */
    bool resumable;
    uint64_t cursor;

    struct task task;
    struct session *session;
    int64_t wall_step; /* read once a slice */
};

static bool is_wanted(const struct listing *listing, const struct item *item)
{
    const struct key_prefix *prefix = &listing->prefix;
    return (listing->lines_wanted > 0 || listing->resumable) &&
           listing->classes >> item->class_id & 1 && item->key_len >= prefix->len &&
           memcmp(item->key, prefix->bytes, prefix->len) == 0;
}

static void list_item(void *context, const struct item *item)
{
    struct listing *listing = context;
    struct session *session = listing->session;
    char *out = is_wanted(listing, item) ? output_reserve(&session->output, DUMP_LINE_MAX) : NULL;
    if (!out) {
        return;
    }
    const struct dump_item line = {
        .key = {item->key, item->key_len},
        .cas = item->cas,
        .nominal_size = cache_nominal_size(session->worker->server->cache, item->key_len,
                                           item->value_len, item->client_flags),
        .value_len = item->value_len,
        .client_flags = item->client_flags,
        .expiry = cache_time_shift(item->expiry, listing->wall_step),
        .last_access = cache_time_shift(item->last_access, listing->wall_step),
        .class_id = item->class_id,
        .fetched = item->marks & ITEM_FETCHED,
    };
    output_commit(&session->output, listing->format(out, &line));
    listing->lines_wanted -= listing->lines_wanted > 0;
}

/* False once there is no more to list. */
static bool advance(struct listing *listing)
{
    uint64_t items = listing->resumable ? listing->lines_wanted : SLICE_STEP_ITEMS;
    listing->cursor = cache_scan(listing->session->worker->cache, listing->cursor,
                                 MIN(items, SLICE_STEP_ITEMS), list_item, listing);
    return listing->cursor != 0 && listing->lines_wanted > 0;
}

static enum task_state step(struct task *task, struct session *session)
{
    struct listing *listing = container_of(task, struct listing, task);
    listing->wall_step = clock_wall_step(&session->worker->server->clock);
    for (uint64_t slice = slice_begin(); advance(listing);) {
        if (output_is_full(&session->output) || !slice_lasts(slice)) {
            return TASK_MORE;
        }
    }
    if (listing->resumable) {
        answer_count(session, "CURSOR", listing->cursor);
    }
    answer_line(session, listing->last_line);
    return TASK_DONE;
}

static void destroy(struct task *task)
{
    free(container_of(task, struct listing, task));
}

static uint64_t occupied_classes(const struct cache *cache)
{
    struct cache_stats stats;
    cache_stats(cache, &stats);
    uint64_t classes = 0;
    for (unsigned id = 1; id < CACHE_CLASS_COUNT; id++) {
        classes |= (uint64_t)(stats.classes[id].items > 0) << id;
    }
    return classes;
}

static const char *start(const struct call *call, const struct listing *plan)
{
    /* Clients ask for each of 64 classes in turn, and most are empty. */
    if (plan->classes != ALL_CLASSES &&
        !(plan->classes & occupied_classes(call->admin->server->cache))) {
        return plan->last_line;
    }
    struct listing *listing = call_allocate(sizeof *listing);
    if (!listing) {
        return ANSWER_NO_MEMORY;
    }
    *listing = *plan;
    listing->task = (struct task){.step = step, .destroy = destroy, .held = sizeof *listing};
    listing->session = call->session;
    session_start_task(call->session, &listing->task);
    return NULL;
}

/* ---- The commands ---- */

const char *list_cachedump(const struct call *call)
{
    uint32_t id;
    uint32_t limit;
    if (call->request->dialect == DIALECT_BINARY) {
        return "ERROR";
    }
    if (!call->config->allow_dump) {
        return "CLIENT_ERROR stats cachedump not allowed";
    }
    if (call->count < 2) {
        return "CLIENT_ERROR bad command line";
    }
    if (!call_u32(call, 0, &id) || !call_u32(call, 1, &limit)) {
        return ANSWER_BAD_FORMAT;
    }
    if (id >= CACHE_CLASS_COUNT) {
        return "CLIENT_ERROR Illegal slab id";
    }
    const struct listing plan = {
        .format = dump_cachedump_line,
        .last_line = "END",
        .classes = (uint64_t)1 << id,
        .lines_wanted = limit > 0 ? limit : UINT64_MAX,
    };
    return start(call, &plan);
}

/* Reads "all", "hash" or ids with commas between. Returns 0 if the list is bad. */
static uint64_t read_classes(struct span list)
{
    if (word_is(list, "all") || word_is(list, "hash")) {
        return ALL_CLASSES;
    }
    uint64_t classes = 0;
    for (size_t start = 0, len; start < list.len; start += len + 1) {
        const char *at = list.bytes + start;
        const char *comma = memchr(at, ',', list.len - start);
        len = comma ? (size_t)(comma - at) : list.len - start;
        uint32_t id;
        if (!word_to_u32((struct span){at, len}, &id) || id == 0 || id >= CACHE_CLASS_COUNT) {
            return 0;
        }
        classes |= (uint64_t)1 << id;
    }
    return classes;
}

const char *list_crawl(const struct call *call)
{
    if (call->count != 1) {
        return "ERROR";
    }
    if (read_classes(call->arguments[0]) == 0) {
        return ANSWER_BAD_CLASS;
    }
    counter_add(&observer_of(call->session->worker)->crawls, 1);
    return "OK";
}

static const char *dump_classes(const struct call *call, dump_format *format, const char *last_line)
{
    if (call->session->datagram) {
        return ANSWER_NEEDS_STREAM;
    }
    const char *verdict = list_crawl(call);
    if (strcmp(verdict, "OK") != 0) {
        return verdict;
    }
    answer_line(call->session, verdict);
    const struct listing plan = {
        .format = format,
        .last_line = last_line,
        .classes = read_classes(call->arguments[0]),
        .lines_wanted = UINT64_MAX,
    };
    return start(call, &plan);
}

/* memcached refuses a dump that comes in one batch with earlier commands. */
static bool follows_replies(const struct session *session)
{
    return session->output.len > session->older_output;
}

const char *list_metadump(const struct call *call)
{
    if (!call->config->allow_dump) {
        return "ERROR metadump not allowed";
    }
    return follows_replies(call->session) ? "ERROR cannot pipeline other commands before metadump"
                                          : dump_classes(call, dump_metadump_line, "END");
}

const char *list_mgdump(const struct call *call)
{
    if (!call->config->allow_dump) {
        return "ERROR key dump not allowed";
    }
    return follows_replies(call->session) ? "ERROR cannot pipeline other commands before mgdump"
                                          : dump_classes(call, dump_mgdump_line, "EN");
}

const char *list_scan(const struct call *call)
{
    struct listing plan = {
        .format = dump_metadump_line,
        .last_line = "END",
        .classes = ALL_CLASSES,
        .resumable = true,
    };
    if (!call->config->allow_dump) {
        return "CLIENT_ERROR scan not allowed";
    }
    if (!word_to_u64(call->arguments[0], &plan.cursor) ||
        !word_to_u64(call->arguments[1], &plan.lines_wanted) || plan.lines_wanted == 0 ||
        (call->count > 2 && !call_prefix(call, 2, call->count, &plan.prefix))) {
        return ANSWER_BAD_FORMAT ". Usage: scan <cursor> <count> [<prefix> [b]]";
    }
    return start(call, &plan);
}
