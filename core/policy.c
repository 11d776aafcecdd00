#include "core/policy.h"

struct placement policy_place_fill(struct policy *policy, uint64_t hash)
{
    bool remembered = ghost_take(&policy->ghost, hash) >= 0;
    return (struct placement){remembered ? LOG_MAIN : LOG_FILLED, 0, remembered};
}

enum log_id policy_choose_log(struct policy *policy, const struct logs *logs)
{
    int64_t total = logs_weight(logs);
    if (logs_age(logs, LOG_BLIND) > total * 6 / 10) {
        return LOG_BLIND;
    }
    ghost_fit(&policy->ghost, logs->pool, total / 512);
    if (count_of(&logs->weight[LOG_FILLED]) > total / 10) {
        return LOG_FILLED;
    }
    if (logs_age(logs, LOG_MAIN) >= 0) {
        return LOG_MAIN;
    }
    return logs_age(logs, LOG_BLIND) >= 0 ? LOG_BLIND : LOG_FILLED;
}

bool policy_keeps(struct policy *policy, enum log_id log, uint64_t hash, int64_t weight,
                  uint32_t *usage)
{
    (void)weight;
    unsigned hits = usage_hits(*usage);
    if (hits) {
        *usage = usage_with(*usage, hits / 2, 1);
    } else if (log == LOG_FILLED) {
        ghost_add(&policy->ghost, hash, 0);
    }
    return hits;
}
