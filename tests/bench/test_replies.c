#include "bench/load/protocol.h"

#include <criterion/criterion.h>

#define BYTES(literal) literal, sizeof(literal) - 1
#define BINARY(opcode, extras, status, body) \
    "\x81" opcode "\0\0" extras "\0\0" status "\0\0\0" body "\0\0\0\0\0\0\0\0\0\0\0\0"

struct example {
    const struct protocol *protocol;
    const char *bytes;
    size_t length;
    enum answer_kind kind;
    const char *value;
};

static const struct example good[] = {
    {&text_protocol, BYTES("VALUE k 0 5\r\nEND\r\n\r\n"), ANSWER_VALUE, "END\r\n"},
    {&text_protocol, BYTES("VALUE k 7 0 18446744073709551615\r\n\r\n"), ANSWER_VALUE, ""},
    {&text_protocol, BYTES("END\r\n"), ANSWER_END, nullptr},
    {&text_protocol, BYTES("STORED\r\n"), ANSWER_DONE, nullptr},
    {&text_protocol, BYTES("18446744073709551615\r\n"), ANSWER_DONE, nullptr},
    {&text_protocol, BYTES("NOT_FOUND\r\n"), ANSWER_MISS, nullptr},
    {&text_protocol, BYTES("SERVER_ERROR full\r\n"), ANSWER_FAILED, "SERVER_ERROR full"},
    {&text_protocol, BYTES("ERROR\r\n"), ANSWER_REJECTED, "ERROR"},
    {&meta_protocol, BYTES("VA 2 f0 c9\r\nhi\r\n"), ANSWER_VALUE, "hi"},
    {&meta_protocol, BYTES("HD\r\n"), ANSWER_DONE, nullptr},
    {&meta_protocol, BYTES("EN\r\n"), ANSWER_MISS, nullptr},
    {&meta_protocol, BYTES("CLIENT_ERROR no\r\n"), ANSWER_REJECTED, "CLIENT_ERROR no"},
    {&binary_protocol, BYTES(BINARY("\0", "\4", "\0", "\6") "\0\0\0\0hi"), ANSWER_VALUE, "hi"},
    {&binary_protocol, BYTES(BINARY("\1", "\0", "\0", "\0")), ANSWER_DONE, nullptr},
    {&binary_protocol, BYTES(BINARY("\0", "\0", "\1", "\2") "no"), ANSWER_MISS, nullptr},
    {&binary_protocol, BYTES(BINARY("\1", "\0", "\x82", "\4") "full"), ANSWER_FAILED, "full"},
};

static const struct example malformed[] = {
    {&text_protocol, BYTES("VALUE k 0 1\r\nxy\r\n"), 0, nullptr},
    {&text_protocol, BYTES("VALUE k 0\r\n"), 0, nullptr},
    {&text_protocol, BYTES("VALUE\r\n"), 0, nullptr},
    {&text_protocol, BYTES("VALUE k 0 -1\r\n"), 0, nullptr},
    {&text_protocol, BYTES("VALUE k 0 18446744073709551617\r\nx\r\n"), 0, nullptr},
    {&text_protocol, BYTES("ENDLESS\r\n"), 0, nullptr},
    {&text_protocol, BYTES("END\n"), 0, nullptr},
    {&text_protocol, BYTES("\r\n"), 0, nullptr},
    {&meta_protocol, BYTES("VA\r\n"), 0, nullptr},
    {&meta_protocol, BYTES("STORED\r\n"), 0, nullptr},
    {&binary_protocol, BYTES("ERROR\r\n"), 0, nullptr},
    {&binary_protocol, BYTES(BINARY("\0", "\4", "\0", "\2") "hi"), 0, nullptr},
};

Test(replies, are_incomplete_until_their_last_byte_and_then_understood)
{
    for (size_t i = 0; i < sizeof good / sizeof *good; i++) {
        const struct example *example = &good[i];
        struct answer answer;
        for (size_t length = 0; length < example->length; length++) {
            cr_assert_eq(example->protocol->parse(example->bytes, length, &answer),
                         PARSE_INCOMPLETE, "example %zu, %zu bytes", i, length);
        }
        cr_assert_eq(example->protocol->parse(example->bytes, example->length, &answer),
                     (ssize_t)example->length, "example %zu", i);
        cr_expect_eq(answer.kind, example->kind, "example %zu", i);
        if (example->value) {
            cr_assert_eq(answer.value_length, strlen(example->value), "example %zu", i);
            cr_expect_arr_eq(answer.value, example->value, answer.value_length, "example %zu", i);
        }
    }
}

Test(replies, that_break_the_protocol_are_refused)
{
    for (size_t i = 0; i < sizeof malformed / sizeof *malformed; i++) {
        struct answer answer;
        cr_expect_eq(malformed[i].protocol->parse(malformed[i].bytes, malformed[i].length, &answer),
                     PARSE_MALFORMED, "example %zu", i);
    }
}
