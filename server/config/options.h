/*
 * The table of options, private to server/config. The parser, --help, `stats settings`, the manual
 * page and docs/options.md all read it. It is constant, so any thread may.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum option_kind {
    /* These store into the member of `struct config` at `offset`, whose type is noted. */
    OPTION_ENABLE,    /* bool */
    OPTION_DISABLE,   /* bool, true unless the option is given */
    OPTION_COUNT,     /* unsigned: how often the option is given */
    OPTION_NUMBER,    /* unsigned or enum, from `min` to `max` */
    OPTION_MODE,      /* unsigned, in octal */
    OPTION_PORT,      /* int */
    OPTION_SIZE,      /* size_t, from `min` to `max` bytes; a bare number counts `unit`s */
    OPTION_FACTOR,    /* double, above 1 */
    OPTION_SHARE,     /* double, from 0 to 1 */
    OPTION_CHOICE,    /* enum: an index into `choices` */
    OPTION_CHARACTER, /* char */
    OPTION_TEXT,      /* const char * */
    OPTION_LIST,      /* const char *: every value given, joined by commas */

    /* These steer the parser. */
    OPTION_EXTENDED,
    OPTION_FILE,
    OPTION_HELP,
    OPTION_VERSION,

    /* These stay out of --help, which scripts search for features. */
    OPTION_IGNORED, /* tunes a part of memcached that has no counterpart here */
    OPTION_REFUSED, /* promises a feature that is missing, which `help` names */

    /* These rows are not options. */
    OPTION_HEADING, /* `help` is the title of the rows that follow */
    OPTION_FACT,    /* `stats settings` reports `initial` */
};

struct option_row {
    char letter;           /* -x */
    const char *name;      /* --name */
    const char *suboption; /* -o name */
    const char *argument;  /* what --help calls the value; nullptr if there is none */
    enum option_kind kind;
    size_t offset;
    uint64_t min, max, unit;
    const char *const *choices; /* ends with nullptr */
    const char *initial;        /* the default, as a user would type it */
    const char *setting;        /* the name in `stats settings` */
    const char *const *shown;   /* what `stats settings` calls each value, if not the usual */
    const char *help;
};

enum {
    OPTION_ROWS_MAX = 160,
    OPTION_SYNOPSIS_SIZE = 64
};

extern const struct option_row option_rows[];
extern const size_t option_row_count;

/* Whether --help lists the row as an option. */
bool option_is_offered(const struct option_row *row);
/* Writes "-p, --port=PORT" or "-o idle_timeout=SECONDS". */
void option_synopsis(const struct option_row *row, char text[OPTION_SYNOPSIS_SIZE]);
void options_print_help(void);
void options_print_version(void);
