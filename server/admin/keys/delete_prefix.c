#include "server/admin/keys/keys.h"
#include "server/admin/pending_call.h"
#include "server/loop/slice.h"

/* It goes from one partition's owner to the next, and to the end even if its client hangs up. */
struct deletion {
    struct pending_call call;
    atomic_uint *under_way; /* the subject's state: how many there are; relaxed */
    struct key_prefix prefix;
    uint64_t cursor;
    uint64_t removed;
};

static struct deletion *deletion_of(struct pending *pending)
{
    return container_of(pending, struct deletion, call.pending);
}

static int visit(struct pending *pending, struct worker *worker)
{
    struct deletion *deletion = deletion_of(pending);
    struct cache_thread *thread = worker->context.thread;
    const struct item_part prefix = {deletion->prefix.bytes, deletion->prefix.len};
    uint64_t slice = slice_begin();
    do {
        if (cache_prune(thread, &deletion->cursor, prefix, &deletion->removed) != CACHE_OK) {
            unsigned owner = cache_owner(thread, deletion->cursor);
            return owner == worker->index ? VISIT_RETRY : (int)owner;
        }
        if (deletion->cursor == 0) {
            return VISIT_HOME;
        }
    } while (slice_lasts(slice));
    return (int)cache_owner(thread, deletion->cursor);
}

static enum pending_state reply(struct pending *pending, struct session *session)
{
    const struct deletion *deletion = deletion_of(pending);
    if (!(deletion->call.request.modifiers & REQUEST_QUIET)) {
        answer_count(session, "DELETED", deletion->removed);
    }
    return PENDING_DONE;
}

static void destroy(struct pending *pending)
{
    atomic_fetch_sub_explicit(deletion_of(pending)->under_way, 1, memory_order_relaxed);
    pending_call_free(pending);
}

static struct verdict delete_prefix(const struct call *call)
{
    static const struct pending_type type = {.reply = reply, .visit = visit, .destroy = destroy};
    if (!call->config->allow_flush) {
        return refused("CLIENT_ERROR delete_prefix not allowed");
    }
    bool quiet = call->request->modifiers & REQUEST_QUIET;
    struct key_prefix prefix;
    if (!call_prefix(call, 0, call->count - quiet, &prefix)) {
        return refused(BAD_FORMAT_LINE ". Usage: delete_prefix <prefix> [b] [noreply]");
    }
    /* Since they outlive their clients, connections alone do not bound their number. */
    atomic_uint *under_way = call->state;
    if (atomic_load_explicit(under_way, memory_order_relaxed) >= call->config->max_connections) {
        return refused("SERVER_ERROR too many delete_prefix commands under way");
    }
    struct deletion *deletion = pending_call_start(call, &type, sizeof *deletion);
    if (!deletion) {
        return NO_MEMORY;
    }
    atomic_fetch_add_explicit(under_way, 1, memory_order_relaxed);
    deletion->under_way = under_way;
    deletion->prefix = prefix;
    pending_send(&deletion->call.pending, 0);
    return ANSWERED;
}

const struct subject delete_prefix_subject = {
    .commands = (const struct call_row[]){{"delete_prefix", delete_prefix}, {nullptr, nullptr}},
    .state_size = sizeof(atomic_uint),
};
