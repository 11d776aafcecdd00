/* The rows of `stats settings`. */
#include <stdio.h>

#include "server/config/config.h"
#include "server/config/options.h"

/* libmemcached reads a line of statistics into 350 bytes. */
enum {
    VALUE_SIZE = 256
};

/* Monitoring tools split a line at its spaces, so those are percent-encoded. */
static const char *encode_text(const char *text, char value[VALUE_SIZE])
{
    char *end = value;
    for (; *text && end + sizeof "%00" <= value + VALUE_SIZE; text++) {
        unsigned char byte = *text;
        end += sprintf(end, byte <= ' ' || byte == 0x7f ? "%%%02X" : "%c", byte);
    }
    *end = '\0';
    return value;
}

static const char *format_value(const struct option_row *row, const void *member,
                                char value[VALUE_SIZE])
{
    static const char *const no_or_yes[] = {"no", "yes"};
    switch (row->kind) {
    case OPTION_ENABLE:
    case OPTION_DISABLE:
        return (row->shown ? row->shown : no_or_yes)[*(const bool *)member];
    case OPTION_CHOICE:
        return (row->shown ? row->shown : row->choices)[*(const unsigned *)member];
    case OPTION_COUNT:
    case OPTION_NUMBER:
        if (row->shown) {
            return row->shown[*(const unsigned *)member];
        }
        snprintf(value, VALUE_SIZE, "%u", *(const unsigned *)member);
        return value;
    case OPTION_MODE:
        snprintf(value, VALUE_SIZE, "%o", *(const unsigned *)member);
        return value;
    case OPTION_PORT:
        snprintf(value, VALUE_SIZE, "%d", *(const int *)member);
        return value;
    case OPTION_SIZE:
        snprintf(value, VALUE_SIZE, "%zu", *(const size_t *)member);
        return value;
    case OPTION_FACTOR:
    case OPTION_SHARE:
        snprintf(value, VALUE_SIZE, "%.2f", *(const double *)member);
        return value;
    case OPTION_CHARACTER:
        return encode_text((const char[]){*(const char *)member, '\0'}, value);
    case OPTION_TEXT:
    case OPTION_LIST:
        if (*(const char *const *)member) {
            return encode_text(*(const char *const *)member, value);
        }
        return row->shown ? row->shown[0] : "NULL";
    default:
        return row->initial;
    }
}

void config_each_setting(const struct config *config, setting_visitor *visit, void *context)
{
    for (size_t i = 0; i < option_row_count; i++) {
        const struct option_row *row = &option_rows[i];
        if (row->setting) {
            char value[VALUE_SIZE];
            visit(context, row->setting,
                  format_value(row, (const char *)config + row->offset, value));
        }
    }
}
