/* What the parser promises its caller, beyond what a client can see. */
#include <stdio.h>

#include "tests/proto/parsing.h"

Test(parser, an_unfinished_request_uses_no_input)
{
    const char *text = "set a 0 0 5\r\nhello\r\n";
    for (size_t len = 1; len < strlen(text); len++) {
        struct parser parser = {};
        struct request request;
        cr_assert_eq(parser_next(&parser, (struct span){text, len}, PARSER_HOLD_MAX, &request), 0);
    }
}

Test(parser, a_large_value_is_left_to_the_caller)
{
    struct request request;
    parse_one("set a 0 0 16384\r\n", &request);
    cr_assert(request.modifiers & REQUEST_VALUE_PENDING);
    cr_assert_eq(request.value_len, PARSER_STREAMED_VALUE_MIN);
    cr_assert_null(request.value);
}

Test(parser, so_is_that_of_a_refused_command)
{
    struct request request;
    parse_one("ms a 100000 Y\r\n", &request);
    cr_assert_eq(request.outcome, OUTCOME_META_UNKNOWN_FLAG);
    cr_assert(request.modifiers & REQUEST_VALUE_PENDING);
}

Test(parser, an_endless_get_line_is_never_held_past_the_limit)
{
    static char text[PARSER_LINE_MAX + 1] = "get ";
    for (const char *filler = "k "; *filler; filler++) {
        memset(text + 4, *filler, sizeof text - 4);
        struct parser parser = {};
        struct request request;
        struct span input = {text, sizeof text};
        cr_assert_eq(parser_next(&parser, input, PARSER_LINE_MAX, &request), sizeof text);
        cr_assert_eq(request.outcome, OUTCOME_SILENCE);
    }
}

Test(parser, a_copy_of_the_parser_rewinds_it)
{
    struct span input = span_of("gat 7 a b\r\n");
    struct parser parser = {};
    struct request request;
    size_t used = parser_next(&parser, input, PARSER_HOLD_MAX, &request);
    struct span rest = {input.bytes + used, input.len - used};
    for (int pass = 0; pass < 2; pass++) {
        struct parser copy = parser;
        cr_assert_eq(parser_next(&copy, rest, PARSER_HOLD_MAX, &request), rest.len);
        cr_assert(request.key[0] == 'b' && request.exptime == 7);
        cr_assert(request.modifiers & REQUEST_LAST_KEY);
    }
}

Test(parser, a_copied_request_outlives_the_input_and_the_original)
{
    char text[] = "ms a2V5 5 b k\r\nhello\r\n";
    char room[sizeof text];
    struct request original;
    struct request copy;
    parse_one(text, &original);
    cr_assert_leq(request_copy_size(&original), sizeof room);
    request_copy(&copy, room, &original);
    memset(text, 0, sizeof text);
    memset(&original, 0, sizeof original);

    char seen[sizeof text];
    snprintf(seen, sizeof seen, "%.*s|%.*s|%.*s", copy.key_len, copy.key, (int)copy.words.len,
             copy.words.bytes, (int)copy.value_len, copy.value);
    cr_assert_str_eq(seen, "key|b k|hello");
}

Test(parser, delete_takes_a_key_a_delay_and_noreply_at_most)
{
    struct request request;
    parse_one("delete a 0 noreply \r\n", &request);
    cr_assert_eq(request.command, COMMAND_DELETE);
    parse_one("delete a b c d\r\n", &request);
    cr_assert_eq(request.command, COMMAND_REPLY);
    cr_assert_eq(request.outcome, OUTCOME_BAD_FORMAT);
}

Test(parser, a_stored_exptime_may_be_a_negative_number_printed_unsigned)
{
    struct request request;
    parse_one("set a 0 4294967295 1\r\nx\r\n", &request);
    cr_assert(request.command == COMMAND_STORE && request.exptime == -1);
    parse_one("add a 0 2147483647 1\r\nx\r\n", &request);
    cr_assert(request.command == COMMAND_STORE && request.exptime == INT32_MAX);
    parse_one("set a 0 4294967296 1\r\nx\r\n", &request);
    cr_assert_eq(request.outcome, OUTCOME_BAD_FORMAT);
}

Test(parser, a_meta_flag_that_takes_a_number_needs_one)
{
    for (const char *letter = "CDEFJNRT"; *letter; letter++) {
        char line[sizeof "mg a T\r\n"];
        snprintf(line, sizeof line, "mg a %c\r\n", *letter);
        struct request request;
        parse_one(line, &request);
        cr_assert(request.command == COMMAND_REPLY && request.outcome >= OUTCOME_FIRST_ERROR, "%s",
                  line);
    }
}
