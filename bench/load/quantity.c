#include "bench/load/quantity.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* A suffix stands before any that it begins with. */
static const struct {
    enum unit unit;
    const char *suffix;
    double factor;
} suffixes[] = {
    {UNIT_COUNT, "k", 1e3},      {UNIT_COUNT, "m", 1e6},      {UNIT_COUNT, "g", 1e9},
    {UNIT_BYTES, "kib", 0x1p10}, {UNIT_BYTES, "mib", 0x1p20}, {UNIT_BYTES, "gib", 0x1p30},
    {UNIT_BYTES, "k", 0x1p10},   {UNIT_BYTES, "m", 0x1p20},   {UNIT_BYTES, "g", 0x1p30},
    {UNIT_BYTES, "b", 1},        {UNIT_SECONDS, "ms", 1e-3},  {UNIT_SECONDS, "s", 1},
    {UNIT_SECONDS, "m", 60},     {UNIT_SECONDS, "h", 3600},   {UNIT_SECONDS, "d", 86400},
};

bool quantity_read(const char **text, enum unit unit, double *value)
{
    const char *start = *text + strspn(*text, " ");
    if (!isdigit((unsigned char)*start) && *start != '.') {
        return false;
    }
    char *end;
    *value = strtod(start, &end);
    if (end == start) {
        return false;
    }
    end += strspn(end, " ");
    for (size_t i = 0; i < sizeof suffixes / sizeof *suffixes; i++) {
        size_t length = strlen(suffixes[i].suffix);
        if (suffixes[i].unit == unit && strncasecmp(end, suffixes[i].suffix, length) == 0) {
            *value *= suffixes[i].factor;
            end += length;
            break;
        }
    }
    *text = end + strspn(end, " ");
    return isfinite(*value);
}

bool quantity_parse(const char *text, enum unit unit, double *value)
{
    return quantity_read(&text, unit, value) && *text == '\0';
}
