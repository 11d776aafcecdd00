#include "server/transport/stream/throttle.h"

#include "server/base/log.h"
#include "server/transport/stream/connection.h"

enum {
    HANDSHAKE_SIZE = 64 * 1024,
    RELEASES_PER_TURN = 8,
    NEWCOMERS_MAX = 8, /* the last of a crowd may arrive just after an honest client */
    /* After handshakes have stood still for so long, they pass the quarter; and then give up. */
    STRETCH_AFTER_MS = 5 * 1000,
    REFUSE_AFTER_MS = 45 * 1000,
};

void throttle_init(struct throttle *throttle)
{
    *throttle = (struct throttle){};
    for (unsigned gate = 0; gate < GATE_COUNT; gate++) {
        list_init(&throttle->queues[gate]);
    }
}

static bool has_room_for_tls(const struct budget *budget, size_t limit)
{
    /* Those that wait hold their first bytes, which must not be what keeps them waiting. */
    size_t buffers = MIN(budget_buffers(budget), limit / 4);
    return budget->held.ciphers + buffers < limit && budget_covers(budget, HANDSHAKE_SIZE);
}

/* Past the quarter only a few sessions at a time are unfinished, and so at their largest. */
static size_t tls_limit(const struct streams *streams)
{
    const struct budget *budget = &streams->worker->budget;
    if (budget->held.unfinished >= budget->calm) {
        return budget->limit;
    }
    return streams->throttle.stretched ? budget->utmost_limit : budget->roomy_limit;
}

static bool is_open(const struct streams *streams, enum gate gate)
{
    const struct budget *budget = &streams->worker->budget;
    size_t idle = budget->held.ciphers - budget->held.unfinished;
    switch (gate) {
    case GATE_REPLIES:
        return budget_admits_replies(budget);
    case GATE_LEFTOVERS:
        return budget_admits_leftovers(budget);
    case GATE_RECORDS:
        /* Further than handshakes, so that a crowd of those does not stop established clients. */
        return budget->held.unfinished < ALWAYS_ALLOWED ||
               has_room_for_tls(budget, MAX(budget->limit, idle) + 2 * budget->calm);
    default:
        return budget->held.ciphers < ALWAYS_ALLOWED ||
               has_room_for_tls(budget, tls_limit(streams));
    }
}

bool throttle_admits(struct connection *connection, enum gate gate)
{
    struct streams *streams = connection->streams;
    struct list *queue = &streams->throttle.queues[gate];
    if (connection->has_pass) {
        connection->has_pass = false;
        return true;
    }
    if (connection_is_throttled(connection) && connection->gate == gate) {
        return false;
    }
    list_remove(&connection->in_throttle);
    connection->gate = gate;
    if (list_is_empty(queue) && is_open(streams, gate)) {
        return true;
    }
    counter_add(&streams->counters.connections_delayed, 1);
    list_append(queue, &connection->in_throttle);
    streams->throttle.newcomers =
        MIN(streams->throttle.newcomers + (gate == GATE_HANDSHAKES), NEWCOMERS_MAX);
    return false;
}

bool throttle_holds_back(const struct throttle *throttle)
{
    bool any = throttle->pauses_input;
    for (unsigned gate = 0; gate < GATE_COUNT; gate++) {
        any |= !list_is_empty(&throttle->queues[gate]);
    }
    return any;
}

static void release(struct list *node)
{
    struct connection *connection = container_of(node, struct connection, in_throttle);
    list_remove(&connection->in_throttle);
    connection->has_pass = true;
    connection_schedule(connection);
}

/* The last resort, for when the cache cannot lend: even a ration for everyone is too much. */
static void update_pause(struct streams *streams)
{
    const struct budget *budget = &streams->worker->budget;
    bool paused = streams->throttle.pauses_input;
    bool pause =
        budget_rations_input(budget) && !budget_covers(budget, paused ? ALWAYS_ALLOWED : 0);
    if (pause != paused) {
        streams->throttle.pauses_input = pause;
        list_for_each (node, &streams->connections) {
            connection_schedule(container_of(node, struct connection, in_streams));
        }
    }
}

void throttle_release(struct streams *streams)
{
    struct throttle *throttle = &streams->throttle;
    for (enum gate gate = 0; gate < GATE_COUNT; gate++) {
        struct list *queue = &throttle->queues[gate];
        bool moves = !list_is_empty(queue) && is_open(streams, gate);
        for (unsigned i = 0; moves && i < RELEASES_PER_TURN && !list_is_empty(queue); i++) {
            release(queue->next);
        }
        if (gate == GATE_HANDSHAKES && (moves || list_is_empty(queue))) {
            throttle->handshakes_moved_ms = streams->worker->loop.now_ms;
        }
    }
    update_pause(streams);
}

void throttle_review(struct streams *streams)
{
    struct throttle *throttle = &streams->throttle;
    const struct budget *budget = &streams->worker->budget;
    struct list *queue = &throttle->queues[GATE_HANDSHAKES];
    uint64_t still_ms = streams->worker->loop.now_ms - throttle->handshakes_moved_ms;
    bool mostly_idle = budget->held.unfinished < budget->held.ciphers / 2;
    if (list_is_empty(queue)) {
        throttle->stretched &= budget->held.ciphers > budget->limit;
        throttle->newcomers = 0;
    } else if (still_ms >= REFUSE_AFTER_MS) {
        log_seldom("turning TLS clients away, since their sessions do not fit in -m; raise it");
        while (!list_is_empty(queue)) {
            connection_close(container_of(queue->next, struct connection, in_throttle),
                             CLOSE_NO_MEMORY);
        }
    } else if (!mostly_idle && throttle->newcomers && budget_covers(budget, HANDSHAKE_SIZE)) {
        /* Stalled handshakes are shed in the end, but whoever comes after them need not wait. */
        release(queue->previous);
        throttle->newcomers--;
    } else if (mostly_idle && still_ms >= STRETCH_AFTER_MS && !throttle->stretched) {
        /* Idle sessions may stay for ever. */
        log_seldom("TLS sessions need over a quarter of -m, at the cost of items; raise it");
        throttle->stretched = true;
    }
}
