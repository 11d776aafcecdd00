#include "core/stats.h"
#include "proto/dump.h"
#include "server/admin/keys/keys.h"
#include "server/admin/pending_call.h"
#include "server/loop/slice.h"

#define ALL_CLASSES UINT64_MAX

static_assert(CACHE_CLASS_COUNT <= 64, "a set of classes is one word");

struct listing_plan {
    dump_format *format;
    const char *last_line;
    uint64_t classes; /* a bit for each */
    struct key_prefix prefix;
    uint64_t lines_wanted;
    /* It may stop only where a cursor can resume, so a few more lines than wanted may come. */
    bool resumable;
    uint64_t cursor;
};

struct listing {
    struct pending_call call;
    struct listing_plan plan;
    int64_t wall_step; /* read once a slice */
};

static bool is_wanted(const struct listing *listing, const struct item *item)
{
    const struct key_prefix *prefix = &listing->plan.prefix;
    return (listing->plan.lines_wanted > 0 || listing->plan.resumable) &&
           listing->plan.classes >> item->class_id & 1 && item->key_len >= prefix->len &&
           memcmp(item->key, prefix->bytes, prefix->len) == 0;
}

static void list_item(void *context, const struct item *item)
{
    struct listing *listing = context;
    struct session *session = listing->call.pending.session;
    char *out =
        is_wanted(listing, item) ? output_reserve(&session->output, DUMP_LINE_MAX) : nullptr;
    if (!out) {
        return;
    }
    const struct dump_item line = {
        .key = {item->key, item->key_len},
        .cas = item->cas,
        .nominal_size = cache_nominal_size(session->worker->context.cache, item->key_len,
                                           item->value_len, item->client_flags),
        .value_len = item->value_len,
        .client_flags = item->client_flags,
        .expiry = cache_time_shift(item->expiry, listing->wall_step),
        .last_access = cache_time_shift(item->last_access, listing->wall_step),
        .class_id = item->class_id,
        .fetched = item->marks & ITEM_FETCHED,
    };
    output_commit(&session->output, listing->plan.format(out, &line));
    listing->plan.lines_wanted -= listing->plan.lines_wanted > 0;
}

/* False once there is no more to list. */
static bool advance(struct listing *listing)
{
    /* One step may not take the output far past its limit. */
    uint64_t items =
        MIN(listing->call.pending.session->output.limit / DUMP_LINE_MAX + 1, SLICE_STEP_ITEMS);
    items = listing->plan.resumable ? MIN(items, listing->plan.lines_wanted) : items;
    listing->plan.cursor = cache_scan(listing->call.pending.session->worker->context.thread,
                                      listing->plan.cursor, items, list_item, listing);
    return listing->plan.cursor != 0 && listing->plan.lines_wanted > 0;
}

static enum pending_state reply(struct pending *pending, struct session *session)
{
    struct listing *listing = container_of(pending, struct listing, call.pending);
    listing->wall_step = clock_wall_step(session->worker->context.clock);
    for (uint64_t slice = slice_begin(); advance(listing);) {
        if (output_is_full(&session->output) || !slice_lasts(slice)) {
            return PENDING_MORE;
        }
    }
    if (listing->plan.resumable) {
        answer_count(session, "CURSOR", listing->plan.cursor);
    }
    answer_line(session, listing->plan.last_line);
    return PENDING_DONE;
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

static struct verdict start(const struct call *call, const struct listing_plan *plan)
{
    /* Clients ask for each of 64 classes in turn, and most are empty. */
    if (plan->classes != ALL_CLASSES &&
        !(plan->classes & occupied_classes(call->admin->commons.cache))) {
        return accepted(plan->last_line);
    }
    static const struct pending_type type = {.reply = reply, .destroy = pending_call_free};
    struct listing *listing = pending_call_start(call, &type, sizeof *listing);
    if (!listing) {
        return NO_MEMORY;
    }
    listing->plan = *plan;
    return ANSWERED;
}

/* ---- The commands ---- */

static struct verdict list_cachedump(const struct call *call)
{
    uint32_t id;
    uint32_t limit;
    if (call->request->dialect == DIALECT_BINARY) {
        return refused("ERROR");
    }
    if (!call->config->allow_dump) {
        return refused("CLIENT_ERROR stats cachedump not allowed");
    }
    if (call->count < 2) {
        return refused("CLIENT_ERROR bad command line");
    }
    if (!call_u32(call, 0, &id) || !call_u32(call, 1, &limit)) {
        return BAD_FORMAT;
    }
    if (id >= CACHE_CLASS_COUNT) {
        return refused("CLIENT_ERROR Illegal slab id");
    }
    const struct listing_plan plan = {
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

/* Expired items are swept all the time, so there are only the arguments to check. */
static struct verdict list_crawl(const struct call *call)
{
    if (call->count != 1) {
        return refused("ERROR");
    }
    if (read_classes(call->arguments[0]) == 0) {
        return refused("BADCLASS invalid class id");
    }
    atomic_fetch_add_explicit(&call->admin->crawls, 1, memory_order_relaxed);
    return accepted("OK");
}

static struct verdict dump_classes(const struct call *call, dump_format *format,
                                   const char *last_line)
{
    if (call->session->datagram) {
        return NEEDS_STREAM;
    }
    struct verdict verdict = list_crawl(call);
    if (verdict.outcome != OUTCOME_OK) {
        return verdict;
    }
    answer_line(call->session, verdict.line);
    const struct listing_plan plan = {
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
    return session->output.len > session->older_output || session->pending;
}

static struct verdict list_metadump(const struct call *call)
{
    if (!call->config->allow_dump) {
        return refused("ERROR metadump not allowed");
    }
    return follows_replies(call->session)
               ? refused("ERROR cannot pipeline other commands before metadump")
               : dump_classes(call, dump_metadump_line, "END");
}

static struct verdict list_mgdump(const struct call *call)
{
    if (!call->config->allow_dump) {
        return refused("ERROR key dump not allowed");
    }
    return follows_replies(call->session)
               ? refused("ERROR cannot pipeline other commands before mgdump")
               : dump_classes(call, dump_mgdump_line, "EN");
}

static struct verdict list_scan(const struct call *call)
{
    struct listing_plan plan = {
        .format = dump_metadump_line,
        .last_line = "END",
        .classes = ALL_CLASSES,
        .resumable = true,
    };
    if (!call->config->allow_dump) {
        return refused("CLIENT_ERROR scan not allowed");
    }
    if (!word_to_u64(call->arguments[0], &plan.cursor) ||
        !word_to_u64(call->arguments[1], &plan.lines_wanted) || plan.lines_wanted == 0 ||
        (call->count > 2 && !call_prefix(call, 2, call->count, &plan.prefix))) {
        return refused(BAD_FORMAT_LINE ". Usage: scan <cursor> <count> [<prefix> [b]]");
    }
    return start(call, &plan);
}

const struct subject listing_subject = {
    .commands =
        (const struct call_row[]){
            {"scan", list_scan},
            {"lru_crawler metadump", list_metadump},
            {"lru_crawler mgdump", list_mgdump},
            {"lru_crawler crawl", list_crawl},
            {nullptr, nullptr},
        },
    .reports = (const struct call_row[]){{"cachedump", list_cachedump}, {nullptr, nullptr}},
};
