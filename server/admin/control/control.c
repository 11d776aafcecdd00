#include "server/admin/control/control.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "core/stats.h"
#include "server/base/fault.h"
#include "server/base/log.h"
#include "server/config/size.h"
#include "server/memory/plan.h"
#include "server/transport/tls/tls.h"

static struct verdict set_verbosity(const struct call *call)
{
    const uint32_t loudest = 2;
    uint32_t level;
    if (!call_u32(call, 0, &level)) {
        return BAD_FORMAT;
    }
    log_set_verbosity(MIN(level, loudest));
    return accepted("OK");
}

/* The unit may be a word of its own, as in "2 GB". */
static bool read_size(const struct call *call, uint64_t unit, uint64_t *bytes)
{
    struct span number = call->arguments[0];
    struct span suffix = word_is(call->arguments[1], "noreply") ? span_of("") : call->arguments[1];
    char text[32];
    int len = snprintf(text, sizeof text, "%.*s%s%.*s", (int)number.len, number.bytes,
                       suffix.len ? " " : "", (int)suffix.len, suffix.bytes);
    return len < (int)sizeof text && size_parse(text, unit, bytes);
}

static struct verdict refuse_limit(const struct call *call, bool too_small,
                                   struct cache_limits limits)
{
    if (!(call->request->modifiers & REQUEST_QUIET)) {
        char line[160];
        snprintf(line, sizeof line,
                 "%s the limit can be from %zu to %zu MiB; for any other, restart with -m",
                 too_small ? "MEMLIMIT_TOO_SMALL" : "MEMLIMIT_ADJUST_FAILED",
                 howmany(limits.lowest, 1 << 20), limits.highest >> 20);
        answer_line(call->session, line);
    }
    return ANSWERED;
}

static struct verdict set_memory_limit(const struct call *call)
{
    const uint64_t mib = 1 << 20;
    uint64_t bytes;
    if (!read_size(call, mib, &bytes)) {
        return refused("ERROR");
    }
    if (bytes < 8 * mib) {
        return refused("MEMLIMIT_TOO_SMALL cannot set maxbytes to less than 8m");
    }
    if (bytes > mib * 1000 * 1000 * 1000) {
        return refused("MEMLIMIT_ADJUST_FAILED input value is megabytes not bytes");
    }
    struct cache *cache = call->admin->commons.cache;
    struct cache_limits limits = cache_limits(cache);
    limits.lowest = MAX(MAX(limits.lowest, plan_lowest_limit(call->config)), 8 * mib);
    if (bytes < limits.lowest || bytes > limits.highest) {
        return refuse_limit(call, bytes < limits.lowest, limits);
    }
    cache_set_limit(cache, bytes);
    log_verbose(1, "the memory limit is now %" PRIu64 " MiB", bytes / mib);
    return accepted("OK");
}

static struct verdict shut_down(const struct call *call)
{
    if (!call->config->allow_shutdown) {
        return refused("SERVER_ERROR: shutdown not enabled");
    }
    bool graceful = call->count == 1 && word_is(call->arguments[0], "graceful");
    if (call->count > 0 && !graceful) {
        return refused("CLIENT_ERROR invalid shutdown mode");
    }
    call->session->ended = true;
    kill(getpid(), graceful ? SIGUSR1 : SIGINT);
    return ANSWERED;
}

static struct verdict refresh_certificates(const struct call *call)
{
    struct tls_context *tls = call->admin->acceptor->tls;
    if (!tls) {
        return refused("Error TLS not enabled");
    }
    char report[TLS_REPORT_SIZE];
    if (tls_context_reload(tls, report)) {
        log_verbose(1, "%s", report);
        return accepted("OK");
    }
    if (!(call->request->modifiers & REQUEST_QUIET)) {
        char line[sizeof "Error " + TLS_REPORT_SIZE];
        snprintf(line, sizeof line, "Error %.*s", (int)strcspn(report, "\r\n"), report);
        answer_line(call->session, line);
    }
    return ANSWERED;
}

#if RINGCACHE_TEST_HOOKS
static struct verdict move_clock(const struct call *call)
{
    struct worker *worker = call->session->worker;
    bool pause = word_is(call->arguments[0], "p");
    uint32_t seconds;
    if (pause || word_is(call->arguments[0], "r")) {
        clock_pause(worker->context.clock, pause);
    } else if (call_u32(call, 0, &seconds)) {
        clock_skip(worker->context.clock, seconds);
    } else {
        return refused("ERROR");
    }
    worker_enter(worker); /* so that the next command of a pipeline sees the new time */
    return accepted("OK");
}

static struct verdict inject_fault(const struct call *call)
{
    struct span name = call->arguments[0];
    uint32_t number;
    if (!call_u32(call, 1, &number)) {
        return refused("ERROR");
    }
    if (word_is(name, "cache")) {
        cache_fail_allocations(call->session->worker->context.cache, number);
        return accepted("OK");
    }
    char setting[64];
    snprintf(setting, sizeof setting, "%.*s=%u", (int)name.len, name.bytes, number);
    return accepted_if(fault_configure(setting), "ERROR");
}
#endif

static const struct call_row commands[] = {
    {"verbosity", set_verbosity}, {"cache_memlimit", set_memory_limit},
    {"shutdown", shut_down},      {"refresh_certs", refresh_certificates},
#if RINGCACHE_TEST_HOOKS
    {"debugtime", move_clock},    {"debugfault", inject_fault},
#endif
    {nullptr, nullptr},
};

const struct subject control_subject = {.commands = commands};
