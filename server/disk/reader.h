/*
 * Fetches values from the flash tier for one worker. The reads of a turn are submitted together at
 * its end, and each has a deadline. Only the worker's thread may call these, except where noted.
 */
#pragma once

#include "server/disk/queue.h"
#include "server/loop/loop.h"
#include "server/memory/budget.h"

/* Any thread may read these. */
struct reader_counters {
    counter started;
    counter ended; /* or given up */
    counter missed;
    counter timed_out;
    counter lacked_memory;
    counter abandoned; /* by their clients */
};

struct reader {
    /* Fill these in, and then call reader_init(). */
    struct flash *flash; /* nullptr without a tier, and then there is nothing to call */
    struct cache_thread *thread;
    struct loop *loop;
    struct budget *budget;
    void (*seek_memory)(struct reader *reader, uint64_t since_ms);

    struct read_queue *queue; /* nullptr while it is stopped */
    struct event_source source;
    struct list waiting;       /* for a slot */
    struct list waiting_large; /* for the cache's memory too */
    struct list reading;       /* oldest first */
    struct list withheld;      /* by an injected fault */
    unsigned reading_count;
    unsigned in_kernel;
    size_t large_bytes;                /* of the fetches that have started, and are not destroyed */
    unsigned overdue[FLASH_FILES_MAX]; /* a file that has any such reads is given no more */
    struct job each_tick;
    struct job end_of_turn;
    struct reader_counters counters;
};

enum fetch_state {
    FETCH_IDLE,
    FETCH_WAITING,
    FETCH_READING,
    /* It has ended in one of the rest. */
    FETCH_READ,
    FETCH_LOST, /* to an error, to damage or to its deadline */
    FETCH_NO_MEMORY,
};

struct fetch {
    enum fetch_state state;
    const char *value;
    struct blob *blob; /* holds the value, if that is large */
    struct flash_read what;

    const struct key *key;
    uint32_t value_len;
    struct flash *flash;
    struct reader *reader;
    void (*done)(void *context); /* nullptr once it is destroyed */
    void *context;
    char *buffer;
    uint64_t since_ms;
    bool is_in_kernel; /* so it outlives its end, and its owner */
    bool is_overdue;
    struct list in_reader;
    struct disk_read read;
};

void reader_init(struct reader *reader);
/* While the loop runs. Returns nullptr, or else the step that failed, with errno set. */
const char *reader_start(struct reader *reader, unsigned file_count);
/* Once every fetch is destroyed. Waits a little for the kernel, and leaves to it what it keeps. */
void reader_stop(struct reader *reader);

/*
 * Any thread, while the view that gave the place lasts. The key must last as long as the fetch.
 * nullptr if there is no memory.
 */
struct fetch *fetch_create(struct flash *flash, const struct key *key, uint64_t place,
                           uint32_t value_len);
/* `done` is called when it has ended, which is in a later step of the turn at the earliest. */
void fetch_start(struct fetch *fetch, struct reader *reader, void (*done)(void *context),
                 void *context);
void fetch_destroy(struct fetch *fetch);

static inline bool fetch_has_ended(const struct fetch *fetch)
{
    return fetch->state >= FETCH_READ;
}

static inline bool fetch_is_large(const struct fetch *fetch)
{
    return fetch->value_len >= CACHE_BLOB_MIN;
}

/* What it takes outside the cache's memory. */
static inline size_t fetch_size(const struct fetch *fetch)
{
    return sizeof *fetch + (fetch_is_large(fetch) ? 0 : fetch->what.buffer_size);
}
