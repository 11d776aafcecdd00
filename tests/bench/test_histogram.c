#include "bench/load/histogram.h"

#include <criterion/criterion.h>
#include <string.h>

static struct histogram histogram, other;

Test(histogram, small_values_are_exact)
{
    cr_expect_eq(histogram_percentile(&histogram, 50), 0);
    for (uint64_t value = 1; value <= 200; value++) {
        histogram_record(&histogram, value);
    }
    cr_expect_eq(histogram_percentile(&histogram, 0), 1);
    cr_expect_eq(histogram_percentile(&histogram, 50), 100);
    cr_expect_eq(histogram_percentile(&histogram, 99), 198);
    cr_expect_eq(histogram_percentile(&histogram, 100), 200);
}

Test(histogram, a_percentile_is_never_too_low_and_under_one_percent_too_high)
{
    for (uint64_t value = 1; value < UINT64_MAX / 2; value += value / 3 + 1) {
        memset(&histogram, 0, sizeof histogram);
        histogram_record(&histogram, value);
        histogram_record(&histogram, UINT64_MAX);
        uint64_t median = histogram_percentile(&histogram, 50);
        cr_assert(value <= median && median <= value + value / 100);
        cr_assert_eq(histogram_percentile(&histogram, 100), UINT64_MAX);
    }
}

Test(histogram, merging_keeps_a_rare_outlier)
{
    for (int i = 0; i < 999; i++) {
        histogram_record(&histogram, 10);
    }
    histogram_record(&other, 5000000);
    histogram_merge(&histogram, &other);
    cr_expect_eq(histogram.count, 1000);
    cr_expect_eq(histogram.sum, 5009990);
    cr_expect_eq(histogram_percentile(&histogram, 99.8), 10);
    cr_expect_eq(histogram_percentile(&histogram, 99.95), 5000000);
}
