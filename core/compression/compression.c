#include <stdlib.h>

#include "core/compression/state.h"
#include "core/engine/partition.h"

bool compression_init(struct cache *cache)
{
    struct compression *compression = cache->compression = allocate_lines(sizeof *compression);
    if (!compression) {
        return false;
    }
    compression->current = compression->doomed = NO_SLOT;
    pthread_mutex_init(&compression->curator.lock, nullptr);
    compression->threads = allocate_lines(cache->thread_count * sizeof *compression->threads);
    return compression->threads && trainer_start(&compression->trainer, &cache->config);
}

void compression_destroy(struct cache *cache)
{
    struct compression *compression = cache->compression;
    if (compression) {
        trainer_stop(&compression->trainer);
        curator_destroy(cache);
        pthread_mutex_destroy(&compression->curator.lock);
        free(compression->threads);
        free(compression);
    }
}

const char *compression_unpack(struct cache_thread *thread, struct item_part packed)
{
    struct compression *compression = thread->cache->compression;
    struct tools *tools = atomic_load_explicit(&compression->tools, memory_order_relaxed);
    const struct dictionary *dictionary = atomic_load_explicit(
        &compression->dictionaries[packed_slot(packed.bytes)], memory_order_relaxed);
    return decoder_unpack(tools->decoders[thread->id], dictionary, packed);
}

/* The writer may never have time, so it asks each thread in turn. */
void compression_note_writes(struct cache_thread *thread, const struct partition *partition)
{
    struct cache *cache = thread->cache;
    const struct cache_config *config = &cache->config;
    if (!config->compress || partition->policy.loading) {
        return;
    }
    if (!atomic_load_explicit(&cache->compression->is_written, memory_order_relaxed)) {
        atomic_store_explicit(&cache->compression->is_written, true, memory_order_relaxed);
    }
    if (!config->evict) {
        counter_set(&cache->kept_for_training, curator_cost_of_training(cache));
    }
    if (!config->wake || !packer_is_due(cache, partition)) {
        return;
    }
    unsigned id = config->strict_ownership
                      ? partition->owner
                      : compression_thread_of(thread)->next_to_ask++ % config->threads;
    atomic_bool *is_asked = &cache->compression->threads[id].is_asked;
    if (!atomic_load_explicit(is_asked, memory_order_relaxed) &&
        !atomic_exchange_explicit(is_asked, true, memory_order_relaxed)) {
        config->wake(config->context, id);
    }
}

static bool pack_somewhere(struct cache_thread *thread)
{
    struct cache *cache = thread->cache;
    unsigned *next = &compression_thread_of(thread)->partition;
    for (unsigned i = 0; i < partition_count(cache); i++) {
        *next = (*next + 1) % partition_count(cache);
        if (packer_step(thread, &cache->partitions[*next])) {
            return true;
        }
    }
    return false;
}

bool cache_may_compress(const struct cache_thread *thread)
{
    return thread->cache->config.compress &&
           (packer_is_wanted(thread->cache) ||
            atomic_load_explicit(&thread->cache->compression->wants_training,
                                 memory_order_relaxed) ||
            atomic_load_explicit(&compression_thread_of(thread)->is_asked, memory_order_relaxed));
}

bool cache_compress(struct cache_thread *thread)
{
    if (!thread->cache->config.compress) {
        return false;
    }
    /* A probe may have asked for a dictionary. */
    bool worked = curator_step(thread) || pack_somewhere(thread) || curator_step(thread);
    atomic_store_explicit(&compression_thread_of(thread)->is_asked, worked, memory_order_relaxed);
    return worked;
}

void cache_put_off_compressing(struct cache_thread *thread)
{
    atomic_store_explicit(&compression_thread_of(thread)->is_asked, false, memory_order_relaxed);
}

void compression_stats(const struct cache *cache, struct cache_compression_stats *out)
{
    const struct compression *compression = cache->compression;
    *out = (struct cache_compression_stats){
        .trainings = counter_read(&compression->trainer.trainings),
        .training_ns = counter_read(&compression->trainer.ns),
    };
    for (unsigned i = 0; i < partition_count(cache); i++) {
        const struct packed_totals *packed = &cache->partitions[i].logs.packed;
        out->plain_bytes += counter_read(&packed->plain_bytes);
        out->packed_bytes += counter_read(&packed->packed_bytes);
        for (unsigned slot = 0; slot < DICTIONARY_SLOTS; slot++) {
            out->items += counter_read(&packed->records[slot]);
        }
    }
    for (unsigned slot = 0; slot < DICTIONARY_SLOTS; slot++) {
        out->dictionaries +=
            atomic_load_explicit(&compression->dictionaries[slot], memory_order_relaxed) != nullptr;
    }
    for (unsigned i = 0; i < cache->thread_count; i++) {
        const struct compression_thread *thread = &compression->threads[i];
        out->decodes += counter_read(&thread->decoder.decodes);
        out->decoding_ns += counter_read(&thread->decoder.ns);
        out->encoding_ns += counter_read(&thread->encoding_ns);
    }
}
