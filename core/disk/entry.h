/*
 * One value on disk, as docs/flash.md defines it. Numbers are little-endian.
 *
 *   | checksum 8 | label 4 | stored length 4 | gap 2 | key length 1 | mark 1 | key | gap | stored |
 *
 * The label is a hash of the next eight bytes and the key, seeded by where and when they were
 * written. So nothing left by an earlier use of the file passes for an entry, and a page can be
 * walked without reading values. The checksum joins that hash to one of the stored bytes.
 */
#pragma once

#include <stddef.h>

#include "core/disk/place.h"
#include "core/item.h"

enum {
    DISK_BLOCK = 4096, /* every write is of whole ones */
    ENTRY_ALIGN = 8,
    ENTRY_HEAD_SIZE = 20,
    /* A longer value is written from where it lies, so its entry has a gap of under a block. */
    ENTRY_COPIED_MAX = 128 * 1024,
    /* The most that reading a value takes beyond its length: room to decompress, and to align. */
    READ_BUFFER_EXCESS = ENTRY_COPIED_MAX + 6 * DISK_BLOCK,
};

struct entry {
    struct item_part key;
    uint32_t stored_at; /* from the entry's start */
    uint32_t stored_len;
};

/* What it counts for in its page. */
static inline uint32_t entry_size(uint64_t place, unsigned key_len)
{
    return ENTRY_HEAD_SIZE + key_len + place_stored_max(place);
}

/* Reading this much is sure to get all of it. */
static inline uint32_t entry_size_max(uint64_t place, unsigned key_len)
{
    return entry_size(place, key_len) + (place_value_len(place) > ENTRY_COPIED_MAX) * DISK_BLOCK;
}

static inline struct item_part entry_key(const char *bytes)
{
    return (struct item_part){bytes + ENTRY_HEAD_SIZE, (uint8_t)bytes[ENTRY_HEAD_SIZE - 2]};
}

/* Writes the head and the key, unsealed. */
void entry_write_head(char *out, struct item_part key, uint32_t gap, struct item_part stored);
/* Makes it valid where this seed is. Doing so again undoes that. */
void entry_toggle_seal(char *bytes, uint64_t seed);

/* False unless the `len` bytes begin with a head and a key that were sealed with this seed. */
bool entry_read_head(const char *bytes, size_t len, uint64_t seed, struct entry *entry);
/* The same for all of the entry. */
bool entry_read(const char *bytes, size_t len, uint64_t seed, struct entry *entry);
