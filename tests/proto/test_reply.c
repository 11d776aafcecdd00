/* Replies stay within the room that their callers reserve. */
#include <stdio.h>

#include "proto/reply.h"
#include "tests/proto/parsing.h"

static const struct result widest = {
    .flags = UINT8_MAX,
    .class_id = UINT8_MAX,
    .value = "",
    .value_len = UINT32_MAX,
    .client_flags = UINT32_MAX,
    .cas = UINT64_MAX,
    .number = UINT64_MAX,
    .ttl = INT64_MAX,
    .ttl_before = INT64_MAX,
    .idle_seconds = UINT32_MAX,
};

static void check_room(const struct request *request, const struct result *result)
{
    char out[2 * REPLY_HEAD_MAX];
    cr_assert_leq(reply_head(out, request, result) - out, REPLY_HEAD_MAX);
    cr_assert_leq(reply_tail(out, request, result) - out, REPLY_TAIL_MAX);
}

Test(reply, the_longest_of_each_command_fits_with_every_outcome)
{
    /* Zeros make a valid key, as they stand and as base64. */
    static const struct {
        const char *name;
        int key_len;
        const char *rest;
    } commands[] = {
        {"gets", PROTO_KEY_MAX, ""},
        {"mg", PROTO_KEY_MAX, " v c f h k l s t O1234567890123456789012345678901"},
        {"mg", PROTO_KEY_MAX - 2, " b v c f h k l s t O1234567890123456789012345678901"},
        {"me", PROTO_KEY_MAX, ""},
    };
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        char line[PARSER_LINE_MAX];
        snprintf(line, sizeof line, "%s %0*d%s\r\n", commands[i].name, commands[i].key_len, 0,
                 commands[i].rest);
        struct request request;
        parse_one(line, &request);
        cr_assert(request_has_key(&request), "%s", line);
        for (int outcome = widest.outcome; outcome < OUTCOME_COUNT; outcome++) {
            struct result result = widest;
            result.outcome = outcome;
            check_room(&request, &result);
        }
    }
}

Test(reply, every_error_is_one_line_that_clients_can_classify)
{
    struct request request;
    parse_one("touch a 0\r\n", &request);
    for (int outcome = OUTCOME_FIRST_ERROR; outcome < OUTCOME_COUNT; outcome++) {
        char out[REPLY_HEAD_MAX + 1];
        char *end = reply_head(out, &request, &(struct result){.outcome = outcome});
        *end = '\0';
        const char *word = strstr(out, "ERROR");
        cr_assert(word == out || word == out + strlen("CLIENT_"), "%d: %s", outcome, out);
        cr_assert_eq(strstr(out, "\r\n"), end - 2);
    }
}

Test(reply, a_statistic_fits_in_both_framings)
{
    for (int dialect = DIALECT_TEXT; dialect <= DIALECT_BINARY; dialect++) {
        struct request request = {.command = COMMAND_STATS, .dialect = dialect};
        char out[2 * REPLY_STAT_OVERHEAD];
        char *end = reply_stat(out, &request, span_of("pid"), span_of("42"));
        cr_assert_leq(end - out, REPLY_STAT_OVERHEAD + 5);
    }
}
