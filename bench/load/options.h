/* What the user asked for. Filled in by the main thread and read-only afterwards. */
#pragma once

#include "bench/load/distribution.h"
#include "bench/load/protocol.h"
#include "bench/load/records.h"
#include "bench/load/trace.h"

enum {
    EXIT_USAGE = 2,
};

struct popularity {
    bool sequential;
    double zipf_exponent; /* 0 is uniform */
};

struct options {
    const char *host, *socket_path, *tls_ca, *tls_cert, *tls_key;
    uint64_t port;
    bool udp, tls;
    const struct protocol *protocol;

    uint64_t threads, connections, pool, pipeline, multiget, reconnect, rate;

    struct distribution mix, key_size, value_size, ttl;
    struct popularity popularity;
    uint64_t keys, first_key, seed;
    bool look_aside, prefill, no_verify, check_stale;

    const char *values;
    enum records_format values_format;

    const char *trace;
    enum trace_format trace_format;

    uint64_t requests; /* 0 is no limit, and likewise for duration */
    double duration, warmup, timeout;
    bool prefill_only, json;
    uint64_t server_pid;
    uint64_t helper_pid;

    /* Made from the above, and nullptr unless they were asked for. */
    struct records *records;
    struct versions *versions;
};

/* Exits after --help, --version and any mistake. */
void options_parse(struct options *options, int argc, char **argv);
void options_free(struct options *options);
