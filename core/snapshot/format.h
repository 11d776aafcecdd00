/* The bytes of a snapshot, as docs/operating.md defines them. Numbers are little-endian. */
#pragma once

#include "core/item.h"

enum {
    SNAPSHOT_RANKS = 8,
    SNAPSHOT_HEADER_SIZE = 24 + SNAPSHOT_RANKS * 16,
    SNAPSHOT_CHECKSUM_SIZE = 8,
    SNAPSHOT_ENTRY_MAX = 26, /* an item without its key and value */
    SNAPSHOT_VALUE_MAX = 1 << 30,
    SNAPSHOT_DICTIONARY_HEAD_SIZE = 5,
    /* Among an entry's marks: its value is packed, or is a place; `value_len` is the length of
     * that. */
    SNAPSHOT_INDIRECT = 1 << 7,
};

struct snapshot_header {
    bool has_dictionaries;    /* which makes it version 2 */
    bool has_disk;            /* version 3, which has dictionaries too, if only an empty list */
    cache_time pending_flush; /* or 0 */
    uint64_t last_cas;
    struct snapshot_rank {
        uint64_t items;
        uint64_t bytes; /* of keys and values */
    } ranks[SNAPSHOT_RANKS];
};

void snapshot_encode_header(const struct snapshot_header *header, char out[SNAPSHOT_HEADER_SIZE]);
/* Returns nullptr, or what is wrong with the file. */
const char *snapshot_decode_header(const char *in, size_t len, struct snapshot_header *header);

/* What comes before a dictionary's bytes. A length of 0 ends the dictionaries. */
struct snapshot_dictionary {
    unsigned slot;
    bool is_current;
    uint32_t len;
};

void snapshot_encode_dictionary(struct snapshot_dictionary head,
                                char out[SNAPSHOT_DICTIONARY_HEAD_SIZE]);
struct snapshot_dictionary snapshot_decode_dictionary(const char in[SNAPSHOT_DICTIONARY_HEAD_SIZE]);

/* Each returns the size of the entry, which the key and the value follow. */
size_t snapshot_encode_entry(const struct item *item, unsigned rank, char out[SNAPSHOT_ENTRY_MAX]);
/* Leaves the item's pointers unset. Returns 0 if the entry is invalid or is cut short. */
size_t snapshot_decode_entry(const char *in, size_t len, struct item *item, unsigned *rank);
