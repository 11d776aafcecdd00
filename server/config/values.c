/* Turns the text of an option's value into a member of the config. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "server/config/parse.h"
#include "server/config/size.h"

static bool read_number(const char *text, int base, uint64_t min, uint64_t max, unsigned *result)
{
    char *rest;
    uint64_t number = strtoull(text, &rest, base); /* an overflow gives more than any `max` */
    if (!isdigit((unsigned char)*text) || *rest || number < min || number > max) {
        return false;
    }
    *result = (unsigned)number;
    return true;
}

bool value_read_port(const char *text, int *port)
{
    unsigned number;
    if (strcmp(text, "-1") == 0) {
        *port = PORT_ANY;
    } else if (read_number(text, 10, 0, UINT16_MAX, &number)) {
        *port = (int)number;
    } else {
        return false;
    }
    return true;
}

static bool read_size(const struct option_row *row, const char *text, size_t *result)
{
    uint64_t bytes;
    if (!size_parse(text, row->unit, &bytes) || bytes < row->min || bytes > row->max) {
        return false;
    }
    *result = bytes;
    return true;
}

static bool read_real(const char *text, double *result)
{
    char *rest;
    *result = strtod(text, &rest);
    return !*rest && isfinite(*result);
}

static bool read_choice(const struct option_row *row, const char *text, unsigned *result)
{
    for (unsigned i = 0; row->choices[i]; i++) {
        if (strcasecmp(text, row->choices[i]) == 0) {
            *result = i;
            return true;
        }
    }
    return false;
}

static const char *size_text(struct config *config, uint64_t bytes)
{
    const char *suffix = SIZE_SUFFIXES;
    for (; bytes % 1024 == 0 && suffix[1]; suffix++) {
        bytes /= 1024;
    }
    return config_keep(config, "%" PRIu64 "%c", bytes, *suffix);
}

/* What the option wants, to follow "expected". */
static const char *expectation(struct config *config, const struct option_row *row)
{
    switch (row->kind) {
    case OPTION_NUMBER:
        return config_keep(config, "a whole number from %" PRIu64 " to %" PRIu64, row->min,
                           row->max);
    case OPTION_MODE:
        return "octal permissions such as 770";
    case OPTION_PORT:
        return "a port from 1 to 65535, 0 for none or -1 for any";
    case OPTION_SIZE:
        return config_keep(config, "a size from %s to %s", size_text(config, row->min),
                           size_text(config, row->max));
    case OPTION_FACTOR:
        return "a number above 1, such as 1.25";
    case OPTION_SHARE:
        return "a number from 0 to 1, such as 0.8";
    case OPTION_CHARACTER:
        return "one character";
    case OPTION_CHOICE: {
        const char *list = row->choices[0];
        for (const char *const *choice = row->choices + 1; *choice; choice++) {
            list = config_keep(config, "%s%s%s", list, choice[1] ? ", " : " or ", *choice);
        }
        return list;
    }
    default:
        return row->argument ? "a value" : "no value";
    }
}

static bool store_switch(const struct option_row *row, void *member)
{
    if (row->kind == OPTION_COUNT) {
        ++*(unsigned *)member;
    } else {
        *(bool *)member = row->kind == OPTION_ENABLE;
    }
    return true;
}

static bool store_value(struct config *config, const struct option_row *row, void *member,
                        const char *value)
{
    const char **text = member;
    switch (row->kind) {
    case OPTION_NUMBER:
        return read_number(value, 10, row->min, row->max, member);
    case OPTION_MODE:
        return read_number(value, 8, 0, 0777, member);
    case OPTION_PORT:
        return value_read_port(value, member);
    case OPTION_SIZE:
        return read_size(row, value, member);
    case OPTION_FACTOR:
        return read_real(value, member) && *(double *)member > 1;
    case OPTION_SHARE:
        return read_real(value, member) && *(double *)member >= 0 && *(double *)member <= 1;
    case OPTION_CHOICE:
        return read_choice(row, value, member);
    case OPTION_CHARACTER:
        *(char *)member = value[0];
        return value[1] == '\0';
    case OPTION_TEXT:
        *text = value;
        return true;
    case OPTION_LIST:
        *text = *text ? config_keep(config, "%s,%s", *text, value) : value;
        return true;
    default:
        return false;
    }
}

bool value_store(struct parse *parse, const struct option_row *row, const char *value)
{
    void *member = (char *)parse->config + row->offset;
    if (row->argument ? value && *value && store_value(parse->config, row, member, value)
                      : !value && store_switch(row, member)) {
        return true;
    }
    char synopsis[OPTION_SYNOPSIS_SIZE];
    option_synopsis(row, synopsis);
    return parse_fail(parse, "%s: expected %s, not \"%s\"", synopsis,
                      expectation(parse->config, row), value ? value : "");
}
