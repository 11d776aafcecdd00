#include <stdlib.h>

#include "core/base/arithmetic.h"
#include "core/compression/state.h"

enum {
    LIMIT_PER_WORKBENCH = 32 << 20,
    LIMIT_PER_RING_BYTE = 256,
    RING_MAX = 1 << 20, /* or it would leave the processor's cache */
};

static unsigned workbench_count(const struct cache *cache)
{
    int64_t affordable = cache_room(cache).limit / LIMIT_PER_WORKBENCH;
    return cache->config.compress ? smaller(larger(affordable, 1), cache->config.threads) : 0;
}

static size_t ring_size(const struct cache *cache)
{
    int64_t share = cache_room(cache).limit / LIMIT_PER_RING_BYTE / cache->thread_count;
    return (size_t)1 << log2_floor(smaller(larger(share, DECODER_RING_MIN), RING_MAX));
}

size_t tools_size(const struct cache *cache)
{
    return workbench_count(cache) * (sizeof(struct workbench) + encoder_size()) +
           cache->thread_count * decoder_size(ring_size(cache));
}

static bool equip(const struct cache *cache, struct tools *tools)
{
    unsigned wanted = workbench_count(cache);
    tools->workbenches = aligned_alloc(CACHE_LINE, larger(wanted, 1) * sizeof(struct workbench));
    bool equipped = tools->workbenches;
    while (equipped && tools->workbench_count < wanted) {
        struct workbench *workbench = &tools->workbenches[tools->workbench_count++];
        atomic_init(&workbench->taken, false);
        workbench->encoder = encoder_create();
        equipped = workbench->encoder;
    }
    for (unsigned i = 0; equipped && i < cache->thread_count; i++) {
        tools->decoders[i] =
            decoder_create(ring_size(cache), &cache->compression->threads[i].decoder);
        equipped = tools->decoders[i];
    }
    return equipped;
}

struct tools *tools_create(const struct cache *cache)
{
    struct tools *tools = calloc(1, sizeof *tools + cache->thread_count * sizeof(void *));
    if (tools && !equip(cache, tools)) {
        tools_destroy(cache, tools);
        return nullptr;
    }
    return tools;
}

void tools_destroy(const struct cache *cache, struct tools *tools)
{
    if (!tools) {
        return;
    }
    for (unsigned i = 0; i < tools->workbench_count; i++) {
        encoder_destroy(tools->workbenches[i].encoder);
    }
    for (unsigned i = 0; i < cache->thread_count; i++) {
        decoder_destroy(tools->decoders[i]);
    }
    free(tools->workbenches);
    free(tools);
}
