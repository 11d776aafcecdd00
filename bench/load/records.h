/* The real values of --values. Read once, and then any thread may use them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum records_format {
    RECORDS_LINES,
    RECORDS_SIZED, /* each follows its length, in 32 big-endian bits */
    RECORDS_FORMAT_COUNT,
};

extern const char *const records_format_names[RECORDS_FORMAT_COUNT];

struct record {
    const char *bytes;
    uint32_t length;
};

struct records {
    char *bytes;
    struct record *list;
    size_t count; /* at least 1 */
    uint32_t longest;
};

/* Errors end the program with their cause. */
struct records *records_read(const char *path, enum records_format format);
void records_free(struct records *records);
