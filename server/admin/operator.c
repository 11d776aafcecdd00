/* The table of operators' commands, and the short ones among them. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "core/stats.h"
#include "server/admin/admin.h"
#include "server/admin/answer.h"
#include "server/admin/listing.h"
#include "server/admin/prune.h"
#include "server/admin/tuning.h"
#include "server/admin/watch.h"
#include "server/base/fault.h"
#include "server/config/size.h"
#include "server/memory/plan.h"
#include "server/process/log.h"
#include "server/security/tls.h"

static const char *set_verbosity(const struct call *call)
{
    const uint32_t loudest = 2;
    uint32_t level;
    if (!call_u32(call, 0, &level)) {
        return ANSWER_BAD_FORMAT;
    }
    log_set_verbosity(MIN(level, loudest));
    return "OK";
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

static const char *refuse_limit(const struct call *call, bool too_small, struct cache_limits limits)
{
    if (!(call->request->options & OPTION_QUIET)) {
        char line[160];
        snprintf(line, sizeof line,
                 "%s the limit can be from %zu to %zu MiB; for any other, restart with -m",
                 too_small ? "MEMLIMIT_TOO_SMALL" : "MEMLIMIT_ADJUST_FAILED",
                 howmany(limits.lowest, 1 << 20), limits.highest >> 20);
        answer_line(call->session, line);
    }
    return NULL;
}

static const char *set_memory_limit(const struct call *call)
{
    const uint64_t mib = 1 << 20;
    uint64_t bytes;
    if (!read_size(call, mib, &bytes)) {
        return "ERROR";
    }
    if (bytes < 8 * mib) {
        return "MEMLIMIT_TOO_SMALL cannot set maxbytes to less than 8m";
    }
    if (bytes > mib * 1000 * 1000 * 1000) {
        return "MEMLIMIT_ADJUST_FAILED input value is megabytes not bytes";
    }
    struct cache *cache = call->admin->server->cache;
    struct cache_limits limits = cache_limits(cache);
    limits.lowest = MAX(MAX(limits.lowest, plan_lowest_limit(call->config)), 8 * mib);
    if (bytes < limits.lowest || bytes > limits.highest) {
        return refuse_limit(call, bytes < limits.lowest, limits);
    }
    cache_set_limit(cache, bytes);
    log_verbose(1, "the memory limit is now %" PRIu64 " MiB", bytes / mib);
    return "OK";
}

static const char *shut_down(const struct call *call)
{
    if (!call->config->allow_shutdown) {
        return "SERVER_ERROR: shutdown not enabled";
    }
    bool graceful = call->count == 1 && word_is(call->arguments[0], "graceful");
    if (call->count > 0 && !graceful) {
        return "CLIENT_ERROR invalid shutdown mode";
    }
    call->session->ended = true;
    kill(getpid(), graceful ? SIGUSR1 : SIGINT);
    return NULL;
}

static const char *refresh_certificates(const struct call *call)
{
    struct tls_context *tls = call->session->worker->server->tls;
    if (!tls) {
        return "Error TLS not enabled";
    }
    char report[TLS_REPORT_SIZE];
    if (tls_context_reload(tls, report)) {
        log_verbose(1, "%s", report);
        return "OK";
    }
    if (!(call->request->options & OPTION_QUIET)) {
        char line[sizeof "Error " + TLS_REPORT_SIZE];
        snprintf(line, sizeof line, "Error %.*s", (int)strcspn(report, "\r\n"), report);
        answer_line(call->session, line);
    }
    return NULL;
}

#if RINGCACHE_TEST_HOOKS
static const char *move_clock(const struct call *call)
{
    struct worker *worker = call->session->worker;
    bool pause = word_is(call->arguments[0], "p");
    uint32_t seconds;
    if (pause || word_is(call->arguments[0], "r")) {
        clock_pause(&worker->server->clock, pause);
    } else if (call_u32(call, 0, &seconds)) {
        clock_skip(&worker->server->clock, seconds);
    } else {
        return "ERROR";
    }
    worker_enter(worker); /* so that the next command of a pipeline sees the new time */
    return "OK";
}

static const char *inject_fault(const struct call *call)
{
    struct span name = call->arguments[0];
    uint32_t number;
    if (!call_u32(call, 1, &number)) {
        return "ERROR";
    }
    if (word_is(name, "cache")) {
        cache_fail_allocations(call->session->worker->server->cache, number);
        return "OK";
    }
    char setting[64];
    snprintf(setting, sizeof setting, "%.*s=%u", (int)name.len, name.bytes, number);
    return fault_configure(setting) ? "OK" : "ERROR";
}
#endif

static const struct call_row commands[] = {
    {"verbosity", set_verbosity},
    {"cache_memlimit", set_memory_limit},
    {"shutdown", shut_down},
    {"refresh_certs", refresh_certificates},
    {"watch", watch_start},
    {"scan", list_scan},
    {"delete_prefix", prune_prefix},
    {"lru_crawler metadump", list_metadump},
    {"lru_crawler mgdump", list_mgdump},
    {"lru_crawler crawl", list_crawl},

    {"lru_crawler enable", tune_crawler_switch},
    {"lru_crawler disable", tune_crawler_switch},
    {"lru_crawler sleep", tune_crawler_sleep},
    {"lru_crawler tocrawl", tune_crawler_limit},
    {"lru tune", tune_lru_shares},
    {"lru mode", tune_lru_mode},
    {"lru temp_ttl", tune_lru_temporary_ttl},
    {"slabs reassign", tune_slabs_reassign},
    {"slabs automove ratio", tune_automove_ratio},
    {"slabs automove freeratio", tune_automove_ratio},
    {"slabs automove window", tune_automove_window},
    {"slabs automove", tune_automove},
#if RINGCACHE_TEST_HOOKS
    {"debugtime", move_clock},
    {"debugfault", inject_fault},
#endif
    {NULL, NULL},
};

void admin_serve_operator(struct session *session, const struct request *request)
{
    const char *line = call_dispatch(commands, session, request);
    if (line && !(request->options & OPTION_QUIET)) {
        answer_line(session, line);
    }
}
