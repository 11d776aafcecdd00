/*
 * Private to this folder. docs/flash.md has the design.
 *
 *   outbound log ─► writer.c ──┐
 *                              ├─► parcel.c ─► a page ─► read.c
 *   a page ───────► reclaim.c ─┘
 */
#pragma once

#include <zstd.h>

#include "core/engine/partition.h"
#include "core/flash.h"

enum {
    NOTES_MAX = 2048,
    RECORDS_PER_HOLD = 32, /* of a partition, which writers may be waiting for */
    REST_MS = 100,
};

/* What a parcel remembers of an entry, in order to find its record again. */
struct note {
    uint64_t hash;
    uint64_t place;     /* as if the parcel began at position 0 */
    uint64_t old_place; /* for a rescue; else these two name an outbound record: */
    const struct record *record;
    uint32_t segment_serial;
};

/* Entries on their way to one write. */
struct parcel {
    char *bytes;
    uint32_t capacity;
    uint32_t len;
    unsigned count;
    struct note *notes;
};

/* What the tier keeps for each of the cache's threads. */
struct flash_thread {
    alignas(CACHE_LINE) struct flash *flash;
    struct cache_thread *thread;
    struct flash_counters counters;

    /* For a worker. */
    ZSTD_DCtx *decoder;
    int64_t recached; /* bytes that reads have yet to pay for */

    /* For one of the tier's own. */
    pthread_t id;
    bool is_running;
    pthread_mutex_t at_work; /* held while it may touch the cache, and never while it waits */
    struct parcel parcel;
    ZSTD_CCtx *encoder; /* nullptr unless it compresses */
    unsigned next_partition;
};

/* A pass over the index, for the items that have been idle too long. */
struct ageing {
    uint64_t cursor;
    int64_t spent_ns;
    int64_t not_before_ns;
};

struct flash {
    struct cache *cache;
    struct flash_config config;
    struct flash_thread *threads; /* by the cache's thread */
    _Atomic uint32_t settings[FLASH_SETTING_COUNT];
    atomic_bool is_stopping; /* relaxed, as are the two below */
    atomic_bool is_hurried;  /* write what is outbound, however little */
    counter writes_under_way;
    bool is_abandoned; /* a thread is still waiting for the disk, so nothing may be freed */
    struct disk disk;

    /* The reclaimer's. */
    sem_t pages_wanted;
    char *window; /* on a page; as large as a parcel */
    struct ageing ageing;
    int64_t day_began_ns;
    int64_t granted; /* of the day's limit */
    bool has_told_of_limit;
};

static inline bool flash_is_stopping(const struct flash *flash)
{
    return atomic_load_explicit(&flash->is_stopping, memory_order_relaxed);
}

/* ---- flash.c: for the tier's own threads, which are at work but for these ---- */

/* Around anything that may block. */
void flash_pause(struct flash_thread *self);
void flash_resume(struct flash_thread *self);
/* Until the semaphore is posted, if there is one, or for `us`. */
void flash_rest(struct flash_thread *self, sem_t *semaphore, int64_t us);
/* Waits for it, and may end the thread's views. */
void flash_seize(struct flash_thread *self, struct partition *partition);
/* One step of a walk, with its partition held. */
void flash_walk(struct flash_thread *self, struct index_walk *walk);

/* ---- parcel.c ---- */

/* Whether `count` more entries fit, which with their alignment take `size`. */
bool parcel_has_room(const struct parcel *parcel, unsigned count, size_t size);
/* Where an entry for a value of this length goes. Then add it. */
char *parcel_next(struct parcel *parcel, uint32_t value_len);
/* `note.place` may have any position. */
void parcel_add(struct parcel *parcel, struct note note, size_t size);

/*
 * The steps of a write. It begins by finding `len` bytes of room, and sealing the entries for it.
 * That returns the position, or 0. In either case it must end, which empties the parcel.
 */
uint64_t parcel_begin(struct flash_thread *self, uint32_t len);
bool parcel_write(struct flash_thread *self, uint64_t position, const struct iovec *pieces,
                  int count);
void parcel_end(struct flash_thread *self, uint64_t position, bool is_written);
/* All three, for a parcel that holds its entries whole. */
void parcel_send(struct flash_thread *self);

/* For the holder: releases the outbound segments that are done with. */
void outbound_tidy(struct partition *partition);

/* ---- The threads' steps ---- */

void writer_run(struct flash_thread *self);
/* False if enough pages are free, or none can be freed. */
bool reclaim_step(struct flash_thread *self);
void ageing_step(struct flash_thread *self);
