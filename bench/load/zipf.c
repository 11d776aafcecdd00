/* Rejection-inversion sampling, after Hörmann and Derflinger: draw from the continuous curve
 * x ^ -exponent by inverting its integral, round, and reject the small excess. */
#include "bench/load/zipf.h"

#include "bench/load/random.h"

#include <math.h>

#define SCATTER_PRIME UINT64_C(2654435761)

/* At exponent 1 the integral is the logarithm, and the general form divides by zero. */
static bool is_harmonic(double exponent)
{
    return fabs(1 - exponent) < 1e-6;
}

static double area(double exponent, double x)
{
    return is_harmonic(exponent) ? log(x) : (pow(x, 1 - exponent) - 1) / (1 - exponent);
}

static double area_inverse(double exponent, double y)
{
    return is_harmonic(exponent) ? exp(y) : pow(1 + y * (1 - exponent), 1 / (1 - exponent));
}

struct zipf zipf_make(uint32_t count, double exponent)
{
    return (struct zipf){
        .count = count,
        .exponent = exponent,
        .area_low = area(exponent, 1.5) - 1,
        .area_high = area(exponent, count + 0.5),
        .always_accepted = 2 - area_inverse(exponent, area(exponent, 2.5) - pow(2, -exponent)),
    };
}

uint32_t zipf_rank(const struct zipf *zipf, uint64_t *random)
{
    if (zipf->exponent == 0) {
        return random_below(random_next(random), zipf->count);
    }
    for (;;) {
        double fraction = random_fraction(random_next(random));
        double y = zipf->area_low + fraction * (zipf->area_high - zipf->area_low);
        double x = area_inverse(zipf->exponent, y);
        uint32_t k = x < 1 ? 1 : x < zipf->count ? (uint32_t)(x + 0.5) : zipf->count;
        if (k - x <= zipf->always_accepted ||
            y >= area(zipf->exponent, k + 0.5) - pow(k, -zipf->exponent)) {
            return k - 1;
        }
    }
}

uint32_t zipf_scatter(const struct zipf *zipf, uint32_t rank)
{
    return (rank + UINT64_C(1)) * SCATTER_PRIME % zipf->count;
}
