#include "server/net/shed.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "core/stats.h"
#include "server/command/upload.h"
#include "server/net/connection.h"
#include "server/process/log.h"

enum {
    MS_PER_SECOND = 1000,
    GRACE_MS = 1000,        /* several retransmissions fit in it */
    LONG_GRACE_MS = 5000,   /* while others are only slowed down */
    PRESSURE_LASTS_MS = 200 /* after the last sign of it */
};

/* What others are waiting for. */
struct pressure {
    bool on_uploads;
    bool on_blobs;
    bool blobs_known;
};

static struct connection *holder(struct list *node)
{
    return container_of(node, struct connection, in_holders);
}

static bool awaits_reader(const struct connection *connection)
{
    return connection->wire->len > 0 || connection->socket_full;
}

static enum close_reason stall_of(const struct connection *connection)
{
    if (awaits_reader(connection)) {
        return CLOSE_NOT_READING;
    }
    return connection->session.upload ? CLOSE_STALLED_UPLOAD : CLOSE_STALLED_REQUEST;
}

static void shed(struct connection *connection)
{
    log_verbose(1, "closing stalled connection %d", connection->session.fd);
    connection_close(connection, stall_of(connection));
}

/* Since when the client has kept us waiting. */
static uint64_t stalled_since(const struct connection *connection)
{
    const struct session *session = &connection->session;
    if (awaits_reader(connection)) {
        return connection->progress_ms;
    }
    if (connection->state != SESSION_NEEDS_INPUT) {
        return session->worker->now_ms;
    }
    return session->upload ? upload_progress_ms(session->upload) : connection->progress_ms;
}

/* A full socket reports room only when a third of it is free, long after a slow client has moved.
 */
static void ask_kernel_for_progress(struct connection *connection)
{
    int unacknowledged;
    if (ioctl(connection->session.fd, SIOCOUTQ, &unacknowledged) == 0 &&
        unacknowledged != connection->unacknowledged) {
        connection->unacknowledged = unacknowledged;
        connection->progress_ms = connection->session.worker->now_ms;
    }
}

static bool is_recent(const struct worker *worker, const _Atomic uint64_t *time_ms)
{
    return atomic_load_explicit(time_ms, memory_order_relaxed) + PRESSURE_LASTS_MS > worker->now_ms;
}

/* A value that was evicted or replaced stays in memory for as long as a reply still holds it. */
static bool blobs_are_needed(const struct worker *worker, struct pressure *pressure)
{
    if (!pressure->blobs_known) {
        const struct server *server = worker->server;
        struct cache_stats stats;
        cache_stats(server->cache, &stats);
        size_t upload_quota = MAX(server->config->item_size_max, stats.memory.limit / 8);
        pressure->on_blobs = pressure->on_uploads ||
                             stats.memory.uploads > upload_quota + stats.memory.limit / 16 ||
                             is_recent(worker, &server->write_starved_ms);
        pressure->blobs_known = true;
    }
    return pressure->on_blobs;
}

static bool is_in_the_way(const struct connection *connection, struct pressure *pressure)
{
    const struct session *session = &connection->session;
    const struct budget *budget = &session->worker->budget;
    return (connection->held > 0 && counter_read(&budget->held) > budget->limit / 4 * 3) ||
           (pressure->on_uploads && session->upload && upload_holds_memory(session->upload)) ||
           (session->output.blobs > 0 && blobs_are_needed(session->worker, pressure));
}

static bool slows_others_down(const struct connection *connection)
{
    const struct budget *budget = &connection->session.worker->budget;
    return (connection->held > 0 && budget_is_short(budget)) ||
           (connection->held_input > 0 && budget_rations_input(budget));
}

void shed_stalled(struct worker *worker)
{
    uint64_t timeout_ms = (uint64_t)worker->server->config->stall_timeout * MS_PER_SECOND;
    struct pressure pressure = {.on_uploads = is_recent(worker, &worker->server->upload_waited_ms)};
    list_for_each (node, &worker->budget.holders) {
        struct connection *connection = holder(node);
        uint64_t quiet_ms = worker->now_ms - stalled_since(connection);
        if (awaits_reader(connection) && quiet_ms >= GRACE_MS / 4) {
            ask_kernel_for_progress(connection);
            quiet_ms = worker->now_ms - stalled_since(connection);
        }
        if ((timeout_ms > 0 && quiet_ms >= timeout_ms) ||
            (quiet_ms >= LONG_GRACE_MS && slows_others_down(connection)) ||
            (quiet_ms >= GRACE_MS && is_in_the_way(connection, &pressure))) {
            shed(connection);
        }
    }
}

void shed_over_budget(struct worker *worker)
{
    while (budget_is_exceeded(&worker->budget)) {
        /* The worst is the one that has held the most for the longest. */
        struct connection *worst = NULL;
        uint64_t worst_cost = 0;
        list_for_each (node, &worker->budget.holders) {
            struct connection *connection = holder(node);
            uint64_t cost = connection->held * (worker->now_ms - stalled_since(connection) + 1);
            if (cost > worst_cost) {
                worst = connection;
                worst_cost = cost;
            }
        }
        if (!worst) {
            return;
        }
        shed(worst);
    }
}

void shed_idle(struct worker *worker)
{
    uint64_t timeout_ms = (uint64_t)worker->server->config->idle_timeout * MS_PER_SECOND;
    if (timeout_ms == 0) {
        return;
    }
    list_for_each (node, &worker->connections) {
        struct connection *connection = container_of(node, struct connection, in_worker);
        const struct session *session = &connection->session;
        bool busy = session->task || session->upload || awaits_reader(connection);
        uint64_t last_ms = MAX(connection->active_ms, connection->progress_ms);
        if (!busy && worker->now_ms - last_ms > timeout_ms) {
            connection_close(connection, CLOSE_IDLE);
        }
    }
}
