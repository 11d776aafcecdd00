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
#include "core/base/bytes.h"
#include "core/compression/compression.h"
#include "core/engine/cleaner.h"
#include "core/snapshot/file.h"
#include "core/snapshot/format.h"
#include "core/snapshot/places.h"

enum {
    BATCH = CACHE_PREFETCH_MAX,
    SMALL_ITEM_MAX = SNAPSHOT_ENTRY_MAX + CACHE_KEY_MAX + CACHE_BLOB_MIN,
    ITEM_OVERHEAD = 22, /* the least that header and index take: eviction deals with any excess */
};

struct input {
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

static void refill(struct input *input)
{
    size_t len = smaller(SNAPSHOT_CHUNK - input->available, input->size - input->offset);
    char *end = (char *)memmove(input->buffer, input->next, input->available) + input->available;
    input->next = input->buffer;
    ssize_t count = len ? TEMP_FAILURE_RETRY(pread(input->fd, end, len, input->offset)) : 0;
    if (count != (ssize_t)len) {
        input->error = count < 0 ? errno : EIO;
        return;
    }
    uint64_t before = input->offset;
    input->available += len;
    input->offset += len;
    if (input->checksum) {
        XXH3_64bits_update(input->checksum, end, len);
    } else {
        snapshot_report_progress(input->options, "loading", before, input->offset, input->size);
    }
    if (input->frees_blocks && len) {
        uint64_t from = before & -(uint64_t)SNAPSHOT_CHUNK;
        uint64_t to = input->offset & -(uint64_t)SNAPSHOT_CHUNK;
        /* Where the file system cannot, the blocks go when the file is closed. */
        (void)fallocate(input->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, from, to - from);
    }
}

static const char *consume(struct input *input, size_t len)
{
    input->next += len;
    input->available -= len;
    return input->next - len;
}

/* Copies `len` bytes to `to`, or skips them if it is nullptr. False if the file ends first. */
static bool transfer(struct input *input, char *to, size_t len)
{
    while (len) {
        if (!input->available) {
            refill(input);
        }
        size_t piece = smaller(len, input->available);
        if (!piece) {
            return false;
        }
        const char *from = consume(input, piece);
        to = to ? mempcpy(to, from, piece) : nullptr;
        len -= piece;
    }
    return true;
}

/* Reads an entry and its key, which stays in the buffer until the next refill. */
static bool read_entry(struct input *input, struct item *item, unsigned *rank)
{
    if (input->available < SMALL_ITEM_MAX && input->offset < input->size) {
        refill(input);
    }
    size_t size = snapshot_decode_entry(input->next, input->available, item, rank);
    if (!size || size + item->key_len > input->available) {
        return false;
    }
    item->key = consume(input, size + item->key_len) + size;
    return true;
}

static const char *read_header(struct input *input, struct snapshot_header *header)
{
    input->offset = input->available = 0;
    input->next = input->buffer;
    refill(input);
    const char *problem = snapshot_decode_header(input->next, input->available, header);
    if (!problem) {
        consume(input, SNAPSHOT_HEADER_SIZE);
    }
    return problem;
}

/* The next `len` bytes, of which there may be half a chunk. nullptr if the file ends first. */
static const char *next_bytes(void *context, size_t len)
{
    struct input *input = context;
    if (input->available < len) {
        refill(input);
    }
    return input->available < len ? nullptr : consume(input, len);
}

/* Puts each in the cache, if there is a thread. `*slots` gets a bit for each that can be used. */
static bool read_dictionaries(struct input *input, struct cache_thread *thread, uint32_t *slots)
{
    for (uint32_t seen = 0;;) {
        const char *start = next_bytes(input, SNAPSHOT_DICTIONARY_HEAD_SIZE);
        if (!start) {
            return false;
        }
        struct snapshot_dictionary head = snapshot_decode_dictionary(start);
        if (head.len == 0) {
            return true;
        }
        bool is_valid =
            head.slot < DICTIONARY_SLOTS && !(seen >> head.slot & 1) && head.len <= DICTIONARY_MAX;
        struct item_part bytes = {is_valid ? next_bytes(input, head.len) : nullptr, head.len};
        if (!bytes.bytes) {
            return false;
        }
        seen |= 1U << head.slot;
        if (!thread || compression_restore(thread, head.slot, bytes, head.is_current)) {
            *slots |= 1U << head.slot;
        }
    }
}

/* For an entry that was just read: whether its value is plain, or is packed as it could be. */
static bool can_be_unpacked(const struct input *input, const struct item *item, uint32_t slots)
{
    const char *packed = input->next;
    return !(item->marks & SNAPSHOT_INDIRECT) ||
           (item->value_len >= PACKED_LEN_MIN && item->value_len != PACKED_LEN_AVOIDED &&
            item->value_len <= input->available && slots >> packed_slot(packed) & 1 &&
            item->value_len < packed_plain_len(packed) &&
            packed_plain_len(packed) < CACHE_BLOB_MIN);
}

/* For an entry that was just read. 0 unless its value is on disk. */
static uint64_t saved_place(const struct input *input, const struct item *item)
{
    const char *in = input->next;
    bool is_place = item->marks & SNAPSHOT_INDIRECT && item->value_len == sizeof(uint64_t) &&
                    input->available >= sizeof(uint64_t);
    uint64_t place = is_place ? bytes_get(&in, sizeof(uint64_t)) : 0;
    return place_is_valid(place) ? place : 0;
}

static bool at_end(const struct input *input)
{
    return !input->available && input->offset == input->size;
}

/* Returns nullptr, or what is wrong with the file. */
static const char *verify(struct input *input)
{
    struct snapshot_header header;
    XXH3_64bits_reset(input->checksum);
    const char *problem = read_header(input, &header);
    if (problem) {
        return problem;
    }
    uint32_t slots = 0;
    if (header.has_dictionaries && !read_dictionaries(input, nullptr, &slots)) {
        return "it is damaged (a dictionary is invalid or cut short)";
    }
    if (header.has_disk && !places_load(&(struct saved_disk){}, nullptr, next_bytes, input)) {
        return "it is damaged (the list of disk pages is invalid or cut short)";
    }
    struct snapshot_rank found[SNAPSHOT_RANKS] = {};
    while (!at_end(input)) {
        struct item item;
        unsigned rank;
        if (!read_entry(input, &item, &rank) ||
            !(can_be_unpacked(input, &item, slots) ||
              (header.has_disk && saved_place(input, &item))) ||
            !transfer(input, nullptr, item.value_len)) {
            return "it is damaged (an item is invalid or cut short)";
        }
        found[rank].items++;
        found[rank].bytes += item.key_len + item.value_len;
    }
    uint64_t checksum;
    if (pread(input->fd, &checksum, sizeof checksum, input->size) != sizeof checksum ||
        le64toh(checksum) != XXH3_64bits_digest(input->checksum)) {
        return "it is damaged (wrong checksum)";
    }
    return memcmp(found, header.ranks, sizeof found) == 0 ? nullptr
                                                          : "it is damaged (wrong totals)";
}

struct loader {
    struct cache_thread *thread;
    int64_t excess[SNAPSHOT_RANKS]; /* how much of each rank must be left out */
    uint64_t loaded, expired, left_out, not_on_disk;
    struct saved_disk disk;
    uint32_t slots; /* of the dictionaries that fitted */
    unsigned batched;
    struct incoming {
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
    int64_t room = counter_read(&cache->pool.room) - cleaner_goal(cache);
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

/* Also finds its place, if it has one. */
static bool is_wanted(struct loader *loader, const struct input *input, struct incoming *incoming)
{
    const struct cache *cache = loader->thread->cache;
    const struct item *item = &incoming->item;
    int64_t *excess = &loader->excess[incoming->rank];
    /* A disk item takes next to no room, so others lose in its place. */
    uint64_t place = saved_place(input, item);
    bool fits = place || *excess <= 0;
    *excess -= place ? 0 : item->key_len + item->value_len + ITEM_OVERHEAD;
    if (has_expired(item->expiry, loader->thread->now)) {
        loader->expired++;
        return false;
    }
    uint32_t len = item->value_len;
    if (place) {
        incoming->value.place = places_translate(&loader->disk, cache->disk, place);
        if (!incoming->value.place) {
            loader->not_on_disk++;
            return false;
        }
        len = place_value_len(place);
    } else if (item->marks & SNAPSHOT_INDIRECT) {
        fits &= can_be_unpacked(input, item, loader->slots);
        len = fits ? packed_plain_len(input->next) : 0;
    }
    fits &= cache_nominal_size(cache, item->key_len, len, item->client_flags) <=
            cache->config.item_size_max;
    loader->left_out += !fits;
    return fits;
}

/* No other thread holds anything, so each retry follows progress by the cleaner. */
static void store(struct loader *loader, const struct incoming *incoming)
{
    struct cache_thread *thread = loader->thread;
    const struct item *item = &incoming->item;
    struct item_draft draft = {
        .parts = {{incoming->value.bytes, incoming->value.blob ? 0 : item->value_len}},
        .blob = incoming->value.blob,
        .place = incoming->value.place,
        .cas = item->cas,
        .client_flags = item->client_flags,
        .expiry = item->expiry,
        .marks = item->marks & ~SNAPSHOT_INDIRECT,
        .is_packed = item->marks & SNAPSHOT_INDIRECT && !incoming->value.place,
    };
    if (draft.is_packed && !thread->cache->config.compress) {
        draft.parts[0] = (struct item_part){compression_unpack(thread, draft.parts[0]),
                                            packed_plain_len(draft.parts[0].bytes)};
        draft.is_packed = false;
    }
    enum cache_status status;
    do {
        const struct item *view;
        status = cache_begin(thread, &incoming->key, &view);
        if (status == CACHE_OK) {
            status = cache_put(thread, &draft, &view);
            if (status == CACHE_OK) {
                record_restore_usage(thread->transaction.record, incoming->rank, item->last_access);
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

static bool load_large(struct loader *loader, struct input *input, struct incoming incoming)
{
    char key[CACHE_KEY_MAX];
    incoming.key.bytes = memcpy(key, incoming.key.bytes, incoming.key.len);
    uint32_t len = incoming.item.value_len;
    enum cache_status status;
    while ((status = cache_blob_create(loader->thread, len, &incoming.value.blob)) == CACHE_RETRY) {
    }
    if (status != CACHE_OK) {
        loader->left_out++;
        return transfer(input, nullptr, len);
    }
    bool whole = transfer(input, blob_bytes(incoming.value.blob), len);
    if (whole) {
        store(loader, &incoming);
    }
    blob_release(incoming.value.blob);
    return whole;
}

/* The batch points into the buffer, so it is stored before anything that could refill that. */
static bool load_item(struct loader *loader, struct input *input)
{
    if (loader->batched == BATCH || input->available < SMALL_ITEM_MAX) {
        store_batch(loader);
    }
    struct incoming incoming = {};
    struct item *item = &incoming.item;
    if (!read_entry(input, item, &incoming.rank)) {
        return false;
    }
    bool large = item->value_len >= CACHE_BLOB_MIN;
    if (large) {
        store_batch(loader);
    }
    if (!is_wanted(loader, input, &incoming)) {
        return transfer(input, nullptr, item->value_len);
    }
    incoming.key = (struct key){item->key, cache_hash(loader->thread, item->key, item->key_len),
                                item->key_len};
    if (large) {
        return load_large(loader, input, incoming);
    }
    if (item->value_len > input->available) {
        return false;
    }
    incoming.value.bytes = consume(input, item->value_len);
    loader->batch[loader->batched++] = incoming;
    return true;
}

static void set_loading(struct cache *cache, bool loading)
{
    for (unsigned i = 0; i < partition_count(cache); i++) {
        cache->partitions[i].policy.loading = loading;
    }
}

static void load(struct cache *cache, struct input *input)
{
    const struct snapshot_options *options = input->options;
    struct loader loader = {.thread = &cache->threads[0]};
    struct snapshot_header header = {};
    /* This one thread stands in for all the owners, whose callbacks are not ready. */
    struct cache_config config = cache->config;
    cache->config.strict_ownership = false;
    cache->config.evicted = nullptr;
    set_loading(cache, true);
    cache_enter(loader.thread, options->now);

    bool sound =
        !read_header(input, &header) &&
        (!header.has_dictionaries || read_dictionaries(input, loader.thread, &loader.slots)) &&
        (!header.has_disk || places_load(&loader.disk, cache->disk, next_bytes, input));
    cache->last_cas = header.last_cas;
    int64_t share = share_out(&loader, &header) / partition_count(cache);
    for (unsigned i = 0; share > 0 && i < partition_count(cache); i++) {
        index_start(&cache->partitions[i].index, share); /* or else it grows as usual */
    }
    while (sound && !at_end(input) && !has_expired(header.pending_flush, options->now)) {
        sound = load_item(&loader, input);
    }
    store_batch(&loader);
    if (header.pending_flush) {
        cache_flush(loader.thread, header.pending_flush);
    }
    cache_leave(loader.thread);
    set_loading(cache, false);
    stay_end_all(&cache->stay, stay_outlook_of(cache));
    cache->config = config;

    if (!sound) {
        snapshot_report(options, SNAPSHOT_WARNING, "could not read all of %s", options->path);
    }
    if (loader.not_on_disk > 0) {
        snapshot_report(options, SNAPSHOT_WARNING,
                        "left out %" PRIu64 " items of %s that were on disk: %s",
                        loader.not_on_disk, options->path,
                        cache->disk && cache->disk->page_shift != loader.disk.page_shift
                            ? "the page size has changed"
                            : "ext_path does not name their files as they were left");
    }
    snapshot_report(options, SNAPSHOT_INFO,
                    "loaded %" PRIu64 " items from %s (%" PRIu64 " had expired, %" PRIu64
                    " did not fit)",
                    loader.loaded, options->path, loader.expired, loader.left_out);
}

static bool verify_and_load(struct cache *cache, struct input *input)
{
    const struct snapshot_options *options = input->options;
    struct stat status;
    input->size =
        fstat(input->fd, &status) == 0 ? larger(status.st_size - SNAPSHOT_CHECKSUM_SIZE, 0) : 0;
    snapshot_report(options, SNAPSHOT_INFO, "checking %s (%" PRIu64 " MiB)", options->path,
                    input->size >> 20);
    const char *problem = verify(input);
    if (problem) {
        return snapshot_set_aside(options, input->error ? "it cannot be read" : problem);
    }
    if (unlink(options->path) != 0) {
        snapshot_report(options, SNAPSHOT_ERROR,
                        "cannot remove %s, which must be used only once: %s", options->path,
                        strerror(errno));
        return false;
    }
    snapshot_sync_directory(options);
    /* Another link to the file is somebody's copy. */
    input->frees_blocks = fstat(input->fd, &status) == 0 && status.st_nlink == 0;
    input->checksum = nullptr;
    load(cache, input);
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
    struct input input = {options, fd, .buffer = malloc(SNAPSHOT_CHUNK), .checksum = checksum};
    bool consumed = false;
    if (checksum && input.buffer) {
        consumed = verify_and_load(cache, &input);
    } else {
        snapshot_report(options, SNAPSHOT_ERROR, "cannot load %s: out of memory", options->path);
    }
    XXH3_freeState(checksum);
    free(input.buffer);
    close(fd);
    return consumed;
}
