/*
 * What a session serves while requests are pending. The server has no threads, so nothing that is
 * sent away comes home until the test says so.
 */
#include <criterion/criterion.h>
#include <limits.h>
#include <stdio.h>

#include "server/app/server.h"
#include "server/base/fault.h"
#include "server/session/pending.h"

static struct config config;
static struct server server;
static struct session session;
static struct job driver;
static struct span input;

static void ignore([[maybe_unused]] struct job *job)
{
}

static void start(char *ownership)
{
    char *arguments[] = {"ringcached", "-t2", ownership, nullptr};
    cr_assert_eq(config_parse(&config, 3, arguments), CONFIG_RUN);
    server.config = &config;
    cr_assert(server_create(&server));
    job_init(&driver, ignore);
    session_init(&session, server.workers, &driver, -1, PROTOCOL_AUTO);
}

static void stop(void)
{
    session_destroy(&session);
    job_cancel(&driver);
    server_finish_requests(&server);
    server_destroy(&server);
    config_free(&config);
}

TestSuite(pending, .fini = stop);

static enum session_state go_on(void)
{
    worker_enter(session.worker);
    enum session_state state = session_serve(&session, &input, UINT_MAX);
    cache_leave(session.worker->context.thread);
    return state;
}

static enum session_state serve(const char *requests)
{
    input = span_of(requests);
    return go_on();
}

static const char *read_replies(void)
{
    static char text[4096];
    size_t len = session.output.len;
    cr_assert_lt(len, sizeof text);
    output_read(&session.output, text, len);
    text[len] = '\0';
    return text;
}

Test(pending, many_late_replies_cost_one_wait_and_come_in_order)
{
    start("--ownership=lend");
    serve("ms a 1 q\r\n1\r\n");
    cr_assert(fault_configure("late_reply"));
    cr_assert_eq(serve("mg a v\r\nmn\r\nms a 1\r\n2\r\nmg b v\r\nversion\r\nmg a v\r\n"),
                 SESSION_WAITING);
    cr_assert_eq(input.len, 0);
    cr_assert_eq(session.worker->requests_away, 4);
    cr_assert_str_empty(read_replies());

    server_finish_requests(&server);
    cr_assert_eq(go_on(), SESSION_NEEDS_INPUT);
    cr_assert_str_eq(read_replies(), "VA 1\r\n1\r\nMN\r\nHD\r\nEN\r\nVERSION " PROTOCOL_VERSION
                                     "\r\nVA 1\r\n2\r\n");
}

Test(pending, nothing_passes_a_write_that_has_yet_to_take_effect)
{
    start("--ownership=strict");
    const struct cache_thread *thread = session.worker->context.thread;
    char key[] = "aa";
    while (cache_owner(thread, cache_hash(thread, key, 2)) == session.worker->index) {
        key[key[0] < 'z' ? 0 : 1]++;
    }
    char requests[64];
    snprintf(requests, sizeof requests, "ms %s 1\r\n1\r\nmg other v\r\n", key);
    cr_assert_eq(serve(requests), SESSION_WAITING);
    cr_assert_eq(input.len, strlen("mg other v\r\n"));

    server_finish_requests(&server);
    cr_assert_eq(go_on(), SESSION_NEEDS_INPUT);
    cr_assert_str_eq(read_replies(), "HD\r\nEN\r\n");
}

Test(pending, together_they_hold_no_more_than_the_output_may)
{
    static char requests[10 * 1000];
    for (char *out = requests; out + sizeof "mg a\r\nmn\r\n" <= requests + sizeof requests;) {
        out = stpcpy(out, "mg a\r\nmn\r\n");
    }
    start("--ownership=lend");
    cr_assert(fault_configure("late_reply"));
    cr_assert_eq(serve(requests), SESSION_WAITING);
    cr_assert_gt(input.len, 0);
    cr_assert_gt(pendings_size(&session), session.output.limit / 2);
    cr_assert_lt(pendings_size(&session), session.output.limit + CACHE_BLOB_MIN);
}

Test(pending, quit_waits_for_the_replies_before_it)
{
    start("--ownership=lend");
    cr_assert(fault_configure("late_reply"));
    cr_assert_eq(serve("mg a\r\nquit\r\nmn\r\n"), SESSION_WAITING);
    server_finish_requests(&server);
    cr_assert_eq(go_on(), SESSION_ENDED);
    cr_assert_str_eq(read_replies(), "EN\r\n");
}
