/* --config: a file in the format of Debian's /etc/memcached.conf, as docs/options.md describes. */
#include <stdio.h>
#include <string.h>

#include "server/config/parse.h"

enum {
    FILE_SIZE_MAX = 64 * 1024,
    LINE_WORDS_MAX = 128
};

static const char byte_order_mark[] = "\xEF\xBB\xBF";

static char *read_text(struct config *config, const char *path)
{
    char text[FILE_SIZE_MAX + 1];
    FILE *file = fopen(path, "re");
    size_t length = file ? fread(text, 1, sizeof text, file) : 0;
    char *kept = NULL;
    if (!file || ferror(file)) {
        log_error("cannot read the options in %s: %m", path);
    } else if (memchr(text, '\0', length)) {
        log_error("%s holds NUL bytes, as UTF-16 does; save it as UTF-8", path);
    } else if (length > FILE_SIZE_MAX) {
        log_error("%s is over %d KiB, too large for a file of options", path, FILE_SIZE_MAX / 1024);
    } else {
        kept = config_keep(config, "%.*s", (int)length, text);
    }
    if (file) {
        fclose(file);
    }
    return kept;
}

/* Cuts the next line off `*rest`, whichever of LF, CRLF and CR ends it. */
static char *take_line(char **rest)
{
    char *line = *rest;
    char *end = line + strcspn(line, "\r\n");
    *rest = end + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != '\0');
    *end = '\0';
    return line;
}

/* Cuts the next word off `*rest` and unquotes it in place. NULL if a quote is left open. */
static char *take_word(char **rest)
{
    char *word = *rest;
    char *to = word;
    char *from = word;
    char quote = '\0';
    for (; *from && (quote || !strchr("#" WHITE_SPACE, *from)); from++) {
        if (quote ? *from == quote : *from == '"' || *from == '\'') {
            quote = quote ? '\0' : *from;
        } else {
            from += !quote && from[0] == '\\' && from[1];
            *to++ = *from;
        }
    }
    *rest = *from && *from != '#' ? from + 1 : strchr(from, '\0');
    *to = '\0';
    return quote ? NULL : word;
}

static bool parse_line(struct parse *parse, char *line)
{
    char *words[LINE_WORDS_MAX + 2] = {""};
    int count = 1;
    while (*(line += strspn(line, WHITE_SPACE)) && *line != '#') {
        if (count > LINE_WORDS_MAX) {
            return parse_fail(parse, "more than %d words", LINE_WORDS_MAX);
        }
        words[count] = take_word(&line);
        if (!words[count++]) {
            return parse_fail(parse, "a quote is not closed");
        }
    }
    if (count > 1 && strcmp(words[1], "logfile") == 0) {
        log_info("%s: ignoring logfile, since the log goes to standard error", parse->file);
        return true;
    }
    return arguments_parse(parse, count, words, PASS_APPLY, NULL) == CONFIG_RUN;
}

bool file_parse(struct parse *parse, const char *path)
{
    char *rest = read_text(parse->config, path);
    if (!rest) {
        return false;
    }
    if (strncmp(rest, byte_order_mark, strlen(byte_order_mark)) == 0) {
        rest += strlen(byte_order_mark);
    }
    parse->file = path;
    for (parse->line = 1; *rest; parse->line++) {
        if (!parse_line(parse, take_line(&rest))) {
            return false;
        }
    }
    parse->file = NULL;
    /* Debian's file says -d, but its start-up script drops that: the service manager decides. */
    parse->config->daemonize = false;
    return true;
}
