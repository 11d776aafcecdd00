/* --config: a file in the format of Debian's /etc/memcached.conf, as docs/options.md describes. */
#include <string.h>

#include "server/config/parse.h"
#include "server/config/text_file.h"

enum {
    LINE_WORDS_MAX = 128
};

/* Cuts the next word off `*rest` and unquotes it in place. nullptr if a quote is left open. */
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
    return quote ? nullptr : word;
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
    return arguments_parse(parse, count, words, PASS_APPLY, nullptr) == CONFIG_RUN;
}

bool file_parse(struct parse *parse, const char *path)
{
    struct text_file file;
    const char *fault = text_file_read(&file, path);
    if (fault) {
        log_error("cannot read the options in %s: %s", path, fault);
        return false;
    }
    parse->file = path;
    for (const char *line; (line = text_file_next_line(&file));) {
        parse->line = file.line;
        /* The settings may point into it. */
        char *kept = config_keep(parse->config, "%s", line);
        if (!kept || !parse_line(parse, kept)) {
            return false;
        }
    }
    parse->file = nullptr;
    /* Debian's file says -d, but its start-up script drops that: the service manager decides. */
    parse->config->daemonize = false;
    return true;
}
