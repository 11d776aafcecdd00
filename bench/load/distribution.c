#include "bench/load/distribution.h"

#include "bench/load/random.h"

#include <math.h>
#include <string.h>
#include <strings.h>

/* Keeps the tail of a log-normal size within memcached's default item limit. */
#define DEFAULT_LOGNORMAL_MAX 1e6

static bool skip(const char **text, const char *word)
{
    bool found = strncasecmp(*text, word, strlen(word)) == 0;
    *text += found ? strlen(word) : 0;
    return found;
}

bool distribution_add(struct distribution *distribution, uint32_t low, uint32_t high, double weight)
{
    unsigned count = distribution->count;
    if (count == DISTRIBUTION_MAX_CHOICES) {
        return false;
    }
    if (weight > 0) {
        weight += count > 0 ? distribution->choices[count - 1].weight_so_far : 0;
        distribution->choices[distribution->count++] = (struct choice){low, high, weight};
    }
    return true;
}

static bool parse_lognormal(struct distribution *distribution, const char *text, enum unit unit,
                            uint32_t lowest, uint32_t highest)
{
    double mean, sigma, most = fmin(highest, DEFAULT_LOGNORMAL_MAX);
    if (!quantity_read(&text, unit, &mean) || !skip(&text, ":") ||
        !quantity_read(&text, UNIT_NONE, &sigma) ||
        (skip(&text, ":") && !quantity_read(&text, unit, &most))) {
        return false;
    }
    if (*text || sigma == 0 || mean == 0 || mean < lowest || mean > most || most > highest) {
        return false;
    }
    distribution->sigma = sigma;
    distribution->mu = log(mean) - sigma * sigma / 2;
    return distribution_add(distribution, lowest, (uint32_t)most, 1);
}

bool distribution_parse(struct distribution *distribution, const char *text, enum unit unit,
                        uint32_t lowest, uint32_t highest)
{
    *distribution = (struct distribution){};
    text += strspn(text, " ");
    if (skip(&text, "lognormal:")) {
        return parse_lognormal(distribution, text, unit, lowest, highest);
    }
    do {
        double low, weight = 1;
        if (!quantity_read(&text, unit, &low)) {
            return false;
        }
        double high = low;
        if ((skip(&text, "-") && !quantity_read(&text, unit, &high)) ||
            (skip(&text, ":") && !quantity_read(&text, UNIT_NONE, &weight)) || low < lowest ||
            high < low || high > highest ||
            !distribution_add(distribution, lround(low), lround(high), weight)) {
            return false;
        }
    } while (skip(&text, ","));
    return *text == '\0' && distribution->count > 0;
}

uint32_t distribution_sample(const struct distribution *distribution, uint64_t bits)
{
    const struct choice *choice = distribution->choices;
    if (distribution->sigma > 0) {
        /* The Box-Muller transform. */
        double normal = sqrt(-2 * log(random_fraction(bits))) *
                        cos(2 * M_PI * random_fraction(random_mix(bits)));
        double value = round(exp(distribution->mu + distribution->sigma * normal));
        return (uint32_t)fmin(fmax(value, choice->low), choice->high);
    }
    if (distribution->count > 1) {
        const struct choice *last = choice + distribution->count - 1;
        double point = random_fraction(bits) * last->weight_so_far;
        while (choice < last && point >= choice->weight_so_far) {
            choice++;
        }
    }
    if (choice->low == choice->high) {
        return choice->low;
    }
    return choice->low + random_below(random_mix(bits), (uint64_t)choice->high - choice->low + 1);
}

bool distribution_includes(const struct distribution *distribution, uint32_t value)
{
    for (unsigned i = 0; i < distribution->count; i++) {
        if (distribution->choices[i].low <= value && value <= distribution->choices[i].high) {
            return true;
        }
    }
    return false;
}

uint32_t distribution_highest(const struct distribution *distribution)
{
    uint32_t highest = 0;
    for (unsigned i = 0; i < distribution->count; i++) {
        if (distribution->choices[i].high > highest) {
            highest = distribution->choices[i].high;
        }
    }
    return highest;
}
