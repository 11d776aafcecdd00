/* The order in which a loop runs jobs, and its alarms. No backend is needed for either. */
#include <criterion/criterion.h>

#include "server/loop/loop.h"

static struct loop loop;
static char order[16];
static size_t runs;

struct lettered {
    struct job job;
    char letter;
    unsigned retries;
};

static void note(struct job *job)
{
    struct lettered *self = container_of(job, struct lettered, job);
    order[runs++] = self->letter;
    if (self->retries > 0) {
        self->retries--;
        loop_retry(&loop, job);
    }
}

static void hear([[maybe_unused]] struct alarm *alarm)
{
    order[runs++] = '!';
}

static void set_up(void)
{
    cr_assert(loop_init(&loop));
}

static void tear_down(void)
{
    loop_destroy(&loop);
}

TestSuite(loop, .init = set_up, .fini = tear_down);

Test(loop, posted_jobs_keep_their_order_behind_those_that_are_retried)
{
    struct lettered jobs[] = {
        {{.run = note}, 'a', 1}, {{.run = note}, 'b', 1}, {{.run = note}, 'c', 0}};
    loop_post(&loop, &jobs[0].job);
    loop_post(&loop, &jobs[1].job);
    loop_run_jobs(&loop);
    loop_post(&loop, &jobs[2].job);
    loop_run_jobs(&loop);
    cr_assert_str_eq(order, "ababc");
}

Test(loop, an_alarm_is_heard_once_for_all_that_raised_it_meanwhile)
{
    struct alarm alarm;
    alarm_init(&alarm, &loop, hear);
    for (unsigned turn = 0; turn < 2; turn++) {
        alarm_raise(&alarm);
        alarm_raise(&alarm);
        loop_run_jobs(&loop);
    }
    cr_assert_str_eq(order, "!!");
}

Test(loop, cancelling_an_alarm_loses_no_other_job)
{
    struct lettered jobs[] = {{{.run = note}, 'a', 0}, {{.run = note}, 'b', 0}};
    struct alarm alarm;
    alarm_init(&alarm, &loop, hear);
    loop_post(&loop, &jobs[0].job);
    alarm_raise(&alarm);
    loop_post(&loop, &jobs[1].job);
    alarm_cancel(&alarm);
    loop_run_jobs(&loop);
    cr_assert_str_eq(order, "ab");
}
