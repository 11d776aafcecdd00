/*
 * How an item lies in a segment. Records are 4-byte aligned.
 *
 *   usage   | last access 22 | fetched 1 | hits 3 | idle level 3 | format 3 |
 *   expiry  | 32 |
 *   shape   | CAS bits 32-37 | young 1 | dead 1 | won 1 | stale 1 | field len 14 | key len 8 |
 *   cas_low | 32 |
 *   then the client's flags and CAS bits 32-63, each only if needed; the key; the field.
 *   The field is the value, unless the record is indirect: then a blob's address, a place on disk,
 *   or a packed value. A token that has its own word leaves its six bits of `shape` to a stamp: see
 *   eviction/stay.h.
 *
 * Any reader may store to `usage`: a race loses an access at worst, since the format bits never
 * change. Only the partition's holder stores to `expiry` and `shape`. The rest is immutable.
 */
#pragma once

#include <stdatomic.h>
#include <string.h>

#include "core/codec/packed.h"
#include "core/disk/place.h"
#include "core/memory/blob.h"

struct record {
    _Atomic uint32_t usage;
    _Atomic uint32_t expiry;
    _Atomic uint32_t shape;
    uint32_t cas_low;
    uint32_t extensions[];
};
static_assert(sizeof(struct record) == 16, "the header is the main cost of a small item");

enum {
    RECORD_ALIGN = 4,

    USAGE_HAS_FLAGS = 1 << 0,
    USAGE_WIDE_CAS = 1 << 1,
    USAGE_INDIRECT = 1 << 2,
    USAGE_IDLE_SHIFT = 3,
    USAGE_IDLE_MAX = 7,
    USAGE_HITS_SHIFT = 6,
    USAGE_HITS_MAX = 7,
    USAGE_FETCHED = 1 << 9,
    USAGE_TIME_SHIFT = 10,

    SHAPE_FIELD_SHIFT = 8,
    SHAPE_STALE = 1 << 22,
    SHAPE_WON = 1 << 23,
    SHAPE_DEAD = 1 << 24,
    SHAPE_YOUNG = 1 << 25, /* it reused a hole, so it is newer than its place in the log says */
    SHAPE_CAS_SHIFT = 26,
    NARROW_CAS_BITS = 38,
    RECORD_STAMP_MAX = 63,
};
static_assert(CACHE_BLOB_MIN << SHAPE_FIELD_SHIFT == SHAPE_STALE, "a value's length must fit");
static_assert(sizeof(void *) == PACKED_LEN_AVOIDED, "its length tells what an indirect field is");

static inline uint32_t record_usage(const struct record *record)
{
    return atomic_load_explicit(&record->usage, memory_order_relaxed);
}

static inline uint32_t record_shape(const struct record *record)
{
    return atomic_load_explicit(&record->shape, memory_order_relaxed);
}

static inline cache_time record_expiry(const struct record *record)
{
    return atomic_load_explicit(&record->expiry, memory_order_relaxed);
}

static inline void record_mark(struct record *record, uint32_t shape_bit)
{
    atomic_store_explicit(&record->shape, record_shape(record) | shape_bit, memory_order_relaxed);
}

static inline bool record_dead(const struct record *record)
{
    return record_shape(record) & SHAPE_DEAD;
}

static inline bool has_expired(cache_time expiry, cache_time now)
{
    return expiry != EXPIRY_NEVER && expiry <= now;
}

static inline unsigned usage_hits(uint32_t usage)
{
    return (usage >> USAGE_HITS_SHIFT) & USAGE_HITS_MAX;
}

static inline unsigned usage_idle(uint32_t usage)
{
    return (usage >> USAGE_IDLE_SHIFT) & USAGE_IDLE_MAX;
}

static inline uint32_t usage_with(uint32_t usage, unsigned hits, unsigned idle)
{
    usage &= ~(USAGE_HITS_MAX << USAGE_HITS_SHIFT | USAGE_IDLE_MAX << USAGE_IDLE_SHIFT);
    return usage | hits << USAGE_HITS_SHIFT | idle << USAGE_IDLE_SHIFT;
}

/* For an item that leaves the policy's logs, after which what counts is whether it is read again.
 */
static inline uint32_t usage_when_cold(uint32_t usage)
{
    return usage_with(usage, 0, 1);
}

/* The time wraps after 48 days. One slightly ahead of `now` came from another thread's clock. */
static inline cache_time usage_last_access(uint32_t usage, cache_time now)
{
    const uint32_t mask = UINT32_MAX >> USAGE_TIME_SHIFT;
    uint32_t ago = (now - (usage >> USAGE_TIME_SHIFT)) & mask;
    return ago > mask - 64 ? now : now - ago;
}

/* Leaves the cache line clean when nothing would change, as for any item that is read often. */
static inline void record_count_access(struct record *record, cache_time now)
{
    uint32_t before = record_usage(record);
    unsigned hits = usage_hits(before);
    uint32_t after = usage_with(before & (USAGE_FETCHED - 1), hits + (hits < USAGE_HITS_MAX), 0) |
                     USAGE_FETCHED | now << USAGE_TIME_SHIFT;
    if (after != before) {
        atomic_store_explicit(&record->usage, after, memory_order_relaxed);
    }
}

static inline void record_restore_usage(struct record *record, unsigned hits,
                                        cache_time last_access)
{
    uint32_t timeless = record_usage(record) & ((1 << USAGE_TIME_SHIFT) - 1);
    atomic_store_explicit(&record->usage,
                          usage_with(timeless, hits, 0) | last_access << USAGE_TIME_SHIFT,
                          memory_order_relaxed);
}

static inline unsigned extension_count(uint32_t usage)
{
    return !!(usage & USAGE_HAS_FLAGS) + !!(usage & USAGE_WIDE_CAS);
}

static inline uint32_t shape_field_len(uint32_t shape)
{
    return (shape >> SHAPE_FIELD_SHIFT) & (CACHE_BLOB_MIN - 1);
}

static inline uint32_t shape_with_field_len(uint32_t shape, uint32_t len)
{
    return (shape & ~((CACHE_BLOB_MIN - 1) << SHAPE_FIELD_SHIFT)) | len << SHAPE_FIELD_SHIFT;
}

static inline uint32_t record_size_of(uint32_t usage, uint32_t shape)
{
    uint32_t size = sizeof(struct record) + extension_count(usage) * sizeof(uint32_t) +
                    (uint8_t)shape + shape_field_len(shape);
    return (size + RECORD_ALIGN - 1) & -RECORD_ALIGN;
}

static inline uint32_t record_size(const struct record *record)
{
    return record_size_of(record_usage(record), record_shape(record));
}

static inline uint8_t record_key_len(const struct record *record)
{
    return (uint8_t)record_shape(record);
}

static inline char *record_key(const struct record *record)
{
    return (char *)&record->extensions[extension_count(record_usage(record))];
}

static inline uint64_t record_cas(const struct record *record)
{
    uint32_t usage = record_usage(record);
    uint64_t high = usage & USAGE_WIDE_CAS ? record->extensions[extension_count(usage) - 1]
                                           : record_shape(record) >> SHAPE_CAS_SHIFT;
    return high << 32 | record->cas_low;
}

/* 0 if it has none. */
static inline unsigned record_stamp(const struct record *record)
{
    return record_usage(record) & USAGE_WIDE_CAS ? record_shape(record) >> SHAPE_CAS_SHIFT : 0;
}

static inline bool record_is_plain(const struct record *record)
{
    return !(record_usage(record) & USAGE_INDIRECT);
}

static inline struct item_part record_field(const struct record *record)
{
    return (struct item_part){record_key(record) + record_key_len(record),
                              shape_field_len(record_shape(record))};
}

/* The blob's address or the place that it holds, or else 0. */
static inline uint64_t record_link(const struct record *record)
{
    uint64_t link = 0;
    if (!record_is_plain(record)) {
        struct item_part field = record_field(record);
        if (field.len == sizeof link) {
            memcpy(&link, field.bytes, sizeof link);
        }
    }
    return link;
}

/* 0 unless its value is on disk. */
static inline uint64_t record_place(const struct record *record)
{
    uint64_t link = record_link(record);
    return link & 1 ? link : 0;
}

/* nullptr if it has none. */
static inline struct blob *record_blob(const struct record *record)
{
    uint64_t link = record_link(record);
    return link & 1 ? nullptr : (struct blob *)(uintptr_t)link;
}

static inline bool record_has_blob(const struct record *record)
{
    return record_blob(record);
}

static inline bool record_is_packed(const struct record *record)
{
    return !record_is_plain(record) && record_field(record).len != PACKED_LEN_AVOIDED;
}

struct lengths {
    uint32_t value;
    uint32_t counted;
};

/* Kept apart, so that the view of a plain record stays short. */
[[gnu::noinline, maybe_unused]] static struct lengths indirect_lengths(const char *field,
                                                                       uint32_t field_len)
{
    const uint32_t memcached_disk_header_len = 10;
    uint64_t link;
    if (field_len != sizeof link) {
        return (struct lengths){packed_plain_len(field), packed_plain_len(field)};
    }
    memcpy(&link, field, sizeof link);
    if (link & 1) {
        return (struct lengths){place_value_len(link), memcached_disk_header_len};
    }
    const struct blob *blob = (const struct blob *)(uintptr_t)link;
    return (struct lengths){blob->len, blob->len};
}

/* As clients see it. */
static inline uint32_t record_value_len(const struct record *record)
{
    struct item_part field = record_field(record);
    return record_is_plain(record) ? field.len : indirect_lengths(field.bytes, field.len).value;
}

/* Writes the same item with another field, which `usage` and `shape` describe. */
static inline void record_copy_as(struct record *copy, const struct record *record, uint32_t usage,
                                  uint32_t shape, const char *field)
{
    atomic_init(&copy->usage, usage);
    atomic_init(&copy->expiry, record_expiry(record));
    atomic_init(&copy->shape, shape);
    copy->cas_low = record->cas_low;
    size_t before_field = record_field(record).bytes - (const char *)record->extensions;
    memcpy(mempcpy(copy->extensions, record->extensions, before_field), field,
           shape_field_len(shape));
}

/* All the memory that the item takes, its index slot aside. */
static inline int64_t record_weight(const struct record *record)
{
    const struct blob *blob = record_blob(record);
    return record_size(record) + (blob ? blob_size(blob) : 0);
}

/* What it would weigh if it were not packed. */
static inline int64_t record_plain_weight(const struct record *record)
{
    return record_is_packed(record)
               ? (int64_t)record_size(record) + record_value_len(record) - record_field(record).len
               : record_weight(record);
}

/* Fills all of the view but its class. */
static inline void record_view(const struct record *record, cache_time now, struct item *item)
{
    uint32_t usage = record_usage(record);
    uint32_t shape = record_shape(record);
    const uint32_t *extension = record->extensions;

    item->client_flags = usage & USAGE_HAS_FLAGS ? *extension++ : 0;
    uint64_t cas_high = usage & USAGE_WIDE_CAS ? *extension++ : shape >> SHAPE_CAS_SHIFT;
    item->cas = cas_high << 32 | record->cas_low;
    item->key = (const char *)extension;
    item->key_len = (uint8_t)shape;
    item->record = record;
    item->value_len = item->counted_len = shape_field_len(shape);
    if (__builtin_expect(usage & USAGE_INDIRECT, 0)) {
        struct lengths lengths = indirect_lengths(item->key + item->key_len, item->value_len);
        item->value_len = lengths.value;
        item->counted_len = lengths.counted;
    }
    item->expiry = record_expiry(record);
    item->last_access = usage_last_access(usage, now);
    item->marks = (usage & USAGE_FETCHED ? ITEM_FETCHED : 0) |
                  (shape & SHAPE_STALE ? ITEM_STALE : 0) | (shape & SHAPE_WON ? ITEM_WON : 0);
}
