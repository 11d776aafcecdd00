#include "core/eviction/ghost.h"

#include "core/base/arithmetic.h"

enum {
    ENTRY_BITS = 16,
    NOTE_BITS = 4,
    GHOST_SIZE_MAX = 64 << 20
};

static uint64_t *set_of(const struct ghost *ghost, uint64_t hash)
{
    return &ghost->sets[((uint32_t)(hash >> 12) * (ghost->size / sizeof *ghost->sets)) >> 32];
}

static uint16_t fingerprint(uint64_t hash)
{
    return (uint16_t)(hash << NOTE_BITS) ? (uint16_t)(hash << NOTE_BITS) : 1 << NOTE_BITS;
}

void ghost_fit(struct ghost *ghost, struct pool *pool, size_t entries)
{
    size_t size = pool_round_to_pages(pool, smaller(entries * ENTRY_BITS / 8 + 1, GHOST_SIZE_MAX));
    if (size < ghost->size * 2 && size > ghost->size / 3) {
        return;
    }
    uint64_t *sets = pool_take(pool, pool_pages(pool), size, USE_GHOST, PRIORITY_UPKEEP);
    if (!sets) {
        return;
    }
    if (ghost->sets) {
        pool_give(pool, pool_pages(pool), ghost->sets, ghost->size, USE_GHOST);
    }
    /* Not cleared, which could take milliseconds: stray bytes do no more harm than stale keys. */
    *ghost = (struct ghost){sets, size};
}

void ghost_add(struct ghost *ghost, uint64_t hash, unsigned note)
{
    if (ghost->sets) {
        uint64_t *set = set_of(ghost, hash);
        *set = *set << ENTRY_BITS | fingerprint(hash) | note;
    }
}

int ghost_take(struct ghost *ghost, uint64_t hash)
{
    if (!ghost->sets) {
        return -1;
    }
    uint64_t *set = set_of(ghost, hash);
    for (unsigned shift = 0; shift < 64; shift += ENTRY_BITS) {
        unsigned note = (uint16_t)(*set >> shift) ^ fingerprint(hash);
        if (note < 1 << NOTE_BITS) {
            uint64_t newer = ((uint64_t)1 << shift) - 1;
            *set = (*set & newer) | ((*set >> ENTRY_BITS) & ~newer);
            return (int)note;
        }
    }
    return -1;
}
