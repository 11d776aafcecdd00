/* The cache under a kernel with 64 KiB pages, as some aarch64 ones have. The linker wraps libc. */
#include <criterion/criterion.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/core/driver.h"

#define PAGE (64 * KIB)

long __real_sysconf(int name);
long __wrap_sysconf(int name);
int __real_madvise(void *start, size_t size, int advice);
int __wrap_madvise(void *start, size_t size, int advice);

static unsigned discards;

long __wrap_sysconf(int name)
{
    return name == _SC_PAGESIZE ? (long)PAGE : __real_sysconf(name);
}

int __wrap_madvise(void *start, size_t size, int advice)
{
    cr_assert((uintptr_t)start % PAGE == 0 && size % PAGE == 0, "this would hit a neighbour");
    discards += advice == MADV_DONTNEED;
    return __real_madvise(start, size, advice);
}

Test(large_pages, memory_moves_between_sizes_in_whole_pages)
{
    static char value[200 * KIB];
    static const uint32_t lens[] = {100, 17000, 5000, sizeof value, 40000, 100};
    for (size_t limit = 2 * MIB; limit <= 5 * MIB; limit += 3 * MIB) {
        struct client client = client_create(test_config(limit, 1));
        uint64_t id = 0;
        for (size_t i = 0; i < sizeof lens / sizeof *lens; i++) {
            memset(value, 1 + (int)i, lens[i]);
            const struct item_draft draft = {.parts = {{value, lens[i]}}};
            uint64_t first = id;
            for (; id < first + 2 * limit / lens[i]; id++) {
                cr_assert_eq(client_put(&client, id, &draft), CACHE_OK);
            }
            size_t kept = 0;
            for (struct item item; first < id; first++) {
                if (cache_peek(client.thread, client_key(&client, first), &item)) {
                    cr_assert(memcmp(cache_value(client.thread, &item).bytes, value, lens[i]) == 0);
                    kept += lens[i];
                }
            }
            cr_expect_gt(kept, limit / 4, "%u bytes in %zu", lens[i], limit);
        }
        client_destroy(&client);
    }
    cr_assert_gt(discards, 0);
}
