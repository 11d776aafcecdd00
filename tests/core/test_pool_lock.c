/* What the pool's mutex is not held for, since every thread shares it. The linker wraps libc. */
#include <criterion/criterion.h>
#include <pthread.h>

#include "tests/core/driver.h"

int __real_pthread_mutex_lock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex);
int __real_pthread_mutex_unlock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex);
int __real_madvise(void *start, size_t size, int advice);
int __wrap_madvise(void *start, size_t size, int advice);

static unsigned locks_taken;
static bool is_locked;
static unsigned advice_given;

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
    locks_taken++;
    is_locked = true;
    return __real_pthread_mutex_lock(mutex);
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    is_locked = false;
    return __real_pthread_mutex_unlock(mutex);
}

int __wrap_madvise(void *start, size_t size, int advice)
{
    cr_assert_not(is_locked);
    advice_given++;
    return __real_madvise(start, size, advice);
}

/* As one turn of a worker would. */
static void write_large_values(struct client *client)
{
    for (uint64_t id = 0; id < 30; id++) {
        cr_assert_eq(client_set(client, id, (1 + id % 3) * 50 * KIB, EXPIRY_NEVER), CACHE_OK);
    }
    client_wait(client, 0);
}

Test(pool_lock, large_overwrites_do_without_it)
{
    struct client client = client_create(test_config(64 * MIB, 1));
    for (unsigned turn = 0; turn < 4; turn++) {
        write_large_values(&client);
    }
    cr_assert_gt(locks_taken, 0);
    locks_taken = 0;
    for (unsigned turn = 0; turn < 10; turn++) {
        write_large_values(&client);
    }
    cr_assert_eq(locks_taken, 0);
    client_destroy(&client);
}

Test(pool_lock, what_an_idle_thread_overwrote_is_there_for_others)
{
    struct client idle = client_create(test_config(32 * MIB, 2));
    for (unsigned i = 0; i < 5; i++) {
        cr_assert_eq(client_set(&idle, 0, 5 * MIB, EXPIRY_NEVER), CACHE_OK);
    }
    client_leave(&idle);
    struct client busy = client_of(idle.cache, 1);
    for (uint64_t id = 1; id < 20; id++) {
        cr_assert_eq(client_set(&busy, id, MIB, EXPIRY_NEVER), CACHE_OK);
    }
    cr_assert_eq(client_count_present(&busy, 0, 20), 20);
    client_destroy(&busy);
}

Test(pool_lock, memory_goes_back_to_the_kernel_without_it)
{
    struct client client = client_create(test_config(16 * MIB, 1));
    advice_given = 0;
    uint64_t id = 0;
    for (unsigned round = 0; round < 4; round++) {
        uint32_t len = round % 2 ? 100 * KIB : KIB;
        for (uint64_t end = id + 32 * MIB / len; id < end; id++) {
            cr_assert_eq(client_set(&client, id, len, EXPIRY_NEVER), CACHE_OK);
        }
    }
    cr_assert_gt(advice_given, 100);
    client_destroy(&client);
}
