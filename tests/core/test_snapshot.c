#include <criterion/criterion.h>
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/snapshot.h"
#include "tests/core/records.h"
#include "tests/core/snapshot_v1.h"
#include "tests/core/snapshot_v2.h"

static char directory[] = "/tmp/test_snapshot.XXXXXX";
static char path[64];
static char complaint[1024];

static void note([[maybe_unused]] void *context, enum snapshot_level level, const char *message)
{
    if (level != SNAPSHOT_INFO) {
        (void)snprintf(complaint, sizeof complaint, "%s", message);
    }
}

static struct snapshot_options options = {.path = path, .now = START_TIME, .report = note};

static void make_directory(void)
{
    cr_assert(mkdtemp(directory));
    (void)snprintf(path, sizeof path, "%s/cache", directory);
}

/* Returns how many there were. */
static size_t remove_files(void)
{
    char pattern[sizeof path + 1];
    (void)snprintf(pattern, sizeof pattern, "%s*", path);
    glob_t found = {};
    size_t count = glob(pattern, 0, nullptr, &found) == 0 ? found.gl_pathc : 0;
    for (size_t i = 0; i < count; i++) {
        unlink(found.gl_pathv[i]);
    }
    globfree(&found);
    return count;
}

static void remove_directory(void)
{
    remove_files();
    rmdir(directory);
}

TestSuite(snapshot, .init = make_directory, .fini = remove_directory);

static void write_file(const void *bytes, size_t len)
{
    FILE *file = fopen(path, "w");
    cr_assert(file && fwrite(bytes, 1, len, file) == len && fclose(file) == 0);
}

static bool save(struct client *client)
{
    client_leave(client);
    bool saved = snapshot_save(client->cache, &options);
    cache_destroy(client->cache);
    return saved;
}

static struct client load(struct cache_config config, unsigned seconds_later)
{
    config.hash_seed = 2;
    struct cache *cache = cache_create(&config);
    options.now = START_TIME + seconds_later;
    cr_assert(snapshot_load(cache, &options));
    cr_assert_neq(access(path, F_OK), 0);
    struct client client = client_of(cache, 0);
    client_advance(&client, seconds_later);
    return client;
}

static bool peek_named(struct client *client, const char *name, struct item *item)
{
    struct key key = {name, cache_hash(client->thread, name, strlen(name)), strlen(name)};
    return cache_peek(client->thread, &key, item);
}

static uint64_t next_token(struct client *client)
{
    struct item item;
    client_set(client, UINT64_MAX, 1, EXPIRY_NEVER);
    cr_assert(cache_peek(client->thread, client_key(client, UINT64_MAX), &item));
    return item.cas;
}

Test(snapshot, version_1_loads)
{
    write_file(snapshot_v1, sizeof snapshot_v1);
    struct client client = load(test_config(4 * MIB, 1), 0);
    struct item item;
    cr_assert(peek_named(&client, "plain", &item));
    cr_assert(item.value_len == 5 &&
              memcmp(cache_value(client.thread, &item).bytes, "value", 5) == 0);
    cr_assert(item.cas == 1 && item.last_access == START_TIME - 5 && !item.marks);
    cr_assert(peek_named(&client, "everything", &item));
    cr_assert(item.cas == 0x0102030405060708 && item.client_flags == 0xdeadbeef);
    cr_assert(item.expiry == START_TIME + 100 && item.marks == 7);
    cr_assert_eq(client_stats(&client).items, 2);
    cr_assert_eq(next_token(&client), 42);
    client_destroy(&client);
}

Test(snapshot, version_2_loads_with_compression_on_or_off)
{
    for (int compress = 0; compress <= 1; compress++) {
        write_file(snapshot_v2, sizeof snapshot_v2);
        struct cache_config config = test_config(8 * MIB, 1);
        config.compress = compress;
        struct client client = load(config, 0);
        cr_assert_eq(client_count_right(&client, 0, 0, 10), 10);
        struct cache_stats stats = client_stats(&client);
        cr_assert(stats.items == 11 && stats.compression.items == (compress ? 10 : 0));
        client_destroy(&client);
    }
}

static struct item_draft draft_for(uint64_t id, const char *pattern)
{
    uint32_t len = id == 2 ? 3 * MIB : id % 500 == 1 ? 16000 + id / 10 : id % 300;
    return (struct item_draft){.parts = {{pattern + id, len}},
                               .client_flags = id % 2 * id,
                               .expiry = id % 3 ? START_TIME + id % 3 * 100 : EXPIRY_NEVER};
}

Test(snapshot, round_trip_under_other_threads_and_memory)
{
    enum {
        COUNT = 30000
    };
    static char pattern[4 * MIB];
    uint64_t random = 1;
    for (size_t i = 0; i < sizeof pattern; i++) {
        pattern[i] = (char)random_next(&random);
    }
    struct client client = client_create(test_config(32 * MIB, 2));
    for (uint64_t id = 0; id < COUNT; id++) {
        struct item_draft draft = draft_for(id, pattern);
        client_put(&client, id, &draft);
    }
    cr_assert(save(&client));
    struct stat status;
    cr_assert(stat(path, &status) == 0 && (status.st_mode & 0777) == 0600);

    struct cache_config config = test_config(64 * MIB, 3);
    config.item_size_max = 4 * MIB;
    config.strict_ownership = true;
    client = load(config, 150);
    unsigned wrong = 0;
    for (uint64_t id = 0; id < COUNT; id++) {
        struct item_draft draft = draft_for(id, pattern);
        struct item item;
        bool found = cache_peek(client.thread, client_key(&client, id), &item);
        wrong += found != (id % 3 != 1);
        wrong +=
            found &&
            (item.cas != id + 1 || item.expiry != draft.expiry ||
             item.client_flags != draft.client_flags || item.value_len != draft.parts[0].len ||
             memcmp(cache_value(client.thread, &item).bytes, pattern + id, item.value_len) != 0);
    }
    cr_assert_eq(wrong, 0);
    cr_assert_eq(remove_files(), 0);
    client_destroy(&client);
}

Test(snapshot, a_full_cache_fits_again)
{
    static const uint32_t lens[] = {8, 100, 1000, 14000, 17000, 300000};
    for (size_t i = 0; i < sizeof lens / sizeof *lens; i++) {
        struct client client = client_create(test_config(24 * MIB, 2));
        for (uint64_t id = 0; id < 32 * MIB / (lens[i] + 44); id++) {
            client_set(&client, id, lens[i], EXPIRY_NEVER);
        }
        uint64_t items = client_stats(&client).items;
        cr_assert(save(&client));
        struct cache_config config = test_config(24 * MIB, 2);
        config.hash_seed = 2;
        client = load(config, 0);
        client_advance(&client, 1);
        client_compress(&client); /* its first training must not make room by evicting */
        cr_expect_eq(client_stats(&client).items, items, "%u bytes: %zu of %zu", lens[i],
                     (size_t)client_stats(&client).items, (size_t)items);
        client_destroy(&client);
    }
}

Test(snapshot, a_full_cache_of_compressed_items_fits_again)
{
    enum {
        PER_KIND = 120000
    };
    struct client client = client_create(test_config(16 * MIB, 2));
    client_fill_steadily(&client, 0, 0, PER_KIND);
    client_fill_steadily(&client, 1, PER_KIND, PER_KIND);
    struct cache_stats before = client_stats(&client);
    cr_assert(before.events.evicted > 0 && before.compression.dictionaries > 1);
    cr_assert(save(&client));
    client = load(test_config(16 * MIB, 2), 0);
    cr_assert_eq(client_count_right(&client, 0, 0, PER_KIND) +
                     client_count_right(&client, 1, PER_KIND, PER_KIND),
                 before.items);
    client_destroy(&client);
}

Test(snapshot, compressed_items_load_into_a_tiny_cache)
{
    write_file(snapshot_v2, sizeof snapshot_v2);
    struct client client = load(test_config(2 * MIB, 1), 0);
    cr_assert_eq(client_count_right(&client, 0, 0, 10), 10);
    client_destroy(&client);
}

Test(snapshot, a_smaller_cache_keeps_what_was_read_and_then_the_newest)
{
    enum {
        COUNT = 100000,
        READ = 5000
    };
    struct client client = client_create(test_config(32 * MIB, 1));
    for (uint64_t id = 0; id < COUNT; id++) {
        client_set(&client, id, 200, EXPIRY_NEVER);
        cr_assert(id >= READ || client_get(&client, id));
    }
    cr_assert(save(&client));
    client = load(test_config(4 * MIB, 1), 0);
    cr_assert_eq(client_count_present(&client, 0, READ), READ);
    cr_assert_eq(client_count_present(&client, COUNT - READ, READ), READ);
    cr_assert_eq(next_token(&client), COUNT + 1);
    client_destroy(&client);
}

Test(snapshot, flushes_hold_across_a_restart)
{
    struct client client = client_create(test_config(4 * MIB, 1));
    client_set(&client, 1, 20000, EXPIRY_NEVER);
    cache_flush(client.thread, client.now);
    cr_assert(save(&client));
    client = load(test_config(4 * MIB, 1), 0);
    cr_assert_not(client_get(&client, 1));

    client_set(&client, 2, 10, EXPIRY_NEVER);
    cache_flush(client.thread, client.now + 10);
    cr_assert(save(&client));
    client = load(test_config(4 * MIB, 1), 9);
    cr_assert(client_get(&client, 2));
    client_advance(&client, 1);
    cr_assert_not(client_get(&client, 2));
    client_destroy(&client);
}

Test(snapshot, any_changed_or_missing_byte_sets_the_file_aside)
{
    for (size_t i = 0; i < 2 * sizeof snapshot_v1; i++) {
        unsigned char bytes[sizeof snapshot_v1];
        memcpy(bytes, snapshot_v1, sizeof bytes);
        bytes[i / 2] ^= 4;
        write_file(bytes, i % 2 ? sizeof bytes : i / 2);
        *complaint = '\0';
        struct client client = load(test_config(2 * MIB, 1), 0);
        cr_assert_eq(client_stats(&client).items, 0);
        cr_assert(strstr(complaint, i == 17 ? "newer" : ".rejected."), "%s", complaint);
        client_destroy(&client);
    }
    cr_assert_eq(remove_files(), 2 * sizeof snapshot_v1, "none is overwritten");
}

Test(snapshot, an_unwritable_path_is_refused_early)
{
    cr_assert(snapshot_check_path(&options));
    cr_assert_eq(remove_files(), 0);
    options.path = directory;
    cr_assert_not(snapshot_check_path(&options));
    options.path = "/nonexistent/cache";
    cr_assert_not(snapshot_check_path(&options));
    cr_assert(strstr(complaint, "/nonexistent/cache: No such file"));
}

Test(snapshot, a_failed_write_leaves_no_file)
{
    struct client client = client_create(test_config(4 * MIB, 1));
    client_set(&client, 1, 900 * KIB, EXPIRY_NEVER);
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    (void)signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100 * KIB, limit.rlim_max});
    bool saved = save(&client);
    setrlimit(RLIMIT_FSIZE, &limit);
    cr_assert(!saved && strstr(complaint, "File too large"));
    cr_assert_eq(remove_files(), 0);
}
