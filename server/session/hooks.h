/*
 * Where features join the request path. They register on the main thread, before the workers run.
 * Each hook is then called on the worker that it concerns, inside the cache's epoch.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "server/command/execute.h"

struct connection;
struct login;
struct session;
struct worker;

/* Answers a request, at once or by making it pending. */
struct handler {
    void (*serve)(void *owner, struct session *session, const struct request *request);
    void *owner;
};

/* Events that are too frequent to show unless an observer asks for them. */
enum interest {
    INTEREST_REQUESTS = 1 << 0,
    INTEREST_EVICTIONS = 1 << 1,
};

/* Any of its functions may be nullptr. */
struct observer {
    /* A few operations, each of which stands for `weight` of them. */
    void (*sample)(void *owner, struct worker *worker, const struct operation *operation,
                   uint32_t weight);
    /* A few batches: how long it took to parse, execute and encode `requests` requests. */
    void (*batch)(void *owner, struct worker *worker, uint64_t elapsed_ns, unsigned requests);
    void (*request)(void *owner, const struct session *session, const struct operation *operation);
    void (*eviction)(void *owner, struct worker *worker, const struct item *item);
    /* Once when it has opened, and once when it has closed. */
    void (*connection)(void *owner, const struct connection *connection);
    void (*tick)(void *owner, struct worker *worker);

    void *owner;
    atomic_uint interests; /* relaxed */
    struct observer *next;
};

/* Start it zeroed but for its lock. */
struct hooks {
    /* For the commands that a session does not serve itself. One without is an unknown command. */
    struct handler commands[COMMAND_COUNT];
    /* If there is one, it gets every request until it sets the session's `logged_in`. */
    struct handler login;
    void (*forget_login)(struct login *login);

    struct observer *observers;
    atomic_uint interests; /* of them all; relaxed */
    pthread_mutex_t lock;  /* for changing interests */
};

void hooks_add_observer(struct hooks *hooks, struct observer *observer);
/* Any thread. */
void hooks_set_interests(struct hooks *hooks, struct observer *observer, unsigned interests);

/* ---- Showing events to the observers ---- */

/* Chooses the samples of one worker. */
struct sampler {
    uint32_t requests_left; /* until the next sample */
    uint32_t batches_left;
    uint32_t interval; /* the mean number of requests from one sample to the next */
    uint32_t weight;   /* the requests that the next sample stands for */
    uint32_t recent_samples;
    unsigned seed;
};

void sampler_init(struct sampler *sampler, unsigned seed);

/* Counts one down. If true, call observe_request(). */
static inline bool request_is_observed(const struct hooks *hooks, struct sampler *sampler)
{
    return --sampler->requests_left == 0 ||
           atomic_load_explicit(&hooks->interests, memory_order_relaxed) & INTEREST_REQUESTS;
}

/* Likewise for observe_batch(). */
static inline bool batch_is_observed(struct sampler *sampler)
{
    return sampler->batches_left-- == 0;
}

[[gnu::noinline]] void observe_request(const struct session *session,
                                       const struct operation *operation);
void observe_batch(struct worker *worker, uint64_t elapsed_ns, unsigned requests);
void observe_eviction(struct worker *worker, const struct item *item);
void observe_tick(struct worker *worker);
void observe_connection(const struct hooks *hooks, const struct connection *connection);
