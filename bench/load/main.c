/* ringcache-bench: runs the phases of a load on the client threads, and reports the last. */
#include "bench/load/client.h"
#include "bench/load/clock.h"
#include "bench/load/report.h"

#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define PROGRESS_INTERVAL (NANOSECONDS_PER_SECOND / 2)

struct runner {
    pthread_t thread;
    struct client *client;
    const struct phase *phase;
};

struct run {
    struct options options;
    struct runner *runners;
    /* Of the latest phase. */
    struct tally tally;
    struct usage usage;
    /* Of all phases. */
    uint64_t wrong_values;
};

static atomic_bool interrupted;

static void interrupt([[maybe_unused]] int number)
{
    atomic_store_explicit(&interrupted, true, memory_order_relaxed);
}

static void prepare_process(void)
{
    /* The first interrupt ends the run with a report, and a second ends it at once. */
    sigaction(SIGINT, &(struct sigaction){.sa_handler = interrupt, .sa_flags = SA_RESETHAND},
              nullptr);
    signal(SIGPIPE, SIG_IGN);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static void *run_client(void *argument)
{
    struct runner *runner = argument;
    client_run(runner->client, runner->phase);
    return nullptr;
}

static uint64_t keys_so_far(const struct run *run)
{
    uint64_t keys = 0;
    for (unsigned i = 0; i < run->options.threads; i++) {
        keys += client_progress(run->runners[i].client);
    }
    return keys;
}

static void join_showing_progress(const struct run *run, const char *title, uint64_t keys_before)
{
    uint64_t started = clock_now(), shown_keys = keys_before;
    uint64_t next_update = clock_read(CLOCK_REALTIME) + PROGRESS_INTERVAL;
    for (unsigned joined = 0; joined < run->options.threads;) {
        struct timespec until = clock_to_timespec(next_update);
        if (pthread_timedjoin_np(run->runners[joined].thread, nullptr, &until) == 0) {
            joined++;
            continue;
        }
        uint64_t keys = keys_so_far(run);
        if (isatty(STDERR_FILENO)) {
            fprintf(stderr, "\033[K%s: %.1f s, %" PRIu64 " keys, now %" PRIu64 " a second\r", title,
                    (double)(clock_now() - started) / 1e9, keys - keys_before,
                    (keys - shown_keys) * (NANOSECONDS_PER_SECOND / PROGRESS_INTERVAL));
        }
        shown_keys = keys;
        next_update += PROGRESS_INTERVAL;
    }
    if (isatty(STDERR_FILENO)) {
        fputs("\033[K", stderr);
    }
}

static void run_phase(struct run *run, const char *title, struct phase phase)
{
    phase.interrupted = &interrupted;
    uint64_t keys_before = keys_so_far(run);
    struct server_pids server = {(pid_t)run->options.server_pid, (pid_t)run->options.helper_pid};
    struct usage before = usage_now(server);
    for (unsigned i = 0; i < run->options.threads; i++) {
        run->runners[i].phase = &phase;
        int error = pthread_create(&run->runners[i].thread, nullptr, run_client, &run->runners[i]);
        if (error) {
            errx(EXIT_FAILURE, "cannot start a thread: %s", strerror(error));
        }
    }
    join_showing_progress(run, title, keys_before);
    run->usage = usage_since(&before, server);

    memset(&run->tally, 0, sizeof run->tally);
    for (unsigned i = 0; i < run->options.threads; i++) {
        const struct tally *part = client_tally(run->runners[i].client);
        for (int kind = 0; kind < COUNT_KINDS; kind++) {
            run->tally.counts[kind] += part->counts[kind];
        }
        histogram_merge(&run->tally.latency, &part->latency);
        histogram_merge(&run->tally.send_delay, &part->send_delay);
        run->runners[i].phase = nullptr;
    }
    run->wrong_values +=
        run->tally.counts[COUNT_WRONG_VALUES] + run->tally.counts[COUNT_STALE_VALUES];
}

static void run_phases(struct run *run)
{
    const struct options *options = &run->options;
    if (options->prefill || options->prefill_only) {
        run_phase(run, "Prefilling", (struct phase){.prefill = true});
    }
    if (options->prefill_only) {
        return;
    }
    if (options->warmup > 0) {
        run_phase(run, "Warming up", (struct phase){.seconds = options->warmup});
    }
    run_phase(run, "Measuring",
              (struct phase){.requests = options->requests, .seconds = options->duration});
}

int main(int argc, char **argv)
{
    struct run run = {};
    const struct options *options = &run.options;
    options_parse(&run.options, argc, argv);
    prepare_process();

    struct trace *trace =
        options->trace ? trace_open(options->trace, options->trace_format) : nullptr;
    struct endpoint endpoint;
    endpoint_open(&endpoint, options);
    run.runners = allocate(options->threads, sizeof *run.runners);
    for (unsigned i = 0; i < options->threads; i++) {
        run.runners[i].client = client_open(&endpoint, trace, i);
    }

    run_phases(&run);
    report_print(options, &run.tally, &run.usage);

    for (unsigned i = 0; i < options->threads; i++) {
        client_close(run.runners[i].client);
    }
    free(run.runners);
    endpoint_close(&endpoint);
    if (trace) {
        trace_close(trace);
    }
    options_free(&run.options);
    if (fflush(stdout) != 0) {
        err(EXIT_FAILURE, "cannot write the report");
    }
    if (run.wrong_values > 0) {
        errx(EXIT_FAILURE, "the server returned %" PRIu64 " wrong or stale values",
             run.wrong_values);
    }
    if (run.tally.counts[COUNT_REQUESTS] == 0 && run.tally.counts[COUNT_LOST] > 0) {
        errx(EXIT_FAILURE, "no reply from %s", endpoint.name);
    }
    return EXIT_SUCCESS;
}
