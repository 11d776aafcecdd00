/* Numbers with unit suffixes, as people type them: 30m keys, 4k bytes, 1.5h. Any thread. */
#pragma once

enum unit {
    UNIT_NONE,
    UNIT_COUNT,   /* k, m, g: powers of 1000 */
    UNIT_BYTES,   /* k, m, g: powers of 1024 */
    UNIT_SECONDS, /* ms, s, m, h, d */
};

/* Reads a quantity of zero or more and the spaces around it, and moves `*text` past them. */
bool quantity_read(const char **text, enum unit unit, double *value);

/* The same for a text that holds nothing else. */
bool quantity_parse(const char *text, enum unit unit, double *value);
