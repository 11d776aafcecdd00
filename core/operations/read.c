/* Lookups, which take no lock. */
#include "core/compression/compression.h"
#include "core/engine/partition.h"

uint64_t cache_hash(const struct cache_thread *thread, const char *key, size_t len)
{
    return hash_key(&thread->cache->secret, key, len);
}

unsigned cache_owner(const struct cache_thread *thread, uint64_t hash)
{
    return partition_of(thread->cache, hash)->owner;
}

static inline struct record *look_up(struct cache_thread *thread, const struct key *key,
                                     struct item *item)
{
    const struct partition *partition = partition_of(thread->cache, key->hash);
    thread_end_views(thread);
    /* Asked first: the answer must not be newer than the index that is searched. */
    bool flushed = partition_is_flushed(thread->cache, partition);
    struct probe probe;
    struct record *record = index_find(&partition->index, key, &probe);
    if (!record) {
        return nullptr;
    }
    thread_view(thread, record, item);
    if (flushed || has_expired(item->expiry, thread->now)) {
        counter_add(flushed ? &thread->tally.get_flushed : &thread->tally.get_expired, 1);
        return nullptr;
    }
    return record;
}

bool cache_get(struct cache_thread *thread, const struct key *key, struct item *item)
{
    struct record *record = look_up(thread, key, item);
    if (!record) {
        misses_add(&partition_of(thread->cache, key->hash)->misses, key->hash);
        return false;
    }
    record_count_access(record, thread->now);
    thread->last_value_len = item->value_len;
    return true;
}

bool cache_peek(struct cache_thread *thread, const struct key *key, struct item *item)
{
    return look_up(thread, key, item);
}

[[gnu::noinline]] static struct value indirect_value(struct cache_thread *thread,
                                                     const struct record *record)
{
    if (record_is_packed(record)) {
        return (struct value){.bytes = compression_unpack(thread, record_field(record)),
                              .is_decoded = true};
    }
    struct blob *blob = record_blob(record);
    return blob ? (struct value){.bytes = blob->bytes, .blob = blob}
                : (struct value){.place = record_place(record)};
}

struct value cache_value(struct cache_thread *thread, const struct item *item)
{
    return record_is_plain(item->record) ? (struct value){.bytes = item->key + item->key_len}
                                         : indirect_value(thread, item->record);
}
