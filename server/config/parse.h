/*
 * What the parts of config_parse() share. Private to server/config, and for the main thread alone.
 * A call that returns false has logged the cause.
 */
#pragma once

#include "server/base/log.h"
#include "server/config/config.h"
#include "server/config/options.h"

#define WHITE_SPACE " \t\r\n\v\f"

struct parse {
    struct config *config;
    const char *file; /* with `line`, where the options come from; nullptr for the command line */
    unsigned line;
    bool given[OPTION_ROWS_MAX];
};

/* text.c */

/* Logs a mistake and the place of it. Returns false. */
LOG_FORMAT(2) bool parse_fail(const struct parse *parse, const char *format, ...);
/* Formats text that lives until config_free(). */
LOG_FORMAT(2) char *config_keep(struct config *config, const char *format, ...);
/* Cuts the white space off both ends, in place. */
char *text_trim(char *text);

/* arguments.c */

enum argument_pass {
    PASS_FIND_FILE, /* checks the syntax, answers -h and -V, and finds --config */
    PASS_APPLY,
};
/* `argv[0]` is skipped. PASS_FIND_FILE sets `*file` if there is a --config. */
enum config_outcome arguments_parse(struct parse *parse, int argc, char *const argv[],
                                    enum argument_pass pass, const char **file);

/* file.c */
bool file_parse(struct parse *parse, const char *path);

/* values.c */

/* Stores an option's value, which is nullptr if it has none and must otherwise outlive the config.
 */
bool value_store(struct parse *parse, const struct option_row *row, const char *value);
bool value_read_port(const char *text, int *port);

/* addresses.c */

/* Fills `addresses` and `metrics_address` from the text of -l and --metrics. */
bool addresses_parse(struct parse *parse);

/* flash_files.c */

/* Fills the flash tier's `files` from the text of -o ext_path. */
bool flash_files_parse(struct parse *parse);
