#include "server/loop/spare_time.h"

#include <sched.h>
#include <sys/param.h>

#include "server/base/clock.h"

enum {
    SHARE = 16,                       /* one part in this many is taken without asking */
    SHARE_SAVED_NS = 100 * NS_PER_MS, /* the time over which that adds up */
    /* A longer yield gave the core to more than another such step, and kept requests waiting. */
    YIELD_MAX_NS = NS_PER_MS,
    YIELD_PAUSE_NS = 10 * NS_PER_MS,
};

/* False if it should stop. Otherwise the next turn tells whether a request has come meanwhile. */
static bool yield(struct spare_time *spare_time, uint64_t now)
{
    if (now < spare_time->yield_from_ns) {
        spare_time->work.put_off(spare_time);
        return false;
    }
    sched_yield();
    uint64_t after = steady_ns();
    spare_time->yield_from_ns = after - now > YIELD_MAX_NS ? after + YIELD_PAUSE_NS : 0;
    spare_time->has_yielded = true;
    return true;
}

static bool use_turn(struct spare_time *spare_time)
{
    uint64_t now = steady_ns();
    bool is_within_share = now >= spare_time->share_from_ns;
    if (!is_within_share && !spare_time->has_yielded) {
        return yield(spare_time, now);
    }
    spare_time->has_yielded = false;
    bool more = spare_time->work.step(spare_time);
    if (is_within_share) {
        spare_time->share_from_ns =
            MAX(spare_time->share_from_ns, now - SHARE_SAVED_NS) + SHARE * (steady_ns() - now);
    }
    return more;
}

static void end_turn(struct job *job)
{
    struct spare_time *spare_time = container_of(job, struct spare_time, end_of_turn);
    if (!loop_is_idle(spare_time->loop)) {
        spare_time->has_yielded = false;
    } else if (!use_turn(spare_time)) {
        job_cancel(job);
        return;
    }
    spare_time->loop->hurried = true;
}

void spare_time_init(struct spare_time *spare_time, struct loop *loop, struct spare_work work)
{
    *spare_time = (struct spare_time){.loop = loop, .work = work};
    job_init(&spare_time->end_of_turn, end_turn);
}

void spare_time_ask(struct spare_time *spare_time)
{
    list_append(&spare_time->loop->recurring[END_OF_TURN], &spare_time->end_of_turn.node);
}
