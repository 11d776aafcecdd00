/* Gathering entries, writing them, and then pointing their records to the disk. */
#include <sys/param.h>

#include "core/flash/state.h"

enum {
    PAGE_WAIT_US = 1000,
    MEMORY_WAIT_US = 100,
    QUICK_WAITS = 200,
};

bool parcel_has_room(const struct parcel *parcel, unsigned count, size_t size)
{
    return parcel->count + count <= NOTES_MAX && parcel->len + size <= parcel->capacity;
}

static void pad(struct parcel *parcel, uint32_t alignment)
{
    uint32_t len = roundup(parcel->len, alignment);
    memset(parcel->bytes + parcel->len, 0, len - parcel->len);
    parcel->len = len;
}

char *parcel_next(struct parcel *parcel, uint32_t value_len)
{
    pad(parcel, place_unit_for(value_len));
    return parcel->bytes + parcel->len;
}

void parcel_add(struct parcel *parcel, struct note note, size_t size)
{
    note.place = place_moved_to(note.place, parcel->len);
    parcel->notes[parcel->count++] = note;
    parcel->len += size;
}

/* ---- Writing ---- */

static uint64_t find_room(struct flash_thread *self, struct extent extent)
{
    struct flash *flash = self->flash;
    struct disk *disk = &flash->disk;
    for (unsigned waits = 0; !flash_is_stopping(flash) && disk_is_writable(disk); waits++) {
        int64_t free_before = counter_read(&disk->pages_free);
        uint64_t position = disk_begin_write(disk, extent);
        if (counter_read(&disk->pages_free) < free_before) {
            sem_post(&flash->pages_wanted);
        }
        if (position || (extent.is_rescue && waits == QUICK_WAITS)) {
            return position;
        }
        flash_rest(self, nullptr, waits < QUICK_WAITS ? PAGE_WAIT_US : REST_MS * 1000);
        if (extent.is_rescue) {
            disk_free_empty_pages(disk, &flash->cache->pool.epochs); /* no other thread does */
        }
    }
    return 0;
}

uint64_t parcel_begin(struct flash_thread *self, uint32_t len)
{
    struct parcel *parcel = &self->parcel;
    counter *credit = &self->flash->cache->overflow.credit;
    struct extent extent = {
        .len = len,
        .alignment = larger(place_unit_for(place_value_len(parcel->notes->place)), DISK_BLOCK),
        .is_rescue = parcel->notes->old_place,
    };
    atomic_fetch_add_explicit(&self->flash->writes_under_way, 1, memory_order_relaxed);
    bool is_allowed = atomic_fetch_sub_explicit(credit, len, memory_order_relaxed) >= len;
    uint64_t position = is_allowed ? find_room(self, extent) : 0;
    if (!position) {
        atomic_fetch_add_explicit(credit, len, memory_order_relaxed);
        return 0;
    }
    for (const struct note *note = parcel->notes; note < parcel->notes + parcel->count; note++) {
        uint64_t offset = place_position(note->place);
        entry_toggle_seal(parcel->bytes + offset, disk_seed(&self->flash->disk, position + offset));
    }
    return position;
}

bool parcel_write(struct flash_thread *self, uint64_t position, const struct iovec *pieces,
                  int count)
{
    struct flash *flash = self->flash;
    flash_pause(self);
    if (flash->config.before_write) {
        flash->config.before_write();
    }
    bool is_written = disk_write(&flash->disk, position, pieces, count);
    flash_resume(self);
    for (int i = 0; is_written && i < count; i++) {
        counter_add(&self->counters.bytes_written, pieces[i].iov_len);
    }
    counter_add(&self->counters.write_errors, !is_written);
    overflow_note_health(&flash->cache->overflow, is_written                       ? DISK_WROTE
                                                  : disk_is_writable(&flash->disk) ? DISK_READY
                                                                                   : DISK_FAILED);
    return is_written;
}

/* ---- Telling the records ---- */

void outbound_tidy(struct partition *partition)
{
    struct segment *next = TAILQ_FIRST(&partition->logs.queues[LOG_OUTBOUND]);
    for (bool is_claimed = true; next && is_claimed;) {
        struct segment *segment = next;
        next = TAILQ_NEXT(segment, in_log);
        is_claimed = segment->claimed == segment->end;
        if (segment->holes == segment->end - segment->start) {
            partition_release_segment(partition, segment);
        }
    }
}

/* A token cannot tell, since clients may choose it. */
static bool is_the_same(const struct partition *partition, const struct record *record,
                        const struct note *note)
{
    return note->old_place
               ? record_place(record) == note->old_place
               : record == note->record &&
                     segment_of(&partition->logs, record)->serial == note->segment_serial;
}

/* `place` is 0 if the write failed. False if there is no memory for a new record yet. */
static bool settle(struct flash_thread *self, struct partition *partition, const struct note *note,
                   uint64_t place)
{
    struct item_part name = entry_key(self->parcel.bytes + place_position(note->place));
    struct probe probe;
    struct record *record =
        index_find(&partition->index, &(struct key){name.bytes, note->hash, name.len}, &probe);
    if (!record || !is_the_same(partition, record, note)) {
        return true;
    }
    struct form form = {record_usage(record), record_field(record)};
    if (!place) {
        return note->old_place ||
               partition_move(self->thread, partition, record, &probe, form, LOG_BLIND);
    }
    form = (struct form){usage_when_cold(form.usage) | USAGE_INDIRECT,
                         {(const char *)&place, sizeof place}};
    bool is_moved = partition_move(self->thread, partition, record, &probe, form, LOG_ON_DISK);
    counter_add(&self->counters.rescues, is_moved && note->old_place);
    return is_moved;
}

/* Settles a few notes of one partition, and returns the first that it has not. */
static const struct note *settle_some(struct flash_thread *self, const struct note *note,
                                      uint64_t position)
{
    const struct cache *cache = self->flash->cache;
    const struct parcel *parcel = &self->parcel;
    struct partition *partition = partition_of(cache, note->hash);
    const struct note *end = note;
    uint64_t hashes[RECORDS_PER_HOLD];
    for (; end < parcel->notes + parcel->count && end < note + RECORDS_PER_HOLD &&
           partition_of(cache, end->hash) == partition;
         end++) {
        hashes[end - note] = end->hash;
    }
    thread_end_views(self->thread);
    cache_prefetch(self->thread, hashes, end - note);

    flash_seize(self, partition);
    while (note < end &&
           settle(self, partition, note,
                  position ? place_moved_to(note->place, position + place_position(note->place))
                           : 0)) {
        note++;
    }
    outbound_tidy(partition);
    partition_return(partition);
    if (note < end) {
        flash_rest(self, nullptr, MEMORY_WAIT_US);
    }
    return note;
}

void parcel_end(struct flash_thread *self, uint64_t position, bool is_written)
{
    struct parcel *parcel = &self->parcel;
    const struct note *end = parcel->notes + parcel->count;
    for (const struct note *note = parcel->notes; note < end && !flash_is_stopping(self->flash);) {
        note = settle_some(self, note, is_written ? position : 0);
    }
    int64_t size = 0;
    for (const struct note *note = parcel->notes; is_written && note < end; note++) {
        size += entry_size(note->place, entry_key(parcel->bytes + place_position(note->place)).len);
    }
    if (position) {
        disk_end_write(&self->flash->disk, position, size);
    }
    counter_add(&self->counters.items_written, is_written ? parcel->count : 0);
    atomic_fetch_sub_explicit(&self->flash->writes_under_way, 1, memory_order_relaxed);
    parcel->count = parcel->len = 0;
}

void parcel_send(struct flash_thread *self)
{
    struct parcel *parcel = &self->parcel;
    if (parcel->count > 0) {
        pad(parcel, DISK_BLOCK);
        uint64_t position = parcel_begin(self, parcel->len);
        struct iovec whole = {parcel->bytes, parcel->len};
        parcel_end(self, position, position && parcel_write(self, position, &whole, 1));
    }
}
