/* Little-endian numbers of up to eight bytes, for files. Each call steps past its number. */
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

static inline void bytes_put(char **out, uint64_t value, size_t width)
{
    value = htole64(value);
    *out = mempcpy(*out, &value, width);
}

static inline uint64_t bytes_get(const char **in, size_t width)
{
    uint64_t value = 0;
    memcpy(&value, *in, width);
    *in += width;
    return le64toh(value);
}
