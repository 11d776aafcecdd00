/*
 * Usage: option-reference roff|markdown FILE
 *
 * Prints FILE with the lines between "BEGIN OPTIONS" and "END OPTIONS" written afresh from the
 * server's table of options. It makes the manual page, and keeps docs/options.md true.
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/config/options.h"

enum {
    LINE_WIDTH = 100
};

struct markup {
    const char *name;
    void (*heading)(const char *title);
    void (*option)(const struct option_row *row, const char *synopsis);
    const char *paragraph; /* what starts one */
    const char *code_start, *code_end;
};

static void print_roff_text(const char *text)
{
    for (; *text; text++) {
        if (*text == '-') {
            putchar('\\');
        }
        putchar(*text);
    }
}

static void print_roff_heading(const char *title)
{
    printf(".SS %s\n", title);
}

static void print_roff_option(const struct option_row *row, const char *synopsis)
{
    printf(".TP\n.B ");
    print_roff_text(synopsis);
    putchar('\n');
    print_roff_text(row->help);
    if (row->initial) {
        printf(" (default: %s)", row->initial);
    }
    putchar('\n');
}

static void print_markdown_heading(const char *title)
{
    printf("\n## %s\n\n", title);
    puts("| Option | Meaning | Default | In `stats settings` |\n|---|---|---|---|");
}

static void print_markdown_option(const struct option_row *row, const char *synopsis)
{
    printf("| `%s` | %s | %s | %s |\n", synopsis, row->help, row->initial ? row->initial : "",
           row->setting ? row->setting : "");
}

static const struct markup markups[] = {
    {"roff", print_roff_heading, print_roff_option, ".PP\n", "\\%\\fB", "\\fR"},
    {"markdown", print_markdown_heading, print_markdown_option, "\n", "`", "`"},
};

static void print_list(const struct markup *markup, enum option_kind kind, const char *introduction)
{
    printf("%s%s", markup->paragraph, introduction);
    size_t column = LINE_WIDTH;
    const char *comma = "";
    for (size_t i = 0; i < option_row_count; i++) {
        if (option_rows[i].kind == kind) {
            char synopsis[OPTION_SYNOPSIS_SIZE];
            option_synopsis(&option_rows[i], synopsis);
            bool wrap = column + strlen(synopsis) + sizeof ", ``," > LINE_WIDTH;
            int length = printf("%s%c%s%s%s", comma, wrap ? '\n' : ' ', markup->code_start,
                                synopsis, markup->code_end);
            column = (wrap ? 0 : column) + length;
            comma = ",";
        }
    }
    puts(".");
}

static void print_options(const struct markup *markup)
{
    for (size_t i = 0; i < option_row_count; i++) {
        const struct option_row *row = &option_rows[i];
        if (row->kind == OPTION_HEADING) {
            markup->heading(row->help);
        } else if (option_is_offered(row)) {
            char synopsis[OPTION_SYNOPSIS_SIZE];
            option_synopsis(row, synopsis);
            markup->option(row, synopsis);
        }
    }
    print_list(markup, OPTION_IGNORED,
               "These tune parts of memcached that have no counterpart here. They are accepted, "
               "with one log line:");
    print_list(markup, OPTION_REFUSED,
               "These ask for a system call filter, external storage or the proxy, and stop "
               "start-up:");
}

static int rewrite(const struct markup *markup, const char *path)
{
    FILE *file = fopen(path, "r");
    if (!file) {
        perror(path);
        return EXIT_FAILURE;
    }
    bool generated = false;
    for (char line[LINE_MAX]; fgets(line, sizeof line, file);) {
        generated = generated && !strstr(line, "END OPTIONS");
        if (!generated) {
            fputs(line, stdout);
        }
        if (strstr(line, "BEGIN OPTIONS")) {
            print_options(markup);
            generated = true;
        }
    }
    fclose(file);
    return EXIT_SUCCESS;
}

int main(int argc, char *argv[])
{
    for (size_t i = 0; argc == 3 && i < sizeof markups / sizeof markups[0]; i++) {
        if (strcmp(argv[1], markups[i].name) == 0) {
            return rewrite(&markups[i], argv[2]);
        }
    }
    fputs("Usage: option-reference roff|markdown FILE\n", stderr);
    return EXIT_FAILURE;
}
