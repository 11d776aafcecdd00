#include "server/net/throttle.h"

#include "server/net/connection.h"
#include "server/process/log.h"

enum {
    /* This much of each kind is allowed whatever else is held, so that work always goes on. */
    ALWAYS_ALLOWED = 128 * 1024,
    HANDSHAKE_SIZE = 64 * 1024,
    RELEASES_PER_TURN = 8,
    /* After handshakes have stood still for so long, they pass the quarter; and then give up. */
    STRETCH_AFTER_MS = 5 * 1000,
    REFUSE_AFTER_MS = 45 * 1000,
};

void throttle_init(struct throttle *throttle)
{
    *throttle = (struct throttle){0};
    for (unsigned gate = 0; gate < GATE_COUNT; gate++) {
        list_init(&throttle->queues[gate]);
    }
}

static bool has_room_for_replies(const struct budget *budget, size_t most)
{
    return budget->held.output < ALWAYS_ALLOWED ||
           (budget->held.output < most && budget_covers(budget, 0));
}

/* What input and sessions leave of the limit, but always more than slow readers may take. */
static size_t most_output(const struct budget *budget)
{
    size_t left = budget->limit - MIN(budget->held.sessions + budget->held.input, budget->limit);
    return MAX(left, 2 * budget->calm);
}

static bool has_room_for_tls(const struct budget *budget, size_t limit)
{
    /* Those that wait hold their first bytes, which must not be what keeps them waiting. */
    size_t buffers = MIN(budget_buffers(budget), limit / 4);
    return budget->held.sessions + buffers < limit && budget_covers(budget, HANDSHAKE_SIZE);
}

/* Past the quarter only a few sessions at a time are unfinished, and so at their largest. */
static size_t tls_limit(const struct worker *worker)
{
    const struct budget *budget = &worker->budget;
    if (budget->held.unfinished >= budget->calm) {
        return budget->limit;
    }
    return worker->throttle.stretched ? budget->utmost_limit : budget->roomy_limit;
}

bool throttle_is_open(const struct worker *worker, enum gate gate)
{
    const struct budget *budget = &worker->budget;
    size_t idle = budget->held.sessions - budget->held.unfinished;
    switch (gate) {
    case GATE_REPLIES:
        return has_room_for_replies(budget, most_output(budget));
    case GATE_LEFTOVERS:
        return has_room_for_replies(budget, budget->calm / 4 * 5);
    case GATE_RECORDS:
        /* Further than handshakes, so that a crowd of those does not stop established clients. */
        return budget->held.unfinished < ALWAYS_ALLOWED ||
               has_room_for_tls(budget, MAX(budget->limit, idle) + 2 * budget->calm);
    default:
        return budget->held.sessions < ALWAYS_ALLOWED ||
               has_room_for_tls(budget, tls_limit(worker));
    }
}

bool throttle_admits(struct connection *connection, enum gate gate)
{
    struct worker *worker = connection->session.worker;
    struct list *queue = &worker->throttle.queues[gate];
    if (connection->has_pass) {
        connection->has_pass = false;
        return true;
    }
    if (connection_is_throttled(connection) && connection->gate == gate) {
        return false;
    }
    list_remove(&connection->in_throttle);
    connection->gate = gate;
    if (list_is_empty(queue) && throttle_is_open(worker, gate)) {
        return true;
    }
    counter_add(&worker->counters.connections_delayed, 1);
    list_append(queue, &connection->in_throttle);
    worker->throttle.has_newcomer |= gate == GATE_HANDSHAKES;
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
static void update_pause(struct worker *worker)
{
    const struct budget *budget = &worker->budget;
    bool paused = worker->throttle.pauses_input;
    bool pause =
        budget_rations_input(budget) && !budget_covers(budget, paused ? ALWAYS_ALLOWED : 0);
    if (pause != paused) {
        worker->throttle.pauses_input = pause;
        list_for_each (node, &worker->connections) {
            connection_schedule(container_of(node, struct connection, in_worker));
        }
    }
}

void throttle_release(struct worker *worker)
{
    struct throttle *throttle = &worker->throttle;
    for (enum gate gate = 0; gate < GATE_COUNT; gate++) {
        struct list *queue = &throttle->queues[gate];
        bool moves = !list_is_empty(queue) && throttle_is_open(worker, gate);
        for (unsigned i = 0; moves && i < RELEASES_PER_TURN && !list_is_empty(queue); i++) {
            release(queue->next);
        }
        if (gate == GATE_HANDSHAKES && (moves || list_is_empty(queue))) {
            throttle->handshakes_moved_ms = worker->now_ms;
        }
    }
    update_pause(worker);
}

void throttle_review(struct worker *worker)
{
    struct throttle *throttle = &worker->throttle;
    const struct budget *budget = &worker->budget;
    struct list *queue = &throttle->queues[GATE_HANDSHAKES];
    uint64_t still_ms = worker->now_ms - throttle->handshakes_moved_ms;
    bool mostly_idle = budget->held.unfinished < budget->held.sessions / 2;
    if (list_is_empty(queue)) {
        throttle->stretched &= budget->held.sessions > budget->limit;
    } else if (still_ms >= REFUSE_AFTER_MS) {
        log_seldom("turning TLS clients away, since their sessions do not fit in -m; raise it");
        while (!list_is_empty(queue)) {
            connection_close(container_of(queue->next, struct connection, in_throttle),
                             CLOSE_NO_MEMORY);
        }
    } else if (!mostly_idle && throttle->has_newcomer && budget_covers(budget, HANDSHAKE_SIZE)) {
        /* Stalled handshakes are shed in the end, but whoever comes after them need not wait. */
        release(queue->previous);
    } else if (mostly_idle && still_ms >= STRETCH_AFTER_MS && !throttle->stretched) {
        /* Idle sessions may stay for ever. */
        log_seldom("TLS sessions need over a quarter of -m, at the cost of items; raise it");
        throttle->stretched = true;
    }
    throttle->has_newcomer = false;
}
