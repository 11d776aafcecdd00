/* Finds the table's rows in a list of arguments, through getopt_long() and getsubopt(). */
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "server/config/parse.h"

enum {
    CODE_NOT_AN_OPTION = 1,
    /* getopt_long() reports a long option as this plus the index of its row. */
    CODE_FIRST_ROW = UCHAR_MAX + 1
};

struct getopt_tables {
    char letters[2 * OPTION_ROWS_MAX + 3];
    struct option names[OPTION_ROWS_MAX + 1];
};

static void fill_getopt_tables(struct getopt_tables *tables)
{
    /* '-' keeps argv in order, and ':' tells a missing value from an unknown option. */
    *tables = (struct getopt_tables){.letters = "-:"};
    char *letter = strchr(tables->letters, '\0');
    struct option *name = tables->names;
    for (size_t i = 0; i < option_row_count; i++) {
        const struct option_row *row = &option_rows[i];
        if (row->letter) {
            *letter++ = row->letter;
            if (row->argument) {
                *letter++ = ':';
            }
        }
        if (row->name) {
            int plain = row->kind == OPTION_COUNT ? optional_argument : no_argument;
            *name++ = (struct option){row->name, row->argument ? required_argument : plain, nullptr,
                                      CODE_FIRST_ROW + (int)i};
        }
    }
}

static const struct option_row *row_of_code(int code)
{
    if (code >= CODE_FIRST_ROW) {
        return &option_rows[code - CODE_FIRST_ROW];
    }
    for (size_t i = 0; code && i < option_row_count; i++) {
        if (option_rows[i].letter == code) {
            return &option_rows[i];
        }
    }
    return nullptr;
}

static bool apply_row(struct parse *parse, const struct option_row *row, const char *value)
{
    parse->given[row - option_rows] = true;
    switch (row->kind) {
    case OPTION_IGNORED:
        return true;
    case OPTION_REFUSED:
        return parse_fail(parse, "-o %s asks for %s, which ringcached does not have",
                          row->suboption, row->help);
    case OPTION_COUNT:
        /* memcached takes --verbose=ANYTHING as one -v. */
        return value_store(parse, row, nullptr);
    default:
        return value_store(parse, row, value);
    }
}

static bool apply_suboptions(struct parse *parse, char *list)
{
    char *names[OPTION_ROWS_MAX + 1] = {};
    const struct option_row *rows[OPTION_ROWS_MAX];
    for (size_t i = 0, count = 0; i < option_row_count; i++) {
        if (option_rows[i].suboption) {
            names[count] = (char *)option_rows[i].suboption;
            rows[count++] = &option_rows[i];
        }
    }
    while (*(list += strspn(list, "," WHITE_SPACE))) {
        const char *typed = list;
        char *value;
        int index = getsubopt(&list, names, &value);
        if (index < 0) {
            return parse_fail(parse, "unknown option -o \"%s\"; see --help", typed);
        }
        if (!apply_row(parse, rows[index], value ? text_trim(value) : nullptr)) {
            return false;
        }
    }
    return true;
}

static bool apply_option(struct parse *parse, const struct option_row *row, char *value)
{
    switch (row->kind) {
    case OPTION_EXTENDED:
        return !value || apply_suboptions(parse, value);
    case OPTION_FILE:
        return !parse->file || parse_fail(parse, "a file cannot name another with --config");
    case OPTION_HELP:
    case OPTION_VERSION:
        return true;
    default:
        return apply_row(parse, row, value);
    }
}

/* memcached skips these, and container specs often repeat the program's name among them. */
static bool skip_stray_word(const struct parse *parse, const char *word)
{
    if (parse->file) {
        return parse_fail(parse, "\"%s\" is neither an option nor the value of one", word);
    }
    if (*word) {
        log_warning("ignoring \"%s\", which is neither an option nor the value of one", word);
    }
    return true;
}

static void report_bad_option(const struct parse *parse, int code, const char *typed)
{
    const struct option_row *row = row_of_code(optopt);
    if (row) {
        char synopsis[OPTION_SYNOPSIS_SIZE];
        option_synopsis(row, synopsis);
        parse_fail(parse, "%s %s", synopsis, code == ':' ? "needs a value" : "takes no value");
    } else {
        parse_fail(parse, "unknown option \"%s\"; see --help", typed);
    }
}

static enum config_outcome look_ahead(const struct parse *parse, const struct option_row *row,
                                      const char *value, const char **file)
{
    switch (row->kind) {
    case OPTION_HELP:
        options_print_help();
        return CONFIG_DONE;
    case OPTION_VERSION:
        options_print_version();
        return CONFIG_DONE;
    case OPTION_FILE:
        if (*file) {
            parse_fail(parse, "--config can be given only once");
            return CONFIG_INVALID;
        }
        *file = value;
        return CONFIG_RUN;
    default:
        return CONFIG_RUN;
    }
}

enum config_outcome arguments_parse(struct parse *parse, int argc, char *const argv[],
                                    enum argument_pass pass, const char **file)
{
    struct getopt_tables tables;
    fill_getopt_tables(&tables);
    enum config_outcome outcome = CONFIG_RUN;
    optind = 0; /* makes getopt_long() start afresh */
    for (int at = 1; outcome == CONFIG_RUN; at = optind) {
        int code = getopt_long(argc, argv, tables.letters, tables.names, nullptr);
        if (code == -1) {
            break;
        }
        const struct option_row *row = row_of_code(code);
        /* Helm charts pass "-m 256" as one argument, so the value starts with a space. */
        char *value = optarg ? text_trim(config_keep(parse->config, "%s", optarg)) : nullptr;
        if (code == CODE_NOT_AN_OPTION && value) {
            if (pass == PASS_APPLY && !skip_stray_word(parse, value)) {
                outcome = CONFIG_INVALID;
            }
        } else if (!row) {
            report_bad_option(parse, code, argv[at]);
            outcome = CONFIG_INVALID;
        } else if (pass == PASS_FIND_FILE) {
            outcome = look_ahead(parse, row, value, file);
        } else if (!apply_option(parse, row, value)) {
            outcome = CONFIG_INVALID;
        }
    }
    if (outcome == CONFIG_RUN && optind < argc) {
        parse_fail(parse, "\"%s\" follows \"--\", where it would have no effect", argv[optind]);
        return CONFIG_INVALID;
    }
    return outcome;
}
