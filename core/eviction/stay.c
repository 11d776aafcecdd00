#include "core/eviction/stay.h"

#include "core/base/arithmetic.h"

enum {
    RING = STAY_PERIODS + 1,
    /* Stamps come round after four caches of writes. An old one that seems new stays a lap more. */
    PERIODS_PER_STAMP = 4,
    STAMPS = RECORD_STAMP_MAX,
};

static uint64_t token_of(const struct stay *stay, uint64_t period)
{
    return atomic_load_explicit(&stay->last_tokens[period % RING], memory_order_relaxed);
}

static void set_token(struct stay *stay, uint64_t period, uint64_t token)
{
    atomic_store_explicit(&stay->last_tokens[period % RING], token, memory_order_relaxed);
}

void stay_count_writes(struct stay *stay, int64_t bytes, int64_t capacity, uint64_t last_token)
{
    int64_t length = larger(capacity / PERIODS_PER_CACHE, 1);
    int64_t written =
        atomic_fetch_add_explicit(&stay->written_in_period, bytes, memory_order_relaxed) + bytes;
    while (written >= length) {
        if (atomic_compare_exchange_weak_explicit(&stay->written_in_period, &written,
                                                  written - length, memory_order_relaxed,
                                                  memory_order_relaxed)) {
            written -= length;
            set_token(stay, atomic_fetch_add_explicit(&stay->period, 1, memory_order_relaxed) + 1,
                      last_token);
        }
    }
}

void stay_end_all(struct stay *stay, uint64_t last_token)
{
    for (unsigned period = 0; period < RING; period++) {
        set_token(stay, period, last_token);
    }
}

void stay_shorten(struct stay *stay, double share)
{
    uint64_t oldest = stay_period(stay) + 1;
    unsigned ended = (unsigned)(STAY_PERIODS * (1 - share));
    for (unsigned i = 0; i < ended; i++) {
        set_token(stay, oldest + i, token_of(stay, oldest + ended));
    }
}

unsigned stay_stamp(const struct stay *stay)
{
    return 1 + stay_period(stay) / PERIODS_PER_STAMP % STAMPS;
}

bool stay_lasts(const struct stay *stay, const struct record *record)
{
    unsigned stamp = record_stamp(record);
    if (stamp) {
        return (stay_stamp(stay) + STAMPS - stamp) % STAMPS <= STAY_PERIODS / PERIODS_PER_STAMP;
    }
    return record_cas(record) > token_of(stay, stay_period(stay) + 1);
}
