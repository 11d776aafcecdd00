#include "core/snapshot/format.h"

#include "core/base/bytes.h"

static const char magic[8] = {'R', 'I', 'N', 'G', 'S', 'N', 'A', 'P'};

enum {
    ENTRY_MIN = 18,
    TRAIT_MARKS = 7,
    TRAIT_RANK_SHIFT = 3,
    TRAIT_HAS_FLAGS = 1 << 6,
    TRAIT_HAS_EXPIRY = 1 << 7,
    SLOT_IS_CURRENT = 1 << 7,
    LEN_INDIRECT_SHIFT = 31,
};
static_assert(ITEM_FETCHED == 1 && ITEM_STALE == 2 && ITEM_WON == 4, "the format fixes the marks");

void snapshot_encode_header(const struct snapshot_header *header, char out[SNAPSHOT_HEADER_SIZE])
{
    char *at = mempcpy(out, magic, sizeof magic);
    bytes_put(&at, header->has_disk ? 3 : header->has_dictionaries ? 2 : 1, 4);
    bytes_put(&at, header->pending_flush, 4);
    bytes_put(&at, header->last_cas, 8);
    for (unsigned rank = 0; rank < SNAPSHOT_RANKS; rank++) {
        bytes_put(&at, header->ranks[rank].items, 8);
        bytes_put(&at, header->ranks[rank].bytes, 8);
    }
}

const char *snapshot_decode_header(const char *in, size_t len, struct snapshot_header *header)
{
    if (len < sizeof magic + 4 || memcmp(in, magic, sizeof magic) != 0) {
        return "it is not a ringcache snapshot";
    }
    in += sizeof magic;
    uint64_t version = bytes_get(&in, 4);
    header->has_dictionaries = version >= 2;
    header->has_disk = version == 3;
    if (version < 1 || version > 3) {
        return "its format is of a newer or unknown version";
    }
    if (len < SNAPSHOT_HEADER_SIZE) {
        return "it is damaged (cut short)";
    }
    header->pending_flush = bytes_get(&in, 4);
    header->last_cas = bytes_get(&in, 8);
    for (unsigned rank = 0; rank < SNAPSHOT_RANKS; rank++) {
        header->ranks[rank].items = bytes_get(&in, 8);
        header->ranks[rank].bytes = bytes_get(&in, 8);
    }
    return nullptr;
}

void snapshot_encode_dictionary(struct snapshot_dictionary head,
                                char out[SNAPSHOT_DICTIONARY_HEAD_SIZE])
{
    bytes_put(&out, head.slot | (head.is_current ? SLOT_IS_CURRENT : 0), 1);
    bytes_put(&out, head.len, 4);
}

struct snapshot_dictionary snapshot_decode_dictionary(const char in[SNAPSHOT_DICTIONARY_HEAD_SIZE])
{
    unsigned first = bytes_get(&in, 1);
    return (struct snapshot_dictionary){first & ~SLOT_IS_CURRENT, first & SLOT_IS_CURRENT,
                                        bytes_get(&in, 4)};
}

size_t snapshot_encode_entry(const struct item *item, unsigned rank, char out[SNAPSHOT_ENTRY_MAX])
{
    char *at = out;
    bytes_put(&at,
              (item->marks & TRAIT_MARKS) | rank << TRAIT_RANK_SHIFT |
                  (item->client_flags ? TRAIT_HAS_FLAGS : 0) |
                  (item->expiry ? TRAIT_HAS_EXPIRY : 0),
              1);
    bytes_put(&at, item->key_len, 1);
    bytes_put(&at,
              item->value_len | (uint32_t)!!(item->marks & SNAPSHOT_INDIRECT) << LEN_INDIRECT_SHIFT,
              4);
    bytes_put(&at, item->last_access, 4);
    bytes_put(&at, item->cas, 8);
    if (item->client_flags) {
        bytes_put(&at, item->client_flags, 4);
    }
    if (item->expiry) {
        bytes_put(&at, item->expiry, 4);
    }
    return at - out;
}

size_t snapshot_decode_entry(const char *in, size_t len, struct item *item, unsigned *rank)
{
    unsigned traits = len ? bytes_get(&in, 1) : 0;
    size_t size =
        ENTRY_MIN + (traits & TRAIT_HAS_FLAGS ? 4 : 0) + (traits & TRAIT_HAS_EXPIRY ? 4 : 0);
    if (len < size) {
        return 0;
    }
    *rank = (traits >> TRAIT_RANK_SHIFT) % SNAPSHOT_RANKS;
    item->key_len = bytes_get(&in, 1);
    uint32_t length_field = bytes_get(&in, 4);
    item->value_len = length_field & ~(1U << LEN_INDIRECT_SHIFT);
    item->marks =
        (traits & TRAIT_MARKS) | (length_field >> LEN_INDIRECT_SHIFT ? SNAPSHOT_INDIRECT : 0);
    item->last_access = bytes_get(&in, 4);
    item->cas = bytes_get(&in, 8);
    item->client_flags = traits & TRAIT_HAS_FLAGS ? bytes_get(&in, 4) : 0;
    item->expiry = traits & TRAIT_HAS_EXPIRY ? bytes_get(&in, 4) : EXPIRY_NEVER;
    bool valid = item->key_len > 0 && item->key_len <= CACHE_KEY_MAX &&
                 item->value_len <= SNAPSHOT_VALUE_MAX;
    return valid ? size : 0;
}
