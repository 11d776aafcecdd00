#include "server/config/size.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool read_suffix(const char *text, uint64_t *unit)
{
    static const char suffixes[] = SIZE_SUFFIXES;
    const char *suffix = strchr(suffixes, tolower((unsigned char)*text++));
    if (!suffix) {
        return false;
    }
    *unit = UINT64_C(1) << (10 * (suffix - suffixes));
    text += tolower((unsigned char)*text) == 'i';
    return *text == '\0' || strcasecmp(text, "b") == 0;
}

bool size_parse(const char *text, uint64_t unit, uint64_t *bytes)
{
    char *rest;
    double number = strtod(text, &rest);
    /* strtod() also reads signs, exponents, hexadecimal and "inf". */
    if (rest == text || rest != text + strspn(text, "0123456789.")) {
        return false;
    }
    rest += strspn(rest, " \t");
    if (*rest && !read_suffix(rest, &unit)) {
        return false;
    }
    number *= (double)unit;
    if (number >= (double)UINT64_MAX) {
        return false;
    }
    *bytes = (uint64_t)number;
    return true;
}
