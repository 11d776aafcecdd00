/*
 * The keyed hash of a key. Its top bits choose the partition, the next ones the table and then the
 * bucket, so that hash order is a stable order for walks. Its low bits make tags and fingerprints.
 */
#pragma once

#ifndef __clang_analyzer__
#define XXH_INLINE_ALL
#endif
#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include "core/logs/record.h"

struct hash_secret {
    unsigned char bytes[XXH3_SECRET_DEFAULT_SIZE];
};

static inline uint64_t hash_key(const struct hash_secret *secret, const char *key, size_t len)
{
    return XXH3_64bits_withSecret(key, len, secret->bytes, sizeof secret->bytes);
}

static inline uint64_t hash_record(const struct hash_secret *secret, const struct record *record)
{
    return hash_key(secret, record_key(record), record_key_len(record));
}
