#include "server/admin/tuning.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/stats.h"
#include "server/admin/answer.h"

static bool read_ratio(struct span word, double *ratio)
{
    char text[32];
    snprintf(text, sizeof text, "%.*s", (int)word.len, word.bytes);
    char *end;
    *ratio = strtod(text, &end);
    return word.len > 0 && (size_t)(end - text) == word.len;
}

/* Class 0 is memcached's pool of free pages. */
static bool is_class(const struct cache_stats *stats, int64_t id)
{
    return id == 0 || (id > 0 && id < CACHE_CLASS_COUNT && stats->classes[id].chunk_size > 0);
}

const char *tune_slabs_reassign(const struct call *call)
{
    const int64_t any_class = -1;
    int64_t from;
    int64_t to;
    if (call->count != 2) {
        return "ERROR";
    }
    if (!call_i32(call, 0, &from) || !call_i32(call, 1, &to)) {
        return ANSWER_BAD_FORMAT;
    }
    if (from == to) {
        return "SAME src and dst class are identical";
    }
    struct cache_stats stats;
    cache_stats(call->session->worker->server->cache, &stats);
    if ((from != any_class && !is_class(&stats, from)) || !is_class(&stats, to)) {
        return "BADCLASS invalid src or dst class id";
    }
    uint64_t held = from == any_class ? stats.items : stats.classes[from].items;
    return held > 0 ? "OK" : "NOSPARE source class has no spare pages";
}

const char *tune_automove(const struct call *call)
{
    uint32_t level;
    if (!call_u32(call, 0, &level)) {
        return call->count == 0 ? "ERROR" : ANSWER_BAD_FORMAT;
    }
    return level <= 2 ? "OK" : "ERROR";
}

const char *tune_automove_ratio(const struct call *call)
{
    double ratio;
    return read_ratio(call->arguments[0], &ratio) ? "OK" : "ERROR";
}

const char *tune_automove_window(const struct call *call)
{
    uint32_t seconds;
    if (!call_u32(call, 0, &seconds)) {
        return ANSWER_BAD_FORMAT;
    }
    return seconds < 3 || seconds > 1800 ? "CLIENT_ERROR automove window too low or too high"
                                         : "OK";
}

const char *tune_lru_shares(const struct call *call)
{
    uint32_t hot_percent;
    uint32_t warm_percent;
    double hot_factor;
    double warm_factor;
    if (!call_u32(call, 0, &hot_percent) || !call_u32(call, 1, &warm_percent) ||
        !read_ratio(call->arguments[2], &hot_factor) ||
        !read_ratio(call->arguments[3], &warm_factor)) {
        return "ERROR";
    }
    if ((uint64_t)hot_percent + warm_percent > 80) {
        return "ERROR hot and warm pcts must not exceed 80";
    }
    return hot_factor > 0 && warm_factor > 0 ? "OK"
                                             : "ERROR hot/warm age factors must be greater than 0";
}

const char *tune_lru_mode(const struct call *call)
{
    struct span mode = call->arguments[0];
    return word_is(mode, "flat") || word_is(mode, "segmented") ? "OK" : "ERROR";
}

const char *tune_lru_temporary_ttl(const struct call *call)
{
    int64_t seconds;
    return call_i32(call, 0, &seconds) ? "OK" : "ERROR";
}

const char *tune_crawler_switch(const struct call *call)
{
    return call->count == 0 ? "OK" : "ERROR";
}

static const char *check_sole_number(const struct call *call, uint32_t *number)
{
    if (call->count != 1) {
        return "ERROR";
    }
    return call_u32(call, 0, number) ? "OK" : ANSWER_BAD_FORMAT;
}

const char *tune_crawler_sleep(const struct call *call)
{
    uint32_t microseconds = 0;
    const char *answer = check_sole_number(call, &microseconds);
    return microseconds > 1000 * 1000 ? "CLIENT_ERROR sleep must be one second or less" : answer;
}

const char *tune_crawler_limit(const struct call *call)
{
    uint32_t items;
    return check_sole_number(call, &items);
}
