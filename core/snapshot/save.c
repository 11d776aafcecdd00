/* Writes the items oldest first, and frees each segment and blob once it is in the file. */
#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/base/arithmetic.h"
#include "core/compression/compression.h"
#include "core/engine/batch.h"
#include "core/engine/partition.h"
#include "core/snapshot/file.h"
#include "core/snapshot/format.h"
#include "core/snapshot/places.h"

static_assert((int)USAGE_HITS_MAX + 1 == SNAPSHOT_RANKS, "a rank is a count of hits");

struct saver {
    struct cache *cache;
    const struct snapshot_options *options;
    int fd;
    int error;
    uint64_t written;
    uint64_t expected; /* roughly */
    uint64_t items;
    size_t buffered;
    char *buffer;
    XXH3_state_t *checksum;
};

static void write_out(struct saver *saver, const char *bytes, size_t len)
{
    while (len && !saver->error) {
        ssize_t count = write(saver->fd, bytes, len);
        if (count >= 0) {
            bytes += count;
            len -= count;
            saver->written += count;
        } else if (errno != EINTR) {
            saver->error = errno;
        }
    }
}

static void drain(struct saver *saver)
{
    uint64_t before = saver->written;
    pool_release_spare(&saver->cache->pool);
    XXH3_64bits_update(saver->checksum, saver->buffer, saver->buffered);
    write_out(saver, saver->buffer, saver->buffered);
    saver->buffered = 0;
    snapshot_report_progress(saver->options, "saving", before, saver->written, saver->expected);
}

/* `len` is at most a chunk. */
static char *space_for(struct saver *saver, size_t len)
{
    if (saver->buffered + len > SNAPSHOT_CHUNK) {
        drain(saver);
    }
    return saver->buffer + saver->buffered;
}

static void emit(void *context, const char *bytes, size_t len)
{
    struct saver *saver = context;
    memcpy(space_for(saver, len), bytes, len);
    saver->buffered += len;
}

static void emit_blob(struct saver *saver, struct blob *blob)
{
    /* Pieces end on chunk boundaries of the blob's pages, which can go once they are copied. */
    char *start = (char *)blob;
    size_t end = blob->bytes + blob->len - start;
    for (size_t at = blob->bytes - start, next; at < end; at = next) {
        next = smaller((at / SNAPSHOT_CHUNK + 1) * SNAPSHOT_CHUNK, end);
        emit(saver, start + at, next - at);
        if (next - at == SNAPSHOT_CHUNK && !blob_pinned(blob)) {
            pages_discard(start + at, SNAPSHOT_CHUNK);
        }
    }
    blob_unstore(blob);
}

/* Steps to the next record that is worth saving. Returns its rank, or -1 at the segment's end. */
static int next_item(const struct segment *segment, uint32_t *offset, cache_time now,
                     struct item *item)
{
    while (*offset < segment->end) {
        const struct record *record = segment_next(segment, offset);
        if (!record_dead(record) && !has_expired(record_expiry(record), now)) {
            record_view(record, now, item);
            if (record_is_packed(record) || record_place(record)) {
                item->marks |= SNAPSHOT_INDIRECT;
                item->value_len = record_field(record).len;
            }
            return larger(usage_hits(record_usage(record)), item->marks & ITEM_FETCHED);
        }
    }
    return -1;
}

static void count_segment(struct saver *saver, const struct segment *segment,
                          struct snapshot_header *header)
{
    struct item item;
    uint32_t offset = segment->start;
    for (int rank; (rank = next_item(segment, &offset, saver->options->now, &item)) >= 0;) {
        header->has_dictionaries |= !!(item.marks & SNAPSHOT_INDIRECT);
        header->has_disk |= !!record_place(item.record);
        header->ranks[rank].items++;
        header->ranks[rank].bytes += item.key_len + item.value_len;
        saver->expected += SNAPSHOT_ENTRY_MAX + item.key_len + item.value_len;
        saver->items++;
    }
}

static void emit_dictionaries(struct saver *saver)
{
    char bytes[SNAPSHOT_DICTIONARY_HEAD_SIZE];
    for (unsigned slot = 0; slot < DICTIONARY_SLOTS; slot++) {
        bool is_current;
        const struct dictionary *dictionary =
            compression_dictionary(saver->cache, slot, &is_current);
        if (dictionary) {
            snapshot_encode_dictionary(
                (struct snapshot_dictionary){slot, is_current, dictionary->len}, bytes);
            emit(saver, bytes, sizeof bytes);
            emit(saver, dictionary->bytes, dictionary->len);
        }
    }
    snapshot_encode_dictionary((struct snapshot_dictionary){}, bytes);
    emit(saver, bytes, sizeof bytes);
}

/* Also frees the index, which nothing needs any more. */
static void emit_header(struct saver *saver)
{
    struct cache *cache = saver->cache;
    struct snapshot_header header = {
        .pending_flush = cache_time_shift(cache->flush >> 32, saver->options->wall_lead),
        .last_cas = cache->last_cas,
    };
    for (unsigned i = 0; i < partition_count(cache); i++) {
        struct partition *partition = &cache->partitions[i];
        if (partition_is_flushed(cache, partition)) {
            partition_apply_flush(cache, partition);
        }
        index_drop(&partition->index);
        while (partition_has_flushed(partition) || partition->index.dropped) {
            partition_discard_flushed(&cache->threads[0], partition);
        }
        for (unsigned log = 0; log < LOG_COUNT; log++) {
            const struct segment *segment;
            TAILQ_FOREACH(segment, &partition->logs.queues[log], in_log)
            {
                count_segment(saver, segment, &header);
            }
        }
    }
    char bytes[SNAPSHOT_HEADER_SIZE];
    snapshot_encode_header(&header, bytes);
    emit(saver, bytes, sizeof bytes);
    if (header.has_dictionaries) {
        emit_dictionaries(saver);
    }
    if (header.has_disk) {
        places_save(cache->disk, emit, saver);
    }
}

/* False if none is left. */
static bool emit_oldest_segment(struct saver *saver)
{
    struct logs *logs = nullptr;
    struct segment *oldest = nullptr;
    int64_t longest_lap = -1;
    for (unsigned i = 0; i < partition_count(saver->cache) * LOG_COUNT; i++) {
        struct logs *candidate = &saver->cache->partitions[i / LOG_COUNT].logs;
        int64_t lap = logs_lap(candidate, i % LOG_COUNT);
        if (lap > longest_lap) {
            longest_lap = lap;
            logs = candidate;
            oldest = TAILQ_FIRST(&logs->queues[i % LOG_COUNT]);
        }
    }
    if (!oldest) {
        return false;
    }
    struct item item;
    for (int rank; (rank = next_item(oldest, &oldest->start, saver->options->now, &item)) >= 0;) {
        item.expiry = cache_time_shift(item.expiry, saver->options->wall_lead);
        item.last_access = cache_time_shift(item.last_access, saver->options->wall_lead);
        char *entry = space_for(saver, SNAPSHOT_ENTRY_MAX);
        saver->buffered += snapshot_encode_entry(&item, rank, entry);
        emit(saver, item.key, item.key_len);
        if (record_has_blob(item.record)) {
            emit_blob(saver, record_blob(item.record));
        } else {
            emit(saver, record_field(item.record).bytes, item.value_len);
        }
    }
    logs_release(logs, oldest);
    return true;
}

static void write_snapshot(struct saver *saver)
{
    XXH3_64bits_reset(saver->checksum);
    emit_header(saver);
    while (!saver->error && emit_oldest_segment(saver)) {
    }
    drain(saver);
    uint64_t checksum = htole64(XXH3_64bits_digest(saver->checksum));
    write_out(saver, (const char *)&checksum, sizeof checksum);
    if (!saver->error && fsync(saver->fd) != 0) {
        saver->error = errno;
    }
}

static int put_in_place(const struct snapshot_options *options, const char *partial)
{
    if (access(options->path, F_OK) == 0 &&
        !snapshot_set_aside(options, "it appeared while the server ran")) {
        return EEXIST;
    }
    return rename(partial, options->path) == 0 ? 0 : errno;
}

bool snapshot_save(struct cache *cache, const struct snapshot_options *options)
{
    char partial[PATH_MAX];
    struct saver saver = {cache, options, .fd = snapshot_create_partial(options, partial)};
    if (saver.fd < 0) {
        return false;
    }
    snapshot_report(options, SNAPSHOT_INFO, "saving the cache to %s", options->path);
    pool_stop_prefaulting(&cache->pool);
    /* Entering applies a flush that has come due. */
    cache_enter(&cache->threads[0], options->now);
    cache_leave(&cache->threads[0]);

    char *buffer = saver.buffer = malloc(SNAPSHOT_CHUNK);
    saver.checksum = XXH3_createState();
    if (saver.buffer && saver.checksum) {
        write_snapshot(&saver);
    } else {
        saver.error = ENOMEM;
    }
    free(buffer);
    XXH3_freeState(saver.checksum);
    close(saver.fd);

    int error = saver.error ? saver.error : put_in_place(options, partial);
    if (error) {
        unlink(partial);
        snapshot_report(options, SNAPSHOT_ERROR, "cannot save the cache to %s: %s", options->path,
                        strerror(error));
        return false;
    }
    snapshot_sync_directory(options);
    snapshot_report(options, SNAPSHOT_INFO, "saved %" PRIu64 " items (%" PRIu64 " MiB) to %s",
                    saver.items, saver.written >> 20, options->path);
    return true;
}
