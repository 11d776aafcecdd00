/*
 * Empties a page when few are free. A page with much dead space is compacted, and loses no item.
 * If there is none, the oldest is evicted, but for the items that were read.
 */
#include <sys/param.h>

#include "core/flash/state.h"

enum {
    PAGES_FREE_MIN = 2, /* one for writers, and one for rescues */
    DRAIN_WAIT_US = 1000,
    DRAIN_WAITS_MAX = 18, /* a second in all, as they double */
    WALK_ITEMS = 256,
};

struct emptying {
    struct flash_thread *self;
    struct page *page;
    bool keeps_unread;
    int64_t budget;        /* bytes that it may still rescue */
    uint32_t window_start; /* in the page */
    uint32_t window_end;
};

static void evict(struct emptying *emptying, struct record *record, uint64_t hash,
                  const struct probe *at)
{
    struct flash_thread *self = emptying->self;
    bool has_lapsed = has_expired(record_expiry(record), self->thread->now);
    if (!has_lapsed) {
        counter_add(&self->counters.pages_evicted, !emptying->page->is_evicted);
        emptying->page->is_evicted = true;
        counter_add(&self->counters.items_evicted, 1);
        counter_add(&self->counters.bytes_evicted,
                    entry_size(record_place(record), record_key_len(record)));
    }
    partition_remove(self->thread, partition_of(self->flash->cache, hash), record, hash, at,
                     has_lapsed ? DEPART_EXPIRED : DEPART_DELETED); /* `evictions` are RAM's */
}

/* ---- Reading the page ---- */

static bool read_at(struct flash_thread *self, uint64_t position, size_t len)
{
    flash_pause(self);
    bool is_read = disk_read(&self->flash->disk, position, self->flash->window, len);
    flash_resume(self);
    return is_read;
}

/* The bytes at `offset`: `len` of them, or all that the page has left. nullptr on an error. */
static char *look_at(struct emptying *emptying, uint32_t offset, uint32_t len)
{
    struct flash_thread *self = emptying->self;
    if (smaller(offset + len, emptying->page->end) > emptying->window_end) {
        emptying->window_start = offset - offset % DISK_BLOCK;
        emptying->window_end =
            smaller(emptying->window_start + self->parcel.capacity, emptying->page->end);
        if (!read_at(self,
                     disk_page_start(&self->flash->disk, emptying->page) + emptying->window_start,
                     emptying->window_end - emptying->window_start)) {
            return nullptr;
        }
    }
    return self->flash->window + (offset - emptying->window_start);
}

/* ---- Rescuing ---- */

/* The checksum is carried over and not checked, so damage still shows when the value is read. */
static void add_unsealed(struct flash_thread *self, struct note note, const char *bytes, size_t len)
{
    char *entry = memcpy(parcel_next(&self->parcel, place_value_len(note.place)), bytes, len);
    entry_toggle_seal(entry, disk_seed(&self->flash->disk, place_position(note.old_place)));
    parcel_add(&self->parcel, note, len);
}

/* Such an entry begins a block, and may be longer than the window. */
static void rescue_large(struct emptying *emptying, struct note note, const char *head, size_t size)
{
    struct flash_thread *self = emptying->self;
    struct parcel *parcel = &self->parcel;
    uint32_t len = roundup(size, DISK_BLOCK);
    parcel_send(self);
    add_unsealed(self, note, head, DISK_BLOCK);
    uint64_t position = parcel_begin(self, len);
    bool is_written =
        position && parcel_write(self, position, &(struct iovec){parcel->bytes, DISK_BLOCK}, 1);
    for (uint32_t at = DISK_BLOCK; is_written && at < len; at += parcel->capacity) {
        struct iovec piece = {self->flash->window, smaller(len - at, parcel->capacity)};
        is_written = read_at(self, place_position(note.old_place) + at, piece.iov_len) &&
                     parcel_write(self, position + at, &piece, 1);
    }
    parcel_end(self, position, is_written);
    emptying->window_end = 0;
}

static void rescue(struct emptying *emptying, struct note note, uint32_t offset, size_t size)
{
    struct flash_thread *self = emptying->self;
    uint32_t value_len = place_value_len(note.place);
    bool is_large = value_len > ENTRY_COPIED_MAX;
    const char *bytes = look_at(emptying, offset, is_large ? DISK_BLOCK : size);
    if (!bytes) {
        emptying->window_end = 0;
    } else if (is_large) {
        rescue_large(emptying, note, bytes, size);
    } else {
        if (!parcel_has_room(&self->parcel, 1, place_unit_for(value_len) + size)) {
            parcel_send(self);
        }
        add_unsealed(self, note, bytes, size);
    }
}

static bool is_worth_rescuing(struct emptying *emptying, const struct record *record)
{
    struct flash_thread *self = emptying->self;
    bool is_wanted = emptying->keeps_unread || usage_hits(record_usage(record)) > 0;
    counter_add(&self->counters.rescues_skipped, !is_wanted);
    return is_wanted && emptying->budget > 0 &&
           !has_expired(record_expiry(record), self->thread->now);
}

/* Rescues or evicts the entry's item, unless that has left or moved. */
static void visit_entry(struct emptying *emptying, uint32_t offset, const struct entry *entry)
{
    struct flash_thread *self = emptying->self;
    struct key key = {entry->key.bytes, cache_hash(self->thread, entry->key.bytes, entry->key.len),
                      entry->key.len};
    struct partition *partition = partition_of(self->flash->cache, key.hash);
    uint64_t position = disk_page_start(&self->flash->disk, emptying->page) + offset;
    struct probe probe;
    thread_end_views(self->thread);
    flash_seize(self, partition);
    struct record *record = index_find(&partition->index, &key, &probe);
    uint64_t place = record ? record_place(record) : 0;
    bool is_live = place && place_position(place) == position;
    bool is_rescued = is_live && is_worth_rescuing(emptying, record);
    if (is_live && !is_rescued) {
        evict(emptying, record, key.hash, &probe);
    }
    partition_return(partition);
    if (is_rescued) {
        size_t size = (size_t)entry->stored_at + entry->stored_len;
        emptying->budget -= size;
        rescue(emptying, (struct note){.hash = key.hash, .place = place, .old_place = place},
               offset, size);
    }
}

static bool goes_on(const struct emptying *emptying)
{
    return counter_read(&emptying->page->items) > 0 && !flash_is_stopping(emptying->self->flash);
}

/* What is no entry, such as padding or damage, is stepped over. */
static void visit_entries(struct emptying *emptying)
{
    const struct disk *disk = &emptying->self->flash->disk;
    uint64_t start = disk_page_start(disk, emptying->page);
    for (uint32_t offset = DISK_BLOCK; offset < emptying->page->end && goes_on(emptying);) {
        const char *bytes = look_at(emptying, offset, ENTRY_HEAD_SIZE + CACHE_KEY_MAX);
        struct entry entry;
        if (!bytes) {
            offset = emptying->window_end;
        } else if (entry_read_head(bytes, emptying->window_end - offset,
                                   disk_seed(disk, start + offset), &entry)) {
            visit_entry(emptying, offset, &entry);
            offset += roundup(entry.stored_at + entry.stored_len, ENTRY_ALIGN);
        } else {
            offset += ENTRY_ALIGN;
        }
    }
    parcel_send(emptying->self);
}

/* ---- What the page could not tell ---- */

static void discard_flushed(struct flash_thread *self)
{
    struct cache *cache = self->flash->cache;
    for (unsigned i = 0; i < partition_count(cache); i++) {
        struct partition *partition = &cache->partitions[i];
        while (partition_is_flushed(cache, partition) || partition_has_flushed(partition)) {
            flash_seize(self, partition);
            partition_discard_flushed(self->thread, partition);
            partition_return(partition);
            thread_end_views(self->thread);
        }
    }
}

static void evict_if_in_page(void *context, struct record *record, uint64_t hash,
                             const struct probe *at)
{
    struct emptying *emptying = context;
    uint64_t place = record_place(record);
    if (place && disk_page(&emptying->self->flash->disk, place_position(place)) == emptying->page) {
        counter_add(&emptying->self->counters.rescues_lost, 1);
        evict(emptying, record, hash, at);
    }
}

/* Only an error leaves any, and then the whole index must be searched for them. */
static void evict_stragglers(struct emptying *emptying)
{
    struct flash_thread *self = emptying->self;
    for (uint64_t cursor = 0; goes_on(emptying);) {
        struct index_walk walk = {cursor, WALK_ITEMS, WALK_ITEMS, evict_if_in_page, emptying};
        flash_walk(self, &walk);
        cursor = walk.next;
        if (cursor == 0) {
            return;
        }
    }
}

/* ---- Choosing ---- */

/* Its page is nullptr if none may be emptied. */
static struct emptying choose(struct flash_thread *self)
{
    struct flash *flash = self->flash;
    const struct overflow *overflow = &flash->cache->overflow;
    struct candidates pages = disk_candidates(&flash->disk);
    bool may_evict = flash->cache->config.evict;
    int64_t credit = counter_read(&overflow->credit);
    if (pages.emptiest && pages.emptiest_share * 100 < flash_get(flash, FLASH_MAX_FRAG) &&
        credit - overflow->for_read > counter_read(&pages.emptiest->live)) {
        return (struct emptying){self, pages.emptiest,
                                 .keeps_unread = !may_evict || !flash_get(flash, FLASH_DROP_UNREAD),
                                 .budget = INT64_MAX};
    }
    /* A page that was merely copied would free nothing. */
    bool is_needed = may_evict && counter_read(&flash->disk.pages_free) < PAGES_FREE_MIN;
    return (struct emptying){
        self, is_needed ? pages.oldest : nullptr,
        .budget = smaller(disk_page_size(&flash->disk) / 2, credit - self->parcel.capacity)};
}

static bool lacks_pages(struct flash_thread *self)
{
    struct flash *flash = self->flash;
    struct disk *disk = &flash->disk;
    int64_t wanted = larger(smaller(flash_get(flash, FLASH_COMPACT_UNDER), disk->page_count / 2),
                            PAGES_FREE_MIN);
    /* A stuck read keeps its page draining, and then another is emptied in its place. */
    for (unsigned waits = 0;; waits++) {
        thread_end_views(self->thread);
        bool is_draining = disk_free_empty_pages(disk, &flash->cache->pool.epochs);
        bool lacks = counter_read(&disk->pages_free) < wanted;
        if (!lacks || !is_draining || waits == DRAIN_WAITS_MAX) {
            return lacks;
        }
        flash_rest(self, nullptr, DRAIN_WAIT_US << waits / 2);
    }
}

bool reclaim_step(struct flash_thread *self)
{
    discard_flushed(self);
    if (!lacks_pages(self) || !disk_is_writable(&self->flash->disk)) {
        return false;
    }
    struct emptying emptying = choose(self);
    if (!emptying.page) {
        return false;
    }
    visit_entries(&emptying);
    discard_flushed(self);
    if (disk_is_writable(&self->flash->disk)) {
        evict_stragglers(&emptying);
    }
    return true;
}
