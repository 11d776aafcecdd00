/*
 * Unpacks values, for one thread. The latest stay in a ring, so one that is read often is decoded
 * seldom. Making its item plain instead would let reads evict, and would need the partition.
 */
#pragma once

#include "core/codec/dictionary.h"
#include "core/counter.h"

enum {
    DECODER_RING_MIN = 64 * 1024
};

struct decoder;

/* Any thread may read these. */
struct decoder_counters {
    counter decodes;
    counter ns; /* from a sample of them */
};

/* The ring's size is a power of two. nullptr if there is no memory. */
struct decoder *decoder_create(size_t ring_size, struct decoder_counters *counters);
void decoder_destroy(struct decoder *decoder);
size_t decoder_size(size_t ring_size);

/* The bytes last until the next call. If the block is not what encoder_pack() wrote, they are 0. */
const char *decoder_unpack(struct decoder *decoder, const struct dictionary *dictionary,
                           struct item_part packed);
