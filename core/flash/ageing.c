/* Sends idle items to disk before RAM is short, if an age is set. */
#include "core/flash/state.h"
#include "core/kernel_clock.h"

enum {
    WALK_ITEMS = 256,
    STEP_NS = 20 * 1000 * 1000,
    REST_PER_PASS = 20, /* so the passes take about a twentieth of a core */
};

struct search {
    struct flash_thread *self;
    uint32_t age;
    enum admission admission;
    bool has_found;
};

static void send_if_idle(void *context, struct record *record, uint64_t hash,
                         const struct probe *at)
{
    struct search *search = context;
    struct cache_thread *thread = search->self->thread;
    struct partition *partition = partition_of(thread->cache, hash);
    uint32_t usage = record_usage(record);
    if (thread->now - usage_last_access(usage, thread->now) > search->age &&
        overflow_log_for(thread->cache, record, search->admission) == LOG_OUTBOUND &&
        segment_of(&partition->logs, record)->log != LOG_OUTBOUND) {
        struct form form = {usage_when_cold(usage), record_field(record)};
        search->has_found |= partition_move(thread, partition, record, at, form, LOG_OUTBOUND);
    }
}

static bool has_room(const struct cache *cache)
{
    return overflow_weight(cache, LOG_OUTBOUND) < counter_read(&cache->overflow.backlog) &&
           counter_read(&cache->pool.room) > counter_read(&cache->pool.headroom);
}

void ageing_step(struct flash_thread *self)
{
    struct flash *flash = self->flash;
    struct ageing *ageing = &flash->ageing;
    struct search search = {self, flash_get(flash, FLASH_ITEM_AGE),
                            overflow_admission(flash->cache), false};
    int64_t began_ns = time_ns(CLOCK_MONOTONIC);
    if (search.age == FLASH_AGE_NEVER || search.admission == ADMIT_NONE ||
        began_ns < ageing->not_before_ns) {
        return;
    }
    int64_t now_ns = began_ns;
    bool has_ended = false;
    while (!has_ended && now_ns < began_ns + STEP_NS && has_room(flash->cache)) {
        struct index_walk walk = {ageing->cursor, WALK_ITEMS, WALK_ITEMS, send_if_idle, &search};
        flash_walk(self, &walk);
        ageing->cursor = walk.next;
        has_ended = walk.next == 0;
        now_ns = time_ns(CLOCK_MONOTONIC);
    }
    ageing->spent_ns += now_ns - began_ns;
    if (has_ended) {
        *ageing = (struct ageing){.not_before_ns = now_ns + REST_PER_PASS * ageing->spent_ns};
    }
    if (search.has_found) {
        atomic_store_explicit(&flash->is_hurried, true, memory_order_relaxed);
        sem_post(&flash->cache->overflow.wanted);
    }
}
