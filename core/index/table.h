/*
 * One small hash table of the index: a header and a ring of buckets, probed linearly.
 *
 *   bucket, 64 bytes: | 12 tags, 1 byte each | 8 overflow counts, 4 bits each | 12 references |
 *
 * A tag of 0 marks a free slot. An overflow count says how many keys of its kind went past the
 * bucket because it was full, so a probe ends at the first zero and removal needs no tombstone.
 * Entries never move. Any thread may read; the partition's holder writes.
 */
#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "core/logs/record.h"

enum {
    BUCKET_SLOTS = 12,
    ALL_SLOTS = (1 << BUCKET_SLOTS) - 1,
    OVERFLOW_STUCK = 15
};

struct bucket {
    _Atomic uint64_t control[2]; /* tags 0-7; then tags 8-11 and the overflow counts */
    _Atomic uint32_t references[BUCKET_SLOTS];
};
static_assert(sizeof(struct bucket) == CACHE_LINE, "a probe reads one cache line");

struct table {
    struct retired retired;
    counter entries;
    uint32_t bucket_count;
    uint32_t prefix_bits; /* its keys share this many top bits of their hashes */
    struct bucket buckets[];
};
static_assert(sizeof(struct table) == CACHE_LINE, "buckets must stay aligned");

/* A position along one key's probe sequence. */
struct probe {
    struct table *table;
    struct bucket *bucket;
    uint32_t bucket_count;
    unsigned slot;
};

static inline uint32_t table_home(uint64_t hash, unsigned prefix_bits, uint32_t bucket_count)
{
    return (((hash << prefix_bits) >> 32) * bucket_count) >> 32;
}

static inline void probe_advance(struct probe *probe)
{
    if (++probe->bucket == probe->table->buckets + probe->bucket_count) {
        probe->bucket = probe->table->buckets;
    }
}

static inline uint8_t tag_of(uint64_t hash)
{
    return (uint8_t)hash ? (uint8_t)hash : 1;
}

static inline unsigned overflow_shift(uint64_t hash)
{
    return 32 + ((hash >> 8) & 7) * 4;
}

static inline uint64_t bucket_control(const struct bucket *bucket, unsigned word)
{
    /* Pairs with set_tag(): a tag's reference is written before it. */
    return atomic_load_explicit(&bucket->control[word], memory_order_acquire);
}

static inline bool bucket_overflowed(const struct bucket *bucket, uint64_t hash)
{
    return (bucket_control(bucket, 1) >> overflow_shift(hash)) & OVERFLOW_STUCK;
}

/* One bit for each of the sixteen bytes that equals `byte`. */
#ifdef __SSE2__
static inline uint64_t equal_bytes(uint64_t low, uint64_t high, uint8_t byte)
{
    __m128i bytes = _mm_set_epi64x((int64_t)high, (int64_t)low);
    return (unsigned)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8((char)byte)));
}
#else
static inline uint64_t zero_bytes(uint64_t word)
{
    const uint64_t low_bits = 0x7f7f7f7f7f7f7f7f;
    uint64_t top_bit_if_zero = ~(((word & low_bits) + low_bits) | word | low_bits);
    return (top_bit_if_zero >> 7) * 0x0102040810204080 >> 56;
}

static inline uint64_t equal_bytes(uint64_t low, uint64_t high, uint8_t byte)
{
    uint64_t pattern = byte * (uint64_t)0x0101010101010101;
    return zero_bytes(low ^ pattern) | zero_bytes(high ^ pattern) << 8;
}
#endif

/* The slots that hold `tag`, one bit each. */
static inline uint64_t bucket_match(const struct bucket *bucket, uint8_t tag)
{
    return equal_bytes(bucket_control(bucket, 0), bucket_control(bucket, 1), tag) & ALL_SLOTS;
}

static inline uint64_t bucket_occupied(const struct bucket *bucket)
{
    return bucket_match(bucket, 0) ^ ALL_SLOTS;
}

static inline unsigned first_slot(uint64_t slots)
{
    return __builtin_ctzll(slots);
}

static inline uint32_t bucket_reference(const struct bucket *bucket, unsigned slot)
{
    /* Pairs with probe_set_reference(): a record is written before any reference to it. */
    return atomic_load_explicit(&bucket->references[slot], memory_order_acquire);
}

static inline void probe_set_reference(const struct probe *probe, uint32_t reference)
{
    atomic_store_explicit(&probe->bucket->references[probe->slot], reference, memory_order_release);
}

static inline void set_tag(const struct probe *probe, uint8_t tag)
{
    unsigned word = probe->slot / 8;
    unsigned shift = probe->slot % 8 * 8;
    uint64_t others = bucket_control(probe->bucket, word) & ~((uint64_t)0xff << shift);
    /* Pairs with bucket_control(). */
    atomic_store_explicit(&probe->bucket->control[word], others | (uint64_t)tag << shift,
                          memory_order_release);
}

/* A count that reaches its maximum stays there, which costs time but loses no key. */
static inline void count_overflow(struct bucket *bucket, uint64_t hash, int delta)
{
    unsigned shift = overflow_shift(hash);
    uint64_t control = bucket_control(bucket, 1);
    if (((control >> shift) & OVERFLOW_STUCK) != OVERFLOW_STUCK) {
        /* Pairs with bucket_control(), since tags share the word. */
        atomic_store_explicit(&bucket->control[1], control + ((uint64_t)delta << shift),
                              memory_order_release);
    }
}

/* Moves `probe` from the key's home bucket to its new slot. The table is not full. */
static inline void table_insert(struct probe *probe, uint64_t hash, uint32_t reference)
{
    uint64_t free_slots;
    while (!(free_slots = bucket_match(probe->bucket, 0))) {
        count_overflow(probe->bucket, hash, 1);
        probe_advance(probe);
    }
    probe->slot = first_slot(free_slots);
    probe_set_reference(probe, reference);
    set_tag(probe, tag_of(hash));
    counter_add(&probe->table->entries, 1);
}

static inline struct probe table_probe(struct table *table, uint64_t hash)
{
    uint32_t home = table_home(hash, table->prefix_bits, table->bucket_count);
    return (struct probe){table, &table->buckets[home], table->bucket_count, 0};
}

static inline void table_remove(const struct probe *found, uint64_t hash)
{
    set_tag(found, 0);
    for (struct probe passed = table_probe(found->table, hash); passed.bucket != found->bucket;
         probe_advance(&passed)) {
        count_overflow(passed.bucket, hash, -1);
    }
    counter_add(&found->table->entries, -1);
}
