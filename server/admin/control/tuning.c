#include "core/stats.h"
#include "server/admin/control/control.h"

/* Class 0 is memcached's pool of free pages. */
static bool is_class(const struct cache_stats *stats, int64_t id)
{
    return id == 0 || (id > 0 && id < CACHE_CLASS_COUNT && stats->classes[id].chunk_size > 0);
}

static struct verdict tune_slabs_reassign(const struct call *call)
{
    const int64_t any_class = -1;
    int64_t from;
    int64_t to;
    if (call->count != 2) {
        return refused("ERROR");
    }
    if (!call_i32(call, 0, &from) || !call_i32(call, 1, &to)) {
        return BAD_FORMAT;
    }
    if (from == to) {
        return refused("SAME src and dst class are identical");
    }
    struct cache_stats stats;
    cache_stats(call->session->worker->context.cache, &stats);
    if ((from != any_class && !is_class(&stats, from)) || !is_class(&stats, to)) {
        return refused("BADCLASS invalid src or dst class id");
    }
    uint64_t held = from == any_class ? stats.items : stats.classes[from].items;
    return accepted_if(held > 0, "NOSPARE source class has no spare pages");
}

static struct verdict tune_automove(const struct call *call)
{
    uint32_t level;
    if (!call_u32(call, 0, &level)) {
        return call->count == 0 ? refused("ERROR") : BAD_FORMAT;
    }
    return accepted_if(level <= 2, "ERROR");
}

static struct verdict tune_automove_ratio(const struct call *call)
{
    double ratio;
    return accepted_if(call_ratio(call, 0, &ratio), "ERROR");
}

static struct verdict tune_automove_window(const struct call *call)
{
    uint32_t seconds;
    if (!call_u32(call, 0, &seconds)) {
        return BAD_FORMAT;
    }
    return accepted_if(seconds >= 3 && seconds <= 1800,
                       "CLIENT_ERROR automove window too low or too high");
}

static struct verdict tune_lru_shares(const struct call *call)
{
    uint32_t hot_percent;
    uint32_t warm_percent;
    double hot_factor;
    double warm_factor;
    if (!call_u32(call, 0, &hot_percent) || !call_u32(call, 1, &warm_percent) ||
        !call_ratio(call, 2, &hot_factor) || !call_ratio(call, 3, &warm_factor)) {
        return refused("ERROR");
    }
    if ((uint64_t)hot_percent + warm_percent > 80) {
        return refused("ERROR hot and warm pcts must not exceed 80");
    }
    return accepted_if(hot_factor > 0 && warm_factor > 0,
                       "ERROR hot/warm age factors must be greater than 0");
}

static struct verdict tune_lru_mode(const struct call *call)
{
    struct span mode = call->arguments[0];
    return accepted_if(word_is(mode, "flat") || word_is(mode, "segmented"), "ERROR");
}

static struct verdict tune_lru_temporary_ttl(const struct call *call)
{
    int64_t seconds;
    return accepted_if(call_i32(call, 0, &seconds), "ERROR");
}

static struct verdict tune_crawler_switch(const struct call *call)
{
    return accepted_if(call->count == 0, "ERROR");
}

static struct verdict check_sole_number(const struct call *call, uint32_t *number)
{
    if (call->count != 1) {
        return refused("ERROR");
    }
    return accepted_if(call_u32(call, 0, number), BAD_FORMAT_LINE);
}

static struct verdict tune_crawler_sleep(const struct call *call)
{
    uint32_t microseconds = 0;
    struct verdict verdict = check_sole_number(call, &microseconds);
    return microseconds > 1000 * 1000 ? refused("CLIENT_ERROR sleep must be one second or less")
                                      : verdict;
}

static struct verdict tune_crawler_limit(const struct call *call)
{
    uint32_t items;
    return check_sole_number(call, &items);
}

static const struct call_row commands[] = {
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
    {nullptr, nullptr},
};

const struct subject tuning_subject = {.commands = commands};
