/*
 * The flash tier's files, as one row of equal pages. A position counts bytes along that row.
 *
 *   free ─► open: appended to ─► closed ─► draining: no item is left, but a read may be ─► free
 *
 * Any thread may call. The mutex guards the pages' states, and is never held during I/O.
 */
#pragma once

#include <pthread.h>
#include <sys/uio.h>

#include "core/disk/entry.h"
#include "core/flash.h"
#include "core/memory/epoch.h"

enum page_state {
    PAGE_FREE,
    PAGE_OPEN,
    PAGE_CLOSED,
    PAGE_DRAINING,
};

struct page {
    counter items; /* any thread changes these three, so with locked instructions */
    counter live;  /* by entry_size() */
    counter pins;  /* reads under way */

    uint64_t salt;   /* drawn as it is opened, and constant while it has items or pins */
    uint64_t serial; /* rises with each page that is opened */
    uint64_t epoch;  /* in which it began to drain */
    int64_t written; /* what `live` would be if nothing had left */
    uint32_t end;
    uint16_t writes; /* under way */
    bool is_evicted; /* some of its items were; only the reclaimer uses this */
    uint8_t file;
    uint8_t state;
};

struct disk_file {
    const char *path;
    int fd;
    uint32_t first_page;
    uint32_t page_count;
    uint32_t read_alignment;
    unsigned page_shift;      /* in its header */
    uint64_t identity;        /* in its header; each start of the tier draws another */
    int64_t avoided_until_ns; /* since a write failed */
};

struct disk {
    void (*warn)(const char *message);
    unsigned page_shift;
    uint32_t page_count;
    struct page *pages;
    unsigned file_count;
    struct disk_file files[FLASH_FILES_MAX];

    pthread_mutex_t lock;
    struct page *open; /* or nullptr */
    unsigned next_file;
    uint64_t last_serial;
    counter pages_free;
    counter pages_opened;
    counter pages_reclaimed;
};

/* ---- files.c ---- */

/* Reports the cause of a failure. Close it in either case. */
bool disk_open(struct disk *disk, const struct flash_config *config, size_t item_size_max);
void disk_close(struct disk *disk);
/* Before the first write: from then on the files match no snapshot that exists. */
void disk_claim(struct disk *disk);
[[gnu::format(printf, 2, 3)]] void disk_warn(const struct disk *disk, const char *format, ...);

/* These wait for the device. False if not all was moved; a failed write is reported. */
bool disk_write(struct disk *disk, uint64_t position, const struct iovec *pieces, int count);
bool disk_read(const struct disk *disk, uint64_t position, char *buffer, size_t len);

/* ---- Positions ---- */

static inline uint32_t disk_page_size(const struct disk *disk)
{
    return 1U << disk->page_shift;
}

static inline struct page *disk_page(const struct disk *disk, uint64_t position)
{
    return &disk->pages[position >> disk->page_shift];
}

static inline uint64_t disk_page_start(const struct disk *disk, const struct page *page)
{
    return (uint64_t)(page - disk->pages) << disk->page_shift;
}

static inline uint64_t disk_file_offset(const struct disk *disk, uint64_t position)
{
    const struct disk_file *file = &disk->files[disk_page(disk, position)->file];
    return position - ((uint64_t)file->first_page << disk->page_shift);
}

/* For the entry that starts there. */
static inline uint64_t disk_seed(const struct disk *disk, uint64_t position)
{
    return disk_page(disk, position)->salt + (position & (disk_page_size(disk) - 1));
}

/* ---- pages.c ---- */

/* Counts a record that names the place, or with a `sign` of -1 one that has left the index. */
void disk_count_item(struct disk *disk, uint64_t place, unsigned key_len, int sign);

struct extent {
    uint32_t len;
    uint32_t alignment;
    bool is_rescue; /* so it may take the last free page */
};

/* Returns where to write, or 0 if there is no room now. disk_end_write() must follow. */
uint64_t disk_begin_write(struct disk *disk, struct extent extent);
/* Once the records name their entries, which count for `written`. */
void disk_end_write(struct disk *disk, uint64_t position, int64_t written);
/* After a write has failed there: closes the page, and gives its file a rest. */
void disk_avoid(struct disk *disk, uint64_t position);
/* Whether any file has not failed a write of late. */
bool disk_is_writable(struct disk *disk);

/* Takes pages that have no items a step toward being free. True if some have yet to get there. */
bool disk_free_empty_pages(struct disk *disk, struct epochs *epochs);

/* Of the closed pages that have items. nullptr if there is none. */
struct candidates {
    struct page *oldest;
    struct page *emptiest;
    double emptiest_share; /* live, of what was written to it */
};

struct candidates disk_candidates(struct disk *disk);

/* For snapshots: makes a free page a closed one, with this salt, serial, end and `written`. */
void disk_restore_page(struct disk *disk, struct page *page, const struct page *saved);
