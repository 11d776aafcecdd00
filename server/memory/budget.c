#include "server/memory/budget.h"

#include "server/base/allocator.h"
#include "server/memory/plan.h"

enum {
    CALM_ENOUGH = 1 << 20, /* for a turn's replies to a few dozen clients */
    CALM_MIN = 256 * 1024,
    BURST_SLACK_MAX = 3 << 19,
    LOAN_UNIT = 64 * 1024,
    LOAN_LEAD = 256 * 1024,
    LOAN_STEP_MAX = 2 << 20,
};

/* The allocator rounds sizes up, and leaves gaps. */
static size_t resident_size(size_t allocated)
{
    return allocated + allocated / 16;
}

static size_t need_of(const struct budget *budget)
{
    const struct holding *held = &budget->held;
    /* Buffers come in bursts and in many sizes, so the allocator holds far more than they do. */
    size_t slack = MIN(budget_buffers(budget) / 2, budget->slack_max);
    return budget->fixed + slack +
           resident_size(budget_buffers(budget) + held->ciphers + held->set_aside);
}

bool budget_covers(const struct budget *budget, size_t more)
{
    return (int64_t)(need_of(budget) + more) <= budget->own + (int64_t)budget->loan;
}

static bool has_room_for_replies(const struct budget *budget, size_t most)
{
    return budget->held.output < ALWAYS_ALLOWED ||
           (budget->held.output < most && budget_covers(budget, 0));
}

/* Replies get what input and ciphers leave of the limit, but always more than leftovers may take.
 */
static size_t most_output(const struct budget *budget)
{
    size_t left = budget->limit - MIN(budget->held.ciphers + budget->held.input, budget->limit);
    return MAX(left, 2 * budget->calm);
}

bool budget_admits_replies(const struct budget *budget)
{
    return has_room_for_replies(budget, most_output(budget));
}

/* A turn lets several connections go on, and a cipher holds its replies twice. */
size_t budget_short_allowance(const struct budget *budget)
{
    size_t spare = most_output(budget) - MIN(budget->held.output, most_output(budget));
    return budget_covers(budget, 0) ? MIN(spare / 32, ALLOWANCE_MAX) : 0;
}

bool budget_admits_leftovers(const struct budget *budget)
{
    return has_room_for_replies(budget, budget->calm / 4 * 5);
}

/* What one worker may allocate for clients if all together borrow `loans`. */
static size_t limit_with(const struct budget *budget, const struct config *config, size_t loans)
{
    int64_t resident = budget->own + (int64_t)(loans / config->threads) - (int64_t)budget->fixed;
    /* Less what resident_size() and loan_for() add. */
    return MAX((resident - LOAN_LEAD - LOAN_UNIT) / 11 * 10, (int64_t)budget->calm);
}

void budget_review(struct budget *budget, const struct config *config, struct cache_room room,
                   size_t uploading)
{
    size_t quarter = plan_quarter(room.limit);
    size_t harmless = room.unused > quarter / 4 ? room.lent + room.unused - quarter / 4 : 0;
    size_t loans =
        MIN(quarter - MIN(uploading, quarter / 4 * 3), config->evict ? quarter : harmless);
    size_t utmost = plan_utmost(room.limit);

    budget->own = plan_own_memory(config, room.limit) / (int64_t)config->threads;
    budget->calm = MAX(MAX(budget->own / 3, CALM_MIN),
                       MIN((int64_t)quarter / 4 / config->threads, CALM_ENOUGH));
    budget->limit = limit_with(budget, config, loans);
    budget->roomy_limit = limit_with(budget, config, MAX(loans, MIN(harmless, utmost)));
    budget->utmost_limit = limit_with(budget, config, utmost);
    /* Only what the cache could lend on top: the rest would keep honest clients waiting. */
    budget->slack_max = MIN((utmost - quarter) / config->threads, BURST_SLACK_MAX);
    budget->refused = false;
    counter_set(&budget->shown_limit, budget->limit);
}

/* Enough for `need`, and for what a few turns may add while the cache makes more room. */
static size_t loan_for(const struct budget *budget, size_t need)
{
    int64_t wanted = (int64_t)(need + LOAN_LEAD + MIN(need / 32, LOAN_STEP_MAX)) - budget->own;
    return wanted > 0 ? roundup(wanted, LOAN_UNIT) : 0;
}

bool budget_borrow(struct budget *budget, const struct cache *cache, struct cache_thread *thread)
{
    size_t need = need_of(budget);
    size_t wanted = loan_for(budget, need);
    enum cache_status status = CACHE_OK;
    if (wanted > budget->loan && !budget->refused) {
        struct cache_room room = cache_room(cache);
        size_t lendable = plan_utmost(room.limit) - MIN(room.lent, plan_utmost(room.limit));
        size_t step = MIN(MIN(wanted - budget->loan, LOAN_STEP_MAX), lendable);
        status = step > 0 ? cache_borrow(thread, step) : CACHE_NO_MEMORY;
        budget->loan += status == CACHE_OK ? step : 0;
        budget->refused = status == CACHE_NO_MEMORY;
    }
    budget->peak_need = MAX(budget->peak_need, need);

    const struct holding *held = &budget->held;
    counter_set(&budget->shown_held, budget_buffers(budget) + held->unfinished + held->set_aside);
    atomic_store_explicit(&budget->overdrawn, !budget_covers(budget, 0), memory_order_relaxed);
    return status == CACHE_RETRY;
}

void budget_repay(struct budget *budget, struct cache *cache)
{
    size_t wanted = loan_for(budget, budget->peak_need);
    if (wanted < budget->loan) {
        allocator_trim(); /* what was freed is resident until now */
        cache_repay(cache, budget->loan - wanted);
        budget->loan = wanted;
    }
    budget->peak_need = need_of(budget);
}
