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

/* As ghost_find(). `*shift` says where in its set the key is. */
static int locate(const struct ghost *ghost, uint64_t hash, unsigned *shift)
{
    for (*shift = 0; ghost->sets && *shift < 64; *shift += ENTRY_BITS) {
        unsigned note = (uint16_t)(*set_of(ghost, hash) >> *shift) ^ fingerprint(hash);
        if (note < 1 << NOTE_BITS) {
            return (int)note;
        }
    }
    return -1;
}

int ghost_find(const struct ghost *ghost, uint64_t hash)
{
    return locate(ghost, hash, &(unsigned){});
}

int ghost_take(struct ghost *ghost, uint64_t hash)
{
    unsigned shift;
    int note = locate(ghost, hash, &shift);
    if (note >= 0) {
        uint64_t *set = set_of(ghost, hash);
        uint64_t newer = ((uint64_t)1 << shift) - 1;
        *set = (*set & newer) | ((*set >> ENTRY_BITS) & ~newer);
    }
    return note;
}
