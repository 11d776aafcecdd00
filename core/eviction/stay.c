#include "core/eviction/stay.h"

#include <stdlib.h>

#include "core/base/arithmetic.h"

enum {
    /* Stamps come round after four caches of writes. An old one that seems new stays a lap more. */
    PERIODS_PER_STAMP = 4,
    STAMPS = RECORD_STAMP_MAX,
    /* Finding that all are staying takes a lap of copying, so each cut must free a good deal. */
    PERIODS_PER_CUT = 4,
    CAPACITY_CHANGE_MIN = 32, /* as a fraction, one over this */
};

static struct milestone *milestone(struct stay *stay, uint64_t number)
{
    return &stay->milestones[number % STAY_MILESTONES];
}

/* The token that had been drawn by `written`, or 0 if that is too long ago to know. */
static uint64_t token_at(struct stay *stay, int64_t written, struct milestone later)
{
    for (uint64_t age = 0; age < STAY_MILESTONES && age <= stay->newest_milestone; age++) {
        struct milestone earlier = *milestone(stay, stay->newest_milestone - age);
        if (earlier.written <= written) {
            double share = (double)(written - earlier.written) /
                           (double)larger(later.written - earlier.written, 1);
            return earlier.last_token +
                   (uint64_t)(share * (double)(later.last_token - earlier.last_token));
        }
        later = earlier;
    }
    return 0;
}

/* With the lock held. */
static void revise(struct stay *stay, struct stay_outlook outlook, bool ends_period)
{
    struct milestone newest = *milestone(stay, stay->newest_milestone);
    struct milestone now = {counter_read(&stay->written), outlook.last_token};
    now.last_token = now.last_token > newest.last_token ? now.last_token : newest.last_token;
    int64_t length = larger(outlook.capacity / PERIODS_PER_CACHE, 1);
    int64_t periods = (now.written - newest.written) / length;
    if (periods > 0 || ends_period) {
        newest = *milestone(stay, ++stay->newest_milestone) = now;
        counter_add(&stay->period, periods);
        counter_set(&stay->periods_cut, larger(counter_read(&stay->periods_cut) - periods, 0));
    }
    int64_t span = (STAY_PERIODS - counter_read(&stay->periods_cut)) * length;
    uint64_t ended = ends_period ? now.last_token : token_at(stay, now.written - span, now);
    if (ended > atomic_load_explicit(&stay->last_ended, memory_order_relaxed)) {
        atomic_store_explicit(&stay->last_ended, ended, memory_order_relaxed);
    }
    counter_set(&stay->capacity, outlook.capacity);
    counter_set(&stay->period_ends_at, newest.written + length);
    counter_add(&stay->revision, 1);
}

void stay_count_writes(struct stay *stay, int64_t bytes, struct stay_outlook outlook)
{
    int64_t written =
        atomic_fetch_add_explicit(&stay->written, bytes, memory_order_relaxed) + bytes;
    int64_t change = llabs(outlook.capacity - counter_read(&stay->capacity));
    bool due = written >= counter_read(&stay->period_ends_at) ||
               change > llabs(outlook.capacity) / CAPACITY_CHANGE_MIN;
    if (due && pthread_mutex_trylock(&stay->lock) == 0) {
        revise(stay, outlook, false);
        pthread_mutex_unlock(&stay->lock);
    }
}

void stay_end_all(struct stay *stay, struct stay_outlook outlook)
{
    pthread_mutex_lock(&stay->lock);
    revise(stay, outlook, true);
    pthread_mutex_unlock(&stay->lock);
}

bool stay_give_way(struct stay *stay, int64_t revision, struct stay_outlook outlook)
{
    pthread_mutex_lock(&stay->lock);
    int64_t cut = counter_read(&stay->periods_cut);
    if (counter_read(&stay->revision) == revision && cut < STAY_PERIODS) {
        counter_set(&stay->periods_cut, smaller(cut + PERIODS_PER_CUT, STAY_PERIODS));
        revise(stay, outlook, false);
    }
    bool gave_way = counter_read(&stay->revision) != revision;
    pthread_mutex_unlock(&stay->lock);
    return gave_way;
}

unsigned stay_stamp(const struct stay *stay)
{
    return 1 + counter_read(&stay->period) / PERIODS_PER_STAMP % STAMPS;
}

bool stay_lasts(const struct stay *stay, const struct record *record)
{
    unsigned stamp = record_stamp(record);
    if (stamp) {
        return (stay_stamp(stay) + STAMPS - stamp) % STAMPS <=
               (STAY_PERIODS - counter_read(&stay->periods_cut)) / PERIODS_PER_STAMP;
    }
    return record_cas(record) > atomic_load_explicit(&stay->last_ended, memory_order_relaxed);
}
