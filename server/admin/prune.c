#include "server/admin/prune.h"

#include <stdlib.h>

#include "server/admin/answer.h"
#include "server/admin/slice.h"
#include "server/admin/state.h"
#include "server/admin/trip.h"

struct prune {
    struct trip trip;
    struct admin *admin;
    struct key_prefix prefix;
    uint64_t cursor;
    uint64_t removed;
};

static int visit(struct trip *trip, struct worker *worker)
{
    struct prune *prune = container_of(trip, struct prune, trip);
    const struct item_part prefix = {prune->prefix.bytes, prune->prefix.len};
    uint64_t slice = slice_begin();
    do {
        if (cache_prune(worker->cache, &prune->cursor, prefix, &prune->removed) != CACHE_OK) {
            unsigned owner = cache_owner(worker->cache, prune->cursor);
            return owner == worker->index ? TRIP_RETRY : (int)owner;
        }
        if (prune->cursor == 0) {
            return TRIP_HOME;
        }
    } while (slice_lasts(slice));
    return (int)cache_owner(worker->cache, prune->cursor);
}

static enum task_state report(struct trip *trip, struct session *session)
{
    if (!(trip->request.options & OPTION_QUIET)) {
        answer_count(session, "DELETED", container_of(trip, struct prune, trip)->removed);
    }
    return TASK_DONE;
}

static void destroy(struct trip *trip)
{
    struct prune *prune = container_of(trip, struct prune, trip);
    atomic_fetch_sub_explicit(&prune->admin->prunes, 1, memory_order_relaxed);
    free(prune);
}

const char *prune_prefix(const struct call *call)
{
    static const struct trip_type type = {
        .visit = visit, .report = report, .destroy = destroy, .changes_cache = true};
    if (!call->config->allow_flush) {
        return "CLIENT_ERROR delete_prefix not allowed";
    }
    bool quiet = call->request->options & OPTION_QUIET;
    struct key_prefix prefix;
    if (!call_prefix(call, 0, call->count - quiet, &prefix)) {
        return ANSWER_BAD_FORMAT ". Usage: delete_prefix <prefix> [b] [noreply]";
    }
    /* A walk outlives a client that hangs up, so connections alone do not bound their number. */
    atomic_uint *under_way = &call->admin->prunes;
    if (atomic_load_explicit(under_way, memory_order_relaxed) >= call->config->max_connections) {
        return "SERVER_ERROR too many delete_prefix commands under way";
    }
    struct prune *prune = call_allocate(sizeof *prune);
    if (!prune) {
        return ANSWER_NO_MEMORY;
    }
    atomic_fetch_add_explicit(under_way, 1, memory_order_relaxed);
    *prune = (struct prune){.trip.held = sizeof *prune, .admin = call->admin, .prefix = prefix};
    trip_start(&prune->trip, &type, call);
    return NULL;
}
