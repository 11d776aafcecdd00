#include "bench/load/distribution.h"
#include "bench/load/random.h"
#include "bench/load/zipf.h"

#include <criterion/criterion.h>
#include <math.h>

enum {
    DRAWS = 200000,
};

static struct distribution parsed(const char *text, enum unit unit)
{
    struct distribution distribution;
    cr_assert(distribution_parse(&distribution, text, unit, 0, UINT32_MAX), "%s", text);
    return distribution;
}

/* The share of draws in [low, high]. */
static double share_within(const char *text, uint32_t low, uint32_t high)
{
    struct distribution distribution = parsed(text, UNIT_BYTES);
    uint64_t random = 1;
    unsigned within = 0;
    for (int i = 0; i < DRAWS; i++) {
        uint32_t value = distribution_sample(&distribution, random_next(&random));
        within += low <= value && value <= high;
    }
    return (double)within / DRAWS;
}

Test(distribution, suffixes_depend_on_the_unit)
{
    static const struct {
        const char *text;
        enum unit unit;
        uint32_t value;
    } cases[] = {
        {"100", UNIT_BYTES, 100},     {"4k", UNIT_BYTES, 4096}, {" 4 KiB ", UNIT_BYTES, 4096},
        {"1M", UNIT_BYTES, 1048576},  {"1m", UNIT_SECONDS, 60}, {"1m", UNIT_COUNT, 1000000},
        {"1.5h", UNIT_SECONDS, 5400},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct distribution distribution = parsed(cases[i].text, cases[i].unit);
        cr_expect_eq(distribution_sample(&distribution, i), cases[i].value, "%s", cases[i].text);
    }
}

Test(distribution, nonsense_and_values_out_of_range_are_refused)
{
    static const char *const texts[] = {
        "",
        "x",
        "-20",
        "30-20",
        "20-",
        "20,",
        "20:",
        "20:0",
        "9",
        "251",
        "20x",
        "nan",
        "1e999",
        "lognormal:20",
        "lognormal:20:0",
        "lognormal:300:1",
        "lognormal:20:1:300",
    };
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        struct distribution distribution;
        cr_expect_not(distribution_parse(&distribution, texts[i], UNIT_BYTES, 10, 250), "%s",
                      texts[i]);
    }
}

Test(distribution, a_range_is_uniform_and_includes_both_ends)
{
    cr_expect_eq(share_within("10-13", 10, 13), 1);
    cr_expect_float_eq(share_within("10-13", 10, 10), 0.25, 0.005);
    cr_expect_float_eq(share_within("10-13", 13, 13), 0.25, 0.005);
}

Test(distribution, choices_follow_their_weights)
{
    cr_expect_float_eq(share_within("1:6, 2:0, 10-19:3, 50", 1, 1), 0.6, 0.005);
    cr_expect_eq(share_within("1:6, 2:0, 10-19:3, 50", 2, 9), 0);
    cr_expect_float_eq(share_within("1:6, 2:0, 10-19:3, 50", 10, 14), 0.15, 0.005);
}

Test(distribution, lognormal_has_the_right_median_spread_and_limit)
{
    double median = 1000 * exp(-0.5);
    cr_expect_float_eq(share_within("lognormal:1000:1", 0, median), 0.5, 0.005);
    cr_expect_float_eq(share_within("lognormal:1000:1", median / M_E, median * M_E), 0.6827, 0.005);
    cr_expect_eq(share_within("lognormal:1000:1:2000", 0, 2000), 1);
}

Test(zipf, every_rank_is_drawn_as_often_as_the_law_says)
{
    enum {
        RANKS = 50,
    };
    static const double exponents[] = {0, 0.274, 0.99, 1, 2.0994};
    for (size_t i = 0; i < sizeof exponents / sizeof *exponents; i++) {
        struct zipf zipf = zipf_make(RANKS, exponents[i]);
        unsigned counts[RANKS] = {};
        uint64_t random = 1;
        for (int draw = 0; draw < DRAWS; draw++) {
            counts[zipf_rank(&zipf, &random)]++;
        }
        double total = 0;
        for (int rank = 0; rank < RANKS; rank++) {
            total += pow(rank + 1, -exponents[i]);
        }
        for (int rank = 0; rank < RANKS; rank++) {
            double expected = DRAWS * pow(rank + 1, -exponents[i]) / total;
            cr_expect_float_eq(counts[rank], expected, 4.5 * sqrt(expected), "exponent %g, rank %d",
                               exponents[i], rank);
        }
    }
}

Test(zipf, scattering_reaches_every_key)
{
    enum {
        KEYS = 1000,
    };
    struct zipf zipf = zipf_make(KEYS, 1);
    bool seen[KEYS] = {};
    for (uint32_t rank = 0; rank < KEYS; rank++) {
        uint32_t key = zipf_scatter(&zipf, rank);
        cr_assert(key < KEYS && !seen[key]);
        seen[key] = true;
    }
}
