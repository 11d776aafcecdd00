#include "server/memory/plan.h"

#include <sys/param.h>

#include "server/base/log.h"

/* Resident sizes, measured on x86-64 and rounded up. */
enum {
    KIB = 1 << 10,
    MIB = 1 << 20,
    PROGRAM_SIZE = 7 * MIB,
    TLS_LIBRARY_SIZE = 4 * MIB,
    HTTP_LIBRARY_SIZE = 3 * MIB,
    SASL_LIBRARY_SIZE = MIB,
    WORKER_SIZE = 384 * KIB,
    DATAGRAM_SERVICE_SIZE = 3 * MIB / 2,
    BUFFERS_LEAST = 896 * KIB, /* with less, a worker would mostly wait */
};

size_t plan_worker_size(const struct config *config)
{
    return WORKER_SIZE + (config->udp_port != PORT_OFF ? DATAGRAM_SERVICE_SIZE : 0);
}

int64_t plan_own_memory(const struct config *config, size_t limit)
{
    /* Of the bound's 5%, the cache needs a part to describe its memory. */
    int64_t beside_the_cache = 16 * MIB + (int64_t)limit / 1000 * 35;
    return beside_the_cache - PROGRAM_SIZE - (config->tls.enabled ? TLS_LIBRARY_SIZE : 0) -
           (config->metrics ? HTTP_LIBRARY_SIZE : 0) - (config->sasl ? SASL_LIBRARY_SIZE : 0);
}

size_t plan_utmost(size_t limit)
{
    /* The cache keeps enough to take a large value. */
    size_t kept = MAX(limit / 8, 4 * MIB);
    return MAX(limit - MIN(kept, limit), plan_quarter(limit));
}

/* Workers may take half of the quarter, so that clients keep the other half. */
static unsigned most_workers(const struct config *config, size_t limit)
{
    int64_t memory = plan_own_memory(config, limit) + (int64_t)plan_quarter(limit) / 2;
    return MAX(memory / (int64_t)(plan_worker_size(config) + BUFFERS_LEAST), 1);
}

static size_t limit_for_workers(const struct config *config)
{
    size_t limit = MIB;
    while (most_workers(config, limit) < config->threads) {
        limit += MIB;
    }
    return limit;
}

void plan_fit_workers(struct config *config)
{
    unsigned most = most_workers(config, config->memory_limit);
    if (config->threads > most) {
        log_warning("lowering -t to %u to keep the memory bound; %u workers need -m %zu", most,
                    config->threads, limit_for_workers(config) / MIB);
        config->threads = most;
    }
}

size_t plan_lowest_limit(const struct config *config)
{
    return MAX(limit_for_workers(config), 2 * config->item_size_max);
}
