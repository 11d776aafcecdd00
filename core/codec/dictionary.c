#include "core/codec/dictionary.h"

#include <stdlib.h>
#include <string.h>

/* Like level 3's, with smaller tables. The next strategy gains 3% in half as much time again. */
const ZSTD_compressionParameters encoding_parameters = {
    .windowLog = VALUE_LEN_BITS,
    .chainLog = 13,
    .hashLog = 14,
    .searchLog = 1,
    .minMatch = 6,
    .strategy = ZSTD_dfast,
};

struct dictionary *dictionary_create(struct item_part bytes, bool encodes)
{
    struct dictionary *dictionary = malloc(sizeof *dictionary + bytes.len);
    if (!dictionary) {
        return nullptr;
    }
    *dictionary = (struct dictionary){.len = bytes.len};
    memcpy(dictionary->bytes, bytes.bytes, bytes.len);
    dictionary->for_decoding = ZSTD_createDDict_advanced(
        dictionary->bytes, bytes.len, ZSTD_dlm_byRef, ZSTD_dct_fullDict, ZSTD_defaultCMem);
    if (dictionary->for_decoding && encodes) {
        dictionary->for_encoding =
            ZSTD_createCDict_advanced(dictionary->bytes, bytes.len, ZSTD_dlm_byRef,
                                      ZSTD_dct_fullDict, encoding_parameters, ZSTD_defaultCMem);
    }
    if (!dictionary->for_decoding || (encodes && !dictionary->for_encoding)) {
        dictionary_destroy(dictionary);
        return nullptr;
    }
    return dictionary;
}

void dictionary_stop_encoding(struct dictionary *dictionary)
{
    ZSTD_freeCDict(dictionary->for_encoding);
    dictionary->for_encoding = nullptr;
}

void dictionary_destroy(struct dictionary *dictionary)
{
    if (dictionary) {
        dictionary_stop_encoding(dictionary);
        ZSTD_freeDDict(dictionary->for_decoding);
        free(dictionary);
    }
}

size_t dictionary_size(size_t len, bool encodes)
{
    return sizeof(struct dictionary) + len + ZSTD_estimateDDictSize(len, ZSTD_dlm_byRef) +
           (encodes ? ZSTD_estimateCDictSize_advanced(len, encoding_parameters, ZSTD_dlm_byRef)
                    : 0);
}
