/*
 * Reads the file twice. The first pass checks all of it and changes nothing. Then the file is
 * unlinked, and the second pass stores its items and frees its blocks.
 */
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/arithmetic.h"
#include "core/engine/cleaner.h"
#include "core/snapshot/file.h"
#include "core/snapshot/format.h"

enum {
    BATCH = CACHE_PREFETCH_MAX,
    SMALL_ITEM_MAX = SNAPSHOT_ENTRY_MAX + CACHE_KEY_MAX + CACHE_BLOB_MIN,
    ITEM_OVERHEAD = 22, /* the least that header and index take: eviction deals with any excess */
};

struct reader {
    const struct snapshot_options *options;
    int fd;
    uint64_t size;   /* without the checksum */
    uint64_t offset; /* of the end of the buffered bytes */
    char *buffer;
    const char *next;
    size_t available;
    XXH3_state_t *checksum; /* set in the first pass */
    bool frees_blocks;
    int error;
};

static void refill(struct reader *reader)
{
    size_t len = smaller(SNAPSHOT_CHUNK - reader->available, reader->size - reader->offset);
    char *end =
        (char *)memmove(reader->buffer, reader->next, reader->available) + reader->available;
    reader->next = reader->buffer;
    ssize_t count = len ? TEMP_FAILURE_RETRY(pread(reader->fd, end, len, reader->offset)) : 0;
    if (count != (ssize_t)len) {
        reader->error = count < 0 ? errno : EIO;
        return;
    }
    uint64_t before = reader->offset;
    reader->available += len;
    reader->offset += len;
    if (reader->checksum) {
        XXH3_64bits_update(reader->checksum, end, len);
    } else {
        snapshot_report_progress(reader->options, "loading", before, reader->offset, reader->size);
    }
    if (reader->frees_blocks && len) {
        uint64_t from = before & -(uint64_t)SNAPSHOT_CHUNK;
        uint64_t to = reader->offset & -(uint64_t)SNAPSHOT_CHUNK;
        /* Where the file system cannot, the blocks go when the file is closed. */
        (void)fallocate(reader->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, from, to - from);
    }
}

static const char *consume(struct reader *reader, size_t len)
{
    reader->next += len;
    reader->available -= len;
    return reader->next - len;
}

/* Copies `len` bytes to `to`, or skips them if it is NULL. False if the file ends first. */
static bool transfer(struct reader *reader, char *to, size_t len)
{
    while (len) {
        if (!reader->available) {
            refill(reader);
        }
        size_t piece = smaller(len, reader->available);
        if (!piece) {
            return false;
        }
        const char *from = consume(reader, piece);
        to = to ? mempcpy(to, from, piece) : NULL;
        len -= piece;
    }
    return true;
}

/* Reads an entry and its key, which stays in the buffer until the next refill. */
static bool read_entry(struct reader *reader, struct item *item, unsigned *rank)
{
    if (reader->available < SMALL_ITEM_MAX && reader->offset < reader->size) {
        refill(reader);
    }
    size_t size = snapshot_decode_entry(reader->next, reader->available, item, rank);
    if (!size || size + item->key_len > reader->available) {
        return false;
    }
    item->key = consume(reader, size + item->key_len) + size;
    return true;
}

static const char *read_header(struct reader *reader, struct snapshot_header *header)
{
    reader->offset = reader->available = 0;
    reader->next = reader->buffer;
    refill(reader);
    const char *problem = snapshot_decode_header(reader->next, reader->available, header);
    if (!problem) {
        consume(reader, SNAPSHOT_HEADER_SIZE);
    }
    return problem;
}

static bool at_end(const struct reader *reader)
{
    return !reader->available && reader->offset == reader->size;
}

/* Returns NULL, or what is wrong with the file. */
static const char *verify(struct reader *reader)
{
    struct snapshot_header header;
    XXH3_64bits_reset(reader->checksum);
    const char *problem = read_header(reader, &header);
    if (problem) {
        return problem;
    }
    struct snapshot_rank found[SNAPSHOT_RANKS] = {0};
    while (!at_end(reader)) {
        struct item item;
        unsigned rank;
        if (!read_entry(reader, &item, &rank) || !transfer(reader, NULL, item.value_len)) {
            return "it is damaged (an item is invalid or cut short)";
        }
        found[rank].items++;
        found[rank].bytes += item.key_len + item.value_len;
    }
    uint64_t checksum;
    if (pread(reader->fd, &checksum, sizeof checksum, reader->size) != sizeof checksum ||
        le64toh(checksum) != XXH3_64bits_digest(reader->checksum)) {
        return "it is damaged (wrong checksum)";
    }
    return memcmp(found, header.ranks, sizeof found) == 0 ? NULL : "it is damaged (wrong totals)";
}

struct loader {
    struct cache_thread *thread;
    int64_t excess[SNAPSHOT_RANKS]; /* how much of each rank must be left out */
    uint64_t loaded, expired, left_out;
    unsigned batched;
    struct pending {
        struct item item; /* which has no record yet */
        struct value value;
        struct key key;
        unsigned rank;
    } batch[BATCH];
};

/*
 * Gives the room to the highest ranks. Within a rank the oldest items, which come first, lose.
 * Returns about how many items will fit.
 */
static int64_t share_out(struct loader *loader, const struct snapshot_header *header)
{
    const struct cache *cache = loader->thread->cache;
    int64_t room = counter_read(&cache->pool.limit) - cleaner_goal(cache);
    int64_t items = 0;
    for (int rank = SNAPSHOT_RANKS - 1; rank >= 0; rank--) {
        int64_t needed = header->ranks[rank].bytes + header->ranks[rank].items * ITEM_OVERHEAD;
        loader->excess[rank] = larger(needed - room, 0);
        items += needed > room ? room / (needed / header->ranks[rank].items + 1)
                               : header->ranks[rank].items;
        room = larger(room - needed, 0);
    }
    return items;
}

static bool is_wanted(struct loader *loader, const struct item *item, unsigned rank)
{
    const struct cache *cache = loader->thread->cache;
    bool expired = has_expired(item->expiry, loader->thread->now);
    bool wanted = !expired && loader->excess[rank] <= 0 &&
                  item_nominal_size(cache, item) <= cache->config.item_size_max;
    loader->excess[rank] -= item->key_len + item->value_len + ITEM_OVERHEAD;
    loader->expired += expired;
    loader->left_out += !expired && !wanted;
    return wanted;
}

/* No other thread holds anything, so each retry follows progress by the cleaner. */
static void store(struct loader *loader, const struct pending *pending)
{
    struct cache_thread *thread = loader->thread;
    const struct item *item = &pending->item;
    struct item_draft draft = {
        .parts = {{pending->value.bytes, pending->value.blob ? 0 : item->value_len}},
        .blob = pending->value.blob,
        .cas = item->cas,
        .client_flags = item->client_flags,
        .expiry = item->expiry,
        .marks = item->marks,
    };
    enum cache_status status;
    do {
        const struct item *view;
        status = cache_begin(thread, &pending->key, &view);
        if (status == CACHE_OK) {
            status = cache_put(thread, &draft, &view);
            if (status == CACHE_OK) {
                record_restore_usage(thread->transaction.record, pending->rank, item->last_access);
            }
            cache_end(thread);
        }
    } while (status == CACHE_RETRY);
    ++*(status == CACHE_OK ? &loader->loaded : &loader->left_out);
}

static void store_batch(struct loader *loader)
{
    uint64_t hashes[BATCH];
    for (unsigned i = 0; i < loader->batched; i++) {
        hashes[i] = loader->batch[i].key.hash;
    }
    cache_prefetch(loader->thread, hashes, loader->batched);
    for (unsigned i = 0; i < loader->batched; i++) {
        store(loader, &loader->batch[i]);
    }
    loader->batched = 0;
}

static bool load_large(struct loader *loader, struct reader *reader, struct pending pending)
{
    char key[CACHE_KEY_MAX];
    pending.key.bytes = memcpy(key, pending.key.bytes, pending.key.len);
    uint32_t len = pending.item.value_len;
    enum cache_status status;
    while ((status = cache_blob_create(loader->thread, len, &pending.value.blob)) == CACHE_RETRY) {
    }
    if (status != CACHE_OK) {
        loader->left_out++;
        return transfer(reader, NULL, len);
    }
    bool whole = transfer(reader, blob_bytes(pending.value.blob), len);
    if (whole) {
        store(loader, &pending);
    }
    blob_release(pending.value.blob);
    return whole;
}

/* The batch points into the buffer, so it is stored before anything that could refill that. */
static bool load_item(struct loader *loader, struct reader *reader)
{
    if (loader->batched == BATCH || reader->available < SMALL_ITEM_MAX) {
        store_batch(loader);
    }
    struct pending pending = {0};
    struct item *item = &pending.item;
    if (!read_entry(reader, item, &pending.rank)) {
        return false;
    }
    bool large = item->value_len >= CACHE_BLOB_MIN;
    if (large) {
        store_batch(loader);
    }
    if (!is_wanted(loader, item, pending.rank)) {
        return transfer(reader, NULL, item->value_len);
    }
    pending.key = (struct key){item->key, cache_hash(loader->thread, item->key, item->key_len),
                               item->key_len};
    if (large) {
        return load_large(loader, reader, pending);
    }
    if (item->value_len > reader->available) {
        return false;
    }
    pending.value.bytes = consume(reader, item->value_len);
    loader->batch[loader->batched++] = pending;
    return true;
}

static void set_loading(struct cache *cache, bool loading)
{
    for (unsigned i = 0; i < partition_count(cache); i++) {
        cache->partitions[i].policy.loading = loading;
    }
}

static void load(struct cache *cache, struct reader *reader)
{
    const struct snapshot_options *options = reader->options;
    struct loader loader = {.thread = &cache->threads[0]};
    struct snapshot_header header = {0};
    /* This one thread stands in for all the owners, whose callbacks are not ready. */
    struct cache_config config = cache->config;
    cache->config.strict_ownership = false;
    cache->config.evicted = NULL;
    set_loading(cache, true);
    cache_enter(loader.thread, options->now);

    bool sound = !read_header(reader, &header);
    cache->last_cas = header.last_cas;
    int64_t share = share_out(&loader, &header) / partition_count(cache);
    for (unsigned i = 0; share > 0 && i < partition_count(cache); i++) {
        index_start(&cache->partitions[i].index, share); /* or else it grows as usual */
    }
    while (sound && !at_end(reader) && !has_expired(header.pending_flush, options->now)) {
        sound = load_item(&loader, reader);
    }
    store_batch(&loader);
    if (header.pending_flush) {
        cache_flush(loader.thread, header.pending_flush);
    }
    cache_leave(loader.thread);
    set_loading(cache, false);
    stay_end_all(&cache->stay, cache->last_cas);
    cache->config = config;

    if (!sound) {
        snapshot_report(options, SNAPSHOT_WARNING, "could not read all of %s", options->path);
    }
    snapshot_report(options, SNAPSHOT_INFO,
                    "loaded %" PRIu64 " items from %s (%" PRIu64 " had expired, %" PRIu64
                    " did not fit)",
                    loader.loaded, options->path, loader.expired, loader.left_out);
}

static bool verify_and_load(struct cache *cache, struct reader *reader)
{
    const struct snapshot_options *options = reader->options;
    struct stat status;
    reader->size =
        fstat(reader->fd, &status) == 0 ? larger(status.st_size - SNAPSHOT_CHECKSUM_SIZE, 0) : 0;
    snapshot_report(options, SNAPSHOT_INFO, "checking %s (%" PRIu64 " MiB)", options->path,
                    reader->size >> 20);
    const char *problem = verify(reader);
    if (problem) {
        return snapshot_set_aside(options, reader->error ? "it cannot be read" : problem);
    }
    if (unlink(options->path) != 0) {
        snapshot_report(options, SNAPSHOT_ERROR,
                        "cannot remove %s, which must be used only once: %s", options->path,
                        strerror(errno));
        return false;
    }
    snapshot_sync_directory(options);
    /* Another link to the file is somebody's copy. */
    reader->frees_blocks = fstat(reader->fd, &status) == 0 && status.st_nlink == 0;
    reader->checksum = NULL;
    load(cache, reader);
    return true;
}

bool snapshot_load(struct cache *cache, const struct snapshot_options *options)
{
    int fd = open(options->path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 && errno == EACCES) {
        fd = open(options->path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    }
    if (fd < 0 && errno == EACCES) {
        snapshot_report(options, SNAPSHOT_ERROR,
                        "cannot read %s: give it to the server's user, or remove it",
                        options->path);
        return false;
    }
    if (fd < 0) {
        return errno == ENOENT || snapshot_set_aside(options, "it cannot be opened");
    }
    XXH3_state_t *checksum = XXH3_createState();
    struct reader reader = {options, fd, .buffer = malloc(SNAPSHOT_CHUNK), .checksum = checksum};
    bool consumed = false;
    if (checksum && reader.buffer) {
        consumed = verify_and_load(cache, &reader);
    } else {
        snapshot_report(options, SNAPSHOT_ERROR, "cannot load %s: out of memory", options->path);
    }
    XXH3_freeState(checksum);
    free(reader.buffer);
    close(fd);
    return consumed;
}
