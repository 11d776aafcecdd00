/*
 * Feeds the snapshot reader. The first byte chooses how much is mended first, so that mutations
 * get past the checks: the input is the file, or edits to a sound one, whose checksum may be fixed.
 */
#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "core/snapshot.h"
#include "core/snapshot/format.h"
#include "tests/core/driver.h"
#include "tests/core/snapshot_v1.h"
#include "tests/core/snapshot_v2.h"

enum mode {
    RAW,
    EDITS,
    EDITS_OF_VERSION_2,
    ITEMS,
    MODE_COUNT
};
enum {
    INPUT_MAX = 64 * 1024
};

static char directory[] = "/tmp/fuzz_snapshot.XXXXXX";
static char file[SNAPSHOT_HEADER_SIZE + INPUT_MAX + SNAPSHOT_CHECKSUM_SIZE];

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void remove_directory(void)
{
    rmdir(directory);
}

static void ignore([[maybe_unused]] void *context, [[maybe_unused]] enum snapshot_level level,
                   [[maybe_unused]] const char *message)
{
}

static size_t add_checksum(size_t len)
{
    uint64_t checksum = htole64(XXH3_64bits(file, len));
    memcpy(file + len, &checksum, sizeof checksum);
    return len + sizeof checksum;
}

static size_t edit_fixture(struct item_part fixture, const uint8_t *data, size_t size)
{
    size_t len = fixture.len - SNAPSHOT_CHECKSUM_SIZE;
    memcpy(file, fixture.bytes, len);
    for (size_t i = 0; i + 2 < size; i += 3) {
        file[(data[i] << 8 | data[i + 1]) % len] = (char)data[i + 2];
    }
    return add_checksum(len);
}

/* Keeps the items that are whole, under a header that counts them. */
static size_t wrap_items(const char *data, size_t size)
{
    struct snapshot_header header = {};
    struct item item;
    unsigned rank;
    size_t len = 0;
    for (size_t entry; (entry = snapshot_decode_entry(data + len, size - len, &item, &rank)) &&
                       entry + item.key_len + item.value_len <= size - len &&
                       !(item.marks & SNAPSHOT_INDIRECT);) {
        header.ranks[rank].items++;
        header.ranks[rank].bytes += item.key_len + item.value_len;
        len += entry + item.key_len + item.value_len;
    }
    snapshot_encode_header(&header, file);
    memcpy(file + SNAPSHOT_HEADER_SIZE, data, len);
    return add_checksum(SNAPSHOT_HEADER_SIZE + len);
}

static size_t make_file(enum mode mode, const uint8_t *data, size_t size)
{
    if (mode == RAW) {
        memcpy(file, data, size);
        return size;
    }
    const struct item_part version_1 = {(const char *)snapshot_v1, sizeof snapshot_v1};
    const struct item_part version_2 = {(const char *)snapshot_v2, sizeof snapshot_v2};
    return mode == ITEMS ? wrap_items((const char *)data, size)
                         : edit_fixture(mode == EDITS ? version_1 : version_2, data, size);
}

static void read_value(void *thread, const struct item *item)
{
    static volatile uint64_t sink;
    sink += XXH3_64bits(cache_value(thread, item).bytes, item->value_len);
}

static void read_all(struct cache *cache)
{
    struct client client = client_of(cache, 0);
    uint64_t cursor = 0;
    do {
        cursor = cache_scan(client.thread, cursor, 100, read_value, client.thread);
    } while (cursor != 0);
    client_leave(&client);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static char path[64];
    static char rejected[96];
    if (!*path) {
        if (!mkdtemp(directory) || atexit(remove_directory) != 0) {
            abort();
        }
        (void)snprintf(path, sizeof path, "%s/cache", directory);
        (void)snprintf(rejected, sizeof rejected, "%s.rejected.1", path);
    }
    if (size == 0 || size > INPUT_MAX) {
        return 0;
    }
    enum mode mode = data[0] % MODE_COUNT;
    size_t len = make_file(mode, data + 1, size - 1);
    FILE *out = fopen(path, "w");
    if (!out || fwrite(file, 1, len, out) != len || fclose(out) != 0) {
        abort();
    }

    struct cache_config config = test_config(2 * MIB, 1);
    struct cache *cache = cache_create(&config);
    struct snapshot_options options = {.path = path, .now = START_TIME, .report = ignore};
    bool consumed = snapshot_load(cache, &options) && access(path, F_OK) != 0;
    bool refused = unlink(rejected) == 0;
    struct cache_stats stats;
    cache_stats(cache, &stats);
    if (!consumed || (refused && (stats.items || mode == ITEMS))) {
        abort();
    }
    read_all(cache);
    cache_destroy(cache);
    return 0;
}
