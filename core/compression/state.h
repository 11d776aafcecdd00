/* Private to this folder. */
#pragma once

#include "core/codec/decoder.h"
#include "core/codec/encoder.h"
#include "core/compression/compression.h"
#include "core/compression/trainer.h"

enum {
    NO_SLOT = DICTIONARY_SLOTS,
    /* A slice stops after this much, so with one more value it has under twice as much. */
    SLICE_BYTES = 1 << VALUE_LEN_BITS,
};

/* What a thread needs to pack. There may be fewer than threads. */
struct workbench {
    alignas(CACHE_LINE) atomic_bool taken;
    struct encoder *encoder;
    char values[2 * SLICE_BYTES];
};

/* These exist while any dictionary does. */
struct tools {
    size_t size;
    unsigned workbench_count;
    struct workbench *workbenches;
    struct decoder *decoders[]; /* by thread */
};

struct compression_thread {
    alignas(CACHE_LINE) struct decoder_counters decoder;
    counter encoding_ns;
    unsigned partition;   /* where it last had work */
    unsigned next_to_ask; /* a thread */
    atomic_bool is_asked; /* or at work, so it need not be woken */
};

/* A dictionary leaves in steps. Each waits until no thread can be doing what the last ended. */
struct slot {
    enum {
        SLOT_CURRENT,
        SLOT_SUPERSEDED, /* a slice may still be packing with it */
        SLOT_NEEDED,     /* by some records */
        SLOT_UNUSED,     /* a reader may still be unpacking one */
    } stage;
    uint64_t epoch; /* in which the stage began */
};

/* Decides when to train, and owns the dictionaries. */
struct curator {
    pthread_mutex_t lock; /* workers never wait for it */
    struct slot slots[DICTIONARY_SLOTS];
    uint32_t last_serial;

    struct training *training; /* nullptr unless it is sampling */
    size_t training_size;      /* 0 unless it is sampling or training */
    uint64_t cursor;
    unsigned items_seen;
    bool has_enough;

    /* In bytes that were offered for packing. */
    int64_t trained_at;
    int64_t doomed_at;
    int64_t patience;
    int64_t window_offered, window_kept; /* the totals as the window began */
    float usual_share; /* kept, in the first window after training; 0 until then */
};

struct compression {
    /* Read by every lookup of a packed record. The curator publishes these before any record. */
    struct dictionary *_Atomic dictionaries[DICTIONARY_SLOTS];
    struct tools *_Atomic tools;
    struct compression_thread *threads;

    _Atomic unsigned current;    /* a slot */
    _Atomic uint32_t generation; /* of the items that it was trained on */
    _Atomic unsigned doomed;     /* a slot that is wanted back, so its records are packed anew */
    atomic_uint dooms;
    atomic_bool wants_training;
    atomic_bool is_written; /* by clients */

    alignas(CACHE_LINE) counter offered; /* plain bytes that looked worth packing */
    counter kept;                        /* and what they came to */
    counter first_training_at;           /* with no dictionary: when `offered` reaches this */
    struct curator curator;
    struct trainer trainer;
};

/* ---- curator.c ---- */

/* nullptr if there is none. It lasts as long as the thread's views. */
const struct dictionary *curator_current(const struct cache *cache);
/* The memory that one would have to borrow now. 0 if the cache is too small to afford it. */
size_t curator_cost_of_training(const struct cache *cache);
/* Does one slice of sampling, or any step that is due. False if there was nothing to do. */
bool curator_step(struct cache_thread *thread);
/* Frees all that it has. */
void curator_destroy(struct cache *cache);

/* ---- tools.c ---- */

size_t tools_size(const struct cache *cache);
/* nullptr if there is no memory. */
struct tools *tools_create(const struct cache *cache);
void tools_destroy(const struct cache *cache, struct tools *tools);

/* ---- packer.c ---- */

/* Whether memory is short, or a slot is wanted back. */
bool packer_is_wanted(const struct cache *cache);
/* Whether the partition may have work. Any thread may ask. */
bool packer_is_due(const struct cache *cache, const struct partition *partition);
/* Does one slice. False if there was nothing to do. */
bool packer_step(struct cache_thread *thread, struct partition *partition);

static inline struct compression_thread *compression_thread_of(const struct cache_thread *thread)
{
    return &thread->cache->compression->threads[thread->id];
}

static inline uint32_t flush_generation(const struct cache *cache)
{
    return atomic_load_explicit(&cache->flush, memory_order_relaxed);
}
