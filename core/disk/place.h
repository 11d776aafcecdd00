/*
 * Where a value lies on disk, in the eight bytes that would otherwise hold its blob's address:
 *
 *   | position, in units 53-w | length w | w 5 | stored share 5 | 1 |
 *
 * The length is the one that clients see, and takes w bits. The longer it is, the coarser the unit
 * that its entry is aligned to, so any position under 64 TiB fits beside any length. The share, in
 * 32nds of the length, is no less than what is stored. No address is odd, and no place is 0.
 */
#pragma once

#include "core/base/arithmetic.h"

enum {
    PLACE_POSITION_BITS = 46,
    PLACE_FIELD = 31,
    PLACE_SHARE_SHIFT = 1,
    PLACE_WIDTH_SHIFT = 6,
    PLACE_LEN_SHIFT = 11,
    PLACE_WIDTH_MIN = 10,
    PLACE_UNITS_BITS = 7, /* a value is about this many powers of two longer than its unit */
    PLACE_SHARES = 32,
};
static_assert(PLACE_LEN_SHIFT + PLACE_UNITS_BITS + PLACE_POSITION_BITS == 64, "no bit is spare");

static inline unsigned place_width_for(uint32_t value_len)
{
    return larger(log2_floor(value_len | 1) + 1, PLACE_WIDTH_MIN);
}

static inline uint32_t place_unit_for(uint32_t value_len)
{
    return 1U << (place_width_for(value_len) - PLACE_UNITS_BITS);
}

static inline unsigned place_width(uint64_t place)
{
    return place >> PLACE_WIDTH_SHIFT & PLACE_FIELD;
}

static inline uint32_t place_value_len(uint64_t place)
{
    return place >> PLACE_LEN_SHIFT & ((UINT64_C(1) << place_width(place)) - 1);
}

static inline uint64_t place_position(uint64_t place)
{
    return (place >> (PLACE_LEN_SHIFT + place_width(place))) *
           place_unit_for(place_value_len(place));
}

static inline uint32_t place_stored_max(uint64_t place)
{
    uint64_t shares = (place >> PLACE_SHARE_SHIFT & PLACE_FIELD) + 1;
    return (place_value_len(place) * shares + PLACE_SHARES - 1) / PLACE_SHARES;
}

static inline uint64_t place_moved_to(uint64_t place, uint64_t position)
{
    unsigned shift = PLACE_LEN_SHIFT + place_width(place);
    return position / place_unit_for(place_value_len(place)) << shift |
           (place & ((UINT64_C(1) << shift) - 1));
}

/* At position 0. Neither length is 0. */
static inline uint64_t place_for(uint32_t value_len, uint32_t stored_len)
{
    uint64_t share = ((uint64_t)stored_len * PLACE_SHARES - 1) / value_len;
    return (uint64_t)value_len << PLACE_LEN_SHIFT |
           place_width_for(value_len) << PLACE_WIDTH_SHIFT | share << PLACE_SHARE_SHIFT | 1;
}

static inline bool place_is_valid(uint64_t place)
{
    return place & 1 && place_value_len(place) > 0 &&
           place_width(place) == place_width_for(place_value_len(place));
}
