#include "core/disk/entry.h"

#include <string.h>
#include <xxhash.h>
#ifdef __x86_64__
#include <xxh_x86dispatch.h> /* the same hashes, by the widest vectors that the CPU has */
#endif

#include "core/base/bytes.h"

enum {
    LABELLED_FROM = 12,
    MARK = 0xe7,
};

void entry_write_head(char *out, struct item_part key, uint32_t gap, struct item_part stored)
{
    bytes_put(&out, XXH3_64bits(stored.bytes, stored.len), 8);
    bytes_put(&out, 0, 4);
    bytes_put(&out, stored.len, 4);
    bytes_put(&out, gap, 2);
    bytes_put(&out, key.len, 1);
    bytes_put(&out, MARK, 1);
    memset(mempcpy(out, key.bytes, key.len), 0, gap);
}

static uint64_t label_of(const char *bytes, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes + LABELLED_FROM,
                                ENTRY_HEAD_SIZE - LABELLED_FROM + entry_key(bytes).len, seed);
}

void entry_toggle_seal(char *bytes, uint64_t seed)
{
    uint64_t label = label_of(bytes, seed);
    const char *in = bytes;
    bytes_put(&bytes, bytes_get(&in, 8) ^ label, 8);
    bytes_put(&bytes, bytes_get(&in, 4) ^ label, 4);
}

/* `*hash` is what the stored bytes should hash to. */
static bool read_head(const char *bytes, size_t len, uint64_t seed, struct entry *entry,
                      uint64_t *hash)
{
    if (len < ENTRY_HEAD_SIZE || (uint8_t)bytes[ENTRY_HEAD_SIZE - 1] != MARK ||
        len < ENTRY_HEAD_SIZE + entry_key(bytes).len) {
        return false;
    }
    uint64_t label = label_of(bytes, seed);
    const char *in = bytes;
    *hash = bytes_get(&in, 8) ^ label;
    bool is_sealed = bytes_get(&in, 4) == (uint32_t)label;
    entry->key = entry_key(bytes);
    entry->stored_len = bytes_get(&in, 4);
    entry->stored_at = ENTRY_HEAD_SIZE + entry->key.len + bytes_get(&in, 2);
    return is_sealed;
}

bool entry_read_head(const char *bytes, size_t len, uint64_t seed, struct entry *entry)
{
    uint64_t hash;
    return read_head(bytes, len, seed, entry, &hash);
}

bool entry_read(const char *bytes, size_t len, uint64_t seed, struct entry *entry)
{
    uint64_t hash;
    return read_head(bytes, len, seed, entry, &hash) &&
           (size_t)entry->stored_at + entry->stored_len <= len &&
           XXH3_64bits(bytes + entry->stored_at, entry->stored_len) == hash;
}
