/*
 * The flash tier: values that RAM would evict go to files, and their keys and facts stay behind.
 *
 * Threads of its own write the files and reclaim their space. Reading is left to the caller, since
 * a worker must not wait: cache_value() gives a place, and this turns it into a read and back.
 */
#pragma once

#include <sys/types.h>

#include "core/cache.h"
#include "core/counter.h"

struct flash;

enum {
    FLASH_FILES_MAX = 16,
    FLASH_WRITERS_MAX = 8,
    FLASH_FILE_MIN = 8 << 20,
};

#define FLASH_TOTAL_MAX (UINT64_C(1) << 46)

struct flash_file {
    const char *path;
    uint64_t size;
};

struct flash_config {
    const struct flash_file *files;
    unsigned file_count;
    size_t page_size;     /* 0 chooses one */
    uint64_t daily_limit; /* of bytes written; 0 is none */
    bool compress;
    bool has_snapshots; /* so the page size that the files have is kept, unless it is far off */
    /* These explain a failure: one that stops start-up, and one on any thread that does not. */
    void (*fail)(const char *message);
    void (*warn)(const char *message);
    /* Lets tests hold up the writers. May be nullptr. */
    void (*before_write)(void);
};

/* ---- For the main thread, in this order ---- */

/* For a cache that has `flash_writers`. Reports the cause of a failure. Then load any snapshot. */
struct flash *flash_open(struct cache *cache, const struct flash_config *config);
bool flash_start(struct flash *flash);
/* Gives up on a thread that the disk does not let go of. Then save the snapshot. */
void flash_stop(struct flash *flash);
void flash_close(struct flash *flash);

/* ---- Settings, for any thread ---- */

enum flash_setting {
    FLASH_ITEM_SIZE,     /* the least nominal size of an item that goes to disk */
    FLASH_ITEM_AGE,      /* idle seconds after which it goes though RAM has room */
    FLASH_RECACHE_RATE,  /* of this many bytes read, one may come back to RAM; 0 is none */
    FLASH_COMPACT_UNDER, /* the pages to keep free */
    FLASH_MAX_FRAG,      /* a page with under this percentage live is compacted, not evicted */
    FLASH_DROP_UNREAD,   /* 1 if compaction too keeps only what was read */
    FLASH_SETTING_COUNT,
};

#define FLASH_AGE_NEVER UINT32_MAX

static inline uint32_t flash_percent(double share)
{
    return (uint32_t)(share * 1000 + 5) / 10;
}

void flash_set(struct flash *flash, enum flash_setting setting, uint32_t value);
uint32_t flash_get(const struct flash *flash, enum flash_setting setting);
size_t flash_page_size(const struct flash *flash);

/* ---- Reading ---- */

/* Read `len` bytes at `offset` of the file, to flash_read_target() of a buffer of `buffer_size`. */
struct flash_read {
    uint64_t place;
    uint64_t offset;
    uint32_t len;
    uint32_t buffer_size;
    unsigned file;
    bool is_read_often;
};

int flash_descriptor(const struct flash *flash, unsigned file);

/* While the view that gave the place lasts. Until the end, on any thread, nothing overwrites it. */
struct flash_read flash_read_begin(struct flash *flash, const struct key *key, uint64_t place);
void flash_read_end(struct flash *flash, const struct flash_read *read);
char *flash_read_target(const struct flash *flash, const struct flash_read *read, char *buffer);

/* As cache_blob_create(), for the buffer of a large value. */
enum cache_status flash_read_blob(struct cache_thread *thread, const struct flash_read *read,
                                  struct blob **blob);

/*
 * For a buffer into which `len` bytes came, or none for an error. Returns the value, which lies in
 * the buffer; an item that is often read may then be in RAM again. Or returns nullptr, and removes
 * the item. Not inside a transaction; ends the thread's views.
 */
const char *flash_read_finish(struct cache_thread *thread, const struct flash_read *read,
                              const struct key *key, char *buffer, size_t len);

/* ---- Statistics, for any thread ---- */

/* Bytes are those of entries: a head, a key, and a value as it is stored. */
struct flash_counters {
    counter pages_evicted;
    counter items_written; /* rescues included */
    counter bytes_written; /* all that went to the files */
    counter write_errors;
    counter items_evicted;
    counter bytes_evicted;
    counter rescues;
    counter rescues_lost;    /* to an error */
    counter rescues_skipped; /* since the item was unread */
    counter items_read;
    counter bytes_read; /* all that came from the files for them */
    counter reads_damaged;
    counter recaches;
};

struct flash_stats {
    struct flash_counters counts;
    uint64_t pages_opened;
    uint64_t pages_reclaimed; /* freed with no eviction */

    /* Gauges. */
    uint64_t limit;
    uint64_t pages_free;
    uint64_t pages_used;
    uint64_t items;
    uint64_t bytes;
    uint64_t bytes_fragmented; /* in closed pages, and not live */
    uint64_t writes_under_way;
    bool is_down; /* the disk is failing, stuck, or full under -M */
};

void flash_stats(struct flash *flash, struct flash_stats *out);

struct flash_page_stats {
    uint64_t serial; /* 0 if it is free */
    uint64_t bytes;
};

/* False if there is no such page. */
bool flash_page_stats(struct flash *flash, uint32_t index, struct flash_page_stats *out);
