/* The text that a config owns, and the messages about mistakes in it. */
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>

#include "server/config/parse.h"

struct owned_text {
    struct owned_text *next;
    char *text;
};

char *config_keep(struct config *config, const char *format, ...)
{
    struct owned_text *owned = malloc(sizeof *owned);
    va_list arguments;
    va_start(arguments, format);
    if (!owned || vasprintf(&owned->text, format, arguments) < 0) {
        log_error("out of memory while reading the options");
        exit(EX_OSERR);
    }
    va_end(arguments);
    owned->next = config->owned;
    config->owned = owned;
    return owned->text;
}

void config_free(struct config *config)
{
    while (config->owned) {
        struct owned_text *owned = config->owned;
        config->owned = owned->next;
        free(owned->text);
        free(owned);
    }
}

bool parse_fail(const struct parse *parse, const char *format, ...)
{
    char message[LINE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (parse->file) {
        log_error("%s, line %u: %s", parse->file, parse->line, message);
    } else {
        log_error("%s", message);
    }
    return false;
}

char *text_trim(char *text)
{
    text += strspn(text, WHITE_SPACE);
    size_t length = strlen(text);
    while (length > 0 && strchr(WHITE_SPACE, text[length - 1])) {
        text[--length] = '\0';
    }
    return text;
}
