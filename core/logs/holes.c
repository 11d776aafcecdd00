#include "core/logs/holes.h"

#include <stdlib.h>

#include "core/base/arithmetic.h"

enum {
    /* Each half advances the epoch, which costs every thread a cache miss. */
    HALF_PER_THREAD = 16,
    HALF_MAX = 512,
    SHELF_LEN = SHELF_ROW_LEN << SHELF_ROW_BITS,
};

static size_t hole_count(const struct holes *holes)
{
    return SHELF_LEN + 2 * holes->half;
}

bool holes_init(struct holes *holes, unsigned threads)
{
    *holes = (struct holes){.half = smaller(HALF_PER_THREAD * threads, HALF_MAX)};
    holes->shelf = allocate_lines(hole_count(holes) * sizeof(struct hole));
    if (!holes->shelf) {
        return false;
    }
    holes->limbo = (struct hole *)holes->shelf + SHELF_LEN;
    return true;
}

void holes_destroy(struct holes *holes)
{
    free(holes->shelf);
}

static void shelve(struct holes *holes, struct hole hole)
{
    struct hole *row = shelf_row(holes, hole.size);
    unsigned i = 0;
    while (i < SHELF_ROW_LEN && row[i].size != 0) {
        i++;
    }
    row[i < SHELF_ROW_LEN ? i : holes->next % SHELF_ROW_LEN] = hole;
}

void holes_add(struct holes *holes, struct epochs *epochs, struct hole hole)
{
    struct hole *slot = &holes->limbo[holes->next++];
    if (holes->draining && slot->size != 0) {
        shelve(holes, *slot);
    }
    *slot = hole;

    if (holes->next == holes->half || holes->next == 2 * holes->half) {
        unsigned filled = holes->next != holes->half;
        holes->next = filled ? 0 : holes->half;
        holes->draining = epoch_oldest(epochs) >= holes->waits_for[!filled];
        holes->waits_for[filled] = epoch_advance(epochs);
    }
}

void holes_forget(struct holes *holes, uint32_t first, uint32_t count)
{
    struct hole *all = holes->limbo - SHELF_LEN;
    for (size_t i = 0; i < hole_count(holes); i++) {
        all[i].size = all[i].reference - first < count ? 0 : all[i].size;
    }
}
