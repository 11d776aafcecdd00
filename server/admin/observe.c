#include "server/admin/observe.h"

#include <stdlib.h>

#include "server/admin/admin.h"
#include "server/admin/conns.h"
#include "server/admin/detail.h"
#include "server/admin/events.h"
#include "server/admin/hotkeys.h"
#include "server/admin/watch.h"

/*
 * The interval between samples follows the load: a quiet worker looks at every request, and a busy
 * one at so few that their cost vanishes. It doubles after SAMPLES_PLENTY samples within one tick,
 * and halves after a tick with under a quarter as many.
 */
enum {
    SAMPLES_PLENTY = 128,
    SAMPLE_INTERVAL_MAX = 1024,
};

/* The gap is random, so that sampling cannot fall in step with a client's pattern. */
static void plan_sample(struct worker *worker, struct observer *observer)
{
    observer->sample_weight = 1 + rand_r(&observer->seed) % (2 * observer->sample_interval - 1);
    worker->requests_until_sample = observer->sample_weight;
}

static void take_sample(struct worker *worker, const struct operation *operation)
{
    struct observer *observer = observer_of(worker);
    hotkeys_note(worker, operation, observer->sample_weight);
    if (++observer->recent_samples % SAMPLES_PLENTY == 0) {
        observer->sample_interval = MIN(2 * observer->sample_interval, SAMPLE_INTERVAL_MAX);
    }
    plan_sample(worker, observer);
}

void admin_tick(struct worker *worker)
{
    struct observer *observer = observer_of(worker);
    if (observer->recent_samples < SAMPLES_PLENTY / 4) {
        observer->sample_interval = MAX(observer->sample_interval / 2, 1);
    }
    observer->recent_samples = 0;
    /* A long gap that was drawn under load would hide the few requests that come after it. */
    if (observer->sample_weight >= 4 * observer->sample_interval) {
        plan_sample(worker, observer);
    }
    hotkeys_age(worker);
    turnstile_review(worker);
}

void observe_request(struct session *session, const struct operation *operation)
{
    struct worker *worker = session->worker;
    const struct admin *admin = worker->server->admin;
    if (worker->requests_until_sample == 0) {
        take_sample(worker, operation);
    }
    if (atomic_load_explicit(&admin->detail_enabled, memory_order_relaxed)) {
        detail_note(worker, operation);
    }
    if (watch_wants(admin, WATCH_REQUESTS)) {
        event_request(session, operation);
    }
}

void observe_batch(struct worker *worker, uint64_t elapsed_ns, unsigned requests)
{
    struct observer *observer = observer_of(worker);
    unsigned bucket = 0;
    while (bucket < SERVICE_TIME_BUCKETS - 1 &&
           elapsed_ns > ((uint64_t)SERVICE_TIME_FIRST_NS << bucket) * requests) {
        bucket++;
    }
    counter_add(&observer->service_times[bucket], requests);
    counter_add(&observer->service_time_ns, elapsed_ns);
}

void observe_opened(const struct connection *connection)
{
    if (watch_wants(connection->session.worker->server->admin, WATCH_CONNECTIONS)) {
        event_opened(connection);
    }
}

void observe_closed(const struct connection *connection, enum close_reason reason)
{
    conns_note_close(connection);
    if (watch_wants(connection->session.worker->server->admin, WATCH_CONNECTIONS)) {
        event_closed(connection, reason);
    }
}

void observe_eviction(struct worker *worker, const struct item *item)
{
    if (watch_wants(worker->server->admin, WATCH_EVICTIONS)) {
        event_eviction(worker, item);
    }
}
