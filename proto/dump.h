/*
 * The lines that list keys. Binary and base64 keys can hold any byte, so each format has a way to
 * keep a key inside its line. Each call returns the end of what it wrote.
 */
#pragma once

#include "proto/request.h"

enum {
    DUMP_KEY_MAX = 3 * PROTO_KEY_MAX, /* once percent-encoded */
    DUMP_LINE_MAX = DUMP_KEY_MAX + 160,
};

struct dump_item {
    struct span key;
    uint64_t cas;
    uint64_t nominal_size;
    uint32_t value_len;
    uint32_t client_flags;
    uint32_t expiry; /* Unix time, or 0 for never */
    uint32_t last_access;
    uint8_t class_id;
    bool fetched;
};

/* Percent-encodes all but letters, digits and "-._~", as memcached's dumps and watchers do. */
char *dump_uri_key(char *out, struct span key);
/* Percent-encodes only '%' and what is not visible ASCII. The same decoder reads both forms. */
char *dump_readable_key(char *out, struct span key);
/* The key as a text command would give it, if it holds no space or control byte; else readable. */
char *dump_plain_key(char *out, struct span key);

typedef char *dump_format(char *out, const struct dump_item *item);
dump_format dump_cachedump_line, dump_metadump_line, dump_mgdump_line;
