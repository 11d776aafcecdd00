/*
 * Takes values from the outbound logs to disk. Each stays in RAM, where it can be read, until its
 * write has succeeded.
 */
#include <sys/param.h>

#include "core/codec/encoder.h"
#include "core/compression/compression.h"
#include "core/flash/state.h"
#include "core/kernel_clock.h"

enum {
    SAVING_MIN = 8, /* one part in this many: less does not repay the decoding */
};

/* Records that were taken in one hold of a partition. They last as long as the thread's views. */
struct claim {
    unsigned count;
    size_t size; /* of their entries, at most */
    bool fills_parcel;
    struct note notes[RECORDS_PER_HOLD];
};

/* ---- Claiming ---- */

static bool is_large(const struct record *record)
{
    return record_value_len(record) > ENTRY_COPIED_MAX;
}

/* A large value goes alone. False if no more can be added. */
static bool claim_record(const struct parcel *parcel, struct claim *claim, struct segment *segment)
{
    const struct record *record = segment_record(segment, segment->claimed);
    if (!record_dead(record)) {
        uint32_t len = record_value_len(record);
        size_t size = place_unit_for(len) + ENTRY_HEAD_SIZE + record_key_len(record) + len;
        bool fits = is_large(record)
                        ? parcel->count + claim->count == 0
                        : parcel_has_room(parcel, claim->count + 1, claim->size + size);
        claim->fills_parcel = !fits || is_large(record);
        if (!fits) {
            return false;
        }
        claim->size += size;
        claim->notes[claim->count++] =
            (struct note){.record = record, .segment_serial = segment->serial};
    }
    segment->claimed += record_size(record);
    return !claim->fills_parcel && claim->count < RECORDS_PER_HOLD;
}

static void claim_records(const struct parcel *parcel, struct claim *claim, struct logs *logs)
{
    struct segment *segment;
    TAILQ_FOREACH(segment, &logs->queues[LOG_OUTBOUND], in_log)
    {
        segment->claimed = larger(segment->claimed, segment->start);
        while (segment->claimed < segment->end) {
            if (!claim_record(parcel, claim, segment)) {
                return;
            }
        }
    }
}

/* ---- Making entries ---- */

static struct item_part key_of(const struct record *record)
{
    return (struct item_part){record_key(record), record_key_len(record)};
}

/* With no dictionary, since the disk may keep a value far longer than one lasts. */
static struct item_part store_at(ZSTD_CCtx *encoder, char *out, struct item_part value)
{
    if (encoder && value_may_shrink(value)) {
        size_t len = ZSTD_compress2(encoder, out, value.len - value.len / SAVING_MIN, value.bytes,
                                    value.len);
        if (!ZSTD_isError(len)) {
            return (struct item_part){out, len};
        }
    }
    return (struct item_part){memcpy(out, value.bytes, value.len), value.len};
}

static void add_copy(struct flash_thread *self, struct note note)
{
    struct item item;
    thread_view(self->thread, note.record, &item);
    struct item_part value = {cache_value(self->thread, &item).bytes, item.value_len};
    char *entry = parcel_next(&self->parcel, value.len);
    size_t head_size = ENTRY_HEAD_SIZE + item.key_len;
    struct item_part stored = store_at(self->encoder, entry + head_size, value);
    entry_write_head(entry, key_of(note.record), 0, stored);
    note.place = place_for(value.len, stored.len);
    parcel_add(&self->parcel, note, head_size + stored.len);
}

/* The blocks that lie wholly inside the value are written from the blob, and the ends are copied.
 */
static void send_large(struct flash_thread *self, struct note note)
{
    struct blob *blob = record_blob(note.record);
    struct item_part key = key_of(note.record);
    uint32_t front = -(uintptr_t)blob->bytes % DISK_BLOCK;
    uint32_t back = (blob->len - front) % DISK_BLOCK;
    uint32_t head_len = roundup(ENTRY_HEAD_SIZE + key.len + front, DISK_BLOCK);
    char *head = self->parcel.bytes;
    char *tail = head + head_len;

    entry_write_head(head, key, head_len - front - key.len - ENTRY_HEAD_SIZE,
                     (struct item_part){blob->bytes, blob->len});
    memcpy(tail - front, blob->bytes, front);
    memset(mempcpy(tail, blob->bytes + blob->len - back, back), 0, DISK_BLOCK - back);
    note.place = place_for(blob->len, blob->len);
    parcel_add(&self->parcel, note, head_len);

    const struct iovec pieces[] = {
        {head, head_len}, {blob->bytes + front, blob->len - front - back}, {tail, DISK_BLOCK}};
    blob_retain(blob);
    uint64_t position = parcel_begin(self, head_len + pieces[1].iov_len + DISK_BLOCK);
    bool is_written = position && parcel_write(self, position, pieces, 3);
    blob_release(blob);
    parcel_end(self, position, is_written);
}

/* ---- The thread ---- */

/* False if the partition had nothing more. Sends the parcel once it is full. */
static bool take_from(struct flash_thread *self, struct partition *partition)
{
    struct claim claim;
    claim.count = claim.size = claim.fills_parcel = 0;
    thread_end_views(self->thread);
    flash_seize(self, partition);
    outbound_tidy(partition);
    claim_records(&self->parcel, &claim, &partition->logs);
    partition_return(partition);

    for (struct note *note = claim.notes; note < claim.notes + claim.count; note++) {
        note->hash = hash_record(partition->index.secret, note->record);
        (is_large(note->record) ? send_large : add_copy)(self, *note);
    }
    if (claim.fills_parcel) {
        parcel_send(self);
    }
    return claim.count > 0 || claim.fills_parcel;
}

/* Goes round the partitions once, and stops at the first write. False if it found nothing. */
static bool write_some(struct flash_thread *self)
{
    struct cache *cache = self->flash->cache;
    for (unsigned i = 0; i < partition_count(cache); i++) {
        struct partition *partition =
            &cache->partitions[self->next_partition++ % partition_count(cache)];
        while (counter_read(&partition->logs.weight[LOG_OUTBOUND]) > 0 &&
               take_from(self, partition)) {
            if (self->parcel.count == 0) {
                return true;
            }
        }
    }
    bool has_any = self->parcel.count > 0;
    parcel_send(self);
    return has_any;
}

void writer_run(struct flash_thread *self)
{
    struct flash *flash = self->flash;
    struct cache *cache = flash->cache;
    int64_t wrote_ns = 0;
    while (!flash_is_stopping(flash)) {
        atomic_store_explicit(&cache->overflow.is_asked, false, memory_order_relaxed);
        bool is_due = overflow_is_due(cache) || time_ns(CLOCK_MONOTONIC) > wrote_ns + SECOND_NS ||
                      atomic_exchange_explicit(&flash->is_hurried, false, memory_order_relaxed);
        bool is_writable = disk_is_writable(&flash->disk);
        if (is_due && is_writable && write_some(self)) {
            wrote_ns = time_ns(CLOCK_MONOTONIC);
            continue;
        }
        if (counter_read(&flash->writes_under_way) == 0) {
            overflow_note_health(&cache->overflow, is_writable ? DISK_READY : DISK_FAILED);
        }
        flash_rest(self, &cache->overflow.wanted, REST_MS * 1000);
    }
}
