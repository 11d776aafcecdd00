/* The hand-written fast paths for words and numbers, against the obvious way to do the same. */
#include <inttypes.h>
#include <stdio.h>

#include "proto/put.h"
#include "proto/words.h"
#include "tests/proto/parsing.h"

static void check_round_trip(uint64_t number)
{
    char expected[DECIMAL_MAX + 1];
    char written[DECIMAL_MAX + 1];
    snprintf(expected, sizeof expected, "%" PRIu64, number);
    *put_decimal(written, number) = '\0';
    cr_assert_str_eq(written, expected);

    uint64_t read;
    cr_assert(word_to_u64(span_of(written), &read) && read == number, "%s", written);
}

Test(numbers, every_length_is_written_and_read_back)
{
    uint64_t power = 1;
    for (int digits = 1; digits <= DECIMAL_MAX; digits++, power *= 10) {
        check_round_trip(power - 1);
        check_round_trip(power);
        check_round_trip(power + power / 7);
    }
    check_round_trip(UINT64_MAX);
}

Test(numbers, ranges_are_exact)
{
    uint64_t wide;
    uint32_t narrow;
    int64_t sign;
    cr_assert_not(word_to_u64(span_of("18446744073709551616"), &wide));
    cr_assert_not(word_to_u64(span_of("30000000000000000000"), &wide));
    cr_assert_not(word_to_u64(span_of("-1"), &wide));
    cr_assert(word_to_u32(span_of("4294967295"), &narrow) && narrow == UINT32_MAX);
    cr_assert_not(word_to_u32(span_of("4294967296"), &narrow));
    cr_assert(word_to_i32(span_of("-2147483648"), &sign) && sign == INT32_MIN);
    cr_assert_not(word_to_i32(span_of("-2147483649"), &sign));
    cr_assert_not(word_to_i32(span_of("2147483648"), &sign));
}

Test(words, a_separator_is_found_at_every_place_among_any_bytes)
{
    char text[21];
    char *end = text + sizeof text;
    for (int filler = 0; filler <= UINT8_MAX; filler++) {
        if (filler == ' ' || filler == '\n') {
            continue;
        }
        memset(text, filler, sizeof text);
        cr_assert_eq(find_separator(text, end), end);
        for (char *place = end - 1; place >= text; place--) {
            *place = (place - text + filler) % 2 ? ' ' : '\n';
            cr_assert_eq(find_separator(text, end), place, "among 0x%02x", filler);
        }
    }
}
