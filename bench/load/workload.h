/* Chooses the requests of one client thread, from distributions or from a trace. */
#pragma once

#include "bench/load/options.h"
#include "bench/load/zipf.h"

struct workload {
    const struct options *options;
    struct trace *trace;
    struct zipf zipf;
    uint64_t random;
    uint64_t next_in_sequence, next_to_prefill;
};

/* `trace` may be nullptr. Threads, numbered from 0, share out sequential keys between them. */
struct workload workload_make(const struct options *options, struct trace *trace, unsigned thread);

/* Each fills in the commands of one request, at most options->multiget, and returns how many.
 * 0 means that the trace has ended, or that this thread's share of the keys is stored. */
unsigned workload_next(struct workload *workload, struct command *commands);
unsigned workload_next_prefill(struct workload *workload, struct command *commands);
