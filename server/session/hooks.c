#include "server/session/hooks.h"

#include <stdlib.h>

#include "server/session/session.h"

/*
 * The interval between samples follows the load: a quiet worker looks at every request, and a busy
 * one at so few that their cost vanishes. It doubles after SAMPLES_PLENTY samples within one tick,
 * and halves after a tick with under a quarter as many.
 */
enum {
    SAMPLES_PLENTY = 128,
    SAMPLE_INTERVAL_MAX = 1024,
    BATCHES_PER_SAMPLE = 61, /* a prime, so as not to fall in step with a client's pattern */
};

/* Calls one function of each observer that has it and all these interests. */
#define NOTIFY(hooks, function, wanted, ...)                                                  \
    for (struct observer *each = (hooks)->observers; each; each = each->next) {               \
        if (each->function && (atomic_load_explicit(&each->interests, memory_order_relaxed) & \
                               (wanted)) == (wanted)) {                                       \
            each->function(each->owner, __VA_ARGS__);                                         \
        }                                                                                     \
    }

void hooks_add_observer(struct hooks *hooks, struct observer *observer)
{
    observer->next = hooks->observers;
    hooks->observers = observer;
}

void hooks_set_interests(struct hooks *hooks, struct observer *observer, unsigned interests)
{
    pthread_mutex_lock(&hooks->lock);
    atomic_store_explicit(&observer->interests, interests, memory_order_relaxed);
    for (struct observer *other = hooks->observers; other; other = other->next) {
        interests |= atomic_load_explicit(&other->interests, memory_order_relaxed);
    }
    atomic_store_explicit(&hooks->interests, interests, memory_order_relaxed);
    pthread_mutex_unlock(&hooks->lock);
}

/* ---- Sampling ---- */

void sampler_init(struct sampler *sampler, unsigned seed)
{
    *sampler = (struct sampler){.requests_left = 1, .interval = 1, .weight = 1, .seed = seed};
}

/* The gap is random, so that sampling cannot fall in step with a client's pattern. */
static void plan_sample(struct sampler *sampler)
{
    sampler->requests_left = sampler->weight =
        1 + rand_r(&sampler->seed) % (2 * sampler->interval - 1);
}

static void review_sampler(struct sampler *sampler)
{
    if (sampler->recent_samples < SAMPLES_PLENTY / 4) {
        sampler->interval = MAX(sampler->interval / 2, 1);
    }
    sampler->recent_samples = 0;
    /* A long gap that was drawn under load would hide the few requests that come after it. */
    if (sampler->weight >= 4 * sampler->interval) {
        plan_sample(sampler);
    }
}

static void take_sample(struct worker *worker, const struct operation *operation)
{
    struct sampler *sampler = &worker->sampler;
    NOTIFY(worker->hooks, sample, 0, worker, operation, sampler->weight);
    if (++sampler->recent_samples % SAMPLES_PLENTY == 0) {
        sampler->interval = MIN(2 * sampler->interval, SAMPLE_INTERVAL_MAX);
    }
    plan_sample(sampler);
}

/* ---- Events ---- */

void observe_request(const struct session *session, const struct operation *operation)
{
    struct worker *worker = session->worker;
    if (worker->sampler.requests_left == 0) {
        take_sample(worker, operation);
    }
    NOTIFY(worker->hooks, request, INTEREST_REQUESTS, session, operation);
}

void observe_batch(struct worker *worker, uint64_t elapsed_ns, unsigned requests)
{
    worker->sampler.batches_left = BATCHES_PER_SAMPLE - 1;
    if (requests > 0) {
        NOTIFY(worker->hooks, batch, 0, worker, elapsed_ns, requests);
    }
}

void observe_eviction(struct worker *worker, const struct item *item)
{
    if (atomic_load_explicit(&worker->hooks->interests, memory_order_relaxed) &
        INTEREST_EVICTIONS) {
        NOTIFY(worker->hooks, eviction, INTEREST_EVICTIONS, worker, item);
    }
}

void observe_tick(struct worker *worker)
{
    review_sampler(&worker->sampler);
    NOTIFY(worker->hooks, tick, 0, worker);
}

void observe_connection(const struct hooks *hooks, const struct connection *connection)
{
    NOTIFY(hooks, connection, 0, connection);
}
