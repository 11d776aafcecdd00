/* One thread's share of the load: its connections and its event loop. */
#pragma once

#include "bench/load/link.h"
#include "bench/load/tally.h"

#include <stdatomic.h>

/* A stretch of load. It ends at the first limit reached, once its replies are in. */
struct phase {
    bool prefill;      /* store each key once, as fast as possible, instead of the workload */
    uint64_t requests; /* over all threads; 0 is no limit, and likewise for seconds */
    double seconds;
    const atomic_bool *interrupted;
};

struct client;

/* Connects. `trace` may be nullptr. */
struct client *client_open(const struct endpoint *endpoint, struct trace *trace, unsigned thread);
void client_close(struct client *client);

/* Runs a phase on the calling thread. */
void client_run(struct client *client, const struct phase *phase);

/* The latest phase's results, while no phase runs. */
const struct tally *client_tally(const struct client *client);

/* Keys served so far in all phases. Any thread, at any time. */
uint64_t client_progress(const struct client *client);
