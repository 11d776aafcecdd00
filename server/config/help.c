/* --help and --version. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "proto/request.h"
#include "server/config/options.h"

#define OWN_VERSION "ringcached " RINGCACHE_VERSION

enum {
    HELP_COLUMN = 34,
    LINE_WIDTH = 80
};

bool option_is_offered(const struct option_row *row)
{
    return (row->letter || row->name || row->suboption) && row->kind != OPTION_IGNORED &&
           row->kind != OPTION_REFUSED;
}

void option_synopsis(const struct option_row *row, char text[OPTION_SYNOPSIS_SIZE])
{
    const char *equals = row->argument ? "=" : "";
    const char *argument = row->argument ? row->argument : "";
    if (row->suboption) {
        snprintf(text, OPTION_SYNOPSIS_SIZE, "-o %s%s%s", row->suboption, equals, argument);
    } else if (!row->letter) {
        snprintf(text, OPTION_SYNOPSIS_SIZE, "--%s%s%s", row->name, equals, argument);
    } else if (!row->name) {
        snprintf(text, OPTION_SYNOPSIS_SIZE, "-%c %s", row->letter, argument);
    } else {
        snprintf(text, OPTION_SYNOPSIS_SIZE, "-%c, --%s%s%s", row->letter, row->name, equals,
                 argument);
    }
}

/* Prints `length` bytes as one unbreakable word, and returns the column reached. */
static int print_word(int column, const char *word, int length)
{
    if (column + 1 + length > LINE_WIDTH) {
        column = printf("\n%*s", HELP_COLUMN, "") - 1;
    }
    return column + printf(" %.*s", length, word);
}

static void print_option(const struct option_row *row)
{
    char text[OPTION_SYNOPSIS_SIZE];
    option_synopsis(row, text);
    int column = printf("  %-*s", HELP_COLUMN - 2, text);
    for (const char *word = row->help; *word; word += strspn(word, " ")) {
        size_t length = strcspn(word, " ");
        column = print_word(column, word, (int)length);
        word += length;
    }
    if (row->initial) {
        print_word(column, text, snprintf(text, sizeof text, "(default: %s)", row->initial));
    }
    putchar('\n');
}

/* Scripts and test harnesses that run `memcached` choose features by its first line. */
static bool runs_as_memcached(void)
{
    return strncmp(program_invocation_short_name, "memcached", strlen("memcached")) == 0;
}

void options_print_version(void)
{
    puts(runs_as_memcached() ? "memcached " PROTOCOL_VERSION : OWN_VERSION);
}

void options_print_help(void)
{
    options_print_version();
    if (runs_as_memcached()) {
        puts(OWN_VERSION);
    }
    puts("Usage: ringcached [OPTION]...\n"
         "A cache server that takes memcached's clients and options.\n"
         "A SIZE may end in k, m, g or t.");
    for (size_t i = 0; i < option_row_count; i++) {
        if (option_rows[i].kind == OPTION_HEADING) {
            printf("\n%s:\n", option_rows[i].help);
        } else if (option_is_offered(&option_rows[i])) {
            print_option(&option_rows[i]);
        }
    }
}
