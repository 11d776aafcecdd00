/* Writing to a buffer that is known to have room. Each call returns the new end. */
#pragma once

#include <stdint.h>
#include <string.h>

enum {
    DECIMAL_MAX = 20
};

static inline char *put_bytes(char *out, const void *bytes, size_t len)
{
    memcpy(out, bytes, len);
    return out + len;
}

static inline char *put_text(char *out, const char *text)
{
    return put_bytes(out, text, strlen(text));
}

/* printf would cost more than all the rest of a get. */
static inline char *put_decimal(char *out, uint64_t number)
{
    if (number < 10) {
        *out = (char)('0' + number);
        return out + 1;
    }
    char *end = out + 2;
    for (uint64_t bound = 100; end - out < DECIMAL_MAX && number >= bound; bound *= 10) {
        end++;
    }
    char *at = end;
    for (; number >= 10; number /= 100) {
        unsigned pair = number % 100;
        *--at = (char)('0' + pair % 10);
        *--at = (char)('0' + pair / 10);
    }
    if (at > out) {
        *out = (char)('0' + number);
    }
    return end;
}

/* Writes 4 bytes for every 3 or part of 3, and a NUL after them. */
char *put_base64(char *out, const char *bytes, size_t len);
