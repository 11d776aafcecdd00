/* A trained dictionary. Any thread may use one, while no other changes it. */
#pragma once

#include "core/item.h"

#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

enum {
    DICTIONARY_MAX = 64 * 1024,
    VALUE_LEN_BITS = 14, /* what is packed is shorter than a blob */
};

struct dictionary {
    ZSTD_DDict *for_decoding;
    ZSTD_CDict *for_encoding; /* nullptr once nothing more is to be packed with it */
    uint32_t serial;          /* its user's, to tell it from earlier ones in the same slot */
    unsigned slot;
    size_t len;
    char bytes[];
};

/* The matcher that all encoding uses. */
extern const ZSTD_compressionParameters encoding_parameters;

/* nullptr if the bytes are not a dictionary, or there is no memory. */
struct dictionary *dictionary_create(struct item_part bytes, bool encodes);
void dictionary_destroy(struct dictionary *dictionary);
void dictionary_stop_encoding(struct dictionary *dictionary);

/* The memory that one of `len` bytes takes. */
size_t dictionary_size(size_t len, bool encodes);
