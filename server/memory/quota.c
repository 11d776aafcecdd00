#include "server/memory/quota.h"

#include <sys/param.h>

#include "server/memory/plan.h"

enum {
    EXPRESS_MIN = 1 << 20, /* a value of the default -I */
    TRIAL_MS = 1000,
    STANDSTILL_MAX_MS = 30 * 1000,
    STARVED_AFTER_MS = 200, /* far longer than cleaning takes */
};

static uint64_t now_of(const struct ticket *ticket)
{
    return ticket->alarm.loop->now_ms;
}

static size_t used_of(const struct quota *quota, enum share_id share)
{
    return atomic_load_explicit(&quota->shares[share].used, memory_order_relaxed);
}

static void add_used(struct quota *quota, enum share_id share, size_t change)
{
    atomic_store_explicit(&quota->shares[share].used, used_of(quota, share) + change,
                          memory_order_relaxed);
}

static bool has_waiters(const struct quota *quota)
{
    return atomic_load_explicit(&quota->waiting, memory_order_relaxed) > 0;
}

void quota_init(struct quota *quota, const struct cache *cache)
{
    *quota = (struct quota){.cache = cache, .lock = PTHREAD_MUTEX_INITIALIZER};
    for (unsigned share = 0; share < SHARE_COUNT; share++) {
        list_init(&quota->shares[share].queue);
    }
}

/* ---- What fits ---- */

static size_t capacity_of(struct cache_room room, enum share_id share)
{
    size_t quarter = plan_quarter(room.limit);
    size_t left = quarter - MIN(room.lent + room.orphans, quarter / 4 * 3);
    switch (share) {
    case SHARE_PARTS:
        return left / 4;
    case SHARE_VALUES:
        return left / 2;
    case SHARE_EXPRESS:
        return MAX(quarter / 4, EXPRESS_MIN);
    default:
        return quarter / 2;
    }
}

/* Each overwrite could leave another value to a slow reader. */
static bool awaits_readers(struct cache_room room, size_t size)
{
    size_t quarter = plan_quarter(room.limit);
    return room.orphans + MIN(size, quarter / 2) > quarter;
}

static bool fits(const struct quota *quota, struct cache_room room, enum share_id share,
                 size_t size)
{
    size_t capacity = capacity_of(room, share);
    /* One that is too large for its share has it nearly to itself. */
    bool stretches = share == SHARE_VALUES || share == SHARE_LINES;
    return used_of(quota, share) + size <= MAX(capacity, stretches ? size + capacity / 2 : 0) &&
           (share == SHARE_LINES || !awaits_readers(room, size));
}

/* ---- Queues ---- */

static void leave_queues(struct quota *quota, struct ticket *ticket)
{
    list_remove(&ticket->in_queue);
    list_remove(&ticket->in_express_queue);
    atomic_fetch_sub_explicit(&quota->waiting, 1, memory_order_relaxed);
}

/* `asking` is told by the state alone. Any other ticket's thread may be asleep. */
static void decide(struct quota *quota, struct ticket *ticket, enum ticket_state state,
                   const struct ticket *asking)
{
    leave_queues(quota, ticket);
    /* Pairs with ticket_state(). */
    atomic_store_explicit(&ticket->state, state, memory_order_release);
    if (ticket != asking) {
        alarm_raise(&ticket->alarm);
    }
}

static void grant(struct quota *quota, struct ticket *ticket, enum share_id share,
                  const struct ticket *asking)
{
    ticket->share = share;
    add_used(quota, share, ticket->whole);
    decide(quota, ticket, TICKET_GRANTED, asking);
}

/*
 * A client that is new to large values may be fast, or one of a crowd that sends most of a value
 * and stalls. So they are tried one at a time, the newest first: in half of the express share or,
 * once those that failed have filled it, in their transport's own buffer. When one has not finished
 * in time, all that came before it are left to wait their turn.
 */
static void try_newcomer(struct quota *quota, struct cache_room room, uint64_t now_ms,
                         const struct ticket *asking)
{
    const struct list *queue = &quota->shares[SHARE_VALUES].queue;
    size_t capacity = capacity_of(room, SHARE_EXPRESS);
    size_t used = used_of(quota, SHARE_EXPRESS);
    for (struct list *node = queue->previous; node != queue && !quota->on_trial;
         node = node->previous) {
        struct ticket *ticket = container_of(node, struct ticket, in_queue);
        if (ticket->serial <= quota->failed_serial) {
            return;
        }
        if (ticket->pace == PACE_UNKNOWN && fits(quota, room, SHARE_EXPRESS, ticket->whole)) {
            quota->on_trial = ticket;
            quota->trial_ends_ms = now_ms + TRIAL_MS;
            if (used == 0 || used + ticket->whole <= capacity / 2) {
                grant(quota, ticket, SHARE_EXPRESS, asking);
            } else {
                atomic_store_explicit(&ticket->may_pile_up, true, memory_order_relaxed);
                alarm_raise(&ticket->alarm);
            }
            return;
        }
    }
}

static void serve_queues(struct quota *quota, uint64_t now_ms, const struct ticket *asking)
{
    if (!has_waiters(quota)) {
        return;
    }
    struct cache_room room = cache_room(quota->cache);
    for (enum share_id share = SHARE_VALUES; share < SHARE_COUNT; share++) {
        list_for_each (node, &quota->shares[share].queue) {
            struct ticket *ticket = share == SHARE_EXPRESS
                                        ? container_of(node, struct ticket, in_express_queue)
                                        : container_of(node, struct ticket, in_queue);
            if (!fits(quota, room, share, ticket->whole)) {
                break;
            }
            grant(quota, ticket, share, asking);
        }
    }
    try_newcomer(quota, room, now_ms, asking);
}

static void refuse_hopeless(struct quota *quota, enum share_id share, uint64_t now_ms)
{
    uint64_t moved_ms = atomic_load_explicit(&quota->shares[share].moved_ms, memory_order_relaxed);
    list_for_each (node, &quota->shares[share].queue) {
        struct ticket *ticket = container_of(node, struct ticket, in_queue);
        if (MAX(ticket->since_ms, moved_ms) + STANDSTILL_MAX_MS > now_ms) {
            return;
        }
        decide(quota, ticket, TICKET_REFUSED, nullptr);
    }
}

void quota_review(struct quota *quota, uint64_t now_ms)
{
    if (!has_waiters(quota)) {
        return;
    }
    pthread_mutex_lock(&quota->lock);
    if (quota->on_trial && now_ms >= quota->trial_ends_ms) {
        quota->failed_serial = quota->on_trial->serial;
        atomic_store_explicit(&quota->on_trial->may_pile_up, false, memory_order_relaxed);
        quota->on_trial = nullptr;
    }
    refuse_hopeless(quota, SHARE_VALUES, now_ms);
    refuse_hopeless(quota, SHARE_LINES, now_ms);
    serve_queues(quota, now_ms, nullptr);
    pthread_mutex_unlock(&quota->lock);
}

size_t quota_uploading(const struct quota *quota)
{
    return used_of(quota, SHARE_PARTS) + used_of(quota, SHARE_VALUES) +
           used_of(quota, SHARE_EXPRESS);
}

bool quota_is_contended(struct quota *quota, enum share_id share)
{
    if (!has_waiters(quota)) {
        return false;
    }
    pthread_mutex_lock(&quota->lock);
    bool contended = !list_is_empty(&quota->shares[share].queue);
    pthread_mutex_unlock(&quota->lock);
    return contended;
}

bool quota_awaits_readers(const struct quota *quota)
{
    return has_waiters(quota) && awaits_readers(cache_room(quota->cache), SIZE_MAX);
}

void quota_note_waiting_write(struct quota *quota, uint64_t since_ms, uint64_t now_ms)
{
    /* Not a difference: `since_ms` may be another thread's time, and a moment ahead. */
    if (now_ms >= since_ms + STARVED_AFTER_MS) {
        atomic_store_explicit(&quota->starved_ms, now_ms, memory_order_relaxed);
    }
}

bool quota_starves_writes(const struct quota *quota, uint64_t now_ms)
{
    return atomic_load_explicit(&quota->starved_ms, memory_order_relaxed) + STARVED_AFTER_MS >
           now_ms;
}

/* ---- Tickets ---- */

static void hear_decision(struct alarm *alarm)
{
    loop_defer(alarm->loop, container_of(alarm, struct ticket, alarm)->decided);
}

void ticket_init(struct ticket *ticket, struct quota *quota, struct loop *loop, struct job *decided)
{
    *ticket = (struct ticket){.quota = quota, .decided = decided};
    alarm_init(&ticket->alarm, loop, hear_decision);
    list_init(&ticket->in_queue);
    list_init(&ticket->in_express_queue);
}

bool ticket_finds_calm(const struct ticket *ticket, size_t whole)
{
    const struct quota *quota = ticket->quota;
    return used_of(quota, SHARE_VALUES) + whole <=
           capacity_of(cache_room(quota->cache), SHARE_VALUES) / 4;
}

bool ticket_resize_part(struct ticket *ticket, size_t part)
{
    struct quota *quota = ticket->quota;
    pthread_mutex_lock(&quota->lock);
    bool resized = part <= ticket->part ||
                   fits(quota, cache_room(quota->cache), SHARE_PARTS, part - ticket->part);
    if (resized) {
        add_used(quota, SHARE_PARTS, part - ticket->part);
        ticket->part = part;
    }
    pthread_mutex_unlock(&quota->lock);
    return resized;
}

static void join_express_queue(struct quota *quota, struct ticket *ticket)
{
    if (ticket->whole <= capacity_of(cache_room(quota->cache), SHARE_EXPRESS)) {
        list_append(&quota->shares[SHARE_EXPRESS].queue, &ticket->in_express_queue);
    }
}

void ticket_ask(struct ticket *ticket, enum share_id share, size_t whole, enum pace pace)
{
    struct quota *quota = ticket->quota;
    pthread_mutex_lock(&quota->lock);
    atomic_store_explicit(&ticket->may_pile_up, false, memory_order_relaxed);
    ticket->share = share;
    ticket->pace = pace;
    ticket->whole = whole;
    ticket->serial = ++quota->last_serial;
    ticket->since_ms = now_of(ticket);
    atomic_store_explicit(&ticket->state, TICKET_WAITING, memory_order_relaxed);
    atomic_fetch_add_explicit(&quota->waiting, 1, memory_order_relaxed);
    list_append(&quota->shares[share].queue, &ticket->in_queue);
    if (pace == PACE_BRISK) {
        join_express_queue(quota, ticket);
    }
    serve_queues(quota, now_of(ticket), ticket);
    pthread_mutex_unlock(&quota->lock);
}

void ticket_hurry(struct ticket *ticket)
{
    struct quota *quota = ticket->quota;
    pthread_mutex_lock(&quota->lock);
    if (ticket_state(ticket) == TICKET_WAITING) {
        join_express_queue(quota, ticket);
        serve_queues(quota, now_of(ticket), nullptr);
    }
    pthread_mutex_unlock(&quota->lock);
}

void ticket_note_progress(const struct ticket *ticket)
{
    struct quota *quota = ticket->quota;
    if (has_waiters(quota)) {
        atomic_store_explicit(&quota->shares[ticket->share].moved_ms, now_of(ticket),
                              memory_order_relaxed);
    }
}

static void give_back(struct quota *quota, struct ticket *ticket, size_t whole_kept)
{
    add_used(quota, SHARE_PARTS, -ticket->part);
    ticket->part = 0;
    if (ticket_state(ticket) == TICKET_GRANTED) {
        add_used(quota, ticket->share, whole_kept - ticket->whole);
        ticket->whole = whole_kept;
    }
    serve_queues(quota, now_of(ticket), nullptr);
}

void ticket_shrink(struct ticket *ticket, size_t whole)
{
    struct quota *quota = ticket->quota;
    pthread_mutex_lock(&quota->lock);
    give_back(quota, ticket, MIN(whole, ticket->whole));
    pthread_mutex_unlock(&quota->lock);
}

void ticket_release(struct ticket *ticket)
{
    if (ticket_state(ticket) == TICKET_IDLE && ticket->part == 0) {
        return;
    }
    struct quota *quota = ticket->quota;
    pthread_mutex_lock(&quota->lock);
    if (ticket_state(ticket) == TICKET_WAITING) {
        leave_queues(quota, ticket);
    }
    if (quota->on_trial == ticket) {
        quota->on_trial = nullptr;
    }
    give_back(quota, ticket, 0);
    atomic_store_explicit(&ticket->state, TICKET_IDLE, memory_order_relaxed);
    pthread_mutex_unlock(&quota->lock);
    alarm_cancel(&ticket->alarm);
}
