/* Places and entries, at sizes that no test's disk reaches. */
#include <criterion/criterion.h>

#include "core/disk/entry.h"
#include "tests/core/driver.h"

Test(disk, a_place_keeps_any_length_and_position)
{
    uint64_t random = 1;
    for (unsigned i = 0; i < 100000; i++) {
        uint32_t len = 1 + random_next(&random) % (UINT32_C(1) << (1 + i % 30));
        uint32_t stored = i % 2 ? len : 1 + random_next(&random) % len;
        uint64_t last = (UINT64_C(1) << PLACE_POSITION_BITS) - 1;
        uint64_t position =
            (i % 3 ? random_next(&random) & last : last) & -(uint64_t)place_unit_for(len);
        uint64_t place = place_moved_to(place_moved_to(place_for(len, stored), last), position);
        if (!place_is_valid(place) || place_value_len(place) != len ||
            place_position(place) != position || place_stored_max(place) < stored ||
            place_stored_max(place) > stored + len / PLACE_SHARES + 1 ||
            place_stored_max(place) > len) {
            cr_assert_fail("%u of %u bytes at %lu", stored, len, position);
        }
    }
}

Test(disk, no_changed_bit_nor_other_seed_nor_short_read_passes_for_an_entry)
{
    const uint64_t seed = 77;
    char bytes[] = "head of twenty byteskeyvalue";
    const size_t len = sizeof bytes - 1;
    entry_write_head(bytes, (struct item_part){"key", 3}, 0, (struct item_part){"value", 5});
    entry_toggle_seal(bytes, seed);
    struct entry entry;
    cr_assert(entry_read(bytes, len, seed, &entry));
    cr_assert(entry.key.len == 3 && entry.stored_at == len - 5 && entry.stored_len == 5);

    cr_assert_not(entry_read_head(bytes, len, seed + 1, &entry));
    for (size_t bit = 0; bit < 8 * len; bit++) {
        cr_assert_not(entry_read(bytes, bit / 8, seed, &entry));
        bytes[bit / 8] ^= 1 << bit % 8;
        cr_assert_not(entry_read(bytes, len, seed, &entry), "bit %zu", bit);
        bytes[bit / 8] ^= 1 << bit % 8;
    }
}
