#include "bench/load/content.h"
#include "bench/load/conversation.h"

#include <criterion/criterion.h>

static struct options options;
static struct tally tally;
static struct conversation conversation;

static void begin(void)
{
    options = (struct options){.protocol = &text_protocol, .no_verify = true};
    conversation = conversation_make(&options, &tally, 4);
}

static void end(void)
{
    conversation_free(&conversation);
}

TestSuite(conversation, .init = begin, .fini = end);

/* One request for the keys first..last, whose values are empty. */
static void get(uint32_t first, uint32_t last)
{
    for (uint32_t key = first; key <= last; key++) {
        struct command command = {
            .key = key, .key_size = KEY_SIZE_MIN, .first = key == first, .last = key == last};
        conversation_ask(&conversation, &command);
    }
}

static void hear(const char *reply)
{
    cr_assert_eq(conversation_hear(&conversation, reply, strlen(reply), 0), strlen(reply));
}

static void expect_sent(const char *text)
{
    cr_assert_eq(buffer_length(&conversation.output), strlen(text));
    cr_assert_arr_eq(buffer_data(&conversation.output), text, strlen(text));
    buffer_consume(&conversation.output, strlen(text));
}

Test(conversation, keys_that_a_multiget_skips_are_misses)
{
    get(1, 4);
    expect_sent("get k:00000001 k:00000002 k:00000003 k:00000004\r\n");
    hear("VALUE k:00000003 0 0\r\n\r\nEND\r\n");
    cr_expect_eq(tally.counts[COUNT_HITS], 1);
    cr_expect_eq(tally.counts[COUNT_MISSES], 3);
    cr_expect_eq(tally.counts[COUNT_REQUESTS], 1);
    cr_expect_eq(conversation.requests, 0);
}

Test(conversation, pipelining_adds_no_miss_to_look_aside)
{
    options.look_aside = true;
    get(1, 1);
    get(1, 1);
    expect_sent("get k:00000001\r\nget k:00000001\r\n");
    hear("END\r\nEND\r\n");
    expect_sent("set k:00000001 0 0 0\r\n\r\nget k:00000001\r\n");
    hear("STORED\r\nVALUE k:00000001 0 0\r\n\r\nEND\r\n");
    cr_expect_eq(tally.counts[COUNT_MISSES], 1);
    cr_expect_eq(tally.counts[COUNT_HITS], 1);
}

Test(content, a_value_proves_its_key_its_length_and_every_byte)
{
    enum {
        LENGTH = 45,
    };
    struct command set = {.operation = OP_SET, .key = 7, .value_size = LENGTH};
    struct command append = {.operation = OP_APPEND, .key = 7};
    struct command neighbour = {.key = 8, .value_size = LENGTH};
    char value[LENGTH + APPENDED_SIZE];
    content_write_value(&set, value);
    content_write_value(&append, value + LENGTH);

    cr_expect_not(content_is_value(&neighbour, value, LENGTH));
    for (size_t length = 0; length <= sizeof value; length++) {
        cr_expect_eq(content_is_value(&set, value, length),
                     length == LENGTH || length == sizeof value, "%zu bytes", length);
    }
    for (size_t i = 0; i < sizeof value; i++) {
        value[i] ^= 1;
        cr_expect_not(content_is_value(&set, value, sizeof value), "byte %zu", i);
        value[i] ^= 1;
    }
}
