/* From a place to a read, and from its bytes to a value. Also brings often-read items back. */
#include <sys/param.h>

#include "core/engine/cleaner.h"
#include "core/engine/room.h"
#include "core/flash/state.h"

enum {
    LIMIT_PER_FETCHED_BYTE = 16,
    RECACHE_HITS = 4,
    LIMIT_PER_RECACHED_BYTE = 16, /* that may come back before reads have paid for it */
};

int flash_descriptor(const struct flash *flash, unsigned file)
{
    return flash->disk.files[file].fd;
}

static bool is_compressed(uint64_t place)
{
    return place_stored_max(place) < place_value_len(place);
}

/* nullptr unless the key's item is still the one that was read. */
static struct record *find_again(const struct partition *partition, const struct key *key,
                                 uint64_t place, struct probe *probe)
{
    struct record *record = index_find(&partition->index, key, probe);
    return record && record_place(record) == place ? record : nullptr;
}

struct flash_read flash_read_begin(struct flash *flash, const struct key *key, uint64_t place)
{
    const struct disk *disk = &flash->disk;
    uint64_t position = place_position(place);
    struct page *page = disk_page(disk, position);
    atomic_fetch_add_explicit(&page->pins, 1, memory_order_relaxed);

    uint32_t alignment = disk->files[page->file].read_alignment;
    uint64_t start = position - position % alignment;
    uint64_t end = smaller(roundup(position + entry_size_max(place, key->len), alignment),
                           disk_page_start(disk, page) + disk_page_size(disk));
    struct probe probe;
    const struct record *record =
        find_again(partition_of(flash->cache, key->hash), key, place, &probe);
    return (struct flash_read){
        .place = place,
        .offset = disk_file_offset(disk, start),
        .len = end - start,
        .buffer_size =
            alignment + end - start + (is_compressed(place) ? place_value_len(place) : 0),
        .file = page->file,
        .is_read_often = record && usage_hits(record_usage(record)) >= RECACHE_HITS,
    };
}

void flash_read_end(struct flash *flash, const struct flash_read *read)
{
    /* Pairs with disk_free_empty_pages(). */
    atomic_fetch_sub_explicit(&disk_page(&flash->disk, place_position(read->place))->pins, 1,
                              memory_order_release);
}

char *flash_read_target(const struct flash *flash, const struct flash_read *read, char *buffer)
{
    return buffer + -(uintptr_t)buffer % flash->disk.files[read->file].read_alignment;
}

/* Clients may be slow to take these. So they get half of what can be had by moving values out. */
enum cache_status flash_read_blob(struct cache_thread *thread, const struct flash_read *read,
                                  struct blob **blob)
{
    const struct cache *cache = thread->cache;
    int64_t fetched = counter_read(&cache->pool.used[USE_FETCHED]);
    int64_t movable = fetched + cache_room(cache).unused + overflow_warm_weight(cache);
    int64_t most = larger(movable / 2, counter_read(&cache->pool.limit) / LIMIT_PER_FETCHED_BYTE);
    return fetched < most ? room_take_for_read(thread, read->buffer_size, blob) : CACHE_RETRY;
}

/* nullptr unless the bytes hold the key's entry, undamaged. */
static const char *open_entry(const struct flash_thread *self, const struct flash_read *read,
                              const struct key *key, char *bytes, size_t len)
{
    const struct disk *disk = &self->flash->disk;
    uint64_t position = place_position(read->place);
    size_t skipped = smaller(disk_file_offset(disk, position) - read->offset, len);
    struct entry entry;
    if (!entry_read(bytes + skipped, len - skipped, disk_seed(disk, position), &entry) ||
        entry.key.len != key->len || memcmp(entry.key.bytes, key->bytes, key->len) != 0) {
        return nullptr;
    }
    const char *stored = bytes + skipped + entry.stored_at;
    size_t value_len = place_value_len(read->place);
    if (!is_compressed(read->place)) {
        return entry.stored_len == value_len ? stored : nullptr;
    }
    char *value = bytes + read->len;
    return ZSTD_decompressDCtx(self->decoder, value, value_len, stored, entry.stored_len) ==
                   value_len
               ? value
               : nullptr;
}

/* If the partition is busy, the item's next read does it. */
static void forget(struct cache_thread *thread, const struct key *key, uint64_t place)
{
    struct partition *partition = partition_of(thread->cache, key->hash);
    if (partition_seize(thread, partition)) {
        struct probe probe;
        struct record *record = find_again(partition, key, place, &probe);
        if (record) {
            partition_remove(thread, partition, record, key->hash, &probe, DEPART_DELETED);
        }
        partition_return(partition);
    }
}

/* ---- Coming back ---- */

/* Each return is a write later on, so returns are kept to a share of the reads. */
static bool earns_return(struct flash_thread *self, const struct flash_read *read)
{
    const struct cache *cache = self->flash->cache;
    uint32_t rate = flash_get(self->flash, FLASH_RECACHE_RATE);
    if (rate == 0 || (!cache->config.evict && cleaner_is_needed(cache))) {
        return false;
    }
    self->recached =
        larger(self->recached - howmany(place_value_len(read->place), (int64_t)rate), 0);
    return (read->is_read_often || rate == 1) &&
           self->recached * LIMIT_PER_RECACHED_BYTE * cache->config.threads <
               counter_read(&cache->pool.limit);
}

static bool move_back(struct cache_thread *thread, const struct key *key, uint64_t place,
                      struct item_part value, struct blob *blob)
{
    struct partition *partition = partition_of(thread->cache, key->hash);
    if (!partition_seize(thread, partition)) {
        return false;
    }
    struct probe probe;
    struct record *record = find_again(partition, key, place, &probe);
    bool is_moved = false;
    if (record) {
        uint32_t usage = record_usage(record);
        struct form form = blob ? (struct form){usage, {(const char *)&blob, sizeof(void *)}}
                                : (struct form){usage & ~USAGE_INDIRECT, value};
        is_moved = partition_move(thread, partition, record, &probe, form, LOG_MAIN);
    }
    partition->logs.admitted += is_moved ? value.len : 0;
    partition_return(partition);
    return is_moved;
}

/* It stays on disk if there is no room at once. */
static bool recache(struct cache_thread *thread, const struct key *key, uint64_t place,
                    const char *bytes)
{
    struct item_part value = {bytes, place_value_len(place)};
    struct blob *blob = nullptr;
    cleaner_make_room(thread, nullptr, cleaner_goal(thread->cache) + value.len);
    if (value.len >= CACHE_BLOB_MIN) {
        blob = blob_allocate(&thread->cache->pool, thread->id, value.len);
        if (!blob) {
            return false;
        }
        memcpy(blob->bytes, value.bytes, value.len);
    }
    bool is_moved = move_back(thread, key, place, value, blob);
    if (blob) {
        blob_release(blob);
    }
    return is_moved;
}

const char *flash_read_finish(struct cache_thread *thread, const struct flash_read *read,
                              const struct key *key, char *buffer, size_t len)
{
    struct flash *flash = thread->cache->flash;
    struct flash_thread *self = &flash->threads[thread->id];
    const char *value = open_entry(self, read, key, flash_read_target(flash, read, buffer), len);
    counter_add(&self->counters.items_read, len > 0);
    counter_add(&self->counters.bytes_read, len);
    if (!value) {
        counter_add(&self->counters.reads_damaged, len > 0);
        forget(thread, key, read->place);
    } else if (earns_return(self, read) && recache(thread, key, read->place, value)) {
        self->recached += place_value_len(read->place);
        counter_add(&self->counters.recaches, 1);
    }
    return value;
}
